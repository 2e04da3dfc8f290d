"""A heavy user's first page from Faiss, filtered in several ways. Start it with `run retrieval [RATINGS_FILE]`.

Every way ends by holding its page, durably. The search is exact, so that only the filtering differs.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import redis

import model
import ratings
import trial
from histories import post_id, server_with
from model import Vectors
from relay import Relay
from servers import Process, valkey_server
from trial import PAGE
from unseen import Client
from with_faiss import DEPTHS, Feed

USERS = 20
GENERATED_POSTS = 200_000
GENERATED_MARKS = (3_000, 20_000)
# Each way of filtering is timed for about this long.
SECONDS = 1.0


@dataclass(frozen=True)
class Workload:
    name: str
    posts: list[str]
    post_vectors: Vectors
    user_vectors: dict[str, Vectors]
    seen: dict[str, list[int]]

    def history(self, user: str) -> list[str]:
        return [self.posts[row] for row in self.seen[user]]

    def best_unseen(self, user: str) -> set[str]:
        """With any posts that tie for the last place."""
        scores = self.post_vectors @ self.user_vectors[user]
        scores[self.seen[user]] = -np.inf
        last = np.sort(scores)[-PAGE]
        return {self.posts[row] for row in np.flatnonzero(scores >= last - 1e-6 * abs(last))}


def from_file(path: Path) -> Workload:
    log = ratings.read(path)
    user_vectors, post_vectors = model.factorise(log)
    users = log.heaviest(USERS)
    seen = {log.users[user]: log.seen[user].tolist() for user in users}
    name = f"{path.name}: {len(log.posts):,} posts, {len(log.seen[users[-1]])} to {len(log.seen[users[0]])} marks"
    return Workload(
        name, log.posts, post_vectors, {log.users[user]: user_vectors[user] for user in users}, seen
    )


def generated(marks: int) -> Workload:
    """Each user has seen the best posts by a score with noise, of half the scores' own deviation."""
    random = np.random.default_rng(0)
    post_vectors = random.standard_normal((GENERATED_POSTS, model.DIMENSIONS), dtype=np.float32)
    user_vectors = {f"u{n}": random.standard_normal(model.DIMENSIONS, dtype=np.float32) for n in range(USERS)}
    seen = {}
    for user, vector in user_vectors.items():
        scores = post_vectors @ vector
        appeal = scores + random.normal(scale=scores.std() / 2, size=len(scores))
        seen[user] = np.argpartition(-appeal, marks)[:marks].tolist()
    posts = [post_id(row) for row in range(GENERATED_POSTS)]
    return Workload(
        f"generated: {len(posts):,} posts, {marks:,} marks", posts, post_vectors, user_vectors, seen
    )


class Ways:
    """Each gives a user's first page. They count their searches and their round trips."""

    def __init__(self, workload: Workload, unseen_port: int, valkey_port: int) -> None:
        self.client = Client(f"127.0.0.1:{unseen_port}", timeout=60)
        self.valkey: Any = redis.Redis(host="127.0.0.1", port=valkey_port, decode_responses=True)
        self.feed = Feed(self.client, workload.posts, workload.post_vectors)
        self.rows = {post: row for row, post in enumerate(workload.posts)}
        self.user_vectors = workload.user_vectors
        self.searches = 0
        self.round_trips = 0

    def by_name(self) -> dict[str, Callable[[str], list[str]]]:
        return {
            **{
                f"afterwards, from the top {depth:,}": partial(self.afterwards, depth=depth)
                for depth in DEPTHS
            },
            "afterwards, twice as deep until full": self.deeper,
            "sorted set, `ZRANGE`, inside": self.sorted_set,
            "snapshot, inside": self.snapshot,
        }

    def afterwards(self, user: str, depth: int) -> list[str]:
        return self._take(user, self._search(user, depth), PAGE)

    def deeper(self, user: str) -> list[str]:
        page: list[str] = []
        start = 0
        depth = DEPTHS[0]
        while len(page) < PAGE and start < len(self.rows):
            page += self._take(user, self._search(user, depth)[start:], PAGE - len(page))
            start = depth
            depth *= 2
        return page

    def sorted_set(self, user: str) -> list[str]:
        reading = self.valkey.pipeline(transaction=False).zrange(f"seen:{user}", 0, -1)
        seen, held = reading.zrange(f"served:{user}", 0, -1).execute()
        hidden = np.zeros(len(self.rows), dtype=np.bool_)
        hidden[np.fromiter(map(self.rows.__getitem__, seen + held), dtype=np.intp)] = True
        page = self._search(user, PAGE, hidden)
        self.valkey.zadd(f"served:{user}", dict.fromkeys(page, time.time()))
        self.round_trips += 2
        return page

    def snapshot(self, user: str) -> list[str]:
        snapshot = self.client.get_snapshot(user, namespaces=trial.NAMESPACES)
        self.round_trips += 1
        return self._take(
            user, self._search(user, trial.CANDIDATES, snapshot.hidden(self.feed.catalog)), PAGE
        )

    def release_holds(self) -> None:
        for user in self.user_vectors:
            self.client.clear_namespace(user, "served")
            self.valkey.delete(f"served:{user}")

    def close(self) -> None:
        self.client.close()
        self.valkey.close()

    def _search(self, user: str, depth: int, hidden: Any = None) -> list[str]:
        self.searches += 1
        return self.feed.search(self.user_vectors[user], depth, hidden)

    def _take(self, user: str, candidates: list[str], limit: int) -> list[str]:
        self.round_trips += 1
        return self.client.take(user, candidates, hold_namespace="served", limit=limit).post_ids


