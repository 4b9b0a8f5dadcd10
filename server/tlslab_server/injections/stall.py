"""`stall`: the server takes a request, and never answers."""

from aiohttp import web

from tlslab_server.injections.clocked import ClockedInjection
from tlslab_server.injections.injection import Answer


class Stall(ClockedInjection):
    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        await self.never_answer(request)


INJECTION = Stall
