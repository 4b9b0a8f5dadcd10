"""Finds where a sequence turns from good to bad."""

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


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
    """Return the last good index before the first bad one, and that one, where every side is known."""
    bad = sides.index("bad")
    return max(index for index in range(bad) if sides[index] == "good"), bad


def first_true(items: Sequence[T], holds: Callable[[T], object]) -> int:
    """Return the index of an item that holds while the one before it does not, or else the length."""
    return bisect.bisect_left(items, True, key=lambda item: bool(holds(item)))
