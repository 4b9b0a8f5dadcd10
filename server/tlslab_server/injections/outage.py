"""`outage`: the server fails the requests of the first seconds, and answers the later ones.

In the first round it never answers them. In the second it answers them with 503.
"""

import time
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from tlslab_server.injections.clocked import Client, ClockedInjection
from tlslab_server.injections.injection import Answer
from tlslab_server.ledger import Ledger

UNAVAILABLE = 503
_IN_REAL_TIME = 3.0
"""The clock is left alone for this much of a silence, since timeouts often break a pool by a race."""
_EXACT_SKIPS = 20
"""Until a client has recovered, so many skips after each of its acts keep the spacing of its timers."""
_ENOUGH_SECONDS, _ENOUGH_REQUESTS = 120.0, 100
"""A client that has been served for this long, and this often, is taken to go on for ever."""


class Outage(ClockedInjection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._began: float | None = None
        self._heals_at: float | None = None
        """As `time.time()` has it in the client."""
        self._arrived_after = 0
        self._skips = 0
        self._skips_since = -1

    def restart(self) -> None:
        super().restart()
        self.awaits_load = False

    @property
    def _healed_for(self) -> float:
        """It is negative until the server has healed."""
        return (0 if self._began is None else self.now() - self._began) - self.value

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        if self.awaits_load:
            return await usual(request)
        if self._began is None:
            self._began, self._heals_at = self.now(), time.time() + self.moved + self.value
        if self._healed_for >= 0:
            self._arrived_after += 1
            return await usual(request)
        if not self.round:
            await self.never_answer(request)
        self.struck += 1
        while await request.content.readany():
            pass
        return web.Response(status=UNAVAILABLE, text="The service is unavailable.\n")

    def has_seen_enough(self) -> bool:
        is_served = self._healed_for >= _ENOUGH_SECONDS and self._arrived_after >= _ENOUGH_REQUESTS
        return is_served and not self.open_waits

    def skip(self, client: Client) -> float:
        if self._skips_since != self.ledger.activity:
            self._skips_since, self._skips = self.ledger.activity, 0
        may_race = not self.round and self._healed_for < min(0, _IN_REAL_TIME - self.value)
        if may_race or not self.struck:
            return 0
        if client.awaits_work and not self.open_waits:  # its next load comes once the server has healed
            return max(0, -self._healed_for)
        is_exact = self._skips < _EXACT_SKIPS and not self._arrived_after and client.timer is not None
        usual = super().skip(client)
        self._skips += bool(usual)
        return min(usual, client.timer or 0) if is_exact else usual

    def next_round(self) -> dict[str, Any] | None:
        return {"status": UNAVAILABLE} if self.struck and not self.round else None

    def report(self) -> dict[str, Any]:
        return super().report() | {
            "status": self.round.get("status"),
            "heals_at": self._heals_at,
            "healed_for": round(self._healed_for, 3) if self._healed_for >= 0 else None,
            "arrived_after": self._arrived_after,
        }


INJECTION = Outage
