"""Chooses the cells that are most likely to reveal a box which no run has touched."""

import random
from collections.abc import Iterable

from tlslab.search.grids.space import Cells, Point, Space, Values, bit_set, lowest, members, replaced, span

Suspects = int
"""A bit set of the boxes in a `Sample`."""

SAMPLE_SIZE = 12_000
TWO_SIDED_SHARE = 0.35
MOST_CELLS_COMPARED = 500
STARTS = 4
"""In a larger grid the best cell is sought by hill climbing, from this many starts."""


class Sample:
    """Random boxes of two or three conditions, which stand for the faults that a grid may hold."""

    def __init__(self, space: Space, chance: random.Random) -> None:
        self.space, self.chance = space, chance
        self.everything: Suspects = (1 << SAMPLE_SIZE) - 1
        self.pairs: Suspects = (1 << SAMPLE_SIZE // 3) - 1
        """The boxes of two conditions."""
        varied = [axis for axis in space.axes if space.sizes[axis] > 1]
        users: list[list[int]] = [[] for _ in space.axes]
        for box in range(SAMPLE_SIZE):
            for axis in chance.sample(varied, min(len(varied), 2 if box < SAMPLE_SIZE // 3 else 3)):
                users[axis].append(box)
        self._allowing = [self._boxes_by_value(axis, users[axis]) for axis in space.axes]
        is_small = len(space.points) <= MOST_CELLS_COMPARED
        self._holding_each = [self.holding(point) for point in space.points] if is_small else []

    def _boxes_by_value(self, axis: int, users: list[int]) -> list[Suspects]:
        """Give each of these boxes a condition on an axis, and return the boxes that allow each value."""
        by_condition: dict[Values, list[int]] = {}
        for box in users:
            by_condition.setdefault(self._condition(axis), []).append(box)
        allowing = [self.everything] * self.space.sizes[axis]
        for values, found in by_condition.items():
            suspects = bit_set(found, SAMPLE_SIZE)
            for value in members(self.space.whole[axis] & ~values):
                allowing[value] ^= suspects
        return allowing

    def _condition(self, axis: int) -> Values:
        size, draw = self.space.sizes[axis], self.chance.random
        if not self.space.is_ordered[axis]:
            one = 1 << int(draw() * size)
            return one if draw() < 0.5 else one | self.chance.getrandbits(size)
        if size > 2 and draw() < TWO_SIDED_SHARE:
            a, b = 1 + int(draw() * (size - 2)), 1 + int(draw() * (size - 2))
            return span(min(a, b), max(a, b))
        cut = 1 + int(draw() * (size - 1))
        return span(0, cut - 1) if draw() < 0.5 else span(cut, size - 1)

    def holding(self, point: Point) -> Suspects:
        suspects = self.everything
        for allowing, value in zip(self._allowing, point, strict=True):
            suspects &= allowing[value]
        return suspects

    def untouched(self, suspects: Suspects, points: Iterable[Point]) -> Suspects:
        touched = 0
        for point in points:
            touched |= self.holding(point)
        return suspects & ~touched

    def best(self, cells: Cells, suspects: Suspects) -> tuple[Point, float]:
        """Return one of these cells that is in many suspects, and the share of the sample that they are."""
        if self._holding_each:
            found = [
                ((self._holding_each[position] & suspects).bit_count(), self.space.points[position])
                for position in members(cells)
            ]
        else:
            found = [self._improved(self._start(cells, suspects), cells, suspects) for _ in range(STARTS)]
        count, point = max(found)
        return point, count / SAMPLE_SIZE

    def _start(self, cells: Cells, suspects: Suspects) -> Point:
        """Fix the axes in random order, each at the value that the most suspects allow."""
        for axis in self.chance.sample(self.space.axes, len(self.space.axes)):
            at, allowing = self.space.at[axis], self._allowing[axis]
            values = [value for value, there in enumerate(at) if there & cells]
            value = max(values, key=lambda v: (suspects & allowing[v]).bit_count() + self.chance.random())
            cells &= at[value]
            suspects &= allowing[value]
        return self.space.points[lowest(cells)]

    def _improved(self, point: Point, cells: Cells, suspects: Suspects) -> tuple[int, Point]:
        """Move a point along each axis in turn to the value that is in the most suspects."""
        count = (self.holding(point) & suspects).bit_count()
        for axis, allowing in enumerate(self._allowing):
            in_line = suspects
            for other, value in enumerate(point):
                if other != axis:
                    in_line &= self._allowing[other][value]
            for value, allowed in enumerate(allowing):
                there = (in_line & allowed).bit_count()
                if there > count and self.space.has(cells, moved := replaced(point, axis, value)):
                    count, point = there, moved
        return count, point
