"""The interface that makes runs of cells. It remembers each run, and keeps a search's budget."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from enum import Enum

from tlslab.analysis.judgement import Judgement
from tlslab.spec.cell import Cell


class Watch(Enum):
    NOTHING = "a timed run"
    FINDINGS = "with the watchers that findings need"
    CLOSELY = "with those, and the timeline of patches"


@dataclass(frozen=True)
class Run:
    cell: Cell
    number: int = 0
    """A run with another number is a fresh one."""
    watch: Watch = Watch.NOTHING

    @property
    def key(self) -> Hashable:
        return self.cell.key, self.number, self.watch


class Budget:
    def __init__(self, seconds: float = math.inf, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._end = clock() + seconds

    @property
    def left(self) -> float:
        return max(0, self._end - self._clock())

    @property
    def is_spent(self) -> bool:
        return not self.left


class Runner(ABC):
    width = 1
    """How many changes are worth screening at once."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._runs: dict[Hashable, tuple[Future[Judgement], threading.Event]] = {}
        self._begun: dict[Hashable, Run] = {}
        self._starting = threading.Lock()
        self.budget = Budget(math.inf, clock)

    @abstractmethod
    def _begin(self, run: Run, unwanted: threading.Event) -> Future[Judgement]:
        """Begin a run, which may be cut short once it is unwanted. A failed build is an `unbuilt` result."""

    @abstractmethod
    def timed(self, cells: Sequence[Cell]) -> list[Judgement]:
        """Time cells against each other, alone and in turn."""

    def limit_to(self, seconds: float | None) -> None:
        self.budget = Budget(math.inf if seconds is None else seconds, self._clock)

    def start(self, run: Run) -> Future[Judgement]:
        """Begin a run, unless an equal one has begun. The result is shared, so it must not be changed."""
        key = run.key
        with self._starting:
            if not (known := self._runs.get(key)):
                unwanted = threading.Event()
                self._begun[key] = run
                known = self._runs[key] = self._begin(run, unwanted), unwanted
        return known[0]

    def result(self, run: Run) -> Judgement:
        return self.start(run).result()

    def results(self, runs: Iterable[Run]) -> list[Judgement]:
        return [future.result() for future in [*map(self.start, runs)]]

    def ended(self, watch: Watch) -> list[tuple[Cell, Judgement]]:
        """Return the cell and the result of each run of that kind that has ended, the earliest first."""
        with self._starting:
            done = [(self._begun[key], future) for key, (future, _) in self._runs.items() if future.done()]
        return [(run.cell, one.result()) for run, one in done if run.watch == watch and not one.exception()]

    def first_done(self, runs: Collection[Run], patience: float = math.inf) -> Run | None:
        """Wait for one of the runs to end. Return None if the budget or the patience ends first."""
        futures = {self.start(run): run for run in runs}
        if not any(future.done() for future in futures):
            left = min(patience, self.budget.left)
            wait(futures, None if left == math.inf else left, FIRST_COMPLETED)
        return next((run for future, run in futures.items() if future.done()), None)

    def abandon(self, runs: Iterable[Run]) -> None:
        """Stop and forget those of the runs that have not ended."""
        with self._starting:
            for key in (run.key for run in runs):
                if key in self._runs and not self._runs[key][0].done():
                    self._runs.pop(key)[1].set()
