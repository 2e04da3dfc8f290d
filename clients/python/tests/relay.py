"""A TCP relay on loopback that counts the bytes through it, and can cut a request or lose a reply."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port: int) -> None:
        self.request_bytes = 0
        self.reply_bytes = 0
        self.cut_at: int | None = None
        """The connection is cut, once, when `request_bytes` reaches this."""
        self.loses_replies = False
        self._port = port
        self._sockets: list[socket.socket] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        sockets, self._sockets = self._sockets, []
        _shut(*sockets)

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        with suppress(OSError), caller, socket.create_connection(("127.0.0.1", self._port)) as server:
            for each in (caller, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets += [caller, server]
            replies = threading.Thread(target=self._pass_replies, args=(server, caller), daemon=True)
            replies.start()
            self._pass_requests(caller, server)
            replies.join()

    def _pass_requests(self, caller: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while data := caller.recv(1 << 16):
                self.request_bytes += len(data)
                if self.cut_at is not None and self.request_bytes >= self.cut_at:
                    self.cut_at = None
                    break
                server.sendall(data)
        _shut(caller, server)

    def _pass_replies(self, server: socket.socket, caller: socket.socket) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.reply_bytes += len(data)
                if not self.loses_replies:
                    caller.sendall(data)
        _shut(caller, server)


def _shut(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
