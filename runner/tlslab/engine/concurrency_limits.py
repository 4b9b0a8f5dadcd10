"""How many cells run at once, and how many of them may be starting.

A cell computes while it starts, and then mostly waits. So only as many start together as there
are cores, and the next may start as soon as one is waiting for the server. Meanwhile the next one's
sandbox is made, so that it is ready by then.
"""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tlslab.base.threads import cores
from tlslab.execution import open_files
from tlslab.results.model import Ledger

CELLS_PER_CORE = 8
BYTES_PER_CELL = 256 * 1024 * 1024
MOST_REQUESTS = 2000
"""In flight, over all runs. Each may be a thread, and is a file of the server's. A larger run goes alone."""
_QUIET_SECONDS = 0.08
_LONGEST_START = 2.0
"""Seconds of a core. A run that has had them, and has sent nothing, may be waiting for something else."""


def memory() -> int:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # in a container
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", limit).read_text()))
    return total


def most_in_flight(cores: int, memory: int) -> int:
    return max(1, min(CELLS_PER_CORE * cores, memory // 2 // BYTES_PER_CELL))


def share_of_a_core() -> float:
    """Return how much of a core each process that wants one gets just now, as far as the system says."""
    try:
        others = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
    except (OSError, ValueError, IndexError):
        return 1.0
    return min(1.0, (os.cpu_count() or 1) / max(1, others))


class Turn:
    def __init__(self, is_unsealed: bool = False, requests: int = 0) -> None:
        self.is_unsealed = is_unsealed
        self.requests = requests
        self._looked: float | None = None
        self._offered = 0.0

    def is_past_its_start(self, ledger: Ledger) -> bool:
        """Say whether the run is waiting for the server, or has had enough of a core.

        Wall time would let runs pile up on a busy machine, until each is slow enough to seem hung.
        """
        now = time.monotonic()
        self._offered += (now - (self._looked or now)) * share_of_a_core()
        self._looked = now
        is_waiting = bool(ledger.requests) and ledger.idle >= _QUIET_SECONDS
        return is_waiting or self._offered > _LONGEST_START


class Limits:
    """Gives runs their turns, in the order of their tickets."""

    def __init__(self) -> None:
        self.most_running = most_in_flight(cores(), memory())
        self._most_starting = cores()
        self._most_requests = min(MOST_REQUESTS, open_files.allowed_here() / 2)
        self._tickets = itertools.count()
        self._changed = threading.Condition()
        self._waiting: dict[Turn, int] = {}
        self._starting: list[Turn] = []
        """In the order of their turns. One more than may start is there to make its sandbox."""
        self._running: set[Turn] = set()

    def ticket(self) -> int:
        return next(self._tickets)

    @contextlib.contextmanager
    def turn(self, ticket: int, is_unsealed: bool, requests: int = 0) -> Iterator[Turn]:
        """Wait for a turn. Unsealed runs of the user's code share the real system, so they never overlap."""
        turn = Turn(is_unsealed, requests)
        with self._changed:
            self._waiting[turn] = ticket
            self._admit()
            self._changed.wait_for(lambda: turn in self._running)
        try:
            yield turn
        finally:
            with self._changed:
                self._running.remove(turn)
                self.has_started(turn)

    def wait_to_start(self, turn: Turn) -> None:
        """Wait, with the sandbox made, until a core is free for the run's start."""
        with self._changed:
            self._changed.wait_for(lambda: turn in self._starting[: self._most_starting])

    def has_started(self, turn: Turn) -> None:
        """Let the next run start."""
        with self._changed:
            self._starting = [other for other in self._starting if other is not turn]
            self._changed.notify_all()
            self._admit()

    def run_at_most(self, count: float) -> None:
        """Lower the number of runs at once, though never below one."""
        with self._changed:
            self.most_running = max(1, int(min(self.most_running, count)))

    def _admit(self) -> None:
        for turn in sorted(self._waiting, key=self._waiting.__getitem__):
            if len(self._starting) > self._most_starting or len(self._running) >= self.most_running:
                break
            requests = sum(other.requests for other in self._running)
            if requests and requests + turn.requests > self._most_requests:
                break
            if not (turn.is_unsealed and any(other.is_unsealed for other in self._running)):
                del self._waiting[turn]
                self._starting.append(turn)
                self._running.add(turn)
                self._changed.notify_all()
