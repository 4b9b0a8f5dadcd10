"""Chooses which cells of a grid to run, one round at a time.

Invariants:
- The same answers give the same questions. Chance is seeded, and no set of strings is iterated.
- What is believed is a function of the runs alone, the same one that `rules.conclude` states.
- A round holds only possible cells, and none twice.
- A cell that surprised, that had two labels, or that alone decides a bound runs again.
- The search is satisfied when a cell has run on each side of every bound, no further cell is likely enough
  to reveal an unknown box, every value has run outside the rules if it can, and the rule has predicted
  unseen cells of each label since it last changed.
- Every round has at least one run, and the runs are capped, so the search ends.
"""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from tlslab.search.grids import bounds
from tlslab.search.grids.coverage import Sample
from tlslab.search.grids.fitting import Model, fit, majority
from tlslab.search.grids.planning import Plan
from tlslab.search.grids.space import Cells, Point, Space

ALWAYS_RUN_ALL = 60
ALWAYS_RUN_TWICE = 12
MOST_CELLS_WITH_CORNERS = 1000
LARGEST_ROUND = 500
MOST_RUNS_OF_A_CELL = 7
RUNS_PER_CELL = 3
SPARE_RUNS = 40
"""These two make the cap on a grid that is run in full."""
MOST_RUNS = 500
"""The cap on a grid that is not run in full. It doubles once repeats have disagreed."""


class Exploration:
    """A search that its caller drives: `next_runs`, then `record` for each run, until no run is left."""

    def __init__(
        self, space: Space, healthy: Collection[str], runs_all: bool = False, first: Sequence[Point] = ()
    ) -> None:
        self.runs: dict[Point, list[str]] = {}
        self.is_capped = False
        """True if it gave up at its cap, and was not satisfied."""
        self._space, self._healthy = space, healthy
        self._runs_all = runs_all or len(space.points) <= ALWAYS_RUN_ALL
        self._first = [point for point in dict.fromkeys(first) if point in space.position]
        self._sample = None if self._runs_all else Sample(space, random.Random(0))
        self._labels: dict[Point, str] = {}
        self._model: Model | None = None
        self._predictions: dict[str, Cells] = {}
        self._surprises: list[Point] = []
        self._confirmations: list[Point] = []
        self._is_noisy = False
        self._asked = 0

    @property
    def checked(self) -> int:
        """The number of unseen cells that the rule predicted rightly since it last changed."""
        return len(self._confirmations)

    def record(self, point: Point, label: str) -> None:
        """Take the result of one run, whether or not it was asked for."""
        if point not in self._space.position:
            raise ValueError(f"{point} is no possible cell")
        is_new = point not in self.runs
        self.runs.setdefault(point, []).append(label)
        self._is_noisy |= label != self.runs[point][0]
        if not (is_new and self._predictions):
            return
        if self._space.has(self._predictions.get(label, 0), point):
            self._confirmations.append(point)
        else:
            self._surprises.append(point)
            self._confirmations.clear()

    def next_runs(self) -> list[Point]:
        """Return one round of cells, to be run side by side, or none when the search is over."""
        wanted = list(dict.fromkeys(self._wanted()))
        points = wanted[: min(self._cap() - self._asked, LARGEST_ROUND)]
        self._asked += len(points)
        has_too_many_rules = self._model is not None and not self._model.is_complete
        self.is_capped = not points and (bool(wanted) or has_too_many_rules)
        return points

    def _cap(self) -> int:
        if self._runs_all:
            return RUNS_PER_CELL * len(self._space.points) + SPARE_RUNS
        return MOST_RUNS * (2 if self._is_noisy else 1)

    def _wanted(self) -> list[Point]:
        first = [point for point in self._first if point not in self.runs]
        if self._runs_all and (unseen := [point for point in self._space.points if point not in self.runs]):
            return [*first, *unseen[:LARGEST_ROUND]]
        if self._sample and not self._asked and (opening := Plan(self._sample, self.runs, first).opening()):
            return opening
        if not self.runs:
            return []
        model = self._refit()
        parts = list(bounds.parts(self._space, model))
        new = first
        if self._sample and model.is_complete:
            new = Plan(self._sample, self.runs, first).testing(model, parts, self._confirmations)
        return [*self._repeats(model, parts, new), *new]

    def _refit(self) -> Model:
        labels = {point: majority(found, self._healthy) for point, found in self.runs.items()}
        if self._model is None or labels != self._labels:
            self._labels, self._model = labels, fit(self._space, labels, self._healthy)
            predictions = self._model.predictions(self._space)
            if predictions != self._predictions:
                self._confirmations.clear()
            self._predictions = predictions
        return self._model

    def _repeats(self, model: Model, parts: list[bounds.Part], new: list[Point]) -> Iterator[Point]:
        """Yield the cells whose label does not yet lead their other labels by enough runs."""
        for point, lead in self._required_leads(model, parts, new):
            if self._lead(point) < lead and len(self.runs[point]) < MOST_RUNS_OF_A_CELL:
                yield point

    def _lead(self, point: Point) -> int:
        counts = [*sorted(Counter(self.runs[point]).values(), reverse=True), 0]
        return counts[0] - counts[1]

    def _required_leads(
        self, model: Model, parts: list[bounds.Part], new: list[Point]
    ) -> Iterator[tuple[Point, int]]:
        """Yield cells with the lead that each needs. A full grid needs more, since it may be called exact."""
        space = self._space
        seen, planned = space.cells_of(self.runs), space.cells_of(new)
        is_full = seen == space.everything
        runs_for_bound = 2 + is_full + self._is_noisy
        for part in parts:
            yield from self._shared(part.cells & seen, runs_for_bound + is_full)
        faces = [face for part in parts for face in part.faces]
        for face in (*faces, *bounds.overlaps(space, model)):
            if not face & planned:
                yield from self._shared(face & seen, runs_for_bound)
        yield from ((point, 2) for point in self._doubtful(model, is_full))

    def _doubtful(self, model: Model, is_full: bool) -> Iterator[Point]:
        """Yield the cells that must give their label twice, though no bound may rest on them."""
        count = len(self._space.points)
        yield from self._surprises
        yield from (point for point, labels in self.runs.items() if len(set(labels)) > 1)
        if count <= ALWAYS_RUN_TWICE or not model.is_complete:
            yield from self.runs
        elif is_full and count <= MOST_CELLS_WITH_CORNERS:
            yield from bounds.corners(self._space, model)[: max(ALWAYS_RUN_TWICE, count // 2)]

    def _shared(self, witnesses: Cells, runs: int) -> Iterator[tuple[Point, int]]:
        """Share the runs that a claim needs among the cells that support it."""
        if 0 < (count := witnesses.bit_count()) < runs:
            yield from ((point, -(-runs // count)) for point in self._space.points_of(witnesses))
