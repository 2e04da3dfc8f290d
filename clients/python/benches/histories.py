"""Users whose marks are stored as they would be after a month of visits."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

from servers import Process, unseen_server, wait_until
from unseen import Client, Mark

CONFIG = """
[namespaces.default]
window = "30d"

[namespaces.served]
window = "1h"
exact = true
"""
VISITS = 60
WINDOW = timedelta(days=30)


def post_id(number: int) -> str:
    """12 characters, as in the server's benchmarks."""
    return f"post{number:08}"


@contextmanager
def server_with(histories: dict[str, list[str]]) -> Iterator[Process]:
    """A server on sled, where each user's marks are spread over the window and a sweep has sealed them."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "unseen.toml").write_text(CONFIG)
        flags = ["--config", str(directory / "unseen.toml")]
        server = unseen_server(directory, *flags, "--sweep-interval", "1s")
        try:
            with Client(server.address, timeout=60) as client:
                for user, posts in histories.items():
                    _mark(client, user, posts)
                wait_until(lambda: all(_is_sealed(client, user) for user in histories), "the sweep")
            # So that no sweep runs beside what is measured.
            server.stop()
            server.command = server.command[:-2]
            server.start()
            yield server
        finally:
            server.kill()


def _mark(client: Client, user: str, posts: list[str]) -> None:
    now = datetime.now(timezone.utc)
    visits = [Mark(user, posts[n::VISITS], seen_at=now - WINDOW * (n + 0.5) / VISITS) for n in range(VISITS)]
    for start in range(0, VISITS, 20):
        failures = client.batch_mark_seen(visits[start : start + 20]).failures
        if failures:
            raise RuntimeError(failures[0].message)


def _is_sealed(client: Client, user: str) -> bool:
    """The sweep leaves lists alone while sealing them, at 6 bytes a mark, would save little of the record."""
    stored = client.describe_user(user)
    # The newest slice may not have ended.
    listed = sum(each.mark_count - each.sealed_mark_count for each in stored.namespaces[0].slices[:-1])
    return 6 * listed < stored.stored_bytes / 4
