"""A table of a grid over the axes that matter. A row names only the values that decide its verdicts."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tlslab.reports import format
from tlslab.reports.matrix.account import Account, outcome_at
from tlslab.results.model import GridAxis
from tlslab.spec.axes import NONE, named

INFERRED, IMPOSSIBLE, ANY = "?", "-", "any"
_MOST_COLUMNS = 5
_MOST_NAMED = 3
_MEANINGS = {INFERRED: "no such cell ran", IMPOSSIBLE: "no such cell is possible"}

_Key = tuple[int, ...]
"""For each axis of the table, one of its groups: values that no rule tells apart."""
_Choice = Mapping[int, Sequence[int]]
"""The groups that a row has, by axis. It has any of the other axes."""


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    """The first has the headings."""
    legend: str


def table_of(account: Account, most_columns: int = _MOST_COLUMNS) -> Table | None:
    """Return the table, with the axis that has the most groups across if it has no more than so many."""
    grouped = ((axis, _groups(axis, account)) for axis in account.matrix.axes)
    axes = [(axis, groups) for axis, groups in grouped if groups[1:]]
    return _Layout(account, axes, most_columns).table() if axes else None


def _groups(axis: GridAxis, account: Account) -> list[list[str]]:
    """Group the values that have a possible cell by the ranges of the rules that hold them."""
    ranges = [box[axis.name] for rule in account.rules for box in rule.boxes if axis.name in box]
    used = {cell.values[axis.name] for cell in account.possible}
    values = [value for value in axis.values if value in used]

    def membership(value: str) -> list[bool]:
        return [value in one for one in ranges]

    alike = itertools.groupby(
        values if named(axis.name).is_ordered else sorted(values, key=membership), membership
    )
    return sorted((list(group) for _, group in alike), key=lambda group: values.index(group[0]))


class _Layout:
    def __init__(self, account: Account, axes: Sequence[tuple[GridAxis, list[list[str]]]], most: int) -> None:
        self._account = account
        self._axes = [axis for axis, _ in axes]
        self._groups = [groups for _, groups in axes]
        narrow = [at for at, groups in enumerate(self._groups) if len(groups) <= most and axes[1:]]
        self._across = max(reversed(narrow), key=lambda at: len(self._groups[at]), default=None)
        self._down = [at for at in range(len(axes)) if at != self._across]
        self._outcomes: dict[_Key, str] = {}
        self._ran: set[_Key] = set()
        self._unrun: set[_Key] = set()
        numbers = [
            {value: at for at, group in enumerate(groups) for value in group} for groups in self._groups
        ]
        for cell in account.possible:
            key = tuple(
                number[cell.values[axis.name]] for axis, number in zip(self._axes, numbers, strict=True)
            )
            self._outcomes.setdefault(key, outcome_at(cell))
            (self._ran if cell.ran else self._unrun).add(key)

    def table(self) -> Table:
        across = self._across
        columns = [0] if across is None else list(range(len(self._groups[across])))
        heads = ["verdict"] if across is None else [self._name(across, [column]) for column in columns]
        heads[0] = heads[0] if across is None else f"{self._title(across)} {heads[0]}"
        rows = list(self._rows(list(self._outcomes), {}))
        marks = [
            [self._mark([key for key in keys if self._column(key) == one]) for one in columns]
            for _, keys in rows
        ]
        names = [
            [self._name(at, choice[at]) if at in choice else ANY for at in self._down] for choice, _ in rows
        ]
        signs = {mark[-1] for row in marks for mark in row}
        meanings = (
            _MEANINGS if self._account.is_settled else _MEANINGS | {INFERRED: "not every such cell ran"}
        )
        legend = "; ".join(f"{sign} {meaning}" for sign, meaning in meanings.items() if sign in signs)
        body = [[*left, *right] for left, right in zip(names, marks, strict=True)]
        return Table([[*map(self._title, self._down), *heads], *body], legend)

    def _title(self, at: int) -> str:
        return self._axes[at].title.removeprefix("the ")

    def _column(self, key: _Key) -> int:
        return 0 if self._across is None else key[self._across]

    def _mixture(self, keys: Sequence[_Key]) -> int:
        """Count the outcomes that one row of these cells would have no room for."""
        return len({(self._column(key), self._outcomes[key]) for key in keys}) - len(
            set(map(self._column, keys))
        )

    def _rows(self, keys: list[_Key], choice: _Choice) -> Iterator[tuple[_Choice, list[_Key]]]:
        """Split the cells along the axis that sorts them best, until each part fits in a row."""
        if not self._mixture(keys):
            yield choice, keys
            return
        splits = {at: self._joined_groups(keys, at) for at in self._down}
        if not any(parts[1:] for parts in splits.values()):  # the cells that differ do so on several axes
            splits = {at: [[one] for one in sorted({key[at] for key in keys})] for at in self._down}

        def cells_of(at: int, part: Sequence[int]) -> list[_Key]:
            return [key for key in keys if key[at] in part]

        def untidiness(at: int) -> tuple[int, int]:
            return sum(self._mixture(cells_of(at, part)) for part in splits[at]), len(splits[at])

        best = min((at for at, parts in splits.items() if parts[1:]), key=untidiness)
        for part in splits[best]:
            yield from self._rows(cells_of(best, part), {**choice, best: part})

    def _joined_groups(self, keys: Sequence[_Key], at: int) -> list[list[int]]:
        """Join neighbouring groups of an axis between which no outcome of these cells differs."""
        parts: list[list[int]] = []
        seen: dict[_Key, str] = {}
        for group in sorted({key[at] for key in keys}):
            own = {(*key[:at], *key[at + 1 :]): self._outcomes[key] for key in keys if key[at] == group}
            if not parts or any(seen.get(rest, outcome) != outcome for rest, outcome in own.items()):
                parts.append([])
                seen = {}
            parts[-1].append(group)
            seen |= own
        return parts

    def _name(self, at: int, groups: Sequence[int]) -> str:
        values = [value for group in groups for value in self._groups[at][group]]
        if not named(self._axes[at].name).is_ordered:
            is_most = values[3:] and 2 * len(values) > len(self._axes[at].values)
            return "any other" if is_most else format.listed(values, _MOST_NAMED)
        versions = [value for value in values if value != NONE]
        spans = [f"{versions[0]}..{versions[-1]}"] if versions[1:] else versions
        return ", ".join([NONE, *spans] if NONE in values else spans)

    def _mark(self, keys: Sequence[_Key]) -> str:
        """Return the verdict of the cells. Where that has several causes, add the number of its rule."""
        if not keys:
            return IMPOSSIBLE
        outcome, outcomes = self._outcomes[keys[0]], list(map(outcome_at, self._account.rules))
        verdict, _, cause = outcome.partition(": ")
        namesakes = {
            one for one in (*outcomes, self._account.matrix.otherwise or "") if one.startswith(verdict)
        }
        if cause and len(namesakes) > 1 and outcome in outcomes:
            verdict += f" [{outcomes.index(outcome) + 1}]" if outcomes[1:] else f", {cause}"
        is_seen = self._ran.intersection(keys) if self._account.is_settled else self._unrun.isdisjoint(keys)
        return verdict if is_seen else f"{verdict}{INFERRED}"
