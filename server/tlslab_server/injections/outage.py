"""`outage`: the server fails the requests of the first seconds, and answers the later ones.

In the first round it never answers them. In the second it answers them with 503.
"""

import time
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from tlslab_server.injections.clocked import HORIZON, Client, ClockedInjection
from tlslab_server.injections.injection import Answer
from tlslab_server.ledger import Ledger

UNAVAILABLE = 503
_IN_REAL_TIME = 3.0
"""The clock is left alone for this much of an outage, since what breaks a pool is often a race."""
_EXACT_SKIPS = 20
"""So many skips after each act of the client's stop at its next timer, so that timers keep their spacing."""


class Outage(ClockedInjection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._began: float | None = None
        self._heals_at: float | None = None
        """As `time.time()` has it in the client."""
        self._arrived_after = 0
        self._skips = 0
        self._skips_since = -1

    def _begin(self) -> None:
        self._began = self.now()
        self._heals_at = time.time() + self.moved + self.value
        self._arrived_after = 0

    def restart(self) -> None:
        super().restart()
        self._begin()

    @property
    def _age(self) -> float:
        return 0 if self._began is None else self.now() - self._began

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        if self._began is None:
            self._begin()
        if self._age >= self.value:
            self._arrived_after += 1
            return await usual(request)
        if not self.round:
            await self.never_answer(request)
        self.struck += 1
        while await request.content.readany():
            pass
        return web.Response(status=UNAVAILABLE, text="The service is unavailable.\n")

    def skip(self, client: Client) -> float:
        if self._age < min(self.value, _IN_REAL_TIME):
            return 0
        if self._skips_since != self.ledger.activity:
            self._skips_since, self._skips = self.ledger.activity, 0
        self._skips += 1
        if client.timer is None:  # it may wait at a pool, with no connection open
            return max(HORIZON - self.longest_wait, 0) if self.struck else 0
        usual = super().skip(client)
        return usual if self._skips > _EXACT_SKIPS else min(usual, client.timer)

    def next_round(self) -> dict[str, Any] | None:
        if self.round or not self.struck:
            return None
        return {"status": UNAVAILABLE, "unanswered": self.struck, "arrived_after": self._arrived_after}

    def report(self) -> dict[str, Any]:
        return super().report() | {
            "status": self.round.get("status"),
            "heals_at": self._heals_at,
            "healed_for": round(self._age - self.value, 3) if self._age >= self.value else None,
            "arrived_after": self._arrived_after,
            "first_round": dict(self.round) or None,
        }


INJECTION = Outage
