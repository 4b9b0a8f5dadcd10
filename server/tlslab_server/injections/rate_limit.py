"""`rate-limit`: the server answers 429 until the time that its Retry-After gives has passed."""

import math
from typing import Any

from aiohttp import web

from tlslab_server.echo import read_body
from tlslab_server.injections.by_rounds import InjectionByRounds
from tlslab_server.injections.injection import Answer

_MOST_REFUSALS = 500


class RateLimit(InjectionByRounds):
    WAITS_WITHOUT_A_CALLER = True
    _lifted: float | None = None
    _asked = 0
    """The Retry-After of the last refusal."""

    async def spoil(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        now = self.now()
        self._lifted = self._lifted or now + self.value
        if now >= self._lifted:
            return await usual(request)
        self.struck += 1
        self._asked = math.ceil(self._lifted - now - 1e-6)
        await read_body(request, keep=0)
        body = {"error": {"type": "rate_limit", "message": "Too many requests"}}
        return web.json_response(body, status=429, headers={"Retry-After": str(self._asked)})

    def has_seen_enough(self) -> bool:
        return (self.struck > _MOST_REFUSALS and self.ledger.idle < 1) or super().has_seen_enough()

    def report(self) -> dict[str, Any]:
        return super().report() | {"retry_after": self._asked}


INJECTION = RateLimit
