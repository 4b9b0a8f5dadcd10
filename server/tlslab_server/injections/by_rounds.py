"""The base class of the injections that spoil every request, but in later rounds spare the tested ones.

A script often ends at its first failed request, and its later calls would go untested.
"""

import itertools
import re
import time
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from tlslab_server.injections.clocked import PATIENCE, ClockedInjection
from tlslab_server.injections.injection import Answer
from tlslab_server.ledger import Ledger
from tlslab_server.pacing import AT_ONCE

_CALLS_OF_A_ROUTE = 3
"""Several lines may ask for one URL, but so does a loop."""


def _route(request: web.BaseRequest) -> str:
    """Identify the requests that one line may have sent. It is a digest, since a path can hold a secret."""
    path = re.sub(r"[^/]*\d[^/]*", "0", request.path)
    words = [request.method, re.sub(r":\d+$", "", request.host), path, *sorted(request.query)]
    return f"{zlib.crc32(' '.join(words).encode(errors='replace')):08x}"


class InjectionByRounds(ClockedInjection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._arrivals = itertools.count()
        self._tried: Counter[str] = Counter(round_.get("tried"))
        self._routes: Counter[str] = Counter()
        self._first: int | None = None
        self._began: float | None = None

    async def spoil(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        raise NotImplementedError

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        number, route = next(self._arrivals), _route(request)
        self._began = self._began or time.monotonic()
        if number < self.round.get("spared", 0) or self._tried[route] >= _CALLS_OF_A_ROUTE:
            request[AT_ONCE] = True
            return await usual(request)
        self._first = number if self._first is None else self._first
        if self.open_waits or route not in self._routes:  # those that follow may be retries of one call
            self._routes[route] += 1
        return await self.spoil(request, usual)

    def has_seen_enough(self) -> bool:
        is_fruitless = self._began and not self.struck and time.monotonic() - self._began > 2 * PATIENCE
        return bool(is_fruitless) or super().has_seen_enough()

    def next_round(self) -> dict[str, Any] | None:
        if self._first is None:
            return None
        return {
            "spared": self._first + 1,
            "tried": dict(sorted((self._tried + self._routes).items())),
        }
