"""Finds where a row of releases turns from good to bad."""

from collections.abc import Callable, Sequence


def search(count: int, side_of: Callable[[int], str]) -> tuple[int, int]:
    """Return the last good index and the first bad one, given that 0 is good and count - 1 is bad.

    Every index between the two is unbuilt, or like neither end.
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
    """Return the same from a row in which every release was run."""
    bad = sides.index("bad")
    return max(index for index in range(bad) if sides[index] == "good"), bad


def first_true(count: int, holds: Callable[[int], bool]) -> int:
    """Return an index that holds while the one before it does not, given that `count` would hold."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return high
