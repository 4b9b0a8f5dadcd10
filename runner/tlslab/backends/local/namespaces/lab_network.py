"""Makes the networks in which only the lab's server exists.

There are two, joined by a veth pair and to nothing else. The command's has its own loopback. The other
holds only the server's sockets, so a service may bind any port, even one that it calls on another host.
"""

import contextlib
import os
import socket

from tlslab.backends import links
from tlslab.backends.local.namespaces import syscalls

SERVER_ADDRESS = "198.18.0.1"  # from the range that RFC 2544 keeps for test networks
OWN_ADDRESS = "198.18.0.2"
RESOLVER = ("127.0.0.1", 53)  # where resolvers look if there is no resolv.conf
_BACKLOG = 4096
NO_IPV6 = "no IPv6: "
"""Begins the cause of a failure that only a dead link meets."""


def _own_ports(address: str) -> list[socket.socket]:
    return [socket.create_server((address, 0), backlog=_BACKLOG) for _ in ("https", "http")]


def _dead_link() -> socket.socket:
    try:
        for name, value in links.SYN_SETTINGS.items():
            if os.path.exists(path := f"/proc/sys/{name.replace('.', '/')}"):
                syscalls.write(path, value)
        return links.make_dead_link()
    except OSError as error:
        raise OSError(error.errno, f"{NO_IPV6}{error.strerror}") from None


def make_networks(ports: list[int], keeps_localhost: bool, has_dead_link: bool) -> list[socket.socket]:
    """Leave this process in the command's network. Return the sockets, in the order of `Entrance`."""
    others = [socket.create_server(("", port), backlog=_BACKLOG) for port in ports]
    own = [] if keeps_localhost else _own_ports("")
    servers_network = os.open("/proc/self/ns/net", os.O_RDONLY)
    syscalls.call("unshare", syscalls.NEW_NETWORK)
    links.make_veth_pair((b"eth0", 100), (b"eth0", 101), servers_network)
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    links.bring_up(others[0], b"eth0", SERVER_ADDRESS)
    links.bring_up(resolver, b"eth0", OWN_ADDRESS)
    links.bring_up(resolver, b"lo")
    resolver.bind(RESOLVER)
    own = own or _own_ports("127.0.0.1")
    with contextlib.suppress(OSError):  # as in a container, a service may bind port 80
        syscalls.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    return [
        resolver,
        socket.create_server(RESOLVER),
        *own,
        *others,
        *([_dead_link()] if has_dead_link else []),
    ]
