"""`latency`: bytes take half of a round trip each way. The round trips of each request are counted."""

import socket
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from tlslab_server.injections.injection import Answer, Injection
from tlslab_server.ledger import Ledger
from tlslab_server.relay import Relay
from tlslab_server.tasks import Tasks


@dataclass
class _Connection:
    relay: Relay
    round_trips: int = 0
    """Those that its earlier requests took."""


class Latency(Injection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._relays = Tasks()
        self._connections: dict[Any, _Connection] = {}
        """By the client's address."""
        self.restart()

    def restart(self) -> None:
        self.struck = 0
        self._new: Counter[tuple[bool, int]] = Counter()
        """The first requests of their connections, by whether they had TLS, and by their round trips."""
        self._pooled: Counter[tuple[bool, int]] = Counter()

    async def carry(self, connection: socket.socket) -> socket.socket:
        try:
            relay = Relay(connection, self.value, self.ledger.expect_silence)
        except OSError:  # the client has left, or no descriptor is free
            connection.close()
            raise
        peer = relay.far_end.peer
        self._connections[peer] = own = _Connection(relay)
        self._relays.start(relay.run()).add_done_callback(
            lambda _: self._connections.get(peer) is own and self._connections.pop(peer)
        )
        return relay.far_end

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        self.struck += 1
        if connection := self._connections.get(request.get_extra_info("peername")):
            so_far, before = connection.relay.round_trips, connection.round_trips
            connection.round_trips = so_far
            # Requests that were sent together share their round trip.
            (self._pooled if before else self._new)[request.secure, max(1, so_far - before)] += 1
        return await usual(request)

    def report(self) -> dict[str, Any]:
        round_trips = {"seconds": self.value, "new": _usual(self._new), "pooled": _usual(self._pooled)}
        return super().report() | {"round_trips": round_trips}

    def close(self) -> None:
        self._relays.cancel()


def _usual(requests: Counter[tuple[bool, int]]) -> dict[str, int]:
    """Sum requests up by the fewest round trips of those with the commoner scheme.

    A client that is slow to send may seem to have waited for bytes that it did not need, as a ticket's.
    """
    is_secure = 2 * sum(count for (secure, _), count in requests.items() if secure) >= requests.total()
    fewest = min((round_trips for secure, round_trips in requests if secure == is_secure), default=0)
    return {"requests": requests.total(), "each": fewest}


INJECTION = Latency
