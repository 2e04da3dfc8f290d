"""The order of a marker's batches, with the time as an argument."""

from unseen._queue import Backoff, Batch, Entry, Queue


def add(queue: Queue, user: str, posts: int, now: float) -> None:
    queue.add(Entry.of(user, range(posts), "default", None), now)


def next_batch(queue: Queue, now: float) -> Batch:
    batch = queue.next_batch(now)
    assert batch is not None
    return batch


def contents(batch: Batch) -> list[tuple[str, int]]:
    return [(entry.user_id, len(entry.post_ids)) for entry in batch.entries]


def test_a_batch_goes_20_ms_after_its_first_mark_or_at_a_flush() -> None:
    queue = Queue()
    add(queue, "ann", 1, now=0)
    add(queue, "bob", 1, now=0.015)
    assert queue.next_batch(0.019) is None
    assert contents(next_batch(queue, 0.02)) == [("ann", 1), ("bob", 1)]
    add(queue, "cy", 1, now=1)
    queue.hurry()
    assert contents(next_batch(queue, 1)) == [("cy", 1)]


def test_a_full_batch_goes_at_once_and_a_larger_mark_goes_alone() -> None:
    queue = Queue()
    for user, posts in [("ann", 6_000), ("bob", 4_000), ("cy", 20_000), ("dee", 1)]:
        add(queue, user, posts, now=0)
    assert contents(next_batch(queue, 0)) == [("ann", 6_000), ("bob", 4_000)]
    assert contents(next_batch(queue, 0)) == [("cy", 20_000)]
    assert queue.next_batch(0) is None


def test_an_unavailable_users_entries_keep_their_request_id_and_stall_nobody_else() -> None:
    queue = Queue()
    for user, posts in [("ann", 1), ("bob", 2), ("ann", 3)]:
        add(queue, user, posts, now=0)
    first = next_batch(queue, 1)
    queue.answer(first, {"ann"}, now=1)
    assert queue.posts == 4

    add(queue, "cy", 1, now=1)
    second = next_batch(queue, 1.03)
    assert contents(second) == [("cy", 1)] and second.request_id != first.request_id
    queue.answer(second, set(), now=1.03)
    assert not queue.is_answered_before(1)

    remainder = next_batch(queue, 1.11)
    assert contents(remainder) == [("ann", 1), ("ann", 3)] and remainder.request_id == first.request_id
    queue.answer(remainder, set(), now=1.11)
    assert queue.is_answered_before(queue.next_number) and queue.posts == 0


def test_a_remainder_that_fails_again_goes_to_the_back_and_follows_a_success_at_once() -> None:
    queue = Queue()
    for user in ("ann", "bob"):
        add(queue, user, 1, now=0)
        queue.hurry()
        queue.answer(next_batch(queue, 0), {user}, now=0)
    queue.answer(next_batch(queue, 1), {"ann"}, now=1)
    assert queue.next_batch(1) is None
    second = next_batch(queue, 2)
    queue.answer(second, set(), now=2)
    assert contents(second) + contents(next_batch(queue, 2)) == [("bob", 1), ("ann", 1)]


def test_the_backoff_grows_from_50_ms_to_a_second() -> None:
    backoff = Backoff()
    waits = [backoff.next_seconds() for _ in range(20)]
    assert 0.05 <= waits[0] <= 0.1
    assert all(0.5 <= wait <= 1 for wait in waits[4:])
