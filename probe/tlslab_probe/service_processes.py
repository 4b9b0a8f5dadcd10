"""Looks at a service from beside it: its processes, their ports, and whether they have gone quiet."""

import os
import time

from tlslab_probe import procfs
from tlslab_probe.events import emit, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401

POLL = 0.025
QUIET_POLLS = 6
LONGEST_SETTLING = 10.0
LONGEST_FINISH = 3.0


def processes(root):
    # type: (int) -> list[int]
    """Return the service's processes, without this one and its parent."""
    return [pid for pid in procfs.with_descendants([root]) if pid not in (os.getpid(), os.getppid())]


def cpu_seconds(root):
    # type: (int) -> float
    ticks = sum(int(field) for pid in processes(root) for field in procfs.stat("/proc/%d" % pid)[11:15])
    return ticks / float(os.sysconf("SC_CLK_TCK"))


def ports_of(pids):
    # type: (list[int]) -> list[int]
    """Return the TCP ports at which the processes listen."""
    own = set(inode for pid in pids for inode in procfs.sockets(pid))
    return sorted(set(port for inode, port, listens in procfs.tcp_sockets() if listens and inode in own))


class Activity(object):
    """Counts the polls for which no process has come, gone or run its main thread."""

    def __init__(self, root):
        # type: (int) -> None
        self.root = root
        self.pids = []  # type: list[int]
        self.quiet_polls, self.busy_at = 0, wall_clock()

    @property
    def quiet_seconds(self):
        # type: () -> float
        return wall_clock() - self.busy_at

    def poll(self):
        # type: () -> None
        time.sleep(POLL)
        before, self.pids = self.pids, processes(self.root)
        states = [procfs.main_thread(pid)[:1] for pid in self.pids]
        is_busy = before != self.pids or [b"R"] in states or [b"D"] in states
        self.quiet_polls = 0 if is_busy else self.quiet_polls + 1
        self.busy_at = wall_clock() if is_busy else self.busy_at

    def settle(self, patience, polls=QUIET_POLLS):
        # type: (float, int) -> None
        self.quiet_polls, deadline = 0, wall_clock() + patience
        while self.quiet_polls < polls and wall_clock() < deadline:
            self.poll()


def soak(root, send_once, rounds, seconds):
    # type: (int, Any, int, float) -> None
    """Repeat a load that has been sent once, until a round fails or the seconds are up.

    All processes but the first count as workers. One of them gets at least its share of the rounds.
    """
    cpu, began = cpu_seconds(root), wall_clock()
    done, wanted, is_served = 1, rounds * max(1, len(processes(root)) - 1), True
    while is_served and done < wanted and wall_clock() - began < seconds:
        done, is_served = done + 1, send_once()
    seconds = wall_clock() - began
    Activity(root).settle(LONGEST_FINISH)
    emit("soaked", rounds=done)
    emit("work", seconds=seconds, cpu_seconds=max(0.0, cpu_seconds(root) - cpu))
