"""What the kernel knows of this process's threads and sockets. Without /proc, the answers are None."""

import itertools
import os
import sys
import time

from tlslab_probe import frames, pausing, procfs
from tlslab_probe.events import get_ident, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background

_clock_gettime = getattr(time, "clock_gettime", None) if sys.platform.startswith("linux") else None

TABLE_BYTES = 1 << 17
LISTENING_UNIX = b"00010000"


def _contents(path, limit=1024):
    # type: (str, int) -> bytes
    background.system_calls[0] += 3
    return procfs.read(path, limit)


def _own_id():
    # type: () -> int | None
    if get_ident() == frames.main_thread[0]:
        return os.getpid()
    link = procfs.target("/proc/thread-self")
    return int(link.rsplit("/", 1)[1]) if link else None


class Thread(object):
    """The kernel's view of the thread that makes this object, for use from another thread."""

    def __init__(self):
        # type: () -> None
        self.ident = get_ident()
        self.id = _own_id()
        self.at_first = (wall_clock(), self.cpu(), self.starved())

    def cpu(self):
        # type: () -> float | None
        """Return its seconds on a core, which stand exactly still while the thread sleeps."""
        if _clock_gettime and self.id:
            try:
                return float(_clock_gettime((~self.id << 3) | 6))  # Linux's clock id for a thread
            except OSError:
                return None
        return self._schedule(0) or None

    def starved(self):
        # type: () -> float | None
        """Return the seconds that it waited for a core, or that a hypervisor may have taken."""
        waited = self._schedule(1)
        return None if waited is None else waited + _stolen()

    def _schedule(self, field):
        # type: (int) -> float | None
        fields = _contents("/proc/self/task/%s/schedstat" % self.id).split()
        return int(fields[field]) / 1e9 if fields else None

    def state(self):
        # type: () -> str | None
        """Return R if it runs or could, S if it sleeps, D if it waits for a disk."""
        return _state(self.id)


def _stolen():
    # type: () -> float
    """Return the seconds that a hypervisor has taken from this machine. No thread's clock counts them."""
    fields = _contents("/proc/stat").partition(b"\n")[0].split()
    return int(fields[8]) / float(os.sysconf("SC_CLK_TCK")) if len(fields) > 8 else 0.0


def _state(thread):
    # type: (object) -> str | None
    pausing.note_script_sleeps()
    fields = _contents("/proc/self/task/%s/stat" % thread).rpartition(b")")[2].split()  # QEMU fakes self/stat
    return str(fields[0].decode("ascii")) if fields else None


def another_thread_is_ready():
    # type: () -> bool
    """Check whether a thread of this process, other than the caller, runs or waits for a core."""
    ready = (thread for thread in procfs.entries("/proc/self/task") if _state(thread) == "R")
    return len(list(itertools.islice(ready, 2))) == 2


def polls_a_listener(poller):
    # type: (int) -> bool
    """Check whether this epoll descriptor watches a socket that accepts connections."""
    lines = _contents("/proc/self/fdinfo/%d" % poller, TABLE_BYTES).splitlines()
    numbers = [int(line.split()[1]) for line in lines if line.startswith(b"tfd:")]
    targets = [procfs.target("/proc/self/fd/%d" % number) for number in numbers]
    sockets = set(target[8:-1].encode("ascii") for target in targets if target.startswith("socket:["))
    if not sockets:
        return False
    background.system_calls[0] += 9
    tcp = [row[9:10] for row in procfs.rows(["tcp", "tcp6"], TABLE_BYTES) if row[3:4] == [procfs.LISTENING]]
    unix = [row[6:7] for row in procfs.rows(["unix"], TABLE_BYTES) if row[3:4] == [LISTENING_UNIX]]
    return any(sockets.intersection(inode) for inode in tcp + unix)
