"""Runs a command in namespaces in which only the lab's server exists. It is a script, started for each run.

    enter_network.py new DESCRIPTOR PLAN COMMAND...   make them, and send the server's sockets to DESCRIPTOR
    enter_network.py join PID COMMAND...              enter those of a process

There are two networks, joined by one virtual cable and to nothing else. The command's has its own
loopback. The other holds only the server's sockets, so a service may bind any port, even one that it
calls on another host.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import struct
import sys

SERVER_ADDRESS = "198.18.0.1"  # from the range that RFC 2544 keeps for test networks
OWN_ADDRESS = "198.18.0.2"
RESOLVER = ("127.0.0.1", 53)  # where resolvers look if there is no resolv.conf
_BACKLOG = 4096

_CLONE_NEWNS, _CLONE_NEWUSER, _CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1
_RTM_NEWLINK, _REQUEST_ACK_CREATE = 16, 0x405
_IFLA_IFNAME, _IFLA_LINKINFO, _IFLA_NET_NS_FD = 3, 18, 28
_IFLA_INFO_KIND, _IFLA_INFO_DATA, _VETH_INFO_PEER = 1, 2, 1


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _map_ids(pid: int) -> None:
    """Give the process the ids that it had. Root keeps all of them, and so its rights to others' files."""
    if os.geteuid():
        _write(f"/proc/{pid}/setgroups", "deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{name}") as file:
            ranges = [(own, 1)] if os.geteuid() else [tuple(map(int, line.split()[::2])) for line in file]
        _write(f"/proc/{pid}/{name}", "".join(f"{first} {first} {count}\n" for first, count in ranges))


def _unshare() -> None:
    """Only a process that stayed outside may map more ids than its own, so a child does it."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(writer)
            if os.read(reader, 1):
                _map_ids(os.getppid())
        except OSError as error:
            os._exit(error.errno or 1)
        os._exit(0)
    try:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNET | _CLONE_NEWNS)
        os.write(writer, b".")
    finally:
        os.close(writer)
        number = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if number:
        raise OSError(number, f"mapping the user's id: {os.strerror(number)}")


def _attribute(kind: int, content: bytes) -> bytes:
    return struct.pack("HH", 4 + len(content), kind) + content + bytes(-len(content) % 4)


def _lay_cable(other_network: int) -> None:
    """Make a veth pair, with an end named eth0 in this network and one in the other."""

    def end(index: int) -> bytes:  # with equal indexes, the kernel may take a second to see the carrier
        return struct.pack("BxHiII", 0, 0, index, 0, 0) + _attribute(_IFLA_IFNAME, b"eth0\0")

    peer = _attribute(
        _VETH_INFO_PEER, end(101) + _attribute(_IFLA_NET_NS_FD, struct.pack("I", other_network))
    )
    kind = _attribute(_IFLA_INFO_KIND, b"veth") + _attribute(_IFLA_INFO_DATA, peer)
    link = end(100) + _attribute(_IFLA_LINKINFO, kind)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(link), _RTM_NEWLINK, _REQUEST_ACK_CREATE, 1, 0) + link)
        if number := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            raise OSError(number, f"making a veth pair: {os.strerror(number)}")


def _bring_up(inside: socket.socket, device: bytes, address: str | None = None) -> None:
    """`inside` is any socket of the device's network."""
    if address:
        request = struct.pack("16sHH4s16x", device, socket.AF_INET, 0, socket.inet_aton(address))
        fcntl.ioctl(inside, _SIOCSIFADDR, request)
    fcntl.ioctl(inside, _SIOCSIFFLAGS, struct.pack("16sH22x", device, _IFF_UP))


def _make_networks(ports: list[int]) -> list[socket.socket]:
    """Leave this process in the command's network. Return the sockets, in the order of `Entrance`."""
    others = [socket.create_server(("", port), backlog=_BACKLOG) for port in ports]
    own = [socket.create_server(("", 0), backlog=_BACKLOG) for _ in ("https", "http")]
    servers_network = os.open("/proc/self/ns/net", os.O_RDONLY)
    _call("unshare", _CLONE_NEWNET)
    _lay_cable(servers_network)
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    _bring_up(own[0], b"eth0", SERVER_ADDRESS)
    _bring_up(resolver, b"eth0", OWN_ADDRESS)
    _bring_up(resolver, b"lo")
    resolver.bind(RESOLVER)
    with contextlib.suppress(OSError):  # as in a container, a service may bind port 80
        _write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    return [resolver, socket.create_server(RESOLVER), *own, *others]


def _mount(mounts: list[tuple[str, str]]) -> None:
    _call("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None)
    for source, target in mounts:
        _call("mount", os.fsencode(source), os.fsencode(target), None, ctypes.c_ulong(_MS_BIND), None)


def _new(descriptor: int, plan: str) -> None:
    with socket.socket(fileno=descriptor) as runner:
        try:
            wanted = json.loads(plan)
            _unshare()
            sockets = _make_networks(wanted["ports"])
            _mount(wanted["mounts"])
        except OSError as error:
            runner.send(str(error.strerror).encode())
            sys.exit(1)
        socket.send_fds(runner, [b"."], [each.fileno() for each in sockets])


def _join(pid: int) -> None:
    folder = os.getcwd()
    for namespace in [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net", "mnt")]:
        _call("setns", namespace, 0)
    os.chdir(folder)


if __name__ == "__main__":
    if sys.argv[1] == "new":
        _new(int(sys.argv[2]), sys.argv[3])
        command = sys.argv[4:]
    else:
        _join(int(sys.argv[2]))
        command = sys.argv[3:]
    os.execv(command[0], command)  # which also gives up the rights that a new namespace brought
