"""Makes a cure smaller: only the changes that are needed, and the least move of each."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol, Self, TypeVar

from tlslab.search import ddmin
from tlslab.search.boundary import first_true
from tlslab.spec.change import Change


class Reducible(Protocol):
    @property
    def changes(self) -> Sequence[Change]: ...

    def lesser_moves(self) -> Iterable[Self]: ...

    def only(self, changes: Collection[Change]) -> Self: ...


S = TypeVar("S", bound=Reducible)


def reduced(steps: tuple[S, ...], cures: Callable[[tuple[S, ...]], bool]) -> tuple[S, ...]:
    """Return the smallest steps for which `cures` held, or those given. They are taken to cure."""

    def keeping(changes: Collection[Change]) -> tuple[S, ...]:
        return tuple(part for step in steps if (part := step.only(changes)).changes)

    changes = [change for step in steps for change in step.changes]
    if len(changes) > 1:
        steps = keeping(ddmin.needed(changes, lambda kept: bool(kept) and cures(keeping(kept))))
    for index, step in enumerate(steps):
        options = [(*steps[:index], lesser, *steps[index + 1 :]) for lesser in step.lesser_moves()]
        steps = [*options, steps][first_true(options, cures)]
    return steps
