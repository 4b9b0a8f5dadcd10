"""A site: one client's pair of ports, with its own ledger and, if asked for, a gate."""

import asyncio
import logging
import resource
from asyncio import sslproto
from collections.abc import Collection
from typing import Any

from aiohttp import web

from tlslab_server import routes
from tlslab_server.gate import Gate
from tlslab_server.ledger import Ledger
from tlslab_server.trust import Authority

BACKLOG = 4096  # the usual 128 drops connections from a burst of a thousand, and so lowers the peak


def prepare_process() -> None:
    """Make room for thousands of connections, and stay quiet about clients that break off."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    sslproto.SSLProtocol.max_size = 32 * 1024  # asyncio's read buffer is 256 KB for each connection
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)


class Site(web.Server):
    def __init__(self, gate_count: int | None = None, holds: Collection[int] = (0,)) -> None:
        super().__init__(self._handle, handler_cancellation=True, access_log=None)
        self.ledger = Ledger()
        self.gate = Gate(self.ledger, gate_count, holds=holds) if gate_count else None
        self._listeners: list[asyncio.Server] = []

    async def listen(
        self, authority: Authority, host: str, require_sni: bool, https_port: int = 0, http_port: int = 0
    ) -> tuple[int, int]:
        """Start to accept connections, and return the HTTPS and HTTP ports."""
        context = authority.context(self.ledger.client_hello, require_sni)
        for port, tls in ((https_port, context), (http_port, None)):
            self._listeners.append(
                await asyncio.get_running_loop().create_server(
                    self._accept, host, port, ssl=tls, backlog=BACKLOG
                )
            )
        https, http = (listener.sockets[0].getsockname()[1] for listener in self._listeners)
        return https, http

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in self.connections:
            if connection.transport:
                connection.transport.abort()

    def _accept(self) -> asyncio.Protocol:
        self.ledger.accepted()
        return self()

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if tls := transport.get_extra_info("ssl_object"):
            self.ledger.handshake(tls.version(), tls.session_reused)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/ledger":
            return web.json_response(self.ledger.report())
        delayed = routes.is_delayed(request.path)
        peer = request.transport and request.transport.get_extra_info("peername")
        span = self.ledger.arrived(delayed, routes.name_of(request), peer[1] if peer else None)
        answered, error = True, None
        try:
            if delayed and self.gate:
                await self.gate.wait()
            return await routes.answer(request)
        except web.HTTPError as refusal:  # an error status that was asked for is returned, not raised
            error = f"{refusal.status} for {request.method} {request.path[:200]}"
            raise
        except (asyncio.CancelledError, ConnectionError):
            answered = False
            raise
        finally:
            self.ledger.left(span, answered, error)
