"""Carries a connection's bytes as a long path would: late, and at first only a few at a time."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from typing import Any

FIRST_WINDOW = 10 * 1460
"""As in TCP's slow start, this many bytes may be unacknowledged, and each acknowledged one adds another."""
LARGEST_WINDOW = 4 * 2**20
_MOST_READ = 64 * 1024
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class FarEnd(socket.socket):
    """The server's end of a relay, which has the addresses of the connection that it stands for."""

    own: Any
    peer: Any

    def getsockname(self) -> Any:
        return self.own

    def getpeername(self) -> Any:
        return self.peer


class _Direction:
    """The bytes that go one way. Each piece carries the number of round trips that led to it."""

    def __init__(self, source: socket.socket, target: socket.socket, relay: "Relay", opens_at: float) -> None:
        self._source, self._target, self._relay, self._opens_at = source, target, relay, opens_at
        self._pieces: asyncio.Queue[tuple[float, bytes, int]] = asyncio.Queue()
        self._window, self._unacknowledged = FIRST_WINDOW, 0
        self._has_room = asyncio.Event()
        self.round_trips = 0
        """Those of the last piece that was delivered."""

    async def take(self, round_trips: Callable[[], int]) -> None:
        loop, relay = asyncio.get_running_loop(), self._relay
        data = b"."
        while data:
            while (room := self._window - self._unacknowledged) <= 0:
                self._has_room.clear()
                await self._has_room.wait()
            try:
                data = await loop.sock_recv(self._source, min(room, _MOST_READ))
            except OSError:
                data, relay.was_reset = b"", True
            self._unacknowledged += len(data)
            due = max(loop.time(), self._opens_at) + relay.round_trip / 2
            self._pieces.put_nowait((due, data, round_trips()))
            relay.on_its_way(due - loop.time())

    async def deliver(self) -> None:
        """Return when the source has ended. What a closed target cannot take is dropped."""
        loop = asyncio.get_running_loop()
        while True:
            due, data, round_trips = await self._pieces.get()
            await asyncio.sleep(due - loop.time())
            self.round_trips = round_trips
            if not data:
                break
            try:
                await loop.sock_sendall(self._target, data)
            except OSError:
                self._relay.was_reset = True
                return
            loop.call_later(self._relay.round_trip / 2, self._acknowledge, len(data))
        with contextlib.suppress(OSError):
            self._target.shutdown(socket.SHUT_WR)

    def _acknowledge(self, size: int) -> None:
        self._unacknowledged -= size
        self._window = min(self._window + size, LARGEST_WINDOW)
        self._has_room.set()


class Relay:
    """Stands between a client that was just accepted and the server, which takes `far_end` for that client.

    The kernel has already finished TCP's handshake, so the client's first bytes wait out its round trip.
    """

    def __init__(self, client: socket.socket, round_trip: float, on_its_way: Callable[[float], None]) -> None:
        """`on_its_way` is told in how many seconds each piece will arrive."""
        self.round_trip, self.on_its_way = round_trip, on_its_way
        self.was_reset = False
        addresses = client.getsockname(), client.getpeername()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        near_end, far_end = socket.socketpair()
        self.far_end = FarEnd(fileno=far_end.detach())
        self.far_end.own, self.far_end.peer = addresses
        self._client, self._near_end = client, near_end
        for each in (client, near_end, self.far_end):
            each.setblocking(False)
        connected_at = asyncio.get_running_loop().time() + round_trip
        self._up = _Direction(client, near_end, self, connected_at)
        self._down = _Direction(near_end, client, self, connected_at)
        self._down.round_trips = 1

    @property
    def round_trips(self) -> int:
        """How many the client will have waited for since it began to connect, once it has an answer."""
        return self._up.round_trips

    async def run(self) -> None:
        """Carry bytes until both sides have ended."""
        up, down = self._up, self._down
        try:
            async with asyncio.TaskGroup() as group:
                takers = (
                    group.create_task(up.take(lambda: down.round_trips + 1)),
                    group.create_task(down.take(lambda: up.round_trips)),
                )
                await asyncio.gather(up.deliver(), down.deliver())
                for taker in takers:
                    taker.cancel()
        finally:
            self.close()

    def close(self) -> None:
        if self.was_reset:
            with contextlib.suppress(OSError):
                self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self._client.close()
        self._near_end.close()
