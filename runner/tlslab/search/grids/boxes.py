"""Finds boxes that hold wanted cells and none of the barred ones."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tlslab.search.grids.space import Cells, Extent, Space, Values, highest, lowest, replaced, span

BEAM_WIDTH = 4
MOST_THRESHOLDS = 16
"""How many bounds are tried on each side of an axis. A box grows to its true bounds afterwards."""
LONGEST_EXACT_COVER = 4
MOST_GROWTH_STEPS = 40


class Condition(NamedTuple):
    """One bound on an ordered axis, or a subset of an unordered one."""

    axis: int
    values: Values
    cells: Cells


def conditions_of(space: Space, extent: Extent) -> Iterator[Condition]:
    for axis, values in enumerate(extent):
        sides = [values]
        if space.is_ordered[axis]:
            sides = [span(lowest(values), space.sizes[axis] - 1), span(0, highest(values))]
        for side in sides:
            if side != space.whole[axis]:
                yield Condition(axis, side, space.allowed(axis, side))


def complexity(space: Space, extent: Extent) -> float:
    """Count a box's conditions. A second bound on one axis, or a further value in a subset, counts less."""
    total = 0.0
    for axis, values in enumerate(extent):
        if values == space.whole[axis]:
            continue
        total += 1
        if not space.is_ordered[axis]:
            total += 0.25 * (min(values.bit_count(), space.sizes[axis] - values.bit_count()) - 1)
        elif lowest(values) > 0 and highest(values) < space.sizes[axis] - 1:
            total += 0.75
    return total


def simplest(space: Space, wanted: Cells, barred: Cells) -> Extent | None:
    """Return the box of fewest conditions that holds all the wanted cells and no barred one, if any does."""
    hull = space.hull(wanted)
    if space.inside(hull) & barred:
        return None
    conditions = [condition for condition in conditions_of(space, hull) if barred & ~condition.cells]
    options = [_joined(space, cover) for cover in _shortest_covers(conditions, barred)]
    return min(options, key=lambda extent: complexity(space, extent))


def _joined(space: Space, conditions: list[Condition]) -> Extent:
    extent = list(space.whole)
    for condition in conditions:
        extent[condition.axis] &= condition.values
    return tuple(extent)


def _shortest_covers(conditions: list[Condition], barred: Cells) -> list[list[Condition]]:
    """Return the shortest lists of conditions that exclude every barred cell, or else one minimal list."""
    conditions = sorted(conditions, key=lambda condition: (condition.cells & barred).bit_count())
    for length in range(LONGEST_EXACT_COVER + 1):
        if covers := list(_covers(conditions, barred, length)):
            return covers
    for condition in conditions[::-1]:
        others = [other for other in conditions if other is not condition]
        left = barred
        for other in others:
            left &= other.cells
        if not left:
            conditions = others
    return [conditions]


def _covers(conditions: list[Condition], barred: Cells, length: int) -> Iterator[list[Condition]]:
    if not barred:
        yield []
    elif length:
        hardest = barred
        for condition in conditions:
            hardest = hardest & condition.cells or hardest
        hardest &= -hardest
        for condition in conditions:
            if not condition.cells & hardest:
                conditions = [other for other in conditions if other is not condition]
                for rest in _covers(conditions, barred & condition.cells, length - 1):
                    yield [condition, *rest]


def centred(space: Space, extent: Extent, barred: Cells) -> Extent:
    """Move each bound halfway to the nearest barred cell, so that testing the bound bisects the gap."""
    for axis in space.axes:
        values, size = extent[axis], space.sizes[axis]
        if values == space.whole[axis]:
            continue
        beside = space.inside(replaced(extent, axis, space.whole[axis])) & barred
        refuted = sum(1 << value for value in range(size) if space.at[axis][value] & beside)
        if space.is_ordered[axis]:
            low, high = lowest(values), highest(values)
            below, above = refuted & span(0, low), refuted >> high
            low = (highest(below) + low + 2) // 2 if below else 0
            high = high + (lowest(above) - 1) // 2 if above else size - 1
            values = span(low, high)
        elif values.bit_count() > refuted.bit_count():
            values = space.whole[axis] & ~refuted
        extent = replaced(extent, axis, values)
    return extent


def large_groups(space: Space, wanted: Cells, barred: Cells) -> list[Cells]:
    """Return a few large sets of wanted cells, each of which fits in a box with no barred cell."""
    if not space.inside(space.hull(wanted)) & barred:
        return [wanted]
    groups = sorted(_beam_search(space, wanted, barred), key=int.bit_count, reverse=True)[:BEAM_WIDTH]
    return list(dict.fromkeys(grown(space, group, wanted, barred) for group in groups or [wanted & -wanted]))


def grown(space: Space, group: Cells, wanted: Cells, barred: Cells) -> Cells:
    """Add wanted cells to a group for as long as its hull holds no barred cell."""
    hull = space.hull(group)
    group = space.inside(hull) & wanted
    untried = wanted & ~group
    for _ in range(MOST_GROWTH_STEPS):
        if not untried:
            break
        point = space.points[lowest(untried)]
        wider = tuple(values | 1 << value for values, value in zip(hull, point, strict=True))
        cells = space.inside(wider)
        if not cells & barred:
            hull, group = wider, cells & wanted
        untried &= (untried - 1) & ~group
    return group


def _beam_search(space: Space, wanted: Cells, barred: Cells) -> list[Cells]:
    """Add conditions by information gain until no barred cell is left, and return the groups reached."""
    cuts = list(_cuts(space, wanted, barred))
    prior = math.log(wanted.bit_count() / (wanted | barred).bit_count())
    beam, groups, largest = [wanted | barred], [], 1
    while beam:
        gains: dict[Cells, float] = {}
        for cells in beam:
            wrong = cells & barred
            for cut in cuts:
                if wrong & cut == wrong:
                    continue
                kept = cells & cut
                right = (kept & wanted).bit_count()
                if right < largest:
                    continue
                if kept & barred:
                    gains[kept] = right * (math.log(right / kept.bit_count()) - prior)
                else:
                    groups.append(kept)
                    largest = max(largest, (3 * right + 3) // 4)
        beam = sorted(gains, key=gains.__getitem__, reverse=True)[:BEAM_WIDTH]
    return list(dict.fromkeys(groups))


def _cuts(space: Space, wanted: Cells, barred: Cells) -> Iterator[Cells]:
    """Yield the cells of each condition that is worth trying."""
    for axis, at in enumerate(space.at):
        present = [value for value, cells in enumerate(at) if cells & wanted]
        if space.is_ordered[axis]:
            step = math.ceil(len(present) / MOST_THRESHOLDS)
            yield from (space.allowed(axis, span(value, len(at) - 1)) for value in present[::step])
            yield from (space.allowed(axis, span(0, value)) for value in present[::-step])
        else:
            yield from _subset_cuts([at[value] for value in present], wanted, barred)


def _subset_cuts(by_value: list[Cells], wanted: Cells, barred: Cells) -> Iterator[Cells]:
    """Yield each value alone, all but each, and the values in which wanted cells are the most common."""
    by_value = sorted(by_value, key=lambda cells: (cells & barred).bit_count() / (cells & wanted).bit_count())
    union, every = 0, sum(by_value)
    for cells in by_value:
        union |= cells
        yield from (cells, union, every ^ cells)
