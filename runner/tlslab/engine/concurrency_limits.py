"""How many cells run at once, and how many of them may be starting.

A cell computes while it starts, and then mostly waits. So only as many start together as there
are cores, and the next may start as soon as one is waiting for the server.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tlslab.base.threads import cores
from tlslab.results.model import Ledger

CELLS_PER_CORE = 8
BYTES_PER_CELL = 256 * 1024 * 1024
_QUIET_SECONDS = 0.08
_LONGEST_START = 2.0


def memory() -> int:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # in a container
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", limit).read_text()))
    return total


def most_in_flight(cores: int, memory: int) -> int:
    return max(1, min(CELLS_PER_CORE * cores, memory // 2 // BYTES_PER_CELL))


class Start:
    """A cell's turn to start."""

    def __init__(self, turns: threading.Semaphore) -> None:
        self._turns = turns
        self._began: float | None = None
        self.is_over = False

    def follow(self, ledger: Ledger) -> None:
        self._began = self._began or time.monotonic()
        is_waiting = ledger.requests and ledger.idle >= _QUIET_SECONDS
        if is_waiting or time.monotonic() - self._began > _LONGEST_START:
            self.end()

    def end(self) -> None:
        if not self.is_over:
            self.is_over = True
            self._turns.release()


class Pace:
    def __init__(self) -> None:
        self.limit = most_in_flight(cores(), memory())
        self.in_flight = threading.Semaphore(self.limit)
        self._turns = threading.Semaphore(cores())
        self._had_turn: dict[str, threading.Event] = {}

    def had_turn(self, name: str) -> threading.Event:
        return self._had_turn.setdefault(name, threading.Event())

    @contextlib.contextmanager
    def starting(self, name: str) -> Iterator[Start]:
        self._turns.acquire()
        self.had_turn(name).set()
        start = Start(self._turns)
        try:
            yield start
        finally:
            start.end()
