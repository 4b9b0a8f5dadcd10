"""The standard streams of a container, over any kind of connection to the engine."""

import contextlib
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from selectors import EVENT_READ, EVENT_WRITE, PollSelector
from typing import Any, TypeVar

T = TypeVar("T")

STDOUT, STDERR = 1, 2
_HEADER = struct.Struct(">BxxxL")


class Stream:
    """A container's attached streams. One thread may read while another writes.

    The SDK's reader polls the socket, and so waits for ever for data that TLS has already taken from it.
    """

    def __init__(self, attached: Any) -> None:
        """Wrap what the SDK returns for `attach_socket`, or `exec_start(socket=True)`."""
        self._response = attached._response  # the connection lives as long as this does
        self._reader = self._response.raw._fp.fp  # it may hold what came with the headers
        self._socket = getattr(attached, "_sock", attached)
        is_tls = isinstance(self._socket, ssl.SSLSocket)
        self._socket.setblocking(not is_tls)
        self._one_at_a_time = threading.Lock() if is_tls else contextlib.nullcontext()

    def _when_ready(self, call: Callable[..., T], *arguments: object) -> T:
        while True:
            try:
                with self._one_at_a_time:
                    return call(*arguments)
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wanted:
                is_read = isinstance(wanted, ssl.SSLWantReadError)
                with PollSelector() as selector:
                    selector.register(self._socket, EVENT_READ if is_read else EVENT_WRITE)
                    selector.select(1)  # the other thread may take in what this one waits for

    def send(self, data: bytes) -> None:
        while data:
            data = data[self._when_ready(self._socket.send, data) :]

    def chunks(self) -> Iterator[bytes]:
        """Yield the output of a container that has a terminal."""
        while chunk := self._when_ready(self._reader.read1, 65536):
            yield chunk

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Yield the output of a container that has no terminal, each piece after STDOUT or STDERR."""
        pending = b""
        for chunk in self.chunks():
            pending += chunk
            while len(pending) >= _HEADER.size:
                which, size = _HEADER.unpack_from(pending)
                if len(pending) < (end := _HEADER.size + size):
                    break
                yield which, pending[_HEADER.size : end]
                pending = pending[end:]

    def end_input(self) -> None:
        self._shut(socket.SHUT_WR)

    def close(self) -> None:
        self._shut(socket.SHUT_RDWR)

    def _shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, how)  # an SSLSocket's own would stop decrypting
