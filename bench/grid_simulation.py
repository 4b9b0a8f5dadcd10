"""Plays the search for a grid's rules against seeded synthetic grids, whose labels are known."""

import csv
import itertools
import json
import math
import random
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from meter import Row
from tlslab.search.grids.exploration import Exploration
from tlslab.search.grids.rules import Conclusion, Rule, conclude
from tlslab.search.grids.space import Box, Point, Space

HEALTHY = "concurrent"
FLIP_RATE = 0.02


@dataclass(frozen=True)
class Grid:
    sizes: Sequence[int]
    is_ordered: Sequence[bool]
    truth: dict[Point, str]
    """The label of every possible cell."""

    def space(self) -> Space:
        return Space(self.sizes, self.is_ordered, self.truth)


@dataclass(frozen=True)
class Outcome:
    exploration: Exploration
    conclusion: Conclusion
    rounds: int
    wrong_share: float
    """The share of the possible cells that were labelled wrongly."""

    @property
    def is_right(self) -> bool:
        return not self.wrong_share

    @property
    def cells(self) -> int:
        return len(self.exploration.runs)

    @property
    def runs(self) -> int:
        return sum(map(len, self.exploration.runs.values()))


def play(grid: Grid, flip_rate: float = 0, seed: int = 0, runs_all: bool = False) -> Outcome:
    """Explore a grid to the end. A flipped run gives another of the grid's labels."""
    chance = random.Random(f"flips {seed}")
    labels = sorted({HEALTHY, "serial", *grid.truth.values()})
    space = grid.space()
    exploration, rounds = Exploration(space, {HEALTHY}, runs_all), 0
    while points := exploration.next_runs():
        rounds += 1
        for point in points:
            label = grid.truth[point]
            if chance.random() < flip_rate:
                label = chance.choice([other for other in labels if other != label])
            exploration.record(point, label)
    conclusion = conclude(space, exploration.runs, {HEALTHY})
    wrong = sum(conclusion.labels[point] != label for point, label in grid.truth.items())
    return Outcome(exploration, conclusion, rounds, wrong / len(grid.truth))


def within(box: Box, points: Iterable[Point]) -> list[Point]:
    for axis, values in box.items():
        points = [point for point in points if point[axis] in values]
    return list(points)


def labelled(points: Sequence[Point], rules: Sequence[Rule], otherwise: str = HEALTHY) -> dict[Point, str]:
    """Give each point the label of the first rule that holds it."""
    labels = dict.fromkeys(points, otherwise)
    for rule in reversed(rules):
        inside = within(rule.box, points)
        excepted = {point for box in rule.unless for point in within(box, inside)}
        labels.update((point, rule.label) for point in inside if point not in excepted)
    return labels


def _sizes(chance: random.Random, axes: tuple[int, int], largest: int, cells: tuple[int, int]) -> list[int]:
    while True:
        sizes = [chance.randint(2, largest) for _ in range(chance.randint(*axes))]
        if cells[0] <= math.prod(sizes) <= cells[1]:
            return sizes


