"""`idle-drop`: a connection that has been idle for long loses every packet, as behind a NAT that forgot it.

Under the moved clock, any pause of a second is made that long. Keepalive is the kernel's timer, which
does not move, so a connection is spared if its next probe would have come in time.
"""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from tlslab_server.injections.clocked import HORIZON, Client, ClockedInjection, Wait, peer_port
from tlslab_server.injections.injection import Answer
from tlslab_server.ledger import Ledger

PAUSE = 0.7
"""In real seconds. It is under one, so that a sleep of a second always counts."""
_MOST_PAUSES = 5
_CLOSE_NOTIFY = 40
"""Up to this many lost bytes are the end of a TLS session, and no request."""
_IP_MINTTL, _HIGHEST_TTL = 21, 255
"""The kernel silently drops a packet with a lower TTL. Unlike a socket filter, this needs no rights."""
_SEGMENTS = struct.Struct("136xII")  # in struct tcp_info: those sent, and those received


@dataclass(eq=False)
class _Connection:
    transport: asyncio.Transport
    port: int | None
    is_dropped: bool = False
    is_answer_lost: bool = False
    wait: Wait | None = None

    def segments(self) -> tuple[int, ...]:
        sock = self.transport.get_extra_info("socket")
        return _SEGMENTS.unpack(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SEGMENTS.size))


class IdleDrop(ClockedInjection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._connections: dict[int | None, _Connection] = {}
        self._watch: asyncio.Task[None] | None = None
        self._pauses = 0
        self._stretched = -1
        """The ledger's activity at the last pause."""
        self._kept_alive: set[_Connection] = set()

    def connected(self, transport: asyncio.Transport) -> None:
        super().connected(transport)
        port = peer_port(transport)
        self._connections[port] = _Connection(transport, port)
        self._watch = self._watch or asyncio.create_task(self._drop_in_real_time())

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()

    def _live(self) -> list[_Connection]:
        known = self._connections.values()
        return [one for one in known if not (one.is_dropped or one.transport.is_closing())]

    def _drop(self, connection: _Connection) -> None:
        sock = connection.transport.get_extra_info("socket")
        sock.setsockopt(socket.IPPROTO_IP, _IP_MINTTL, _HIGHEST_TTL)
        connection.is_dropped = True
        self.struck += 1

    async def _drop_in_real_time(self) -> None:
        loop = asyncio.get_running_loop()
        last: dict[_Connection, tuple[tuple[int, ...], float]] = {}
        while True:
            for connection in self._live():
                with contextlib.suppress(OSError):
                    segments = connection.segments()
                    if connection not in last or last[connection][0] != segments:
                        last[connection] = segments, loop.time()
                    elif loop.time() - last[connection][1] >= self.value:
                        self._drop(connection)
            await asyncio.sleep(self.value / 10)

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        """Lose the answer, if the connection was dropped while the client waited for it."""
        connection = self._connections.get(peer_port(request.transport))
        response = await usual(request)
        if connection and connection.is_dropped and not response.prepared:
            connection.is_answer_lost = True
            with self.owing_nothing():
                await asyncio.Future()
        return response

    def _lost(self, client: Client) -> list[_Connection]:
        """Return the dropped connections on which the client waits."""
        dropped = [one for one in self._connections.values() if one.is_dropped and one.port in client.sockets]
        return [one for one in dropped if one.is_answer_lost or client.sockets[one.port or 0].unacknowledged]

    def advance(self, client: Client) -> tuple[float, str]:
        """Note first who waits, and who has given up. Only the client's own sockets show either."""
        for one in self._lost(client):
            is_a_request = one.is_answer_lost or client.sockets[one.port or 0].unacknowledged > _CLOSE_NOTIFY
            if is_a_request and not one.wait:
                one.wait = self.begin_wait(one.port)
        for wait in [wait for wait in self.open_waits if wait.port not in client.sockets]:
            self.end_wait(wait)
        return super().advance(client)

    def skip(self, client: Client) -> float:
        if self._lost(client):
            return super().skip(client) if self.open_waits else min(client.timer or 0, HORIZON)
        if min(self.ledger.idle, client.asleep_for) < PAUSE or self._stretched == self.ledger.activity:
            return 0
        idle = [one for one in self._live() if one.port in client.sockets]
        probes = {one: client.sockets[one.port or 0].keepalive for one in idle}
        spared = {one for one, probe in probes.items() if probe is not None and probe + PAUSE < self.value}
        self._kept_alive |= spared
        if len(spared) == len(idle):
            return 0
        for connection in set(idle) - spared:
            self._drop(connection)
        self._pauses, self._stretched = self._pauses + 1, self.ledger.activity
        return self.value

    def is_over(self, client: Client) -> bool:
        return bool(self.open_waits) and super().is_over(client)

    def has_seen_enough(self) -> bool:
        return self._pauses > _MOST_PAUSES and not self.open_waits

    def report(self) -> dict[str, Any]:
        return super().report() | {"kept_alive": len(self._kept_alive)}


INJECTION = IdleDrop
