"""Makes the networks in which only the lab's server exists.

There are two, joined by a veth pair and to nothing else. The command's has its own loopback. The other
holds only the server's sockets, so a service may bind any port, even one that it calls on another host.
"""

import contextlib
import fcntl
import os
import socket
import struct

from tlslab.backends.local.namespaces import syscalls

SERVER_ADDRESS = "198.18.0.1"  # from the range that RFC 2544 keeps for test networks
OWN_ADDRESS = "198.18.0.2"
RESOLVER = ("127.0.0.1", 53)  # where resolvers look if there is no resolv.conf
_BACKLOG = 4096

_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1
_RTM_NEWLINK, _REQUEST_ACK_CREATE = 16, 0x405
_IFLA_IFNAME, _IFLA_LINKINFO, _IFLA_NET_NS_FD = 3, 18, 28
_IFLA_INFO_KIND, _IFLA_INFO_DATA, _VETH_INFO_PEER = 1, 2, 1


def _attribute(kind: int, content: bytes) -> bytes:
    return struct.pack("HH", 4 + len(content), kind) + content + bytes(-len(content) % 4)


def _make_veth_pair(other_network: int) -> None:
    """Make a veth pair, with an end named eth0 in this network and one in the other."""

    def end(index: int) -> bytes:  # with equal indexes, the kernel may take a second to see the carrier
        return struct.pack("BxHiII", 0, 0, index, 0, 0) + _attribute(_IFLA_IFNAME, b"eth0\0")

    namespace = _attribute(_IFLA_NET_NS_FD, struct.pack("I", other_network))
    peer = _attribute(_VETH_INFO_PEER, end(101) + namespace)
    kind = _attribute(_IFLA_INFO_KIND, b"veth") + _attribute(_IFLA_INFO_DATA, peer)
    link = end(100) + _attribute(_IFLA_LINKINFO, kind)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        netlink.send(struct.pack("IHHII", 16 + len(link), _RTM_NEWLINK, _REQUEST_ACK_CREATE, 1, 0) + link)
        if number := -struct.unpack_from("i", netlink.recv(4096), 16)[0]:
            raise OSError(number, f"making a veth pair: {os.strerror(number)}")


def _bring_up(inside: socket.socket, device: bytes, address: str | None = None) -> None:
    """Bring a device up. `inside` is any socket of the device's network."""
    if address:
        request = struct.pack("16sHH4s16x", device, socket.AF_INET, 0, socket.inet_aton(address))
        fcntl.ioctl(inside, _SIOCSIFADDR, request)
    fcntl.ioctl(inside, _SIOCSIFFLAGS, struct.pack("16sH22x", device, _IFF_UP))


def _own_ports(address: str) -> list[socket.socket]:
    return [socket.create_server((address, 0), backlog=_BACKLOG) for _ in ("https", "http")]


def make_networks(ports: list[int], keeps_localhost: bool) -> list[socket.socket]:
    """Leave this process in the command's network. Return the sockets, in the order of `Entrance`."""
    others = [socket.create_server(("", port), backlog=_BACKLOG) for port in ports]
    own = [] if keeps_localhost else _own_ports("")
    servers_network = os.open("/proc/self/ns/net", os.O_RDONLY)
    syscalls.call("unshare", syscalls.NEW_NETWORK)
    _make_veth_pair(servers_network)
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    _bring_up(others[0], b"eth0", SERVER_ADDRESS)
    _bring_up(resolver, b"eth0", OWN_ADDRESS)
    _bring_up(resolver, b"lo")
    resolver.bind(RESOLVER)
    own = own or _own_ports("127.0.0.1")
    with contextlib.suppress(OSError):  # as in a container, a service may bind port 80
        syscalls.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    return [resolver, socket.create_server(RESOLVER), *own, *others]
