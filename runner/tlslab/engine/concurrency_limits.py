"""How many cells run at once, and how many of them may be starting.

A cell computes while it starts, and then mostly waits. So only as many start together as there
are cores, and the next may start as soon as one is waiting for the server.
"""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tlslab.base.threads import cores
from tlslab.engine.isolation import Claim, Isolation
from tlslab.results.model import Ledger

CELLS_PER_CORE = 8
BYTES_PER_CELL = 256 * 1024 * 1024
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
    def __init__(self, claim: Claim | None) -> None:
        self.claim = claim
        self.was_disturbed = False
        self._looked: float | None = None
        self._offered = 0.0

    def is_past_its_start(self, ledger: Ledger) -> bool:
        """Wall time would let runs pile up on a busy machine, until each is slow enough to seem hung."""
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
        self._tickets = itertools.count()
        self._changed = threading.Condition()
        self._waiting: dict[Turn, int] = {}
        self._starting: set[Turn] = set()
        self._running: set[Turn] = set()
        self._isolation = Isolation()

    def ticket(self) -> int:
        return next(self._tickets)

    @contextlib.contextmanager
    def turn(self, ticket: int, claim: Claim | None) -> Iterator[Turn]:
        """Wait for a turn. A run in a sandbox with its own ports and files needs no claim."""
        turn = Turn(claim)
        with self._changed:
            self._waiting[turn] = ticket
            self._admit()
            self._changed.wait_for(lambda: turn in self._running)
        try:
            yield turn
        finally:
            with self._changed:
                self._starting.discard(turn)
                self._running.remove(turn)
                turn.was_disturbed = bool(claim and self._isolation.was_disturbed(claim))
                self._admit()

    def has_started(self, turn: Turn, holds: bool) -> None:
        """Let the next run start. `holds` says whether this one took a fixed port or file."""
        with self._changed:
            self._starting.discard(turn)
            if turn.claim:
                self._isolation.learn(turn.claim, holds)
            self._admit()

    def _admit(self) -> None:
        for turn in sorted(self._waiting, key=self._waiting.__getitem__):
            if len(self._starting) >= self._most_starting or len(self._running) >= self.most_running:
                break
            claims = [other.claim for other in self._running if other.claim]
            if not turn.claim or self._isolation.allows(turn.claim, claims):
                if turn.claim:
                    self._isolation.admit(turn.claim, claims)
                del self._waiting[turn]
                self._starting.add(turn)
                self._running.add(turn)
                self._changed.notify_all()
