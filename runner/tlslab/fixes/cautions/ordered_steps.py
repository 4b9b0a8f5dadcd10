"""Cautions against a change after which a step with effects no longer waits for the one before it."""

import ast
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import counterparts
from tlslab.fixes.state import ordering
from tlslab.fixes.state.ordering import Event

_KEYS: tuple[Callable[[Event], object], ...] = (
    lambda event: (event.verb, event.subject),
    lambda event: event.verb,
)


def find(cure: Cure) -> Iterator[str]:
    if cure.edited:
        yield from islice((text for old, new in _changed(cure) for text in _lost(_pairs(old, new))), 1)


def _changed(cure: Cure) -> Iterator[tuple[list[Event], list[Event]]]:
    """Yield the events of each edited function and file, without the change and with it."""
    before, after = cure.before.project, cure.after
    now = counterparts.functions(after)
    for name, old in counterparts.functions(before).items():
        if name[0] in cure.edited and name in now and ast.dump(old.node) != ast.dump(now[name].node):
            yield ordering.events(before, *old), ordering.events(after, *now[name])
    for source in before.named(cure.edited):
        for new in after.named([source.name]):
            yield ordering.events(before, source, source.tree), ordering.events(after, new, new.tree)


def _pairs(old: Sequence[Event], new: Sequence[Event]) -> list[tuple[Event, Event]]:
    """Pair each old event with what it became, in the old order."""
    found: dict[int, Event] = {}
    left = list(new)
    for key in _KEYS:
        for index, event in enumerate(old):
            if index not in found and (match := next((one for one in left if key(one) == key(event)), None)):
                found[index] = match
                left.remove(match)
    return [(old[index], found[index]) for index in sorted(found)]


def _lost(pairs: Sequence[tuple[Event, Event]]) -> Iterator[str]:
    for (first, first_now), (second, second_now) in combinations(pairs, 2):
        if second.has_effects and first.precedes(second) and not first_now.precedes(second_now):
            yield (
                f"{second.site} has effects and no longer waits for {first.site}, "
                "whose failure used to prevent it"
            )
    for old, new in (pair for pair in pairs if pair[0].has_effects):
        if old.is_repeated and new.overlaps_itself and not old.overlaps_itself:
            yield f"The calls at {old.site} have effects and now overlap, so no failure stops the rest"
        elif new.is_detached and not old.is_detached:
            yield f"Nothing waits for {old.site} any more, so its caller goes on though it may fail"
