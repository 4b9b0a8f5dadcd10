"""Passes a sandbox's look-ups and connections to its site, whatever name and port they are for."""

import asyncio
import contextlib
import re
import socket
from collections.abc import Callable, Collection, Sequence
from typing import Any

from aiohttp import web

from tlslab_server import peeking
from tlslab_server.dns import Resolver
from tlslab_server.hosts import Hosts
from tlslab_server.injections.injection import Injection
from tlslab_server.ledger import MAX_NAMES
from tlslab_server.proxy import IS_TLS, Proxy
from tlslab_server.site import BACKLOG, OWN_ROUTES, Routes, Site
from tlslab_server.targets import host_of, port_of
from tlslab_server.tasks import Tasks

_NOTICE = re.compile(rb"TLSLAB (proxy [!-~]+|left \d+) \d+\n")
"""What the probe sees and the wire does not show: a proxy and its port, or a stream and its client's port."""
_DEAD_LINK_PORT = 9
"""Where the packets of a container's dead link are sent, by UDP."""


class SandboxSite:
    """A site that answers for every host of one sandbox, under `--network lab`."""

    def __init__(self, site: Site, hosts: Hosts, own_names: Collection[str], https: int, http: int) -> None:
        self.site = site
        self.own_ports = {https: True, http: False}
        """Whether each port of the lab's own name has TLS."""
        self.on_loopback: Collection[str] = ()
        """The names of its databases."""
        self.on_close: Callable[[], object] = lambda: None
        self._looked_up: dict[str, bool] = {}
        """Other hosts' names, and whether each got a request."""
        self._hosts = hosts
        self._earlier_hosts: list[str] = []
        self._own_names = own_names
        self.tasks = Tasks()
        self._proxy = site.proxy = Proxy(site.ledger, self.own_ports, hosts.is_tls_proxy)
        site.routes_for = self._routes_for
        site.names_without_sni = self._looked_up.keys

    @property
    def injection(self) -> Injection:
        return self.site.injection

    def _routes_for(self, request: web.BaseRequest) -> Routes:
        if (host := host_of(request)) in self._looked_up:
            self._looked_up[host] = True
        is_own = port_of(request) in self.own_ports or host in self._own_names
        return OWN_ROUTES if is_own else self._hosts.route_for(request)

    def asked_for(self, name: str) -> None:
        self.site.ledger.activity += 1
        if name not in self._own_names and len(self._looked_up) < MAX_NAMES:
            self._looked_up.setdefault(name, False)
            self._proxy.looked_up(name)

    def report(self) -> dict[str, Any]:
        """Add to the ledger. An uncalled name was looked up and got no request, as a database's."""
        names = (name for name, was_called in self._looked_up.items() if not was_called)
        return self._proxy.report() | {
            "uncalled": [name for name in names if name not in self._proxy.names],
            "unrouted": self._hosts.unrouted,
            "earlier_hosts": self._earlier_hosts,
        }

    @property
    def served(self) -> list[int]:
        """The numbers of the routes that have answered."""
        return list(self._hosts.uses)

    def restart(self) -> None:
        """Count afresh, and note the hosts so far. Call it before the ledger restarts and forgets them."""
        self._earlier_hosts = sorted({*self._earlier_hosts, *self.site.ledger.report()["hosts"]})
        self._hosts.unrouted = 0

    def close(self) -> None:
        self.tasks.cancel()
        self.on_close()

    async def receive(self, connection: socket.socket) -> None:
        """Serve a connection. At a port of no known kind, its first byte tells whether it speaks TLS."""
        try:
            is_tls = (IS_TLS | self.own_ports).get(connection.getsockname()[1])
            if is_tls is None:
                if notice := _NOTICE.match(await peeking.first_bytes(connection)):
                    with connection:
                        self._hear(*connection.recv(notice.end()).decode().split()[1:])
                    return
                is_tls = await peeking.is_tls(connection)
        except BaseException:
            connection.close()
            raise
        await self.site.adopt(connection, is_tls)

    def _hear(self, kind: str, subject: str, port: str) -> None:
        if kind == "proxy":
            self._proxy.announce(subject, int(port))
        else:
            self.site.abandon(int(port), int(subject))


class Listeners:
    """A resolver and listening ports. Containers share one, and a local sandbox has its own."""

    def __init__(
        self, address_for: Callable[[str], str], sandbox_at: Callable[[str], SandboxSite | None]
    ) -> None:
        self._sandbox_at = sandbox_at
        self.resolver = Resolver(address_for, sandbox_at)
        self._tasks = Tasks()
        self.ports: set[int] = set()

    def serve(self, listener: socket.socket) -> None:
        """Take a listener's connections. One that has datagrams instead is at the end of a dead link."""
        if listener.type == socket.SOCK_DGRAM:
            listener.setblocking(False)
            self._tasks.start(self._overhear(listener)).add_done_callback(lambda _: listener.close())
        else:
            self.ports.add(listener.getsockname()[1])
            self._tasks.accept(listener, self._hand_over)

    async def _overhear(self, listener: socket.socket) -> None:
        while True:
            packet, sender = await asyncio.get_running_loop().sock_recvfrom(listener, 128)
            if sandbox := self._sandbox_at(sender[0]):
                sandbox.injection.overhear(packet)

    def _hand_over(self, connection: socket.socket, client: str) -> None:
        if sandbox := self._sandbox_at(client):
            sandbox.tasks.start(sandbox.receive(connection))
        else:
            connection.close()

    def close(self) -> None:
        self.resolver.close()
        self._tasks.cancel()


class Dispatcher:
    """Sets up the listeners that lead each sandbox to its own site."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._peers: dict[str, SandboxSite] = {}
        self._addresses: dict[str, str] = {}
        """The server's address on each container's network."""
        self._shared: Listeners | None = None

    async def add_by_sockets(
        self, sandbox: SandboxSite, address: str, sockets: Sequence[socket.socket]
    ) -> None:
        """Serve a local sandbox on the sockets of its network. The first two are the resolver's."""
        listeners = Listeners(lambda _: address, lambda _: sandbox)
        await listeners.resolver.serve(*sockets[:2])
        for listener in sockets[2:]:
            listeners.serve(listener)
        sandbox.on_close = listeners.close

    async def add_by_address(
        self, sandbox: SandboxSite, address: str, peer: str, ports: Collection[int]
    ) -> None:
        """Serve a container, which is known by its address `peer`, on the shared listeners."""
        if not self._shared:
            self._shared = Listeners(lambda client: self._addresses.get(client, address), self._peers.get)
            await self._shared.resolver.serve(self._datagrams(53), socket.create_server((self._host, 53)))
            self._shared.serve(self._datagrams(_DEAD_LINK_PORT))
        for port in set(ports) - self._shared.ports:
            with contextlib.suppress(OSError):  # the resolver has it, or by chance a site
                self._shared.serve(socket.create_server((self._host, port), backlog=BACKLOG))
        self._peers[peer], self._addresses[peer] = sandbox, address
        sandbox.on_close = lambda: self._peers.get(peer) is sandbox and self._peers.pop(peer)

    def _datagrams(self, port: int) -> socket.socket:
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        datagrams.bind((self._host, port))
        return datagrams
