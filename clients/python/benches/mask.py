"""A snapshot's mask over a catalogue, beside scoring the same posts in numpy. Start it with `run mask`."""

import ctypes
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import threadpoolctl

from histories import post_id, server_with
from unseen import Catalog, Client, Snapshot

# The number of rounds for each size of catalogue.
ROUNDS = {200_000: 100, 10_000_000: 5}
MARKS = (3_000, 100_000)
DIMENSIONS = 64


def milliseconds(work: Callable[[], object], rounds: int) -> float:
    """The median CPU time."""
    times = []
    for _ in range(rounds):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return 1_000 * statistics.median(times)


class MallInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def allocated_bytes() -> int:
    """From malloc. Resident memory would miss a catalogue that fits into what was freed earlier."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallInfo
    info = mallinfo2()
    return int(info.uordblks + info.hblkhd)


def catalogue(posts: int) -> Catalog:
    ids = [post_id(number) for number in range(posts)]
    before = allocated_bytes()
    start = time.thread_time()
    catalog = Catalog(ids)
    seconds = time.thread_time() - start
    size = allocated_bytes() - before
    print(f"| {posts:,} | {size / 1e6:.1f} | {size / posts:.1f} | {1e9 * seconds / posts:.0f} |")
    return catalog


def compare(catalog: Catalog, snapshots: dict[int, Snapshot], seen: dict[int, list[int]]) -> None:
    posts = len(catalog)
    random = np.random.default_rng(0)
    vectors = random.random((posts, DIMENSIONS), dtype=np.float32)
    user_vector = random.random(DIMENSIONS, dtype=np.float32)
    for marks, snapshot in snapshots.items():
        mask = snapshot.hidden(catalog)
        if not mask[seen[marks]].all():
            raise RuntimeError("the mask lets a seen post through")
        masking = milliseconds(partial(snapshot.hidden, catalog), ROUNDS[posts])
        scoring = milliseconds(partial(np.matmul, vectors, user_vector), ROUNDS[posts])
        print(
            f"| {posts:,} | {marks:,} | {len(snapshot.to_bytes()):,} | {masking:.2f} | {1e6 * masking / posts:.1f} "
            f"| {scoring:.2f} | {masking / scoring:.2f} | {(mask.sum() - marks) / (posts - marks):.5f} |"
        )


def main() -> None:
    random = np.random.default_rng(0)
    seen = {marks: random.choice(min(ROUNDS), marks, replace=False).tolist() for marks in MARKS}
    histories = {str(marks): [post_id(row) for row in rows] for marks, rows in seen.items()}
    with server_with(histories) as server, Client(server.address, timeout=60) as client:
        snapshots = {marks: client.get_snapshot(marks) for marks in MARKS}

    (blas,) = threadpoolctl.threadpool_info()
    print(
        f"numpy {np.__version__}, with {blas['internal_api']}'s kernel for {blas.get('architecture')}",
        end=" ",
    )
    print(f"on {blas['num_threads']} thread\n")
    print("| Posts in the catalogue | Memory, MB | Bytes a post | Building from strings, ns a post |")
    print("|---|---|---|---|")
    catalogs = [catalogue(posts) for posts in ROUNDS]
    print(
        "\n| Posts | Marks | Snapshot, bytes | Mask, ms | ns a post | Scoring, ms | Mask / scoring | Unseen hidden |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for catalog in catalogs:
        compare(catalog, snapshots, seen)


if __name__ == "__main__":
    main()
