"""A sandbox's network settings, and how the server recognises its connections."""

import socket
from dataclasses import dataclass, field

from tlslab.environments.programs import Programs

LAB_NAME = "server.tlslab.test"
"""The host of TLSLAB_URL for a sandbox with a loopback of its own."""
WEB_PORTS = (80, 443)


@dataclass(frozen=True)
class Network:
    """A sandbox's network. Under `lab`, every name resolves to the lab's server, and nothing else answers."""

    is_lab: bool
    ports: tuple[int, ...] = WEB_PORTS
    """Where the server answers for other hosts."""
    is_sealed: bool = False
    """Under `lab`, it is also cut off from other sandboxes and the host's files, sockets and processes."""
    replaces_host: bool = False
    """The cell asked for the host's network, so TLSLAB_URL keeps the name that it has there."""
    spoils_names: bool = False
    """An injection acts at the lab's resolver, so no other may answer in its place."""
    has_dead_link: bool = False
    """It has IPv6, on one link at whose end the lab listens and never answers."""
    programs: tuple[Programs, ...] = field(default=(), compare=False)
    """Those of the databases that will be on its loopback, and a driver's. The sandbox gets their clients."""


HOST = Network(is_lab=False)
LAB = Network(is_lab=True)


@dataclass(frozen=True)
class Entrance:
    """How a sandbox under `lab` reaches the server: from an address, or by sockets of its own."""

    server_address: str
    """What every name resolves to."""
    name: str = LAB_NAME
    """The host of TLSLAB_URL."""
    peer: str | None = None
    """A container's address."""
    sockets: tuple[socket.socket, ...] = ()
    """A local sandbox's: the resolver's UDP and TCP, HTTPS and HTTP for the lab's name, then each port, and
    the end of a dead link."""
