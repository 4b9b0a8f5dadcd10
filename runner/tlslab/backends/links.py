"""Makes network devices, and among them the link that leads to the dead address of `--inject dead-ipv6`.

It imports only the standard library, since it is also the whole program of a container:

    links.py ADDRESS PORT    make that link, and send each of its packets to the server
"""

import fcntl
import os
import select
import socket
import struct
import sys

_OWN_IPV6 = "2001:2::2"  # from the range that RFC 5180 keeps for test networks, as the dead address is
_DEAD_LINK = b"dead0"
SYN_SETTINGS = {"net.ipv4.tcp_syn_retries": "1", "net.ipv4.tcp_syn_linear_timeouts": "0"}
"""With these, a `connect` without an answer fails after 3 s, and not two minutes."""

_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP, _IFF_NOARP = 0x8914, 0x8916, 0x01, 0x80
_RTM_NEWLINK, _RTM_NEWADDR, _REQUEST_ACK_CREATE = 16, 20, 0x405
_IFLA_IFNAME, _IFLA_LINKINFO, _IFLA_NET_NS_FD = 3, 18, 28
_IFLA_INFO_KIND, _IFLA_INFO_DATA, _VETH_INFO_PEER = 1, 2, 1
_IFA_ADDRESS, _IFA_F_NODAD = 1, 0x02
_ETH_P_IPV6 = 0x86DD
_BUFFER_BYTES = 4 * 2**20

End = tuple[bytes, int]
"""A device's name and index. With equal indexes, the kernel may take a second to see a pair's carrier."""


def _attribute(kind: int, content: bytes) -> bytes:
    return struct.pack("HH", 4 + len(content), kind) + content + bytes(-len(content) % 4)


def _ask_the_kernel(what: str, kind: int, request: bytes) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        netlink.send(struct.pack("IHHII", 16 + len(request), kind, _REQUEST_ACK_CREATE, 1, 0) + request)
        if number := -struct.unpack_from("i", netlink.recv(4096), 16)[0]:
            raise OSError(number, f"{what}: {os.strerror(number)}")


def make_veth_pair(own: End, other: End, other_network: int | None = None) -> None:
    """Make a veth pair. The other end is in this network too, unless a descriptor of another is given."""

    def described(name: bytes, index: int) -> bytes:
        return struct.pack("BxHiII", 0, 0, index, 0, 0) + _attribute(_IFLA_IFNAME, name + b"\0")

    network = b"" if other_network is None else _attribute(_IFLA_NET_NS_FD, struct.pack("I", other_network))
    peer = _attribute(_VETH_INFO_PEER, described(*other) + network)
    kind = _attribute(_IFLA_INFO_KIND, b"veth") + _attribute(_IFLA_INFO_DATA, peer)
    _ask_the_kernel("making a veth pair", _RTM_NEWLINK, described(*own) + _attribute(_IFLA_LINKINFO, kind))


def bring_up(inside: socket.socket, device: bytes, address: str | None = None, flags: int = 0) -> None:
    """Bring a device up. `inside` is any socket of the device's network."""
    if address:
        request = struct.pack("16sHH4s16x", device, socket.AF_INET, 0, socket.inet_aton(address))
        fcntl.ioctl(inside, _SIOCSIFADDR, request)
    fcntl.ioctl(inside, _SIOCSIFFLAGS, struct.pack("16sH22x", device, _IFF_UP | flags))


def make_dead_link() -> socket.socket:
    """Give this network an IPv6 link on which nothing answers. Return the listener at its other end.

    That takes the packets for every port, and so leaves all ports free for a service.
    """
    other = _DEAD_LINK + b"-end"
    make_veth_pair((_DEAD_LINK, 0), (other, 0))
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as inside:
        for device in (
            other,
            _DEAD_LINK,
        ):  # a search for the neighbour would end in an error, and not in silence
            bring_up(inside, device, flags=_IFF_NOARP)
    address = struct.pack(
        "4BI", socket.AF_INET6, 64, _IFA_F_NODAD, 0, socket.if_nametoindex(_DEAD_LINK.decode())
    )
    address += _attribute(_IFA_ADDRESS, socket.inet_pton(socket.AF_INET6, _OWN_IPV6))
    _ask_the_kernel("adding an IPv6 address", _RTM_NEWADDR, address)
    listener = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    listener.bind((other.decode(), _ETH_P_IPV6))
    return listener


def _forward(server: tuple[str, int]) -> None:
    """Print a line of JSON that says how making the link went. Then pass its packets on until input ends."""
    import json

    try:
        listener = make_dead_link()
    except OSError as error:
        print(json.dumps({"error": error.strerror}), flush=True)
        return
    print("{}", flush=True)
    with listener, socket.socket(type=socket.SOCK_DGRAM) as sender:
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            sender.sendto(listener.recv(128), server)


if __name__ == "__main__":
    _forward((sys.argv[1], int(sys.argv[2])))
