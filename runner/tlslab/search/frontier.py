"""The candidates that wait to be tried, the most promising first.

A source may download to make a candidate, so it is asked for one only when that could be the best.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from tlslab.base.errors import LabError
from tlslab.fixes.candidate import Candidate, CandidateSource, FaultContext
from tlslab.search.trials import Baseline


@dataclass(frozen=True)
class Origin:
    """What candidates are added to: a baseline, and the steps that were kept so far."""

    baseline: Baseline
    steps: tuple[Candidate, ...] = ()
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Proposal:
    origin: Origin
    candidate: Candidate

    @property
    def steps(self) -> tuple[Candidate, ...]:
        return (*self.origin.steps, self.candidate)


class Frontier:
    def __init__(self, sources: Iterable[CandidateSource]) -> None:
        self._sources = list(sources)
        self._waiting: list[tuple[float, int, int, Proposal | Callable[[], None]]] = []
        self._order = itertools.count()
        self._draws: set[Callable[[], None]] = set()
        self.problems: list[str] = []
        """Why a source stopped before it had run out."""

    def add(self, origin: Origin, candidate: Candidate) -> None:
        self._push(
            origin.weight * candidate.priority.chance, Proposal(origin, candidate), candidate.priority.rank
        )

    def later(self, promise: float, work: Callable[[], None]) -> None:
        """Do work that adds to the frontier, once nothing with more promise waits."""
        self._push(promise, work)

    def open(self, origin: Origin, clues: FaultContext) -> None:
        for source in self._sources:
            self._draw_later(origin, source.propose(clues), source.most_promise)

    def _draw_later(
        self, origin: Origin, candidates: Iterator[Candidate], promise: float, rank: int = 0
    ) -> None:
        def draw() -> None:
            self._draws.remove(draw)
            try:
                candidate = next(candidates, None)
            except LabError as error:
                self.problems.append(str(error))
                return
            if candidate:
                self.add(origin, candidate)
                self._draw_later(origin, candidates, candidate.priority.chance, candidate.priority.rank)

        self._draws.add(draw)
        self._push(origin.weight * promise, draw, rank)

    def _push(self, promise: float, entry: Proposal | Callable[[], None], rank: int = 0) -> None:
        heapq.heappush(self._waiting, (-promise, rank, next(self._order), entry))

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def has(self, promise: float) -> bool:
        """True if anything waits that has at least so much promise."""
        return bool(self._waiting) and -self._waiting[0][0] >= promise

    def take(self) -> Proposal | None:
        """Return the best proposal, or do one piece of the work that comes before it and return None."""
        entry = heapq.heappop(self._waiting)[3]
        if isinstance(entry, Proposal):
            return entry
        entry()
        return None

    def look_ahead(self, count: int) -> None:
        """Ask the most promising sources for a few more candidates, without running anything."""
        for _ in range(count):
            if entry := min((entry for entry in self._waiting if entry[3] in self._draws), default=None):
                self._waiting.remove(entry)
                heapq.heapify(self._waiting)
                assert callable(entry[3])
                entry[3]()

    def ready(self) -> list[Proposal]:
        """Return the proposals that are made already, the best first."""
        return [entry for *_, entry in sorted(self._waiting) if isinstance(entry, Proposal)]
