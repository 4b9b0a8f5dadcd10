"""`stall`: the server takes a request, and never answers."""

from aiohttp import web

from tlslab_server.injections.by_rounds import InjectionByRounds
from tlslab_server.injections.injection import Answer


class Stall(InjectionByRounds):
    async def spoil(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        await self.never_answer(request)


INJECTION = Stall
