"""Chooses the unseen cells of one round."""

import math
from collections.abc import Iterable, Sequence

from tlslab.search.grids import bounds
from tlslab.search.grids.coverage import Sample, Suspects
from tlslab.search.grids.fitting import Model
from tlslab.search.grids.space import Cells, Point, lowest

SMALL_GRID = 500
"""Up to this many cells, rounds are saved by looking for new boxes while the bounds are still tested."""
OPENING = 24
LARGEST_ROUND = 64
FEW_WITNESSES = 3
"""A box that no more cells than this support is a guess, and is tested close to them."""
FAULT_GAIN = 0.0002
EXCEPTION_GAIN = 0.005
BORDER_GAIN = 0.02
"""The least share of the sample that a cell must newly touch: in no clause, in one, and beside a bound."""
SMALL_BORDER_GAIN = 0.005
LEAST_SMALL_BUDGET = 39
"""A small grid with one plain rule stops at this many cells, or at a third of them if that is more."""
HEALTHY_CHECKS = 8
SMALL_HEALTHY_CHECKS = 2


class Plan:
    """One round, which starts with the cells in `first` and grows as cells are chosen."""

    def __init__(self, sample: Sample, seen: Iterable[Point], first: Sequence[Point]) -> None:
        self._sample, self._space = sample, sample.space
        self._seen = self._space.cells_of(seen)
        self._taken = self._seen | self._space.cells_of(first)
        self._chosen = list(first)
        self._is_small = len(self._space.points) <= SMALL_GRID

    def opening(self) -> list[Point]:
        """Return cells that are spread over the whole grid."""
        self._cover(self._space.everything, self._sample.everything, 0, OPENING - self._taken.bit_count())
        return self._chosen

    def testing(self, model: Model, parts: list[bounds.Part], confirmations: list[Point]) -> list[Point]:
        """Return cells that test the bounds of a model and, once those hold, look for what it lacks."""
        regions = model.regions(self._space)
        guesses = [part for part in parts if (part.cells & self._seen).bit_count() <= FEW_WITNESSES]
        for part in guesses:
            self._test_near_witness(part)
        faces = [face for part in parts for face in part.faces]
        faces += [*bounds.overlaps(self._space, model), *bounds.neighbours(self._space, model)]
        self._test_together(faces, regions)
        borders = [border for part in parts for border in part.borders]
        if self._is_small:
            self._search_small_grid(regions, borders, is_plain=len(parts) == 1)
        elif self._chosen:
            return self._chosen
        else:
            self._search_large_grid(regions, borders)
        self._try_each_value(regions)
        self._check(regions, self._space.cells_of(confirmations))
        return self._chosen

    @property
    def _has_room(self) -> bool:
        return len(self._chosen) < LARGEST_ROUND

    def _choose(self, point: Point) -> None:
        self._chosen.append(point)
        self._taken |= 1 << self._space.position[point]

    def _suspects(self, region: Cells, suspects: Suspects) -> Suspects:
        return self._sample.untouched(suspects, self._space.points_of(region & self._taken))

    def _test_near_witness(self, part: bounds.Part) -> None:
        if witnesses := part.cells & self._seen:
            witness = self._space.points[lowest(witnesses)]
            for face in part.faces:
                if self._has_room and not face & self._taken:
                    self._choose(self._nearest(face, witness))

    def _nearest(self, cells: Cells, point: Point) -> Point:
        """Return one of these cells that keeps many of a point's values, and is close in the others."""
        for axis, value in enumerate(point):
            cells = cells & self._space.at[axis][value] or cells
        for at, value in zip(self._space.at, point, strict=True):
            closest = min((abs(other - value), other) for other, there in enumerate(at) if there & cells)
            cells &= at[closest[1]]
        return self._space.points[lowest(cells)]

    def _test_together(self, faces: list[Cells], regions: list[Cells]) -> None:
        """Choose a cell in each face that has none, using one cell for several where they meet."""
        faces = sorted(faces, key=int.bit_count)
        while self._has_room and (faces := [face for face in faces if not face & self._taken]):
            cells = faces[0]
            for face in faces:
                cells = cells & face or cells
            region = next(region for region in reversed(regions) if region & cells)
            self._choose(
                self._sample.best(cells & region, self._suspects(region, self._sample.everything))[0]
            )

    def _try_each_value(self, regions: list[Cells]) -> None:
        """Choose a cell outside every clause for each value that has none: one release may be at fault."""
        rest = regions[-1]
        self._test_together([there & rest for at in self._space.at for there in at if there & rest], regions)

    def _search_large_grid(self, regions: list[Cells], borders: list[Cells]) -> None:
        """Choose cells that could reveal an uneven bound, an exception, or a fault outside every clause."""
        *claimed, rest = regions
        for border in borders:
            self._cover(border, self._sample.pairs, BORDER_GAIN)
        for region in claimed:
            self._test_together(list(bounds.pairs_of_ends(self._space, region)), regions)
            self._cover(region, self._sample.everything, EXCEPTION_GAIN)
        self._cover(rest, self._sample.everything, FAULT_GAIN)

    def _search_small_grid(self, regions: list[Cells], borders: list[Cells], is_plain: bool) -> None:
        """Touch every box of two conditions in each region, and then those of three.

        Only a grid that one plain box explains has a budget for the latter.
        """
        for region in regions:
            self._cover(region, self._sample.pairs, 0)
        self._test_together(borders, regions)
        if is_plain:
            budget = max(LEAST_SMALL_BUDGET, len(self._space.points) // 3)
            self._cover(regions[-1], self._sample.everything, 0, budget - self._taken.bit_count())
            return
        for border in borders:
            self._cover(border, self._sample.pairs, SMALL_BORDER_GAIN)
        for region in regions:
            self._cover(region, self._sample.everything, 0)

    def _cover(self, region: Cells, suspects: Suspects, least_gain: float, most: int = LARGEST_ROUND) -> None:
        """Choose cells of a region for as long as each touches enough suspects that no other has."""
        suspects = self._suspects(region, suspects)
        for _ in range(min(most, LARGEST_ROUND - len(self._chosen))):
            if not (cells := region & ~self._taken):
                return
            point, gain = self._sample.best(cells, suspects)
            if gain <= least_gain:
                return
            self._choose(point)
            suspects = self._sample.untouched(suspects, [point])

    def _check(self, regions: list[Cells], confirmed: Cells) -> None:
        """Choose unseen cells in each region until the rule has predicted enough of them."""
        tested = confirmed | self._taken & ~self._seen
        healthy_checks = SMALL_HEALTHY_CHECKS if self._is_small else HEALTHY_CHECKS
        for region, wanted in zip(regions, [*[1] * len(regions[:-1]), healthy_checks], strict=True):
            self._cover(region, self._sample.everything, -math.inf, wanted - (region & tested).bit_count())
