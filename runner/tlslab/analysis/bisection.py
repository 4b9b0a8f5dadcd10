"""Finding where, in a row of releases, one outcome turns into another."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tlslab.results.model import BROKEN, NOT_RUN, CellResult, Ratio

Side = Literal["good", "bad", "other", "unbuilt"]

CLEAR_CPU = 1.25
"""A difference in CPU must be this large, as well as outside its interval."""

_COUNTS: dict[str, Callable[[CellResult], int]] = {
    "CA loads": lambda result: result.ca_loads or 0,
    "connections": lambda result: result.server.connections,
    "SSL contexts": lambda result: result.contexts or 0,
    "requests": lambda result: result.server.requests,
}


def search(count: int, side_of: Callable[[int], Side]) -> tuple[int, int]:
    """The last good index and the first bad one, given that 0 is good and count - 1 is bad.

    Every index between the two that are returned is unbuilt, or like neither end.
    """
    good, bad = 0, count - 1
    unknown: set[int] = set()
    while candidates := [index for index in range(good + 1, bad) if index not in unknown]:
        middle = candidates[len(candidates) // 2]
        side = side_of(middle)
        if side == "good":
            good = middle
        elif side == "bad":
            bad = middle
        else:
            unknown.add(middle)
    return good, bad


def first_change(sides: Sequence[str]) -> tuple[int, int]:
    """The same, from a row in which every release was run."""
    bad = sides.index("bad")
    return max(index for index in range(bad) if sides[index] == "good"), bad


def _error_type(result: CellResult) -> str:
    return (result.error or "").partition(":")[0]


def _error_text(result: CellResult) -> str:
    """Ports, addresses and line numbers differ from run to run."""
    return re.sub(r"0x[0-9a-f]+|\d+|(?<![\w.])/[^\s'\")]+", "#", result.error or "")


def _outcome(result: CellResult) -> str:
    return f"{result.verdict} ({_error_type(result)})" if result.error else result.verdict


@dataclass(frozen=True)
class Criterion:
    """What differs between the two ends."""

    name: str
    side_of: Callable[[CellResult], Side]
    describe: Callable[[CellResult], str] = _outcome

    def side(self, result: CellResult) -> Side:
        return "unbuilt" if result.verdict in NOT_RUN else self.side_of(result)

    def outcome(self, result: CellResult) -> str:
        return (result.error or "").partition("\n")[0] if result.verdict in NOT_RUN else self.describe(result)


def criterion_of(good: CellResult, bad: CellResult) -> Criterion | None:
    """The verdict, else the error, else a count. None leaves only CPU."""
    if good.verdict != bad.verdict:
        return Criterion("the verdict", _matching(_outcome, good, bad))
    if _error_type(good) != _error_type(bad):
        return Criterion("the error", _matching(_outcome, good, bad))
    if _error_text(good) != _error_text(bad):
        return Criterion("the error", _matching(_error_text, good, bad), lambda r: r.error or r.verdict)
    if good.verdict in BROKEN:
        return None
    for name, count in _COUNTS.items():
        low, high = sorted((count(good), count(bad)))
        if high > 1.2 * low:  # a race may open a connection more or less
            return _by_count(name, good, bad)
    return None


def _matching(
    key: Callable[[CellResult], str], good: CellResult, bad: CellResult
) -> Callable[[CellResult], Side]:
    sides: dict[str, Side] = {key(good): "good", key(bad): "bad"}
    return lambda result: sides.get(key(result), "other")


def _by_count(name: str, good: CellResult, bad: CellResult) -> Criterion:
    count = _COUNTS[name]

    def side_of(result: CellResult) -> Side:
        if result.verdict != good.verdict:
            return "other"
        return "good" if abs(count(result) - count(good)) <= abs(count(result) - count(bad)) else "bad"

    return Criterion(f"the number of {name}", side_of, lambda r: f"{_outcome(r)}, {name}: {count(r)}")


def cpu_criterion(good: CellResult, bad: Ratio | None) -> Criterion | None:
    """Each release is compared with the good end, and goes with the end that it is nearer to."""
    if not bad or not bad.is_clear or 1 / CLEAR_CPU < bad.value < CLEAR_CPU:
        return None

    def ratio(result: CellResult) -> float:
        return result.comparison.cpu.value if result.comparison and result.comparison.cpu else 1

    def side_of(result: CellResult) -> Side:
        if result.verdict != good.verdict:
            return "other"
        return "bad" if math.log(ratio(result)) / math.log(bad.value) > 0.5 else "good"

    return Criterion("CPU time", side_of, lambda r: f"{_outcome(r)}, {ratio(r):.2f}x the good end's CPU")
