"""`drip`: the server answers at once, and sends the body a byte at a time, without end."""

import asyncio
import math
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from tlslab_server.echo import read_body
from tlslab_server.injections.by_rounds import InjectionByRounds
from tlslab_server.injections.clocked import SHARE_OF_THE_WAIT, Client
from tlslab_server.injections.injection import Answer
from tlslab_server.ledger import Ledger

_LENGTH = 1_000_000
_SHARE_OF_THE_TIMER = 0.9


class Drip(InjectionByRounds):
    SKIPS_FREELY = False

    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._last_byte = self.now()
        self._next_byte: asyncio.Future[None] = asyncio.Future()

    async def spoil(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        if request.method == "HEAD":
            return await usual(request)
        await read_body(request, keep=0)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        response.content_length = _LENGTH
        await response.prepare(request)
        with self.holding(request):
            self._last_byte = self.now()
            for _ in range(_LENGTH):
                due = self._next_byte
                await response.write(b" ")
                await asyncio.wait([due], timeout=self.value)
        return response

    def skip(self, client: Client) -> float:
        """Skip to the next byte, or to an earlier timer.

        To save steps, the gap grows with the wait, but only as far as no timer of the client's runs out.
        """
        if not self.open_waits:
            return super().skip(client)
        waited, timer = self.longest_wait, math.inf if client.timer is None else client.timer
        due = max(self._last_byte + self.value - self.now(), 0)
        seconds = max(due, min(SHARE_OF_THE_WAIT * waited, _SHARE_OF_THE_TIMER * timer))
        if (to_timer := max(timer, client.blind_skip(waited))) < due:
            return to_timer
        self._last_byte = self.now() + seconds
        self._next_byte.set_result(None)
        self._next_byte = asyncio.Future()
        return seconds


INJECTION = Drip
