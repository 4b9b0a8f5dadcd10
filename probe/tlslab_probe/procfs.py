"""Reads /proc. A process may end at any moment, and what it had then reads as empty."""

import os

from tlslab_probe.type_names import Iterable  # noqa: F401

LISTENING = b"0A"
PROBES_THREAD = b"tlslab-probe"  # its name, under a moved clock
EVERYTHING = 1 << 30
_START_OF_STACK, _CAUGHT_SIGNALS = 25, 31  # among the fields of `stat`

# Taken now, before gevent or eventlet replaces them.
_open, _read, _close = os.open, os.read, os.close


def read(path, limit=EVERYTHING):
    # type: (str, int) -> bytes
    """Return a file's content, as far as the page in which `limit` falls."""
    try:
        descriptor = _open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        chunks = [_read(descriptor, 4096)]
        while chunks[-1] and limit > 4096 * len(chunks):
            chunks.append(_read(descriptor, 4096))
        return b"".join(chunks)
    except OSError:
        return b""
    finally:
        _close(descriptor)


def entries(folder):
    # type: (str) -> list[str]
    try:
        return os.listdir(folder)
    except OSError:
        return []


def target(link):
    # type: (str) -> str
    try:
        return os.readlink(link)
    except OSError:
        return ""


def pids():
    # type: () -> list[int]
    return [int(name) for name in entries("/proc") if name.isdigit()]


def stat(folder):
    # type: (str) -> list[bytes]
    """Return the fields after the program's name: its state, its parent, and so on."""
    return read(folder + "/stat").rpartition(b")")[2].split()


def main_thread(pid):
    # type: (int) -> list[bytes]
    """Return the `stat` of a process's first thread. That of the process adds up all of its threads."""
    return stat("/proc/%d/task/%d" % (pid, pid))


def address_space(fields):
    # type: (list[bytes]) -> int
    """Return a number, from `stat`, that a fork keeps and an exec changes. It is 0 if it cannot be had."""
    return int(fields[_START_OF_STACK]) if len(fields) > _START_OF_STACK else 0


def catches(fields, signal):
    # type: (list[bytes], int) -> bool
    """Check in its `stat` whether a process has a handler for a signal."""
    return bool(fields and int(fields[_CAUGHT_SIGNALS]) >> (signal - 1) & 1)


def with_descendants(roots):
    # type: (list[int]) -> list[int]
    """Return these processes and the live ones below them."""
    stats = [(pid, main_thread(pid)) for pid in pids() if pid not in roots]
    parents = [(pid, int(fields[1])) for pid, fields in stats if fields and fields[0] != b"Z"]
    found = list(roots)
    for parent in found:
        found += [pid for pid, its in parents if its == parent]
    return found


def sockets(pid):
    # type: (int) -> set[int]
    """Return the inodes of a process's sockets."""
    links = [target("/proc/%d/fd/%s" % (pid, name)) for name in entries("/proc/%d/fd" % pid)]
    return set(int(link[8:-1]) for link in links if link.startswith("socket:["))


def rows(tables, limit=EVERYTHING):
    # type: (Iterable[str], int) -> list[list[bytes]]
    return [row.split() for table in tables for row in read("/proc/net/" + table, limit).splitlines()[1:]]


def tcp_sockets():
    # type: () -> list[tuple[int, int, bool]]
    """Return the inode and local port of each TCP socket that listens or connects, and whether it listens."""
    table = rows(["tcp", "tcp6"])
    return [(int(row[9]), int(row[1].rpartition(b":")[2], 16), row[3] == LISTENING) for row in table]
