"""The base class of the injections under which the client's clock skips the time in which it only waits.

The runner looks at the client, and calls `advance` whenever every thread of it sleeps. The client stays
asleep until its clock has been moved by the seconds that this returns.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from aiohttp import web

from tlslab_server.injections.injection import Injection
from tlslab_server.ledger import Ledger

HORIZON = 3660.0
"""A client that waits this long has no deadline. One of an hour is still seen."""
MOST_WAITS = 200
"""Those that are reported one by one."""
_MOST_MOVED = 48 * 3600.0
_SHARE_OF_THE_WAIT = 0.05
_LONGEST_BLIND_SKIP = 10.0
"""A longer skip past a timer could make a supervisor miss its worker's heartbeat."""


@dataclass(frozen=True)
class ClientSocket:
    has_unacknowledged: bool = False
    keepalive: float | None = None
    """The seconds until its next keepalive probe."""


@dataclass(frozen=True)
class Client:
    """A client whose threads all sleep."""

    timer: float | None = None
    """The seconds until the first of them wakes by itself."""
    sockets: Mapping[int, ClientSocket] = field(default_factory=dict)
    """Its established connections, by its own port."""


@dataclass(eq=False)
class Wait:
    """One time that the client was left waiting, on the moved clock."""

    port: int | None
    began: float
    ended: float | None = None


def peer_port(transport: asyncio.BaseTransport | None) -> int | None:
    peer = transport and transport.get_extra_info("peername")
    return peer[1] if peer else None


class ClockedInjection(Injection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self.moved = 0.0
        self.waits: list[Wait] = []
        self.open_waits: dict[Wait, None] = {}
        """The oldest first."""
        self._held = 0
        self._activity = -1
        self._quiet_since = self.now()

    def now(self) -> float:
        """Return the time on the client's moved clock."""
        return time.monotonic() + self.moved

    def begin_wait(self, port: int | None) -> Wait:
        wait = Wait(port, self.now())
        self.open_waits[wait] = None
        if len(self.waits) < MOST_WAITS:
            self.waits.append(wait)
        return wait

    def end_wait(self, wait: Wait) -> None:
        wait.ended = self.now()
        self.open_waits.pop(wait, None)

    @contextlib.contextmanager
    def holding(self, request: web.BaseRequest) -> Iterator[None]:
        """Count a request as struck, and as one to which the server owes nothing."""
        wait = self.begin_wait(peer_port(request.transport))
        self.struck += 1
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1
            self.end_wait(wait)

    async def never_answer(self, request: web.BaseRequest) -> NoReturn:
        with self.holding(request):
            while await request.content.readany():  # unread, a body would hide the client's close
                pass
            await asyncio.Future()  # the connection's end cancels the handler
        raise AssertionError

    @property
    def longest_wait(self) -> float:
        """The age of the oldest wait that goes on, or else how long the client has been silent."""
        oldest = next(iter(self.open_waits), None)
        return self.now() - (oldest.began if oldest else self._quiet_since)

    def advance(self, client: Client) -> tuple[float, bool]:
        """Return by how much to move the client's clock, and whether to end the run instead.

        Nothing moves while the server owes anything, or if it has acted since the client was last seen.
        """
        ledger = self.ledger
        has_acted, self._activity = ledger.activity != self._activity, ledger.activity
        if has_acted:
            self._quiet_since = self.now()
        if has_acted or ledger.in_flight > self._held or ledger.handshakes_under_way:
            return 0, False
        if self.is_over(client):
            return 0, True
        seconds = self.skip(client)
        self.moved += seconds
        return seconds, False

    def is_over(self, client: Client) -> bool:
        """Check whether more time would show nothing new."""
        return bool(self.struck) and (self.longest_wait >= HORIZON or self.moved >= _MOST_MOVED)

    def skip(self, client: Client) -> float:
        """Choose how much time to skip: to the client's next timer, or further after a long wait."""
        if not self.struck:
            return 0
        waited = self.longest_wait
        left = max(HORIZON - waited, 0)
        if client.timer is None:
            return left if self.open_waits else 0
        return min(left, max(client.timer, min(_SHARE_OF_THE_WAIT * waited, _LONGEST_BLIND_SKIP)))

    def next_round(self) -> dict[str, Any] | None:
        """Return the `round` of a further run that would test more, if this one shows no fault."""
        return None

    def report(self) -> dict[str, Any]:
        now = self.now()
        waits = [*self.waits, *(wait for wait in self.open_waits if wait not in self.waits)][: 2 * MOST_WAITS]
        return super().report() | {
            "moved": round(self.moved, 3),
            "silent": round(now - self._quiet_since, 3),
            "waits": [
                {
                    "port": wait.port,
                    "seconds": round((wait.ended or now) - wait.began, 3),
                    "gave_up": wait.ended is not None,
                }
                for wait in waits
            ],
            "next_round": self.next_round(),
        }
