"""Finds the items in which changed runs differ from unchanged ones, beyond noise and the order of overlap."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tlslab.analysis.behaviour.items import Item
from tlslab.analysis.behaviour.noise import Noise

_SPREADS = 3
"""A count that varies between unchanged runs may stray by this many times its range."""
_PUNCTUATION = re.compile(r"\s*([,\[\](){}])\s*")
_WORD = re.compile(r"[\w.+-]+|\S")

Items = Counter[Item]


class Order(Enum):
    """How much the order may change."""

    FIXED = auto()
    OF_ELEMENTS = auto()
    """The items may come in any order, and so may the elements of a list within one."""
    OF_WORDS = auto()
    """A word may also move to another item, as a running number does."""


@dataclass(frozen=True)
class Difference:
    """One unchanged run and one changed run. If nothing is missing or extra, they differ in their order."""

    before: Items
    after: Items
    missing: Items
    extra: Items


def between(before: Sequence[list[Item]], after: Sequence[list[Item]], order: Order) -> Difference | None:
    """Compare runs that did all of their work. One changed run that differs is enough."""
    if all(run == before[0] for run in (*before, *after)):
        return None
    noise = Noise(before)
    was, now = ([*map(noise.hidden, runs)] for runs in (before, after))
    counts = [Counter(run) for run in was]
    allowed = {item: _allowed([run[item] for run in counts]) for run in counts for item in run}
    views = _views(order, counts)
    for run in map(Counter, now):
        missing = Counter({item: low - run[item] for item, (low, _) in allowed.items()})
        extra = Counter({item: count - allowed.get(item, (0, 0))[1] for item, count in run.items()})
        if (+missing or +extra) and not any(view(run) in map(view, counts) for view in views):
            return Difference(counts[0], run, +missing, +extra)
    is_steady = all(run == runs[0] for runs in (was, now) for run in runs)
    if order == Order.FIXED and is_steady and was[0] != now[0]:
        return Difference(counts[0], counts[0], Counter(), Counter())
    return None


def lost(
    before: Sequence[list[Item]],
    after: Sequence[list[Item]],
    may_repeat: Callable[[Item], bool] = lambda _: True,
) -> Difference | None:
    """Compare with runs that failed: what all of them did must still be done, and more may follow.

    Where they did several things of one name once each, those may be repeated only if `may_repeat` says so.
    """
    noise = Noise(before)
    counts = [Counter(noise.hidden(run)) for run in before]
    done = Counter({item: min(run[item] for run in counts) for item in counts[0]})
    once = [item for item in +done if all(run[item] == 1 for run in counts) and not may_repeat(item)]
    labels = Counter(item.label for item in once)
    for run in (Counter(noise.hidden(run)) for run in after):
        if missing := Counter({item: count for item, count in (+done).items() if not run[item]}):
            return Difference(+done, run, missing, run - counts[0])
        if extra := +Counter({item: run[item] - 1 for item in once if labels[item.label] > 1}):
            return Difference(+done, done + extra, Counter(), extra)
    return None


def _allowed(counts: Sequence[int]) -> tuple[int, int]:
    slack = _SPREADS * (max(counts) - min(counts))
    return min(counts) - slack, max(counts) + slack


def _views(order: Order, unchanged: Sequence[Items]) -> list[Callable[[Items], Hashable]]:
    """Return the ways of reading a run that leave out an order which may change, or is seen to."""
    words_move = len({frozenset(run.items()) for run in unchanged}) > len(set(map(_words, unchanged)))
    if order == Order.OF_WORDS or words_move:
        return [_words]
    return [_elements] if order == Order.OF_ELEMENTS else []


def _elements(run: Items) -> Hashable:
    unordered = (
        (item.group, *((name, _sorted(value)) for name, value in item.fields)) for item in run.elements()
    )
    return frozenset(Counter(unordered).items())


def _sorted(text: str) -> str:
    """Sort the elements of each list, set and dictionary in a text. A tuple's keep their places."""
    open_lists: list[list[str]] = [[""]]
    for part in _PUNCTUATION.split(text):
        if part in ("[", "{", "("):
            open_lists.append([""])
        elif part in ("]", "}", ")") and len(open_lists) > 1:
            elements = open_lists.pop()
            open_lists[-1][-1] += f"<{','.join(elements if part == ')' else sorted(elements))}{part}"
        elif part == ",":
            open_lists[-1].append("")
        else:
            open_lists[-1][-1] += part
    return repr(open_lists)


def _words(run: Items) -> Hashable:
    fields = ((item.group, *field) for item in run.elements() for field in item.fields)
    words = Counter((group, name, word) for group, name, value in fields for word in _WORD.findall(value))
    return frozenset(words.items())
