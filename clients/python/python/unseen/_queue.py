"""A marker's queue: which marks are unanswered, and which batch goes next.

It has no lock, thread or network of its own, and takes the time as an argument.
"""

import random
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import takewhile

from unseen import _values as values
from unseen._requests import Mark
from unseen._values import Id

LINGER_SECONDS = 0.02
BATCH_POSTS = 10_000
BATCH_BYTES = 3 << 20
_MAX_POSTS = 50_000
_MAX_ID_BYTES = 256
# Upper bounds on what protobuf adds: a tag and a length for an id; those and the time for a mark.
_ID_FRAMING = 3
_MARK_FRAMING = 32


@dataclass(slots=True)
class Entry:
    """A mark that was checked, copied and dated."""

    user_id: str
    post_ids: list[str]
    namespace: str
    seen_at: datetime
    size: int
    number: int = 0
    queued_at: float = 0.0

    @classmethod
    def of(cls, user_id: Id, post_ids: Iterable[Id], namespace: str, seen_at: datetime | None) -> "Entry":
        user = values.id_text(user_id, "user_id")
        posts = values.id_texts(post_ids, "post_ids")
        if len(posts) > _MAX_POSTS:
            raise ValueError(f"a mark has at most {_MAX_POSTS} post ids, not {len(posts)}")
        namespace_bytes = len(values.text(namespace, "namespace").encode())
        if namespace_bytes > _MAX_ID_BYTES:
            raise ValueError(f"namespace has at most {_MAX_ID_BYTES} bytes, not {namespace_bytes}")
        size = _MARK_FRAMING + namespace_bytes + _id_bytes([user], "user_id") + _id_bytes(posts, "post_ids")
        if size >= BATCH_BYTES:
            raise ValueError(f"a mark must fit a batch of {BATCH_BYTES} bytes, and this one takes {size}")
        time = datetime.now(timezone.utc) if seen_at is None else values.aware(seen_at, "seen_at")
        return cls(user, posts, namespace, time, size)

    def mark(self) -> Mark:
        return Mark(self.user_id, list(self.post_ids), namespace=self.namespace, seen_at=self.seen_at)


@dataclass(frozen=True, slots=True)
class Batch:
    request_id: str
    entries: list[Entry]
    is_remainder: bool = False


class Backoff:
    """Doubles from 50 ms to 1 s, with jitter so that markers which failed together do not return together."""

    def __init__(self) -> None:
        self._ceiling = 0.05
        # Its own generator, which leaves the sequence of a program that seeded `random` as it is.
        self._jitter = random.Random()

    def next_seconds(self) -> float:
        self._ceiling = min(self._ceiling * 2, 1.0)
        return self._jitter.uniform(self._ceiling / 2, self._ceiling)


class Queue:
    def __init__(self) -> None:
        self.posts = 0
        """How many post ids are unanswered."""
        self.next_number = 0
        self._unanswered: OrderedDict[int, Entry] = OrderedDict()
        self._unsent: deque[Entry] = deque()
        self._unsent_posts = 0
        self._unsent_bytes = 0
        self._flush_before = 0
        self._remainders: deque[Batch] = deque()
        self._remainders_due_at = 0.0
        self._remainder_backoff = Backoff()
        self._last_was_remainder = False

    def add(self, entry: Entry, now: float) -> bool:
        """Returns whether the next batch is due sooner than it was."""
        was_full = self._has_full_batch()
        entry.number = self.next_number
        entry.queued_at = now
        self.next_number += 1
        self.posts += len(entry.post_ids)
        self._unanswered[entry.number] = entry
        self._unsent.append(entry)
        self._unsent_posts += len(entry.post_ids)
        self._unsent_bytes += entry.size
        return len(self._unsent) == 1 or (self._has_full_batch() and not was_full)

    def hurry(self) -> None:
        """Makes the marks so far due at once."""
        self._flush_before = self.next_number

    def is_answered_before(self, number: int) -> bool:
        return next(iter(self._unanswered), number) >= number

    def unanswered_before(self, number: int) -> list[Entry]:
        return list(takewhile(lambda entry: entry.number < number, self._unanswered.values()))

    def due_at(self) -> float | None:
        """When `next_batch` will have one, if nothing is added."""
        times = [self._unsent_due_at()] if self._unsent else []
        if self._remainders:
            times.append(self._remainders_due_at)
        return min(times, default=None)

    def next_batch(self, now: float) -> Batch | None:
        unsent_is_due = bool(self._unsent) and self._unsent_due_at() <= now
        remainder_is_due = bool(self._remainders) and self._remainders_due_at <= now
        # When both are due they take turns, so that neither starves the other.
        if remainder_is_due and not (unsent_is_due and self._last_was_remainder):
            self._last_was_remainder = True
            return self._remainders.popleft()
        if unsent_is_due:
            self._last_was_remainder = False
            return self._cut()
        return None

    def answer(self, batch: Batch, unavailable_users: set[str], now: float) -> None:
        """All the entries of the unavailable users go again under the batch's request id.

        The server remembers that id for each user together with that user's entries, so fewer would be
        refused as other content.
        """
        remainder = []
        for entry in batch.entries:
            if entry.user_id in unavailable_users:
                remainder.append(entry)
            else:
                del self._unanswered[entry.number]
                self.posts -= len(entry.post_ids)
        if remainder:
            if batch.is_remainder or not self._remainders:
                self._remainders_due_at = now + self._remainder_backoff.next_seconds()
            self._remainders.append(Batch(batch.request_id, remainder, is_remainder=True))
        elif batch.is_remainder:
            self._remainder_backoff = Backoff()

    def _has_full_batch(self) -> bool:
        return self._unsent_posts >= BATCH_POSTS or self._unsent_bytes >= BATCH_BYTES

    def _unsent_due_at(self) -> float:
        first = self._unsent[0]
        if self._has_full_batch() or first.number < self._flush_before:
            return first.queued_at
        return first.queued_at + LINGER_SECONDS

    def _cut(self) -> Batch:
        entries: list[Entry] = []
        posts = 0
        size = 0
        while self._unsent:
            entry = self._unsent[0]
            if entries and (posts + len(entry.post_ids) > BATCH_POSTS or size + entry.size >= BATCH_BYTES):
                break
            entries.append(self._unsent.popleft())
            posts += len(entry.post_ids)
            size += entry.size
        self._unsent_posts -= posts
        self._unsent_bytes -= size
        return Batch(values.given_or_random(None), entries)


def _id_bytes(ids: list[str], field: str) -> int:
    total = _ID_FRAMING * len(ids)
    for each in ids:
        length = len(each.encode())
        if not 0 < length <= _MAX_ID_BYTES:
            raise ValueError(f"{field}: an id has 1 to {_MAX_ID_BYTES} bytes, not {length}")
        total += length
    return total