def _possible(chance: random.Random, sizes: Sequence[int], impossible_share: float) -> list[Point]:
    """Remove corners from pairs of axes, as old releases exclude new ones, until about this share is gone."""
    points = list(itertools.product(*map(range, sizes)))
    target = len(points) * (1 - impossible_share)
    for _ in range(200 if len(sizes) > 1 else 0):
        if len(points) <= 1.03 * target:
            break
        a, b = chance.sample(range(len(sizes)), 2)
        old, new = chance.randrange(1, sizes[a] // 2 + 1), chance.randrange(sizes[b] // 2, sizes[b])
        kept = [point for point in points if point[a] >= old or point[b] < new]
        if len(kept) >= 0.93 * target:
            points = kept
    return points


def _condition(chance: random.Random, size: int, is_ordered: bool) -> tuple[int, ...]:
    """Draw a proper subset of an axis. A third of the ranges have two sides, where the axis has room."""
    if not is_ordered:
        return tuple(sorted(chance.sample(range(size), chance.randint(1, size - 1))))
    if size > 2 and chance.random() < 1 / 3:
        low, high = sorted(chance.randint(1, size - 2) for _ in range(2))
        return tuple(range(low, high + 1))
    cut = chance.randint(1, size - 1)
    return tuple(range(cut) if chance.random() < 0.5 else range(cut, size))


def _rule(chance: random.Random, sizes: list[int], is_ordered: list[bool], label: str, unless: float) -> Rule:
    """Draw a box of one to three conditions. With the chance `unless` it has an exception of one or two."""
    axes = chance.sample(range(len(sizes)), len(sizes))
    count = chance.randint(1, 3)
    added = axes[count : count + chance.randint(1, 2)] if chance.random() < unless else []
    box, exception = (
        {axis: _condition(chance, sizes[axis], is_ordered[axis]) for axis in some}
        for some in (axes[:count], added)
    )
    return Rule(label, box, (exception,) if exception else ())


def _grid(
    chance: random.Random,
    sizes: list[int],
    impossible_share: float,
    labels: Sequence[str],
    unless: float = 0,
    unordered: float = 0,
    largest_fault: float = 1,
) -> Grid:
    """Draw a rule for each label, each of which holds a possible cell."""
    points = _possible(chance, sizes, impossible_share)
    is_ordered = [chance.random() >= unordered for _ in sizes]
    faults: list[Rule] = []
    while len(faults) < len(labels):
        rule = _rule(chance, sizes, is_ordered, labels[len(faults)], unless)
        if 0 < len(within(rule.box, points)) <= largest_fault * len(points):
            faults.append(rule)
    return Grid(sizes, is_ordered, labelled(points, faults))


def _labels(chance: random.Random, most: int) -> list[str]:
    choices = ["serial"] if chance.random() < 0.5 else ["serial", "error", "crash"]
    return [chance.choice(choices) for _ in range(chance.randint(1, most))]


def typical(seed: int) -> Grid:
    """Return a grid of about 10,000 cells, a fifth of them impossible, with one to three boxes at fault."""
    chance = random.Random(f"typical {seed}")
    return _grid(chance, _sizes(chance, (5, 7), 8, (1500, 80_000)), 0.2, _labels(chance, 3))


def small(seed: int) -> Grid:
    """Return a grid of 4 to 60 cells, which is run in full."""
    chance = random.Random(f"small {seed}")
    sizes = _sizes(chance, (1, 4), 6, (4, 60))
    return _grid(chance, sizes, chance.choice([0, 0.2]), _labels(chance, 2), unless=0.3, unordered=0.1)


def medium(seed: int) -> Grid:
    """Return a grid of 61 to 500 possible cells, with one or two faults that often have an exception."""
    chance = random.Random(f"medium {seed}")
    sizes = _sizes(chance, (4, 6), 5, (85, 600))
    return _grid(chance, sizes, 0.2, _labels(chance, 2), unless=0.5, unordered=0.1)


def messy(seed: int) -> Grid:
    """Return a grid of about 40,000 cells, 90% impossible, with 5 to 10 faults that mask each other."""
    chance = random.Random(f"messy {seed}")
    sizes = _sizes(chance, (7, 7), 9, (35_000, 45_000))
    labels = [f"error {chance.randrange(8)}" for _ in range(chance.randint(5, 10))]
    return _grid(chance, sizes, 0.9, labels, unless=0.3, largest_fault=0.35)


def recorded(folder: Path) -> Grid:
    """Read a real grid from its case.json and truth.csv."""
    axes: dict[str, list[str]] = json.loads((folder / "case.json").read_text())["vary"]
    truth = {
        tuple(values.index(row[name]) for name, values in axes.items()): row["verdict"]
        for row in csv.DictReader((folder / "truth.csv").read_text().splitlines())
        if row["verdict"] != "impossible"
    }
    return Grid([len(values) for values in axes.values()], [True] * len(axes), truth)


def rearranged(grid: Grid, seed: int, added: Sequence[int] = ()) -> Grid:
    """Add irrelevant axes of these sizes, shuffle the axes, and reverse some."""
    chance = random.Random(f"rearranged {seed}")
    sizes, is_ordered = [*grid.sizes, *added], [*grid.is_ordered, *[True] * len(added)]
    order = chance.sample(range(len(sizes)), len(sizes))
    values = [range(size)[:: chance.choice([1, -1])] for size in sizes]
    truth = {
        tuple(values[axis][(*point, *extra)[axis]] for axis in order): label
        for point, label in grid.truth.items()
        for extra in itertools.product(*map(range, added))
    }
    return Grid([sizes[axis] for axis in order], [is_ordered[axis] for axis in order], truth)


def played(
    draw: Callable[[int], Grid], seeds: range, flip_rate: float = 0, runs_all: bool = False
) -> Iterator[Outcome]:
    return (play(draw(seed), flip_rate, seed, runs_all) for seed in seeds)


def rules() -> Iterator[Row]:
    """Measure how often the rule is wrong, and from how many cells, on seeds that tuned nothing."""
    seeds = range(10_000, 10_200)
    steady = [(outcome.is_right, outcome.cells) for outcome in played(typical, seeds)]
    wrong = sum(not is_right for is_right, _ in steady)
    yield Row("wrong rules", 100 * wrong / len(seeds), 5, "%", f"{wrong} of {len(seeds)} grids")
    cells = [count for _, count in steady]
    yield Row("cells run, in the median", statistics.median(cells), 150, "", f"at most {max(cells)}")

    flipped = [(outcome.is_right, outcome.runs) for outcome in played(typical, seeds, FLIP_RATE)]
    wrong = sum(not is_right for is_right, _ in flipped)
    runs = statistics.median(count for _, count in flipped)
    detail = f"{wrong} of {len(seeds)} grids, from {runs:.0f} runs in the median"
    yield Row("wrong rules, with 2% of runs flipped", 100 * wrong / len(seeds), 15, "%", detail)

    full = itertools.chain(
        played(small, range(10_000, 12_000), FLIP_RATE), played(medium, seeds, FLIP_RATE, runs_all=True)
    )
    claims = [(outcome.conclusion.is_exact, outcome.is_right) for outcome in full]
    detail = f"{sum(is_exact for is_exact, _ in claims)} of {len(claims)} full grids were called exact"
    yield Row("wrong rules called exact, with 2% flipped", claims.count((True, False)), 0, "", detail)
