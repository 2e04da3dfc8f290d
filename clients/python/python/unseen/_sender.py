"""The thread that sends a marker's queue. Its methods never wait, so both kinds of marker can use it."""

import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import grpc

from unseen import _values as values
from unseen._connection import Connection, Settings
from unseen._errors import CallError, ClosedError, MarksLeftError, QueueFullError, call_error, status
from unseen._fork import forget_in_child
from unseen._queue import Backoff, Batch, Entry, Queue
from unseen.results import Refusal
from unseen.v1 import seen_filter_pb2 as pb

_log = logging.getLogger("unseen")

_CALL_SECONDS = 10.0
# These are about the batch itself, so sending it again cannot help.
_REFUSING = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.OUT_OF_RANGE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
)

running: set["Sender"] = set()
"""The senders that have a thread in this process, for the interpreter's exit."""


class Sender:
    def __init__(
        self,
        settings: Settings,
        capacity: int,
        when_full: str,
        on_refused: Callable[[Refusal], object] | None,
    ) -> None:
        self._capacity = values.count(capacity, "capacity")
        if self._capacity == 0:
            raise ValueError("capacity must be at least 1")
        if when_full not in ("fail", "wait"):
            raise ValueError(f'when_full must be "fail" or "wait", not {when_full!r}')
        if on_refused is not None and (not callable(on_refused) or inspect.iscoroutinefunction(on_refused)):
            raise TypeError("on_refused must be a plain function, since it runs on the marker's thread")
        self._waits_when_full = when_full == "wait"
        self._on_refused = _log_refusal if on_refused is None else on_refused
        self._settings = settings
        # Its own, so that stopping can cancel the call that is under way.
        self._connection = Connection(settings)
        self._accepting = True
        self._stopped = False
        self._start_empty()
        forget_in_child(self)

    def _start_empty(self) -> None:
        self._changed = threading.Condition()
        self._queue = Queue()
        self._watchers: set[Callable[[], object]] = set()
        self._thread: threading.Thread | None = None
        self._last_error: Exception | None = None

    def forget_parent(self) -> None:
        """The parent sends the marks that it queued. Here they would count a second time."""
        running.discard(self)
        self._start_empty()

    def offer(self, entry: Entry) -> bool:
        """Queues the entry, or returns False if the caller is to wait for room."""
        posts = len(entry.post_ids)
        if posts > self._capacity:
            raise ValueError(f"a mark of {posts} post ids can never fit a capacity of {self._capacity}")
        with self._changed:
            if not self._accepting:
                raise ClosedError("the marker is closed")
            if posts == 0:
                return True
            if self._queue.posts + posts > self._capacity:
                # A callback that waited would wait for itself.
                if not self._waits_when_full or threading.current_thread() is self._thread:
                    raise QueueFullError(f"the marker holds {self._queue.posts} of {self._capacity} post ids")
                self._queue.hurry()
                self._changed.notify()
                return False
            if self._thread is None:
                self._start_thread()
            if self._queue.add(entry, monotonic()):
                self._changed.notify()
            return True

    @contextmanager
    def watching(self, wake: Callable[[], object]) -> Iterator[None]:
        """Has `wake` called whenever marks are answered or the marker closes."""
        with self._changed:
            self._watchers.add(wake)
        try:
            yield
        finally:
            with self._changed:
                self._watchers.discard(wake)

    def start_flush(self) -> int:
        """Returns the number of the next mark. The flush is for those before it."""
        self._refuse_own_thread()
        with self._changed:
            self._queue.hurry()
            self._changed.notify()
            return self._queue.next_number

    def is_flush_over(self, number: int) -> bool:
        with self._changed:
            return self._stopped or self._queue.is_answered_before(number)

    def end_flush(self, number: int) -> None:
        with self._changed:
            left = self._queue.unanswered_before(number)
            last_error = self._last_error
        if left:
            raise MarksLeftError([entry.mark() for entry in left], last_error)

    def stop_accepting(self) -> None:
        self._refuse_own_thread()
        with self._changed:
            self._accepting = False
            self._wake_watchers()

    def stop(self) -> bool:
        """Returns whether it was this call that stopped the thread."""
        with self._changed:
            if self._stopped:
                return False
            self._stopped = True
            self._changed.notify()
            self._wake_watchers()
        running.discard(self)
        self._connection.close()
        return True

    def _refuse_own_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise RuntimeError("on_refused cannot flush or close its marker, since it would wait for itself")

    def _wake_watchers(self) -> None:
        for wake in self._watchers:
            wake()

    def _start_thread(self) -> None:
        # A daemon, since the interpreter waits for other threads before it lets `atexit` close the marker.
        thread = threading.Thread(target=self._run, name="unseen-marker", daemon=True)
        thread.start()
        self._thread = thread
        running.add(self)

    def _run(self) -> None:
        while (batch := self._wait_for_batch()) is not None:
            failures = self._send_until_answered(batch)
            if failures is not None:
                self._settle(batch, failures)

    def _wait_for_batch(self) -> Batch | None:
        with self._changed:
            while not self._stopped:
                batch = self._queue.next_batch(monotonic())
                if batch is not None:
                    return batch
                due_at = self._queue.due_at()
                self._changed.wait(None if due_at is None else due_at - monotonic())
        return None

    def _send_until_answered(self, batch: Batch) -> dict[int, CallError] | None:
        """Returns the failures by the entry's place, or None if the marker stopped first."""
        request = _request(batch)
        backoff = Backoff()
        while True:
            try:
                send = self._connection.stub().BatchMarkSeen
                reply = send(request, timeout=_CALL_SECONDS, metadata=self._settings.metadata())
                return {each.index: CallError(status(each.code), each.message) for each in reply.failures}
            except grpc.RpcError as rpc_error:
                failure = call_error(rpc_error)
                if failure.code in _REFUSING:
                    return dict.fromkeys(range(len(batch.entries)), failure)
                error: Exception = failure
            except Exception as other_error:  # noqa: BLE001
                # Such as from the token's function, which may work the next time.
                error = other_error
            with self._changed:
                if not self._stopped:
                    self._last_error = error
                if self._changed.wait_for(lambda: self._stopped, backoff.next_seconds()):
                    return None

    def _settle(self, batch: Batch, failures: dict[int, CallError]) -> None:
        failed = [(entry, failures[index]) for index, entry in enumerate(batch.entries) if index in failures]
        unavailable = {
            entry.user_id: error for entry, error in failed if error.code == grpc.StatusCode.UNAVAILABLE
        }
        # Before the answer, so that a flush returns only when its refusals have been reported.
        for entry, error in failed:
            # An unavailable user's refused entry goes again with the others, and is reported then.
            if entry.user_id not in unavailable:
                self._report(Refusal(entry.mark(), error.code, error.message))
        with self._changed:
            self._queue.answer(batch, set(unavailable), monotonic())
            if unavailable:
                self._last_error = next(iter(unavailable.values()))
            elif self._queue.posts == 0:
                self._last_error = None
            self._wake_watchers()

    def _report(self, refusal: Refusal) -> None:
        try:
            self._on_refused(refusal)
        except BaseException:  # noqa: BLE001
            # Even SystemExit would end only this thread, and leave every later mark unsent.
            _log.exception("the marker's on_refused failed")


def _request(batch: Batch) -> pb.BatchMarkSeenRequest:
    request = pb.BatchMarkSeenRequest(request_id=batch.request_id, partial=True)
    for entry in batch.entries:
        seen_at = values.timestamp(entry.seen_at, "seen_at")
        request.marks.add(
            user_id=entry.user_id, post_ids=entry.post_ids, namespace=entry.namespace, seen_at=seen_at
        )
    return request


def _log_refusal(refusal: Refusal) -> None:
    _log.warning(
        "a mark for %r was refused: %s: %s", refusal.mark.namespace, refusal.code.name, refusal.message
    )
