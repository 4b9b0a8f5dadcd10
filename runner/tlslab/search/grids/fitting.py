"""Fits a short decision list to the labels of the cells that ran."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tlslab.search.grids import boxes
from tlslab.search.grids.space import Cells, Extent, Point, Space

MOST_CLAUSES = 40
CLAUSE_COST = 2.0
EXCEPTION_COST = 2.25
"""Both are counted in conditions. Two clauses become one with an exception only if they share a condition."""


@dataclass(frozen=True)
class Clause:
    label: str
    extent: Extent
    exceptions: tuple[Extent, ...] = ()

    def cells(self, space: Space) -> Cells:
        cells = space.inside(self.extent)
        for exception in self.exceptions:
            cells &= ~space.inside(exception)
        return cells

    def conditions(self, space: Space) -> float:
        return sum(boxes.complexity(space, extent) for extent in (self.extent, *self.exceptions))

    def cost(self, space: Space) -> float:
        return CLAUSE_COST + EXCEPTION_COST * len(self.exceptions) + self.conditions(space)


@dataclass(frozen=True)
class Model:
    """A decision list: a cell has the label of the first clause that holds it."""

    clauses: tuple[Clause, ...]
    otherwise: str
    is_complete: bool
    """False if the clauses ran out before every cell that ran had its label."""

    def regions(self, space: Space) -> list[Cells]:
        """Return the cells that each clause labels, and last those that none does."""
        left, regions = space.everything, []
        for clause in self.clauses:
            regions.append(clause.cells(space) & left)
            left &= ~regions[-1]
        return [*regions, left]

    def predictions(self, space: Space) -> dict[str, Cells]:
        labels = [*(clause.label for clause in self.clauses), self.otherwise]
        found: dict[str, Cells] = {}
        for label, cells in zip(labels, self.regions(space), strict=True):
            found[label] = found.get(label, 0) | cells
        return found


def majority(labels: Sequence[str], healthy: Collection[str]) -> str:
    """Return the most common label. A tie goes to a healthy one, and then to the first in the alphabet."""
    if len(labels) == 1:
        return labels[0]
    counts = Counter(labels)
    return min(counts, key=lambda label: (-counts[label], label not in healthy, label))


def fit(space: Space, labels: Mapping[Point, str], healthy: Collection[str]) -> Model:
    """Return a short decision list that gives these cells their labels, whatever their order."""
    fitter = _Fitter(Space(space.sizes, space.is_ordered, labels), labels)
    counts = Counter(labels.values())
    otherwise = min(counts, key=lambda label: (label not in healthy, -counts[label], label))
    return fitter.model(otherwise)


def with_exceptions(space: Space, label: str, wanted: Cells, barred: Cells) -> Clause | None:
    """Return a clause with one or two exceptions for the barred cells among the wanted ones."""
    enclosed = space.inside(space.hull(wanted)) & barred
    groups = [enclosed]
    if space.inside(space.hull(enclosed)) & wanted:
        first = boxes.grown(space, enclosed & -enclosed, enclosed, wanted)
        groups = [enclosed ^ first, first]
    exceptions = []
    for group in groups:
        if (exception := boxes.simplest(space, group, wanted)) is None:
            return None
        exceptions.append(exception)
        barred &= ~space.inside(exception)
    extent = boxes.simplest(space, wanted, barred)
    return None if extent is None else Clause(label, extent, tuple(exceptions))


class _Fitter:
    """Works in a space of only the cells that ran, whose bit sets are short."""

    def __init__(self, seen: Space, labels: Mapping[Point, str]) -> None:
        self.seen = seen
        points: dict[str, list[Point]] = {}
        for point, label in labels.items():
            points.setdefault(label, []).append(point)
        self.labelled = {label: seen.cells_of(points[label]) for label in sorted(points)}
        self._known_cells: dict[Clause, Cells] = {}
        self._known_clauses: dict[tuple[str, Cells, Cells], Clause | None] = {}
        self._known_groups: dict[tuple[Cells, Cells], list[Cells]] = {}

    def model(self, otherwise: str) -> Model:
        faults = self.seen.everything & ~self.labelled[otherwise]
        clauses = self._completed([], faults)
        if faults & self._left(clauses):
            return Model(tuple(clauses), otherwise, is_complete=False)
        clauses = self._shortened(clauses, faults)
        return Model(tuple(self._centred(clauses)), otherwise, is_complete=True)

    def _cells(self, clause: Clause) -> Cells:
        if clause not in self._known_cells:
            self._known_cells[clause] = clause.cells(self.seen)
        return self._known_cells[clause]

    def _left(self, clauses: Sequence[Clause]) -> Cells:
        """Return the cells that none of these clauses holds."""
        taken = 0
        for clause in clauses:
            taken |= self._cells(clause)
        return self.seen.everything & ~taken

    def _cost(self, clauses: Sequence[Clause]) -> float:
        return sum(clause.cost(self.seen) for clause in clauses)

    def _groups(self, wanted: Cells, barred: Cells) -> list[Cells]:
        if (wanted, barred) not in self._known_groups:
            self._known_groups[wanted, barred] = boxes.large_groups(self.seen, wanted, barred)
        return self._known_groups[wanted, barred]

    def _completed(self, clauses: list[Clause], faults: Cells) -> list[Clause]:
        """Append the best clause until every faulty cell has one, or there are too many."""
        clauses = list(clauses)
        while (left := self._left(clauses)) & faults and len(clauses) < MOST_CLAUSES:
            clauses.append(max(self._next_clauses(left, faults), key=lambda scored: scored[0])[1])
        return clauses

    def _next_clauses(self, left: Cells, faults: Cells) -> Iterator[tuple[tuple[bool, float], Clause]]:
        """Yield clauses with their merit. One that finishes its label is masked by none, so it is first."""
        open_labels = [label for label, cells in self.labelled.items() if cells & left & faults]
        for label in open_labels[:MOST_CLAUSES]:
            wanted, barred = left & self.labelled[label], left & ~self.labelled[label]
            for group in self._groups(wanted, barred):
                if clause := self._clause(label, group, barred):
                    yield (group == wanted, group.bit_count() / clause.cost(self.seen)), clause

    def _clause(self, label: str, wanted: Cells, barred: Cells) -> Clause | None:
        """Return one clause that holds all the wanted cells and no barred one, if there is one."""
        key = (label, wanted, barred)
        if key not in self._known_clauses:
            extent = boxes.simplest(self.seen, wanted, barred)
            self._known_clauses[key] = (
                with_exceptions(self.seen, label, wanted, barred) if extent is None else Clause(label, extent)
            )
        return self._known_clauses[key]

    def _shortened(self, clauses: list[Clause], faults: Cells) -> list[Clause]:
        """Take any change that lowers the cost, until none does."""
        while True:
            cost = self._cost(clauses)
            cheaper = (changed for changed in self._changes(clauses, faults) if self._cost(changed) < cost)
            if (found := next(cheaper, None)) is None:
                return clauses
            clauses = found

    def _changes(self, clauses: list[Clause], faults: Cells) -> Iterator[list[Clause]]:
        """Yield lists that fit too, in which one clause, or two of a label, gave way to at most one."""
        places = range(len(clauses))
        pairs = [(a, b) for a, b in itertools.combinations(places, 2) if clauses[a].label == clauses[b].label]
        for removed in (*((place,) for place in places), *pairs):
            rest = [clause for place, clause in enumerate(clauses) if place not in removed]
            yield from self._repairs(rest, clauses[removed[0]].label)
        for place in places:
            yield from self._dissolved(clauses, place)

    def _missed(self, clauses: Sequence[Clause], label: str) -> tuple[Cells, int]:
        """Return the cells of a label that the list gets wrong, and the first place that takes one."""
        missed, first = self.labelled[label], len(clauses)
        left = missed
        for place, clause in enumerate(clauses):
            taken = left & self._cells(clause)
            left ^= taken
            if clause.label == label:
                missed ^= taken
            elif taken:
                first = min(first, place)
        return missed, first

    def _repairs(self, clauses: list[Clause], label: str) -> Iterator[list[Clause]]:
        """Yield the list with one clause for a label's missed cells, as late as it can stand."""
        missed, place = self._missed(clauses, label)
        if not missed:
            yield clauses
        elif clause := self._clause(label, missed, self._left(clauses[:place]) & ~self.labelled[label]):
            yield [*clauses[:place], clause, *clauses[place:]]

    def _dissolved(self, clauses: list[Clause], removed: int) -> Iterator[list[Clause]]:
        """Yield the list without a clause, if the others of its label can share its cells among them."""
        label = clauses[removed].label
        rest = [*clauses[:removed], *clauses[removed + 1 :]]
        for place, clause in enumerate(rest):
            if clause.label != label or clause.exceptions:
                continue
            barred = self._left(rest[:place]) & ~self.labelled[label]
            missed = self._missed(rest, label)[0]
            own = self._missed([*rest[:place], *rest[place + 1 :]], label)[0] & ~missed
            group = own and boxes.grown(self.seen, own, own | missed, barred)
            if group and (wider := self._clause(label, group, barred)):
                rest[place] = wider
        if not self._missed(rest, label)[0]:
            yield rest

    def _centred(self, clauses: list[Clause]) -> Iterator[Clause]:
        """Yield the clauses with their bounds halfway between the cells that limit them."""
        earlier: list[Clause] = []
        for clause in clauses:
            left, own = self._left(earlier), self.labelled[clause.label]
            kept = left & own & self._cells(clause)
            exceptions = tuple(boxes.centred(self.seen, exception, kept) for exception in clause.exceptions)
            barred = left & ~own & Clause(clause.label, self.seen.whole, exceptions).cells(self.seen)
            earlier.append(Clause(clause.label, boxes.centred(self.seen, clause.extent, barred), exceptions))
            yield earlier[-1]
