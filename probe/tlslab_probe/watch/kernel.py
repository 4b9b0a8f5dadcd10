"""What the kernel knows of this process's threads and sockets. Without /proc, the answers are None."""

import os
import sys
import time

from tlslab_probe import frames
from tlslab_probe.events import wall_clock
from tlslab_probe.watch import background

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

# Taken now, before gevent or eventlet replaces them.
_open, _read, _close = os.open, os.read, os.close
_clock_gettime = getattr(time, "clock_gettime", None) if sys.platform.startswith("linux") else None

LISTENING_TCP = b"0A"
LISTENING_UNIX = b"00010000"


def _contents(path, limit=1024):
    # type: (str, int) -> bytes
    background.system_calls[0] += 3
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


def _own_id():
    # type: () -> int | None
    if frames.get_ident() == frames.main_thread[0]:
        return os.getpid()
    try:
        return int(os.readlink("/proc/thread-self").rsplit("/", 1)[1])
    except (OSError, ValueError):
        return None


class Thread(object):
    """The thread that makes this object, for another thread to ask about."""

    def __init__(self):
        # type: () -> None
        self.ident = frames.get_ident()
        self.id = _own_id()
        self.folder = "/proc/self/task/%s/" % self.id  # QEMU fakes /proc/self/stat, but not this
        self.at_first = (wall_clock(), self.cpu(), self.starved())

    def cpu(self):
        # type: () -> float | None
        """Seconds on a core. It stands exactly still while the thread sleeps."""
        if _clock_gettime and self.id:
            try:
                return float(_clock_gettime((~self.id << 3) | 6))  # Linux's clock id for a thread
            except OSError:
                return None
        return self._schedule(0) or None

    def starved(self):
        # type: () -> float | None
        """Seconds spent ready to run while every core was taken, or that a hypervisor may have kept."""
        waited = self._schedule(1)
        return None if waited is None else waited + _stolen()

    def _schedule(self, field):
        # type: (int) -> float | None
        fields = _contents(self.folder + "schedstat").split()
        return int(fields[field]) / 1e9 if fields else None

    def state(self):
        # type: () -> str | None
        """R if it runs or could, S if it sleeps, D if it waits for a disk."""
        return _state(self.folder)


def _stolen():
    # type: () -> float
    """The seconds for which a hypervisor has kept this machine's cores. No thread's clock counts them."""
    fields = _contents("/proc/stat").partition(b"\n")[0].split()
    return int(fields[8]) / float(os.sysconf("SC_CLK_TCK")) if len(fields) > 8 else 0.0


def _state(folder):
    # type: (str) -> str | None
    fields = _contents(folder + "stat").rpartition(b")")[2].split()
    return str(fields[0].decode("ascii")) if fields else None


def another_thread_is_ready():
    # type: () -> bool
    """Whether a thread of this process, other than the caller, runs or waits for a core."""
    try:
        threads = os.listdir("/proc/self/task")
    except OSError:
        return False
    ready = 0
    for thread in threads:
        ready += _state("/proc/self/task/%s/" % thread) == "R"
        if ready > 1:
            return True
    return False


def _listening():
    # type: () -> set[bytes]
    """The inodes of the sockets that accept connections."""
    found = set()
    for table, state, wanted, inode in (
        ("tcp", 3, LISTENING_TCP, 9),
        ("tcp6", 3, LISTENING_TCP, 9),
        ("unix", 3, LISTENING_UNIX, 6),
    ):
        for line in _contents("/proc/self/net/" + table, 1 << 17).splitlines()[1:]:
            fields = line.split()
            if len(fields) > inode and fields[state] == wanted:
                found.add(fields[inode])
    return found


def polls_a_listener(poller):
    # type: (int) -> bool
    """Whether this epoll descriptor watches a socket that accepts connections."""
    sockets = set()
    for line in _contents("/proc/self/fdinfo/%d" % poller, 1 << 17).splitlines():
        if line.startswith(b"tfd:"):
            try:
                target = os.readlink("/proc/self/fd/%d" % int(line.split()[1]))
            except OSError:
                continue
            if target.startswith("socket:["):
                sockets.add(target[8:-1].encode("ascii"))
    return bool(sockets and sockets & _listening())
