"""Runs the README's code against a real server, with the client that is installed. `check` calls it."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from servers import EXAMPLE_CONFIG, ROOT, unseen_server


def main() -> None:
    readme = (ROOT / "clients" / "python" / "README.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", readme, re.DOTALL))
    names: dict[str, Any] = {}
    with TemporaryDirectory() as directory:
        server = unseen_server(Path(directory), "--config", str(EXAMPLE_CONFIG))
        try:
            # With a deadline that a busy machine cannot miss.
            code = code.replace("localhost:50051", server.address).replace("timeout=0.2", "timeout=30")
            exec(code, names)  # noqa: S102
        finally:
            server.kill()
    assert (names["page"].post_ids, names["page"].degraded) == (["p2", "7"], False)
    assert names["hidden"].tolist() == [True, True, True, False]
    print("the README's code works")


if __name__ == "__main__":
    main()
