"""Lists the sets of cells on which each bound of a decision list depends."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tlslab.search.grids.fitting import Model
from tlslab.search.grids.space import Cells, Extent, Space, highest, lowest, members, replaced


@dataclass(frozen=True)
class Part:
    """One box of a decision list: a clause's own, or an exception."""

    cells: Cells
    """The cells whose label would change without it."""
    faces: list[Cells]
    """For each way to move one bound by a step, inwards or outwards, the cells whose label would change."""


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


def _part(space: Space, extent: Extent, scope: Cells) -> Part:
    faces = []
    for axis in space.axes:
        band = space.inside(replaced(extent, axis, space.whole[axis])) & scope
        faces += _faces(space, axis, extent[axis], band)
    return Part(space.inside(extent) & scope, faces)


def _faces(space: Space, axis: int, allowed: int, band: Cells) -> list[Cells]:
    """Cut a band by value. On an ordered axis, keep only the layers on either side of each bound."""
    layers = [band & cells for cells in space.at[axis]]
    if not space.is_ordered[axis]:
        return [layer for layer in layers if layer]
    within = [layers[value] for value in members(allowed) if layers[value]]
    below = [layer for layer in layers[: lowest(allowed)] if layer]
    above = [layer for layer in layers[highest(allowed) + 1 :] if layer]
    return [*below[-1:], *within[:1], *within[1:][-1:], *above[:1]]