@contextmanager
def servers(workload: Workload) -> Iterator[tuple[Process, Process]]:
    histories = {user: workload.history(user) for user in workload.seen}
    with server_with(histories) as unseen, TemporaryDirectory() as directory:
        valkey = valkey_server(Path(directory))
        try:
            with redis.Redis(host="127.0.0.1", port=valkey.port) as connection:
                for user, posts in histories.items():
                    connection.zadd(
                        f"seen:{user}", {post: time.time() - age for age, post in enumerate(posts)}
                    )
            yield unseen, valkey
        finally:
            valkey.kill()


def cpu_seconds(server: Process) -> float:
    """The process's own clock, whose id Linux derives from its pid. /proc counts only in steps of 10 ms."""
    return time.clock_gettime(~server.process.pid << 3 | 2)


def count(workload: Workload, name: str, unseen: Process, valkey: Process) -> str:
    """The figures that need no clock, with relays that count the bytes on the wire."""
    with (
        closing(Relay(unseen.port)) as to_unseen,
        closing(Relay(valkey.port)) as to_valkey,
        closing(Ways(workload, to_unseen.port, to_valkey.port)) as ways,
    ):

        def traffic() -> int:
            return sum(relay.request_bytes + relay.reply_bytes for relay in (to_unseen, to_valkey))

        ways.release_holds()
        before = traffic()
        pages = {user: ways.by_name()[name](user) for user in workload.seen}
        size = traffic() - before
    if any(set(page) & set(workload.history(user)) for user, page in pages.items()):
        raise RuntimeError(f"{name} gave a seen post")
    users = len(pages)
    full = sum(len(page) == PAGE for page in pages.values()) / users
    best = sum(len(workload.best_unseen(user) & set(page)) for user, page in pages.items()) / (users * PAGE)
    return f"{full:.0%} | {best:.1%} | {ways.searches / users:.1f} | {ways.round_trips / users:.1f} | {size // users:,}"


def clock(ways: Ways, name: str, server: Process) -> str:
    """The caller's CPU with its search, and the server's, in the middle round."""
    way = ways.by_name()[name]
    rounds: list[tuple[float, float]] = []
    end = time.monotonic() + SECONDS
    while len(rounds) < 3 or time.monotonic() < end:
        ways.release_holds()
        own_start = time.process_time()
        server_start = cpu_seconds(server)
        for user in ways.user_vectors:
            way(user)
        rounds.append((time.process_time() - own_start, cpu_seconds(server) - server_start))
    own, servers = 1e6 * np.median(rounds, axis=0) / len(ways.user_vectors)
    return f"{own:,.0f} | {servers:,.0f}"


def compare(workload: Workload) -> None:
    print(f"\n{workload.name}\n")
    print(
        f"| Filtering | Full first pages | Of the best {PAGE} unseen | Searches | Round trips | Bytes ",
        end="",
    )
    print("| Caller's CPU, µs | Server's CPU, µs |\n|---|---|---|---|---|---|---|---|")
    with servers(workload) as (unseen, valkey), closing(Ways(workload, unseen.port, valkey.port)) as ways:
        for name, way in ways.by_name().items():
            server = valkey if way == ways.sorted_set else unseen
            print(
                f"| {name} | {count(workload, name, unseen, valkey)} | {clock(ways, name, server)} |",
                flush=True,
            )


def main() -> None:
    for path in sys.argv[1:]:
        compare(from_file(Path(path)))
    for marks in GENERATED_MARKS:
        compare(generated(marks))


if __name__ == "__main__":
    main()
