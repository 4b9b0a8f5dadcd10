"""Turns a connection that aiohttp has begun to serve into a tunnel to a new socket."""

import asyncio
import socket

from tlslab_server.relay import FarEnd


class _Pipe(asyncio.Protocol):
    """Writes what one transport reads to another."""

    def __init__(self, other: asyncio.Transport, replaced: asyncio.BaseProtocol | None = None) -> None:
        self._other, self._replaced = other, replaced

    def data_received(self, data: bytes) -> None:
        self._other.write(data)

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._other.close()
        if self._replaced:
            self._replaced.connection_lost(error)


async def far_end_of(transport: asyncio.Transport, protocol: asyncio.BaseProtocol) -> socket.socket:
    """Return a socket with the transport's addresses and later bytes. `protocol` hears only of its end."""
    near_end, other = socket.socketpair()
    far_end = FarEnd(fileno=other.detach())
    far_end.own, far_end.peer = transport.get_extra_info("sockname"), transport.get_extra_info("peername")
    far_end.setblocking(False)
    inner, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: _Pipe(transport), near_end)
    transport.set_protocol(_Pipe(inner, protocol))
    return far_end
