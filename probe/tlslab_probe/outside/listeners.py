"""Finds out who listens at an address: a process of this run, another one, or nobody."""

import os

from tlslab_probe import lab_server
from tlslab_probe.events import PATH
from tlslab_probe.outside import descriptors

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

OWN, ANOTHER, NOBODY = "own", "another", "nobody"
LISTENING = {"tcp": "0A", "tcp6": "0A", "udp": "07", "udp6": "07"}  # the state, in /proc/net


def _read(path):
    # type: (str) -> str
    try:
        with open(path, "rb") as file:
            content = file.read()  # type: Any
    except EnvironmentError:
        return ""
    return str(content if isinstance(content, str) else os.fsdecode(content))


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


def _rows(table):
    # type: (str) -> list[list[str]]
    return [line.split() for line in _read("/proc/net/" + table).splitlines()[1:]]


def _inodes_at(address):
    # type: (Any) -> list[str]
    if not isinstance(address, tuple):
        return [row[6] for row in _rows("unix") if " ".join(row[7:]) == address.replace("\0", "@")]
    port = ":%04X" % address[1]
    rows = [row for table, state in LISTENING.items() for row in _rows(table) if row[3] == state]
    return [row[9] for row in rows if row[1].endswith(port)]


def _processes_of_the_run():
    # type: () -> set[str]
    """The processes that were started with this run's variables, and their descendants."""
    pids = [name for name in os.listdir("/proc") if name.isdigit()]
    mark = "TLSLAB_EVENTS=%s\0" % PATH
    found = set([str(os.getpid())] + [pid for pid in pids if mark in _read("/proc/%s/environ" % pid)])
    parents = dict((pid, _read("/proc/%s/stat" % pid).rpartition(")")[2].split()[1:2]) for pid in pids)
    while True:
        more = set(pid for pid in pids if found.intersection(parents[pid])) - found
        if not more:
            return found
        found |= more


def _open_files(pid):
    # type: (str) -> set[str]
    folder, found = "/proc/%s/fd/" % pid, set()
    try:
        names = os.listdir(folder)
    except OSError:
        names = []
    for name in names:
        try:
            found.add(os.readlink(folder + name))
        except OSError:
            pass  # closed since
    return found


def whose(address):
    # type: (Any) -> str
    """`address` is (host, port), or the path of a Unix socket."""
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
    sockets = set("socket:[%s]" % inode for inode in _inodes_at(address))
    if not sockets:  # a path may be served from another namespace
        return ANOTHER if is_path else NOBODY
    return OWN if any(sockets & _open_files(pid) for pid in _processes_of_the_run()) else ANOTHER
