"""Finds out who listens at an address: a process of this run, another one, or nobody."""

import os

from tlslab_probe import lab_server, procfs
from tlslab_probe.events import PATH
from tlslab_probe.outside import descriptors
from tlslab_probe.type_names import Any  # noqa: F401

OWN, ANOTHER, NOBODY = "own", "another", "nobody"
LISTENING = {"tcp": b"0A", "tcp6": b"0A", "udp": b"07", "udp6": b"07"}  # the state, in /proc/net


def _encoded(name):
    # type: (Any) -> bytes
    return name if isinstance(name, bytes) else os.fsencode(name)


def _is_this_machine(host):
    # type: (str) -> bool
    native = __import__("_socket")
    if lab_server.is_loopback(host) or host == native.gethostname():
        return True
    family = native.AF_INET6 if ":" in host else native.AF_INET
    try:
        native.inet_pton(family, host)  # a name would be looked up
        native.socket(family, native.SOCK_DGRAM).bind((host, 0))
    except native.error:
        return False
    return True


def _inodes_at(address):
    # type: (Any) -> set[int]
    if not isinstance(address, tuple):
        path = _encoded(address).replace(b"\0", b"@")
        return set(int(row[6]) for row in procfs.rows(["unix"]) if row[7:] and b" ".join(row[7:]) == path)
    port = _encoded(":%04X" % address[1])
    rows = [row for table, state in LISTENING.items() for row in procfs.rows([table]) if row[3] == state]
    return set(int(row[9]) for row in rows if row[1].endswith(port))


def _processes_of_the_run():
    # type: () -> list[int]
    """Return the processes that were started with this run's variables, and their descendants."""
    mark = _encoded("TLSLAB_EVENTS=%s\0" % PATH)
    marked = [pid for pid in procfs.pids() if mark in procfs.read("/proc/%d/environ" % pid)]
    return procfs.with_descendants([os.getpid()] + marked)


def whose(address):
    # type: (Any) -> str
    """Return who listens at (host, port), or at the path of a Unix socket."""
    is_path = not isinstance(address, tuple)
    if not is_path and not _is_this_machine(address[0]):
        return ANOTHER
    if is_path and not address.startswith("\0") and not os.path.exists(address):
        return NOBODY
    listening = [descriptors.port_or_path(local) for local, peer in descriptors.ends() if peer is None]
    if descriptors.port_or_path(address) in listening:
        return OWN
    if not os.path.exists("/proc/net/tcp"):
        return ANOTHER
    sockets = _inodes_at(address)
    if not sockets:  # a path may be served from another namespace
        return ANOTHER if is_path else NOBODY
    return OWN if any(sockets & procfs.sockets(pid) for pid in _processes_of_the_run()) else ANOTHER
