"""The client's exceptions. Each passes all its fields to `Exception`, so that it can be pickled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

if TYPE_CHECKING:
    from unseen._requests import Mark

_STATUSES = {status.value[0]: status for status in grpc.StatusCode}


class UnseenError(Exception):
    """The base of the client's exceptions. A bad argument is a plain TypeError or ValueError."""


class CallError(UnseenError):
    """A call failed, with the gRPC status `code` and the server's `message`.

    `reason` is the server's stable word for the cause, such as "USER_FULL", or "" if it gave none.
    """

    def __init__(self, code: grpc.StatusCode, message: str, reason: str = "") -> None:
        super().__init__(code, message, reason)
        self.code = code
        self.message = message
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class ClosedError(UnseenError):
    """The client or the marker was used after it was closed."""


class QueueFullError(UnseenError):
    """The marker has no room, and did not take the mark."""


class MarksLeftError(UnseenError):
    """A flush or a close ran out of time before `marks` were answered.

    After a flush the marker goes on sending them. After a close they are the caller's, and some may
    have been recorded. `last_error` is what last kept a mark from being answered, if anything did.
    """

    def __init__(self, marks: list[Mark], last_error: Exception | None) -> None:
        super().__init__(marks, last_error)
        self.marks = marks
        self.last_error = last_error

    def __str__(self) -> str:
        left = "1 mark is left" if len(self.marks) == 1 else f"{len(self.marks)} marks are left"
        return left if self.last_error is None else f"{left}; the last error was {self.last_error}"

    def __repr__(self) -> str:
        # The default would put user and post ids in logs.
        return f"MarksLeftError({str(self)!r})"


class SnapshotError(UnseenError, ValueError):
    """The bytes are not a snapshot, or are one of a scheme that this client does not know."""


def status(code: int) -> grpc.StatusCode:
    return _STATUSES.get(code, grpc.StatusCode.UNKNOWN)


def call_error(error: grpc.RpcError) -> CallError:
    return CallError(error.code(), error.details() or "", _reason(error.trailing_metadata() or ()))


def _reason(trailers: Any) -> str:
    info = error_details_pb2.ErrorInfo()
    for key, value in trailers:
        if key == "grpc-status-details-bin":
            try:
                if any(detail.Unpack(info) for detail in status_pb2.Status.FromString(value).details):
                    return str(info.reason)
            except DecodeError:
                break
    return ""
