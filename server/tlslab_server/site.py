"""A site: one client's pair of ports, with its own ledger and, if asked for, a gate."""

import asyncio
import contextlib
import logging
import resource
import socket
import ssl
import weakref
from asyncio import constants, sslproto
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from typing import Any, Protocol

from aiohttp import web

from tlslab_server import behaviour, httpbin, injections
from tlslab_server.gate import Gate
from tlslab_server.ledger import Ledger
from tlslab_server.profiles import PROFILES, OldStack, Profile
from tlslab_server.protocol import NOT_HTTP, ByAlpn, Connection
from tlslab_server.proxy import Proxy
from tlslab_server.targets import PORT, forwarded, host_of, local_port_of
from tlslab_server.tasks import Tasks
from tlslab_server.tls import standard
from tlslab_server.tls.connection import OnHello, TlsSession
from tlslab_server.tls.transport import TlsTransport
from tlslab_server.transcript import Transcript
from tlslab_server.trust import Authority

BACKLOG = 4096  # the usual 128 drops connections from a burst of a thousand, and so lowers the peak


def prepare_process() -> int:
    """Raise the limits for thousands of connections, and silence the log of clients that break off.

    Return how many files may be open.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    sslproto.SSLProtocol.max_size = 32 * 1024  # asyncio's read buffer is 256 KB for each connection
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    # A client with thousands of handshakes under way can take over the usual minute to get back to one.
    constants.SSL_HANDSHAKE_TIMEOUT = 3600.0
    return wanted


class Routes(Protocol):
    """Answers the requests to a host."""

    def is_delayed(self, request: web.BaseRequest) -> bool: ...

    def is_brief(self, request: web.BaseRequest) -> bool: ...

    def name_of(self, request: web.BaseRequest) -> str: ...

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse: ...


OWN_ROUTES: Routes = httpbin


def _sessions(
    authority: Authority, profile: Profile, alpn: tuple[str, ...]
) -> Callable[[OnHello], TlsSession]:
    if isinstance(profile.tls, OldStack):
        from tlslab_server.tls import old_stack

        return old_stack.sessions(authority, profile, alpn)
    from tlslab_server.tls import openssl

    return openssl.sessions(authority, profile, alpn)


class Site(web.Server):
    """The server as one client sees it. A profile changes only HTTPS, so HTTP always gives the ledger."""

    def __init__(
        self,
        authority: Authority,
        profile: str | None = None,
        require_sni: bool = False,
        gate_count: int | None = None,
        holds: Collection[int] = (0,),
        inject: Mapping[str, Any] | None = None,
        proto: str = "https",
    ) -> None:
        super().__init__(self._handle, handler_cancellation=True)
        self.ledger = Ledger()
        self.injection = injections.made(inject, self.ledger)
        self._is_injected = bool(inject)
        self._alpn = ("h2", "http/1.1") if proto == "http2" else ()
        self.proxy: Proxy | None = None
        """Only the lab's network has one."""
        self.transcript: Transcript | None = None
        self.restart(gate_count, holds)
        self.routes_for: Callable[[web.BaseRequest], Routes] = lambda _: OWN_ROUTES
        self.names_without_sni: Callable[[], Collection[str]] = tuple
        """More names for the certificate of a client that does not say which host it wants."""
        self._authority = authority
        self._profile = PROFILES[profile] if profile else None
        self._require_sni = require_sni
        self._listeners: list[asyncio.Server] = []
        self._accepting = Tasks()
        self._transports: weakref.WeakSet[TlsTransport] = weakref.WeakSet()
        self._acceptor = cache(self._make_acceptor)

    def __call__(self) -> Connection:
        return Connection(self, self._refused)

    def _new_connection(self) -> asyncio.Protocol:
        if not self._alpn:
            return self()
        from tlslab_server.http2.connection import Http2Connection

        return ByAlpn(self, partial(Http2Connection, self, self.ledger, self._refused))

    def _refused(self, reason: str, has_arrived: bool) -> None:
        if not has_arrived and reason != NOT_HTTP:
            self.ledger.left(self.ledger.arrived(delayed=False), answered=True)
        self.ledger.refused(reason)

    async def listen(
        self, host: str, https_port: int = 0, http_port: int = 0, any_name: bool = False
    ) -> tuple[int, int]:
        """Start to accept connections, and return the HTTPS and HTTP ports."""
        https = await self._listen(True, any_name, host, https_port)
        http = await self._listen(False, any_name, host, http_port)
        return https, http

    async def adopt(self, connected: socket.socket, tls: bool, any_name: bool = True) -> None:
        """Serve a connection that was accepted elsewhere."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as unserved:
            connected = unserved.enter_context(await self.injection.carry(connected))
            follows = await self.proxy.receive(connected, tls) if self.proxy else tls
            if follows is not None:
                unserved.pop_all()
                await self._serve(connected, follows, any_name)

    async def _serve(self, connected: socket.socket, tls: bool, any_name: bool = True) -> None:
        accept, context = self._acceptor(tls, any_name)
        with contextlib.suppress(OSError):  # a failed handshake is in the ledger
            await asyncio.get_running_loop().connect_accepted_socket(accept, connected, ssl=context)

    async def _listen(self, tls: bool, any_name: bool, host: str, port: int) -> int:
        if self._is_injected:  # it must have each socket before asyncio does
            own = socket.create_server((host, port), backlog=BACKLOG)
            self._accepting.accept(
                own, lambda each, _: self._accepting.start(self.adopt(each, tls, any_name))
            )
            return int(own.getsockname()[1])
        accept, context = self._acceptor(tls, any_name)
        loop = asyncio.get_running_loop()
        listener = await loop.create_server(accept, host, port, ssl=context, backlog=BACKLOG)
        self._listeners.append(listener)
        return int(listener.sockets[0].getsockname()[1])

    def restart(self, gate_count: int | None = None, holds: Collection[int] = (0,)) -> None:
        """Count requests afresh, with a new gate or none. Open connections stay open."""
        self.ledger.restart()
        self.gate = Gate(self.ledger, gate_count, holds=holds) if gate_count else None

    def abandon(self, client_port: int, stream: int) -> None:
        """End the handler of an HTTP/2 stream that its client has left without a reset."""
        for connection, transport in self._connections.items():
            peer = transport.get_extra_info("peername")
            if peer and peer[1] == client_port and hasattr(connection, "abandon"):
                connection.abandon(stream)

    def injected(self) -> dict[str, Any] | None:
        return self.injection.report() if self._is_injected else None

    def close(self) -> None:
        self.injection.close()
        self._accepting.cancel()
        for listener in self._listeners:
            listener.close()
        for transport in [*self._transports, *(connection.transport for connection in self.connections)]:
            if transport:
                transport.abort()

    def _make_acceptor(
        self, tls: bool, any_name: bool
    ) -> tuple[Callable[[], asyncio.Protocol], ssl.SSLContext | None]:
        """Return what asyncio serves a socket with: a maker of protocols, and a context if TLS is its job."""

        def on_hello(name: str | None) -> tuple[str, ...]:
            self.ledger.client_hello(name)
            guessed = () if name or self._require_sni else self.names_without_sni()
            return (*self._authority.names_for(name, self._require_sni, any_name), *guessed)

        def accept_plainly() -> asyncio.Protocol:
            self.ledger.accepted(tls)
            return self._new_connection()

        if not tls:
            return accept_plainly, None
        if not (profile := self._profile):
            on_failure = self.ledger.handshake_failed
            return accept_plainly, standard.context(self._authority, on_hello, on_failure, self._alpn)
        new_session = _sessions(self._authority, profile, self._alpn)

        def accept() -> TlsTransport:
            self.ledger.accepted(tls)
            transport = TlsTransport(profile, new_session(on_hello), self.ledger, self._new_connection)
            self._transports.add(transport)
            return transport

        return accept, None

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self.injection.connected(transport)
        if tls := transport.get_extra_info("ssl_object"):
            self.ledger.handshake(tls.version(), tls.session_reused)

    def _make_request(
        self, message: Any, payload: Any, protocol: Any, writer: Any, task: Any
    ) -> web.BaseRequest:
        kind, port = web.BaseRequest, None
        if message.url.scheme:
            message, port = forwarded(message), message.url.port
        if self._profile and self._profile.ends_by_closing and isinstance(protocol.transport, TlsTransport):
            kind, message = behaviour.LengthlessRequest, message._replace(should_close=True)
        request = kind(message, payload, protocol, writer, task, self._loop)
        if port:
            request[PORT] = port
        return request

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.proxy:
            self.proxy.admit(request)
            if request.method == "CONNECT":
                await self.proxy.tunnel(request, self._serve)
        routes = self.routes_for(request)
        if routes is OWN_ROUTES and request.path == "/ledger":
            return web.json_response(self.ledger.report())
        if (host := host_of(request)) and host not in self._authority.names:
            self.ledger.called(host)
        delayed, transport = routes.is_delayed(request), request.transport
        peer = transport and transport.get_extra_info("peername")
        span = self.ledger.arrived(
            delayed, routes.name_of(request), peer[1] if peer else None, local_port_of(request)
        )
        self.ledger.spoke("HTTP/2" if request.version.major == 2 else "HTTP/{}.{}".format(*request.version))
        self.ledger.sent_by(request.headers.get("User-Agent", ""))
        answered, error = True, None
        answer = partial(self.injection.answer, usual=partial(self._answer, routes, delayed))
        try:
            return await (
                self.transcript.of(request, span.route, answer) if self.transcript else answer(request)
            )
        except web.HTTPError as refusal:  # an error status that was asked for is returned, not raised
            error = f"{refusal.status} for {request.method} {request.path[:200]}"
            raise
        except (asyncio.CancelledError, ConnectionError):
            answered = False
            raise
        finally:
            self.ledger.left(span, answered, error)

    async def _answer(self, routes: Routes, is_delayed: bool, request: web.BaseRequest) -> web.StreamResponse:
        transport = request.transport
        if is_delayed and self.gate:  # first, or a client whose requests are refused would look serial
            await self.gate.wait(routes.is_brief(request))
        if self._profile and isinstance(transport, TlsTransport):
            await behaviour.before_answer(self._profile, request, transport)
        return await routes.answer(request)
