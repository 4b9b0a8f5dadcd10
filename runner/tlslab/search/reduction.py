"""Makes a cure smaller: only the changes that are needed, and the least move of each."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol, Self, TypeVar

from tlslab.search.boundary import first_true
from tlslab.spec.change import Change

_MOST_FOR_EVERY_SUBSET = 5


class Reducible(Protocol):
    @property
    def changes(self) -> Sequence[Change]: ...

    def lesser_moves(self) -> Iterable[Self]: ...

    def only(self, changes: Collection[Change]) -> Self: ...


T = TypeVar("T")
S = TypeVar("S", bound=Reducible)


def reduced(steps: tuple[S, ...], cures: Callable[[tuple[S, ...]], bool]) -> tuple[S, ...]:
    """Return the smallest steps for which `cures` held, or those given. They are taken to cure."""

    def keeping(changes: Collection[Change]) -> tuple[S, ...]:
        return tuple(part for step in steps if (part := step.only(changes)).changes)

    changes = [change for step in steps for change in step.changes]
    if len(changes) > 1:
        steps = keeping(needed(changes, lambda kept: bool(kept) and cures(keeping(kept))))
    for index, step in enumerate(steps):
        options = [(*steps[:index], lesser, *steps[index + 1 :]) for lesser in step.lesser_moves()]
        steps = [*options, steps][first_true(options, cures)]
    return steps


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
