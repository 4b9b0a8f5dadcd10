"""The base class of the injections: the points at which a site lets one act."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import web

from tlslab_server.ledger import Ledger

Answer = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Injection:
    """A perfect network. A kind overrides the steps that it spoils."""

    IPV6_ADDRESS = ""
    """What the resolver gives for AAAA."""

    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        """`round_` is the `next_round` of the report of the run before, if this run continues one."""
        self.ledger = ledger
        self.value = value
        self.round = round_
        self.struck = 0
        """How many requests, connections or look-ups it has spoiled."""
        self.awaits_load = False
        """The client is a service, and `restart` will tell when its load begins."""

    def look_up(self, record: str) -> float:
        """Return for how many seconds the resolver holds its answer to a query for this type of record."""
        return 0

    def overhear(self, packet: bytes) -> None:
        """Hear the start of an IPv6 packet that the client sent on its dead link."""

    async def carry(self, connection: socket.socket) -> socket.socket:
        """Return the socket on which the site serves a connection that has just been accepted."""
        return connection

    def connected(self, transport: asyncio.Transport) -> None:
        """Hear that a connection is ready for requests."""

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        return await usual(request)

    def restart(self) -> None:
        """Hear that a service's load begins."""

    def report(self) -> dict[str, Any]:
        """Return what the ledger has as `injected`, if there is an injection."""
        return {"struck": self.struck}

    def close(self) -> None:
        """End whatever it has started."""
