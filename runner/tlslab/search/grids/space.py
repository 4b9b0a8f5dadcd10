"""The possible cells of a grid, and sets of them."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence

Point = tuple[int, ...]
"""An index into each axis's values."""
Box = Mapping[int, tuple[int, ...]]
"""The sorted indexes that each axis allows. An absent axis is free."""
Cells = int
"""A bit set of positions in `Space.points`."""
Values = int
"""A bit set of indexes on one axis."""
Extent = tuple[Values, ...]
"""A box as the search holds it: the values allowed on every axis."""


def members(bits: int) -> Iterator[int]:
    """Yield the positions of the set bits, from the lowest."""
    digits = f"{bits:b}"[::-1]
    position = -1
    while (position := digits.find("1", position + 1)) >= 0:
        yield position


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def highest(bits: int) -> int:
    return bits.bit_length() - 1


def span(low: int, high: int) -> Values:
    """Return the values from low to high, both included."""
    return (2 << high) - (1 << low)


def bit_set(positions: Iterable[int], count: int) -> int:
    """Return the set of these positions, each below count, in linear time."""
    octets = bytearray(count // 8 + 1)
    for position in positions:
        octets[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(octets, "little")


def replaced(items: tuple[int, ...], axis: int, item: int) -> tuple[int, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


class Space:
    """The axes of a grid and its possible cells, in sorted order."""

    def __init__(self, sizes: Sequence[int], is_ordered: Sequence[bool], possible: Iterable[Point]) -> None:
        self.sizes = tuple(sizes)
        self.is_ordered = tuple(is_ordered)
        self.axes = range(len(self.sizes))
        self.points = sorted(set(possible))
        self.position = {point: position for position, point in enumerate(self.points)}
        self.everything: Cells = (1 << len(self.points)) - 1
        self.whole: Extent = tuple((1 << size) - 1 for size in self.sizes)
        self.at = [self._cells_by_value(axis) for axis in self.axes]
        """The cells at each value of each axis."""
        self._before = [[0, *itertools.accumulate(cells, operator.or_)] for cells in self.at]

    def _cells_by_value(self, axis: int) -> list[Cells]:
        positions: list[list[int]] = [[] for _ in range(self.sizes[axis])]
        for position, point in enumerate(self.points):
            positions[point[axis]].append(position)
        return [bit_set(found, len(self.points)) for found in positions]

    def cells_of(self, points: Iterable[Point]) -> Cells:
        return bit_set((self.position[point] for point in points), len(self.points))

    def points_of(self, cells: Cells) -> list[Point]:
        return [self.points[position] for position in members(cells)]

    def has(self, cells: Cells, point: Point) -> bool:
        return point in self.position and bool(cells >> self.position[point] & 1)

    def allowed(self, axis: int, values: Values) -> Cells:
        """Return the cells that have one of these values, which on an ordered axis are a range."""
        if values and self.is_ordered[axis]:
            before = self._before[axis]
            return before[values.bit_length()] ^ before[(values & -values).bit_length() - 1]
        cells = 0
        for value in members(values):
            cells |= self.at[axis][value]
        return cells

    def inside(self, extent: Extent) -> Cells:
        cells = self.everything
        for axis, values in enumerate(extent):
            if values != self.whole[axis]:
                cells &= self.allowed(axis, values)
        return cells

    def values_of(self, axis: int, cells: Cells) -> Values:
        """Return the values that these cells have. On an ordered axis, those between are included."""
        found = [value for value, there in enumerate(self.at[axis]) if there & cells]
        if found and self.is_ordered[axis]:
            return span(found[0], found[-1])
        return sum(1 << value for value in found)

    def hull(self, cells: Cells) -> Extent:
        """Return the smallest box that holds these cells."""
        return tuple(self.values_of(axis, cells) for axis in self.axes)
