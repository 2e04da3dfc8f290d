"""The tutorial and the recipes of the manual, as they are written but for the port."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from servers import EXAMPLE_CONFIG, ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def assert_printed(page, printed):
    """In the manual, … stands for the rest of a line, or a part of it."""
    expected = "".join(blocks(page, "text"))
    assert expected
    assert re.fullmatch(re.escape(expected).replace("…", ".*"), printed), printed


def test_the_tutorial_runs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    install, *steps = blocks("tutorial.md", "sh")
    assert install.startswith("cargo install")
    # A reader waits for the server's log line, and their machine is not as busy as a test's.
    wait = "for _ in $(seq 300); do unseen user ann >/dev/null 2>&1 && break; sleep 0.1; done\n"
    script = "".join(step + wait if "unseen serve" in step else step for step in steps)
    script = script.replace('50051")', '50051", timeout=30)').replace("localhost:50051", address)

    (tmp_path / "unseen").symlink_to(
        Path(os.environ.get("UNSEEN_BIN", ROOT / "target/debug/unseen")).resolve()
    )
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])
    shell = subprocess.Popen(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env={"PATH": path, "UNSEEN_LISTEN": address},
        stdout=(tmp_path / "printed").open("w"),
        start_new_session=True,
    )
    try:
        assert shell.wait(timeout=120) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert_printed("tutorial.md", (tmp_path / "printed").read_text())


def test_the_recipes_of_a_feed_run(serve, capsys):
    code = "\n".join(blocks("feeds.md", "python")).replace("timeout=0.5", "timeout=30")
    names = {}
    exec(code.replace("localhost:50051", serve(config=EXAMPLE_CONFIG).address), names)  # noqa: S102
    names["marker"].close()
    names["client"].close()
    assert names["arm"].post_ids == ["p9"]
    assert_printed("feeds.md", capsys.readouterr().out)
