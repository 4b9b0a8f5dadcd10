"""Chooses the unseen cells of one round."""

from collections.abc import Iterable, Sequence

from tlslab.search.grids import bounds
from tlslab.search.grids.coverage import Sample, Suspects
from tlslab.search.grids.fitting import Model
from tlslab.search.grids.space import Cells, Point, lowest

SMALL_GRID = 500
OPENING = 24
FEW_WITNESSES = 3
"""A box that no more cells than this support is a guess, and is tested close to them."""
FAULT_GAIN = 0.0008
EXCEPTION_GAIN = 0.008
"""The least share of the sample that a cell must newly touch, outside every clause and inside one."""


class Plan:
    def __init__(self, sample: Sample, seen: Iterable[Point], first: Sequence[Point]) -> None:
        self._sample, self._space = sample, sample.space
        self._seen = self._space.cells_of(seen)
        self._taken = self._seen | self._space.cells_of(first)
        self._chosen = list(first)
        self._is_small = len(self._space.points) <= SMALL_GRID

    def opening(self) -> list[Point]:
        """Return cells that are spread over the whole grid."""
        self._cover(self._space.everything, self._sample.everything, 0, OPENING - len(self._chosen))
        return self._chosen

    def testing(self, model: Model, parts: list[bounds.Part], confirmations: list[Point]) -> list[Point]:
        """Return cells that test the bounds of a model and, once those hold, look for what it lacks."""
        regions = model.regions(self._space)
        guesses = [part for part in parts if (part.cells & self._seen).bit_count() <= FEW_WITNESSES]
        for part in guesses:
            self._test_near_witness(part)
        faces = [face for part in parts for face in part.faces]
        self._test_together([*faces, *bounds.overlaps(self._space, model)], regions)
        if self._is_small or not self._chosen:
            self._look_for_boxes(regions)
            self._check(regions, self._space.cells_of(confirmations))
        return self._chosen

    def _choose(self, point: Point) -> None:
        self._chosen.append(point)
        self._taken |= 1 << self._space.position[point]

    def _suspects(self, region: Cells, suspects: Suspects) -> Suspects:
        return self._sample.untouched(suspects, self._space.points_of(region & self._taken))

    def _test_near_witness(self, part: bounds.Part) -> None:
        if witnesses := part.cells & self._seen:
            witness = self._space.points[lowest(witnesses)]
            for face in part.faces:
                if not face & self._taken:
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
        while faces := [face for face in faces if not face & self._taken]:
            cells = faces[0]
            for face in faces:
                cells = cells & face or cells
            region = next(region for region in reversed(regions) if region & cells)
            self._choose(
                self._sample.best(cells & region, self._suspects(region, self._sample.everything))[0]
            )

    def _look_for_boxes(self, regions: list[Cells]) -> None:
        """Choose cells that could reveal an exception to a clause, or a fault outside every clause."""
        *claimed, rest = regions
        count = len(self._space.points)
        for region in claimed:
            self._cover(region, self._sample.pairs, 0 if self._is_small else EXCEPTION_GAIN, count)
        if self._is_small:
            room = max(36, count // 2 - 24) - self._taken.bit_count()
            self._cover(rest, self._sample.pairs, 0, count)
            self._cover(rest, self._sample.everything, 0, room)
        else:
            self._cover(rest, self._sample.everything, FAULT_GAIN, 40)

    def _cover(self, region: Cells, suspects: Suspects, least_gain: float, most: int) -> None:
        suspects = self._suspects(region, suspects)
        for _ in range(most):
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
        for place, region in enumerate(regions):
            is_rest = place == len(regions) - 1
            wanted = (2 if self._is_small else 8) if is_rest else 1
            self._cover(region, self._sample.everything, -1, wanted - (region & tested).bit_count())
