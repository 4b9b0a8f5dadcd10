"""States what the runs show as rules, each of which is true on its own."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tlslab.search.grids import boxes
from tlslab.search.grids.fitting import Clause, Model, fit, majority, with_exceptions
from tlslab.search.grids.space import Box, Cells, Extent, Point, Space, members, replaced


@dataclass(frozen=True)
class Rule:
    """Every possible cell in `box` and in none of `unless` has `label`."""

    label: str
    box: Box
    unless: tuple[Box, ...]
    """Each holds only the conditions that it adds to `box`."""


@dataclass(frozen=True)
class Conclusion:
    rules: list[Rule]
    otherwise: str
    """The label of every cell in no rule: a healthy one if any cell is healthy."""
    labels: dict[Point, str]
    """The label of every possible cell. One that ran has its majority label."""
    unsteady: list[Point]
    """The cells whose runs disagreed."""
    is_exact: bool
    unexplained: list[Point] = field(default_factory=list)
    """The cells that ran and that `otherwise` gets wrong, because the limit on rules was reached."""


def conclude(space: Space, runs: Mapping[Point, Sequence[str]], healthy: Collection[str]) -> Conclusion:
    """Return the fewest rules that fit the runs, of which there must be one at least."""
    observed = {point: majority(labels, healthy) for point, labels in runs.items() if labels}
    model = fit(space, observed, healthy)
    predictions = model.predictions(space)
    labels = dict.fromkeys(space.points, model.otherwise)
    for label, cells in predictions.items():
        labels.update(dict.fromkeys(space.points_of(cells), label))
    unexplained = sorted(point for point, label in observed.items() if labels[point] != label)
    unsteady = sorted(point for point, found in runs.items() if len(set(found)) > 1)
    is_exact = len(observed) == len(space.points) and not unsteady and not unexplained
    clauses = _without_redundant(space, list(_independent(space, model, predictions)))
    clauses = _merged(space, clauses, predictions) if model.is_complete else clauses
    rules = [_stated(space, clause) for clause in clauses]
    return Conclusion(rules, model.otherwise, labels | observed, unsteady, is_exact, unexplained)


def _independent(space: Space, model: Model, predictions: Mapping[str, Cells]) -> Iterator[Clause]:
    """Yield clauses that are true in any order, and together label the cells as the decision list does."""
    for place, (clause, region) in enumerate(zip(model.clauses, model.regions(space), strict=False)):
        barred = space.everything & ~predictions[clause.label]
        masking = [earlier for earlier in model.clauses[:place] if earlier.label != clause.label]
        exceptions = tuple(dict.fromkeys([*clause.exceptions, *(earlier.extent for earlier in masking)]))
        whole = _simplified(space, replace(clause, exceptions=exceptions), region, barred)
        yield whole
        # A masking clause does not hold in its own exceptions, where this one shows again.
        missed = region & ~whole.cells(space)
        while missed:
            piece = _piece(space, Clause(clause.label, clause.extent, exceptions), masking, missed, barred)
            yield piece
            missed &= ~piece.cells(space)


def _piece(space: Space, clause: Clause, masking: list[Clause], missed: Cells, barred: Cells) -> Clause:
    """Return a true clause for some of the missed cells: those in one exception, or else in one plain box."""
    for earlier in masking:
        for exception in earlier.exceptions:
            if wanted := missed & space.inside(exception):
                others = tuple(extent for extent in clause.exceptions if extent != earlier.extent)
                piece = Clause(clause.label, space.hull(wanted), others)
                if piece.cells(space) & missed and not piece.cells(space) & barred:
                    return _simplified(space, piece, missed, barred)
    group = boxes.large_groups(space, missed, barred)[0]
    return _simplified(space, Clause(clause.label, space.hull(group)), group, barred)


def _simplified(space: Space, clause: Clause, wanted: Cells, barred: Cells) -> Clause:
    """Drop each exception that is not needed, or that one more bound replaces, and then needless bounds."""
    for exception in clause.exceptions[::-1]:
        fewer = _without(clause, exception)
        if not fewer.cells(space) & barred:
            clause = fewer
    if not (wanted := wanted & clause.cells(space)):
        return clause
    clause = _refitted(space, clause, wanted, barred) or clause
    for exception in clause.exceptions[::-1]:
        fewer_or_none = _refitted(space, _without(clause, exception), wanted, barred)
        if fewer_or_none and fewer_or_none.cost(space) < clause.cost(space):
            clause = fewer_or_none
    return clause


def _without(clause: Clause, exception: Extent) -> Clause:
    return replace(clause, exceptions=tuple(other for other in clause.exceptions if other != exception))


def _refitted(space: Space, clause: Clause, wanted: Cells, barred: Cells) -> Clause | None:
    """Return the simplest true clause for the wanted cells that has the same exceptions, if there is one."""
    unexcepted = replace(clause, extent=space.whole).cells(space)
    extent = boxes.simplest(space, wanted, barred & unexcepted)
    return None if extent is None else replace(clause, extent=extent)


def _without_redundant(space: Space, clauses: list[Clause]) -> list[Clause]:
    cells = [clause.cells(space) for clause in clauses]
    for place in reversed(range(len(clauses))):
        own, cells[place] = cells[place], 0
        alone = own
        for other in cells:
            alone &= ~other
        if alone:
            cells[place] = own
    return [clause for clause, own in zip(clauses, cells, strict=True) if own]


def _merged(space: Space, clauses: list[Clause], predictions: Mapping[str, Cells]) -> list[Clause]:
    """Join two clauses of a label that share a condition into one with exceptions, if that is no longer."""
    for one, other in itertools.combinations(clauses, 2):
        shared = (a == b != whole for a, b, whole in zip(one.extent, other.extent, space.whole, strict=True))
        wanted, barred = one.cells(space) | other.cells(space), space.everything & ~predictions[one.label]
        if one.label != other.label or not any(shared) or not space.inside(space.hull(wanted)) & barred:
            continue
        joined = with_exceptions(space, one.label, wanted, barred)
        most = one.conditions(space) + other.conditions(space)
        if joined and joined.extent != space.whole and joined.conditions(space) <= most:
            fewer = [joined if clause is one else clause for clause in clauses if clause is not other]
            return _merged(space, fewer, predictions)
    return clauses


def _stated(space: Space, clause: Clause) -> Rule:
    box = _conditions(space, clause.extent, space.everything)
    within = space.inside(clause.extent)
    exceptions = [exception for exception in clause.exceptions if space.inside(exception) & within]
    return Rule(clause.label, box, tuple(_conditions(space, exception, within) for exception in exceptions))


def _conditions(space: Space, extent: Extent, within: Cells) -> Box:
    """Keep the conditions that exclude one of these cells, each at the values where the box has cells."""
    cells = space.inside(extent) & within
    hull = space.hull(cells)
    extent = tuple(
        whole if values == whole else tight
        for values, whole, tight in zip(extent, space.whole, hull, strict=True)
    )
    for axis in space.axes:
        freed = replaced(extent, axis, space.whole[axis])
        if space.inside(freed) & within == cells:
            extent = freed
    return {axis: tuple(members(values)) for axis, values in enumerate(extent) if values != space.whole[axis]}
