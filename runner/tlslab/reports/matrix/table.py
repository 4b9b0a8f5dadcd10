"""A table of a grid over the axes that matter, in which values that no rule tells apart share a line."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.reports.matrix import rule_text
from tlslab.reports.matrix.account import Account, outcome_of
from tlslab.results.model import GridAxis, GridCell
from tlslab.spec.axes import NONE, named

INFERRED, IMPOSSIBLE = "?", "-"
_MOST_COLUMNS = 5
_MEANINGS = {INFERRED: "no such cell ran", IMPOSSIBLE: "no such cell is possible"}


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    """The first has the headings."""
    legend: str


def table_of(account: Account) -> Table | None:
    groups = {axis.name: _groups(axis, account) for axis in account.matrix.axes}
    axes = [axis for axis in account.matrix.axes if len(set(groups[axis.name].values())) > 1]
    if not axes:
        return None
    names = {axis.name: list(dict.fromkeys(groups[axis.name].values())) for axis in axes}
    narrow = [axis for axis in axes if len(names[axis.name]) <= _MOST_COLUMNS and axes[1:]]
    across = max(reversed(narrow), key=lambda axis: len(names[axis.name]), default=None)
    down = [axis for axis in axes if axis is not across]
    columns = names[across.name] if across else [""]

    places: dict[tuple[str, ...], dict[str, list[GridCell]]] = {}
    for cell in account.possible:
        row = places.setdefault(tuple(groups[axis.name][cell.values[axis.name]] for axis in down), {})
        row.setdefault(groups[across.name][cell.values[across.name]] if across else "", []).append(cell)
    keys = sorted(
        places, key=lambda key: [names[a.name].index(one) for a, one in zip(down, key, strict=True)]
    )
    body = [[*key, *(_mark(places[key].get(column, []), account) for column in columns)] for key in keys]
    heads = [f"{_title(across)} {columns[0]}", *columns[1:]] if across else ["verdict"]
    signs = {mark[-1] for row in body for mark in row[len(down) :]}
    legend = "; ".join(f"{sign} {meaning}" for sign, meaning in _MEANINGS.items() if sign in signs)
    return Table([[*map(_title, down), *heads], *body], legend)


def _title(axis: GridAxis) -> str:
    return axis.title.removeprefix("the ")


def _groups(axis: GridAxis, account: Account) -> dict[str, str]:
    """Map each value that has a possible cell to the name of those that the rules treat alike."""
    boxes = [
        ranges for rule in account.rules for ranges in (rule.ranges, *rule.unless) if axis.name in ranges
    ]
    used = {cell.values[axis.name] for cell in account.possible}
    values = [value for value in axis.values if value in used]

    def membership(value: str) -> list[bool]:
        return [value in ranges[axis.name] for ranges in boxes]

    is_ordered = named(axis.name).is_ordered
    alike = itertools.groupby(values if is_ordered else sorted(values, key=membership), membership)
    groups = sorted((list(group) for _, group in alike), key=lambda group: values.index(group[0]))
    return {value: _name(group, is_ordered, len(values)) for group in groups for value in group}


def _name(values: Sequence[str], is_ordered: bool, total: int) -> str:
    if not is_ordered:
        return "any other" if values[3:] and 2 * len(values) > total else ", ".join(values)
    if values[0] == NONE and values[1:]:
        return f"{NONE}, {_name(values[1:], is_ordered, total)}"
    return f"{values[0]}..{values[-1]}" if values[1:] else values[0]


def _mark(cells: Sequence[GridCell], account: Account) -> str:
    """Return the verdict of the cells, with the cause if the rules have several for it."""
    if not cells:
        return IMPOSSIBLE
    cell = cells[0]
    outcomes = {outcome_of(rule) for rule in account.rules if rule.verdict == cell.verdict}
    is_ambiguous = len(outcomes) > 1 or cell.verdict == account.matrix.otherwise
    text = rule_text.outcome_in_words(cell.verdict, cell.cause if is_ambiguous else None)
    return text if any(one.ran for one in cells) else f"{text}{INFERRED}"
