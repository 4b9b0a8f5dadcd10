"""Reduces a set to the parts that are needed."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar

from tlslab.search.boundary import first_true

T = TypeVar("T")
_MOST_FOR_EVERY_SUBSET = 5


def needed(items: Sequence[T], holds: Callable[[list[T]], bool], coupled: bool = False) -> list[T]:
    """Return items, in their order, for which the test holds, and fails without any one of them.

    It takes about log2(n) tests for each item that is needed, and fewer if those come first. With
    `coupled`, it also drops groups whose members are needed only by each other. The test must hold for the
    whole. It need not be monotonic: what is returned is a set for which it held, or the whole.
    """

    @cache
    def test(chosen: frozenset[int]) -> bool:
        return holds([items[index] for index in sorted(chosen)])

    kept: frozenset[int] = frozenset()
    end = len(items)
    while end and not test(kept):
        # The shortest prefix that completes `kept` ends in an item that is needed.
        end = first_true([kept.union(range(size)) for size in range(1, end)], test)
        kept |= {end}
    while (fewer := next(filter(test, _subsets(kept, coupled)), None)) is not None:
        kept = fewer
    return [items[index] for index in sorted(kept)]


def _subsets(kept: frozenset[int], coupled: bool) -> Iterator[frozenset[int]]:
    count = len(kept)
    sizes: Sequence[int] = [count - 1] if count else []
    if coupled:
        sizes = range(1, count) if count <= _MOST_FOR_EVERY_SUBSET else [count - 1, count - 2]
    return (frozenset(subset) for size in sizes for subset in itertools.combinations(sorted(kept), size))
