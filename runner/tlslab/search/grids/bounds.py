"""Lists the sets of cells on which each bound of a decision list depends."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tlslab.search.grids import boxes
from tlslab.search.grids.fitting import Model
from tlslab.search.grids.space import Cells, Extent, Point, Space, highest, lowest, members, replaced

MOST_CORNER_CONDITIONS = 4


@dataclass(frozen=True)
class Part:
    """One box of a decision list: a clause's own, or an exception."""

    cells: Cells
    """The cells whose label would change without it."""
    faces: list[Cells]
    """For each way to move one bound by a step, inwards or outwards, the cells whose label would change."""
    borders: list[Cells]
    """The faces at which the label changes, and the farthest layer beyond each bound."""


def parts(space: Space, model: Model) -> Iterator[Part]:
    earlier = 0
    for place, clause in enumerate(model.clauses):
        later = Model(model.clauses[place + 1 :], model.otherwise, model.is_complete)
        scope = space.everything & ~earlier & ~later.predictions(space).get(clause.label, 0)
        excepted = 0
        for exception in clause.exceptions:
            yield _part(space, exception, scope & space.inside(clause.extent) & ~excepted)
            excepted |= space.inside(exception)
        yield _part(space, clause.extent, scope & ~excepted)
        earlier |= clause.cells(space)


def overlaps(space: Space, model: Model) -> Iterator[Cells]:
    """Yield the cells that show which of two clauses masks the other."""
    regions = model.regions(space)
    for (place, first), (_, second) in itertools.combinations(enumerate(model.clauses), 2):
        if first.label != second.label and (shared := regions[place] & second.cells(space)):
            yield shared


def neighbours(space: Space, model: Model) -> Iterator[Cells]:
    """Yield the cells with another label that lie one step outside a clause's cells, on one axis alone.

    A masked clause has no bound there to test, and may well go on below what seems to mask it.
    """
    predictions = model.predictions(space)
    for clause, region in zip(model.clauses, model.regions(space), strict=False):
        hull, others = space.hull(region), space.everything & ~predictions[clause.label]
        for axis, allowed in enumerate(hull if region else ()):
            band = space.inside(replaced(hull, axis, space.whole[axis])) & clause.cells(space) & others
            below, above = space.at[axis][: lowest(allowed)], space.at[axis][highest(allowed) + 1 :]
            for side in (below[::-1], above):
                yield from itertools.islice(filter(None, (band & cells for cells in side)), 1)


def pairs_of_ends(space: Space, region: Cells) -> Iterator[Cells]:
    """Yield a region's cells at an end of each of two axes. An exception of two open ranges holds one set."""
    layers = ([cells & region for cells in at if cells & region] for at in space.at)
    ends = [(own[0], own[-1]) for own in layers if own[1:]]
    for one, other in itertools.combinations(ends, 2):
        yield from filter(None, (a & b for a in one for b in other))


def _part(space: Space, extent: Extent, scope: Cells) -> Part:
    faces: list[Cells] = []
    borders: list[Cells] = []
    for axis, allowed in enumerate(extent):
        band = space.inside(replaced(extent, axis, space.whole[axis])) & scope
        layers = [band & cells for cells in space.at[axis]]
        within = [layers[value] for value in members(allowed) if layers[value]]
        if not space.is_ordered[axis]:
            faces += filter(None, layers)
            borders += filter(None, layers) if allowed != space.whole[axis] else []
            continue
        below = [layer for layer in layers[: lowest(allowed)] if layer]
        above = [layer for layer in layers[highest(allowed) + 1 :] if layer]
        for edge, beyond in ((within[:1], below[::-1]), (within[-1:], above)):
            faces += [*edge, *beyond[:1]]
            borders += [*edge, beyond[0], beyond[-1]] if beyond else []
    return Part(space.inside(extent) & scope, list(dict.fromkeys(faces)), list(dict.fromkeys(borders)))


def corners(space: Space, model: Model) -> list[Point]:
    """Return the cells that a few conditions set apart from the rest of their label, the simplest first.

    Each may be a fault or an exception of one cell, which a single wrong run would hide.
    """
    found = []
    for cells in model.predictions(space).values():
        for position in members(cells):
            extent = boxes.simplest(space, 1 << position, cells ^ 1 << position)
            if extent is not None and (count := boxes.complexity(space, extent)) <= MOST_CORNER_CONDITIONS:
                found.append((count, space.points[position]))
    return [point for _, point in sorted(found)]
