"""The lab's network as a plain HTTP proxy, whose tunnels and forwarded requests lead only to its own site."""

import asyncio
import contextlib
import os
import re
import socket
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any, NoReturn

from aiohttp import web

from tlslab_server import peeking, tunnel_relay
from tlslab_server.ledger import MAX_NAMES, Ledger
from tlslab_server.targets import PORT, host_of

IS_TLS = {443: True, 80: False}
_FIRST_LINE_SECONDS = 1.0
_FOR_A_PROXY = re.compile(rb"CONNECT |[A-Z]+ https?://")
_CONNECT = re.compile(rb"CONNECT \S+:(\d{1,5}) HTTP/1\.\d\r?\n(?:.+\n)*?\r?\n")
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_BAD_REQUEST = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


@dataclass
class _Client:
    """What is known of one connection."""

    tls_name: str | None = None
    """The name in its own TLS hello. Empty if that has none, and None if it was not read."""
    target_port: int | None = None
    """Where its tunnel leads."""
    is_proxied: bool = False


class Proxy:
    """Any host is a proxy to a client that uses it as one. It takes no TLS then, unless `takes_tls` says so.

    A hello does not say that a CONNECT will follow. So the probe announces each proxy that a client is
    about to greet. Any other client gets the plain answer to its first request inside TLS.
    """

    def __init__(
        self, ledger: Ledger, own_ports: Collection[int], takes_tls: Callable[[str, int], bool]
    ) -> None:
        self._own_ports = own_ports
        self._ledger = ledger
        self._takes_tls = takes_tls
        self._clients: dict[Any, _Client] = {}
        self._announced: set[tuple[str, int]] = set()
        self._look_ups: deque[str] = deque(maxlen=MAX_NAMES)
        self._hosts: set[str] = set()
        self._connections = 0
        self._tls_refused: Counter[str] = Counter()
        self.names: set[str] = set()
        """Those that were probably looked up as a proxy's: all names have one address."""

    def looked_up(self, name: str) -> None:
        self._look_ups.append(name)

    def announce(self, name: str, port: int) -> None:
        """Hear that a client is about to greet a proxy in TLS."""
        self._announced.add((name, port))

    def report(self) -> dict[str, Any]:
        return {"proxied": self._connections, "tls_to_proxy": dict(self._tls_refused)}

    async def receive(self, connection: socket.socket, is_tls: bool) -> bool | None:
        """Open a tunnel if the client asks. Return whether TLS follows, or None if nothing does."""
        address, start = connection.getsockname(), b""
        if address[1] in self._own_ports:
            return is_tls
        client = self._clients[connection.getpeername(), address] = _Client()
        with contextlib.suppress(TimeoutError):  # a silent client is served as its port says
            async with asyncio.timeout(_FIRST_LINE_SECONDS):
                start = await peeking.first_bytes(connection, _shows_its_kind)
        if start.startswith(b"CONNECT "):
            return await self._open_tunnel(connection, client)
        if is_tls and address[1] not in IS_TLS:
            client.tls_name = await peeking.server_name(connection) or ""
            return None if self._refuses_hello(connection, client.tls_name, address[1]) else True
        return is_tls and not _FOR_A_PROXY.match(start)

    async def _open_tunnel(self, connection: socket.socket, client: _Client) -> bool:
        head = await peeking.first_bytes(connection, lambda data: b"\n\r\n" in data or b"\n\n" in data)
        if not (asked := _CONNECT.match(head)):
            return False
        connection.recv(asked.end())
        connection.send(_ESTABLISHED)
        self._note_use(client)
        port = client.target_port = int(asked[1])
        return await peeking.is_tls(connection) if port not in IS_TLS else IS_TLS[port]

    def _refuses_hello(self, connection: socket.socket, name: str, port: int) -> bool:
        named = (host for host, at in self._announced if at == port and name.lower() in (host, ""))
        if (host := next(named, None)) is None or self._takes_tls(host, port):
            return False
        self._ledger.accepted(tls=True)
        self._ledger.handshake_failed("a plain proxy answered the hello")
        connection.recv(peeking.MOST_BYTES)  # unread, it would turn the close into a reset
        self._answer_in_clear(connection.fileno(), host, port)
        return True

    def _answer_in_clear(self, descriptor: int, name: str, port: int) -> None:
        self.names.add(name)
        if len(self._tls_refused) < MAX_NAMES:
            self._tls_refused[f"{name}:{port}"] += 1
        os.write(descriptor, _BAD_REQUEST)

    def _note_use(self, client: _Client) -> None:
        self._ledger.activity += 1
        if not client.is_proxied:
            client.is_proxied = True
            self._connections += 1
            while self._look_ups and self._look_ups[-1] in self._hosts:
                self._look_ups.pop()
            self.names.update([self._look_ups.pop()] if self._look_ups else [])

    def admit(self, request: web.BaseRequest) -> None:
        """Note the port that a request is meant for. Raise if it is for a plain proxy, and came in TLS."""
        if not (transport := request.transport):
            return
        address = transport.get_extra_info("sockname")
        client = self._clients.get((transport.get_extra_info("peername"), address)) or _Client()
        if len(self._hosts) < MAX_NAMES:
            self._hosts.add(host_of(request))
        if client.target_port:
            request.setdefault(PORT, client.target_port)
        elif request.method == "CONNECT" or (PORT in request and host_of(request) != client.tls_name):
            if client.tls_name is not None and not self._takes_tls(client.tls_name, address[1]):
                descriptor = transport.get_extra_info("socket").fileno()
                self._answer_in_clear(descriptor, client.tls_name.lower(), address[1])
                transport.abort()
                raise ConnectionResetError("a plain proxy takes no TLS")
            self._note_use(client)

    async def tunnel(
        self, request: web.BaseRequest, serve: Callable[[socket.socket, bool], Awaitable[None]]
    ) -> NoReturn:
        """Answer a CONNECT that came in TLS, or after another request, by relaying to a new connection."""
        port, transport = request.raw_path.rpartition(":")[2], request.transport
        if not (transport and port.isdecimal() and request.version.major == 1):
            raise web.HTTPBadRequest(text="tlslab's proxy takes CONNECT HOST:PORT, over HTTP/1\n")
        names = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        self._clients[names] = _Client(target_port=int(port), is_proxied=True)
        with contextlib.ExitStack() as unserved:
            inside = unserved.enter_context(await tunnel_relay.far_end_of(transport, request.protocol))
            transport.write(_ESTABLISHED)
            is_tls = await peeking.is_tls(inside)
            unserved.pop_all()
        await serve(inside, is_tls)
        await asyncio.Future()  # the connection's end cancels the handler
        raise AssertionError


def _shows_its_kind(start: bytes) -> bool:
    return bool(start) and (not start[:1].isupper() or b"\n" in start)
