"""The interface that makes runs of cells. It remembers each run, and keeps a search's budget."""

import contextlib
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

from tlslab.analysis.judgement import Judgement
from tlslab.base.threads import in_background
from tlslab.search.budget import OVERTIME, Budget, OutOfTime
from tlslab.spec.cell import Cell

__all__ = ["Budget", "Run", "Runner", "Watch"]

R = TypeVar("R")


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


class Runner(ABC):
    width = 1
    """How many changes are worth screening at once."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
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
        self.budget = Budget(math.inf if seconds is None else seconds, self.clock, OVERTIME)

    @contextlib.contextmanager
    def within(self, budget: Budget) -> Iterator[None]:
        """Put another budget in force for a block."""
        whole, self.budget = self.budget, budget
        try:
            yield
        finally:
            self.budget = whole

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

    def result_in_time(self, run: Run) -> Judgement:
        """Wait for a run until the overtime ends. Then abandon it, and raise OutOfTime."""
        budget = self.budget.with_overtime
        if budget.is_spent and run.key not in self._runs:
            raise OutOfTime
        try:
            return self._awaited(self.start(run), budget)
        except OutOfTime:
            self.abandon([run])
            raise

    def in_time(self, work: Callable[[], R], budget: Budget | None = None) -> R:
        """Do slow work, such as a look-up. Raise OutOfTime if `budget`, or else the overtime, ends first.

        Late work is not stopped: it goes on in its thread until the session ends, and its result is dropped.
        """
        budget = budget or self.budget.with_overtime
        if budget.is_spent:
            raise OutOfTime
        return work() if budget.left == math.inf else self._awaited(in_background(work), budget)

    def _awaited(self, future: Future[R], budget: Budget) -> R:
        self._wait([future], budget.left)
        if not future.done():
            raise OutOfTime
        return future.result()

    def _wait(self, futures: Collection[Future[Any]], seconds: float) -> None:
        """Wait until one of the futures is done, or the seconds have passed."""
        wait(futures, None if seconds > threading.TIMEOUT_MAX else seconds, FIRST_COMPLETED)

    def ended(self, watch: Watch) -> list[tuple[Cell, Judgement]]:
        """Return the cell and the result of each run of that kind that has ended, the earliest first."""
        with self._starting:
            done = [(self._begun[key], future) for key, (future, _) in self._runs.items() if future.done()]
        return [(run.cell, one.result()) for run, one in done if run.watch == watch and not one.exception()]

    def first_done(self, runs: Collection[Run], patience: float = math.inf) -> Run | None:
        """Wait for one of the runs to end. Return None if the budget or the patience ends first."""
        futures = {self.start(run): run for run in runs}
        self._wait(futures, min(patience, self.budget.left))
        return next((run for future, run in futures.items() if future.done()), None)

    def abandon(self, runs: Iterable[Run]) -> None:
        """Stop and forget those of the runs that have not ended."""
        with self._starting:
            for key in (run.key for run in runs):
                if key in self._runs and not self._runs[key][0].done():
                    self._runs.pop(key)[1].set()
