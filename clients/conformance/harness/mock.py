"""A server that notes each request, and answers as the test says."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc

from . import Json, messages


class Status(Exception):
    """Raised by an answer, to fail the call."""

    def __init__(self, code: str) -> None:
        self.code = grpc.StatusCode[code]


class Mock:
    def __init__(self) -> None:
        self.requests: list[Json] = []
        self.answer: Callable[[Json], Json] = lambda request: {}
        # This many calls get UNAVAILABLE before their request is read, as from an overloaded server.
        self.calls_to_shed = 0
        self._may_answer = threading.Event()
        self._may_answer.set()

        # As streams, since gRPC reads the whole of a unary request before it calls the handler.
        handlers: dict[str, Any] = {
            method.name: grpc.stream_unary_rpc_method_handler(partial(self._serve, method.name))
            for method in messages.SERVICE.methods
        }
        service = grpc.method_handlers_generic_handler(messages.SERVICE.full_name, handlers)
        self._server = grpc.server(ThreadPoolExecutor(8), [service], options=[("grpc.so_reuseport", 0)])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self) -> None:
        self.resume()
        self._server.stop(None).wait()

    def pause(self) -> None:
        """Calls are noted, and wait for their answers."""
        self._may_answer.clear()

    def resume(self) -> None:
        self._may_answer.set()

    def fail(self, code: str, times: int | None = None) -> None:
        """Fails the first calls, or all of them."""

        def answer(request: Json) -> Json:
            if times is None or len(self.requests) <= times:
                raise Status(code)
            return {}

        self.answer = answer

    def marks(self) -> list[Json]:
        """The entries of all the batches so far."""
        return [mark for request in self.requests for mark in request["marks"]]

    def _serve(self, method: str, stream: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if self.calls_to_shed:
            self.calls_to_shed -= 1
            context.abort(grpc.StatusCode.UNAVAILABLE, "the mock is overloaded")
        request = messages.decode(f"{method}Request", next(stream))
        self.requests.append(request)
        self._may_answer.wait()
        try:
            return messages.encode(f"{method}Response", self.answer(request))
        except Status as status:
            context.abort(status.code, "the mock says no")
