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
_FAR_TIMER, _LONGEST_DEADLINE = 120.0, 6 * 3600.0 + 60
"""A request is held for up to this long where that takes few skips: to a far timer, or in one process."""
MOST_WAITS = 200
"""Those that are reported one by one."""
_MOST_MOVED = 48 * 3600.0
_MOST_ATTEMPTS = 50
"""After this many that were given up one after the other, a client is taken to go on for ever."""
_LONG_TIMER, _LEAST_LOOKS = 300.0, 5
_PAUSE, _PAUSE_BESIDE_OTHERS = 0.3, 5.0
"""The real seconds before a long skip with no request open. Another connection may be a database's."""
PATIENCE = 5.0
"""The real seconds for which a client that goes on is watched, while nothing is done to it."""
SHARE_OF_THE_WAIT = 0.05
_LONGEST_BLIND_SKIP = 10.0
"""A longer skip past a timer could make a supervisor miss its worker's heartbeat."""


@dataclass(frozen=True)
class ClientSocket:
    unacknowledged: int = 0
    """The bytes that it has sent in vain so far."""
    keepalive: float | None = None
    """The seconds until its next keepalive probe."""


@dataclass(frozen=True)
class Client:
    """A client whose threads all sleep."""

    timer: float | None = None
    """The seconds until the first of them wakes by itself."""
    sockets: Mapping[int, ClientSocket] = field(default_factory=dict)
    """Its established connections, by its own port."""
    awaits_work: bool = False
    """It is a service, and has no caller."""
    asleep_for: float = 0
    """The real seconds since it was last seen to work."""
    processes: int = 1

    def blind_skip(self, waited: float) -> float:
        """Return how far to skip past timers that are near, such as a heartbeat's."""
        seconds = SHARE_OF_THE_WAIT * waited
        return min(seconds, _LONGEST_BLIND_SKIP) if self.processes > 1 else seconds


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
    WAITS_WITHOUT_A_CALLER = False
    """A service may be waiting because of it, with no request open and no caller."""
    SKIPS_FREELY = True
    """Its skips grow with the wait."""

    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self.moved = 0.0
        self.waits: list[Wait] = []
        self.open_waits: dict[Wait, None] = {}
        """The oldest first."""
        self._held = 0
        self._activity = -1
        self._attempts = 0
        self._last_strike = 0, time.monotonic()
        """The count of `struck`, and the real time at which it was first seen."""
        self._skips_in_peace = 0
        self._has_given_up = False
        self._timer: float | None = None
        self._quiet_since = self.now()
        self._ports: set[int | None] = set()
        self._seen_at_rest: list[float] = []
        """The real times at which the client was seen with no timer near, since it last acted or moved."""

    def connected(self, transport: asyncio.Transport) -> None:
        self._ports.add(peer_port(transport))

    def now(self) -> float:
        """Return the time on the client's moved clock."""
        return time.monotonic() + self.moved

    def begin_wait(self, port: int | None) -> Wait:
        wait = Wait(port, self.now())
        self.open_waits[wait] = None
        self._attempts += self._has_given_up
        self._has_given_up = False
        if len(self.waits) < MOST_WAITS:
            self.waits.append(wait)
        return wait

    def end_wait(self, wait: Wait) -> None:
        wait.ended = self.now()
        self.open_waits.pop(wait, None)
        self._has_given_up = True

    @contextlib.contextmanager
    def owing_nothing(self) -> Iterator[None]:
        """Count a request in flight as one for which the clock need not stand still."""
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1

    @contextlib.contextmanager
    def holding(self, request: web.BaseRequest) -> Iterator[None]:
        """Count a request as struck, and as one to which the server owes nothing."""
        wait = self.begin_wait(peer_port(request.transport))
        self.struck += 1
        try:
            with self.owing_nothing():
                yield
        finally:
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

    def advance(self, client: Client) -> tuple[float, str]:
        """Return by how much to move the client's clock, and "over" or "enough" to end the run instead.

        Nothing moves while the server owes anything, or if it has acted since the client was last seen.
        """
        ledger = self.ledger
        has_acted, self._activity = ledger.activity != self._activity, ledger.activity
        if has_acted:
            self._quiet_since = self.now()
            self._seen_at_rest.clear()
        if self.struck != self._last_strike[0] or self.open_waits:
            self._last_strike, self._skips_in_peace = (self.struck, time.monotonic()), 0
        if self.has_seen_enough():
            return 0, "enough"
        if has_acted or ledger.in_flight > self._held:
            return 0, ""
        self._timer = client.timer
        if self.is_over(client):
            return 0, "over"
        seconds = self.skip(client)
        self.moved += seconds
        if seconds:
            self._seen_at_rest.clear()
        self._skips_in_peace += bool(seconds) and self._quiet_since + seconds >= self.now() - 1
        return seconds, ""

    def has_seen_enough(self) -> bool:
        """Check for a client that keeps trying, and has no wait that is older than those it gave up."""
        is_at_peace = time.monotonic() - self._last_strike[1] > PATIENCE
        if is_at_peace and self._skips_in_peace > _MOST_ATTEMPTS:  # it polls, and is answered
            return True
        if self._attempts < _MOST_ATTEMPTS and self.moved < _MOST_MOVED:
            return False
        longest = max((wait.ended - wait.began for wait in self.waits if wait.ended), default=0)
        return not self.open_waits or self.longest_wait <= longest

    def is_over(self, client: Client) -> bool:
        """Check whether the client has waited for so long that it would do so for ever."""
        return bool(self.struck) and self.longest_wait >= self._horizon(client)

    def _horizon(self, client: Client) -> float:
        if self.open_waits and client.processes == 1 and self.SKIPS_FREELY:
            return _LONGEST_DEADLINE
        due = self.longest_wait + (client.timer or 0)
        is_far = self.open_waits and (client.timer or 0) > _FAR_TIMER and due <= _LONGEST_DEADLINE
        return max(HORIZON, due) if is_far else HORIZON

    def skip(self, client: Client) -> float:
        """Choose how much time to skip: to the client's next timer, or further after a long wait."""
        if not self.struck:
            return 0
        waited = self.longest_wait
        left = max(self._horizon(client) - waited, 0)
        timer = left if client.timer is None else client.timer
        if not self.open_waits:
            is_idle = client.awaits_work and not self.WAITS_WITHOUT_A_CALLER
            is_far = client.timer is None or client.timer > _LONG_TIMER
            if is_idle or (is_far and not self._keeps_waiting(client)):
                return 0
        return min(left, max(timer, client.blind_skip(waited)))

    def _keeps_waiting(self, client: Client) -> bool:
        """Check that a wait, as at an exhausted pool, is more than a moment in which threads hand work on."""
        times = self._seen_at_rest
        times.append(time.monotonic())
        pause = _PAUSE if self._ports >= client.sockets.keys() else _PAUSE_BESIDE_OTHERS
        return len(times) >= _LEAST_LOOKS and times[-1] - times[0] >= pause

    def next_round(self) -> dict[str, Any] | None:
        """Return the `round` of a further run that would test more, if this one shows no fault."""
        return None

    def report(self) -> dict[str, Any]:
        now = self.now()
        waits = [*self.waits, *(wait for wait in self.open_waits if wait not in self.waits)][: 2 * MOST_WAITS]
        return super().report() | {
            "moved": round(self.moved, 3),
            "silent": round(now - self._quiet_since, 3),
            "timer": self._timer and round(self._timer, 3),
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
