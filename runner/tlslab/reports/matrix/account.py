"""Derives a grid's verdicts and rules from the runs of its cells. One command and joined shards share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tlslab.analysis.outcome import parts_of
from tlslab.base.text import joined
from tlslab.reports.matrix import rule_text
from tlslab.reports.matrix.nearest import nearest_healthy
from tlslab.results.model import (
    HEALTHY,
    IMPOSSIBLE,
    CellResult,
    GridAxis,
    GridCell,
    GridRule,
    Matrix,
    Verdict,
    axes_named,
)
from tlslab.search.grids.fitting import majority
from tlslab.search.grids.rules import Conclusion, Rule, conclude
from tlslab.search.grids.space import Box, Point, Space
from tlslab.spec.axes import named

Ranges = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Account:
    matrix: Matrix
    grid: list[GridCell]
    rules: list[GridRule]
    entries: Sequence[CellResult]

    @cached_property
    def possible(self) -> list[GridCell]:
        return [cell for cell in self.grid if cell.verdict != IMPOSSIBLE]

    @cached_property
    def by_id(self) -> dict[str | None, CellResult]:
        return {entry.id: entry for entry in self.entries}

    @property
    def is_settled(self) -> bool:
        return self.matrix.ended == "done"

    @property
    def examples(self) -> list[CellResult]:
        return list(filter(None, (self.by_id.get(rule.example) for rule in self.rules)))

    def cell_at(self, values: Mapping[str, str | None]) -> GridCell | None:
        return next((cell for cell in self.grid if cell.values == values), None)

    def cause_of(self, rule: GridRule) -> str:
        """Return what was seen in the rule's example: its cause, or else its error."""
        entry = self.by_id.get(rule.example)
        if not entry or outcome_at(rule) in HEALTHY:
            return ""
        text = entry.cause.text if entry.cause else entry.error or "".join(entry.warnings[-1:])
        # Releases in one range mostly share a cause. Profiles or variants with one outcome need not.
        values = next((cell.values for cell in self.grid if cell.cell == rule.example), {})
        apart = [one for one in self.matrix.axes if rule.ranges.get(one.name, [])[1:] and one.name in values]
        which = [f"{one.title} {values[one.name]}" for one in apart if not named(one.name).is_ordered]
        return f"With {joined(which)}: {text}" if which and text else text


def outcome_at(item: GridCell | GridRule) -> str:
    return f"{item.verdict}: {item.cause}" if item.cause else item.verdict


def is_in(cell: GridCell, ranges: Ranges) -> bool:
    return all(cell.values[name] in values for name, values in ranges.items())


def covers(rule: GridRule, cell: GridCell) -> bool:
    return is_in(cell, rule.ranges) and not any(is_in(cell, ranges) for ranges in rule.unless)


def space_of(axes: Sequence[GridAxis], possible: Sequence[Point]) -> Space:
    return Space(
        [len(axis.values) for axis in axes], [named(axis.name).is_ordered for axis in axes], possible
    )


def by_point(axes: Sequence[GridAxis], grid: Sequence[GridCell]) -> dict[Point, GridCell]:
    """Return the cells by the index of their value on each axis."""
    places = {axis.name: {value: index for index, value in enumerate(axis.values)} for axis in axes}
    return {tuple(place[cell.values[name]] for name, place in places.items()): cell for cell in grid}


def account_of(matrix: Matrix, grid: Sequence[GridCell], entries: Sequence[CellResult]) -> Account:
    """Return the grid with a verdict for each possible cell, and its rules. Only `runs` are read."""
    cells = by_point(matrix.axes, grid)
    possible = [point for point, cell in cells.items() if cell.verdict != IMPOSSIBLE]
    runs = {point: cells[point].runs for point in possible if cells[point].runs}
    if not runs or matrix.shard:
        for point, outcomes in runs.items():
            cells[point] = _with_outcome(cells[point], majority(outcomes, HEALTHY))
        return Account(matrix, list(cells.values()), [], entries)

    found = conclude(space_of(matrix.axes, possible), runs, HEALTHY)
    cells |= {point: _with_outcome(cells[point], found.labels[point]) for point in possible}
    judged = [cells[point] for point in possible]
    rules = _rules(matrix.axes, found, judged, entries)
    used = axes_named(rules)
    whole = {
        "exact": found.is_exact and matrix.ended == "done",
        "otherwise": found.otherwise,
        "unexplained": len(found.unexplained),
        "irrelevant": [axis.name for axis in matrix.axes if _varies(axis, judged) and axis.name not in used],
        "nearest_healthy": nearest_healthy(matrix.axes, judged),
    }
    matrix = matrix.model_copy(update=whole)
    for rule in rules:
        is_alone = [outcome_at(other) for other in rules].count(outcome_at(rule)) == 1
        rule.text = rule_text.sentence(rule, matrix.axes, matrix.exact and is_alone)
    return Account(matrix, list(cells.values()), rules, entries)


def not_run(values: dict[str, str], reason: str | None) -> GridCell:
    """Return a cell of which nothing is known, but for the reason why it is impossible, if it is."""
    return GridCell(values=values, verdict=IMPOSSIBLE if reason else Verdict.SKIPPED.value, reason=reason)


def _varies(axis: GridAxis, cells: Sequence[GridCell]) -> bool:
    return any(cell.values[axis.name] != cells[0].values[axis.name] for cell in cells)


def _with_outcome(cell: GridCell, outcome: str) -> GridCell:
    verdict, cause = parts_of(outcome)
    return cell.model_copy(update={"verdict": verdict, "cause": cause, "ran": bool(cell.runs)})


def _rules(
    axes: Sequence[GridAxis], found: Conclusion, cells: Sequence[GridCell], entries: Sequence[CellResult]
) -> list[GridRule]:
    """Return the rules with their counts. What holds otherwise is one, if it is a fault or all there is."""

    def ranges(box: Box) -> dict[str, list[str]]:
        return {axes[at].name: [axes[at].values[index] for index in box[at]] for at in sorted(box)}

    def stated(rule: Rule) -> GridRule:
        verdict, cause = parts_of(rule.label)
        unless = list(map(ranges, rule.unless))
        return GridRule(verdict=verdict, cause=cause, text="", ranges=ranges(rule.box), unless=unless)

    rules = list(map(stated, found.rules))
    covered = [[cell for cell in cells if covers(rule, cell)] for rule in rules]
    if found.otherwise not in HEALTHY or not rules:
        covered.append([cell for cell in cells if not any(covers(rule, cell) for rule in rules)])
        rules.append(stated(Rule(found.otherwise, {}, ())).model_copy(update={"rest": bool(rules)}))
    watched = {entry.id for entry in entries if entry.timeline is not None}
    for rule, own in zip(rules, covered, strict=True):
        ran = [cell.cell for cell in own if cell.cell and outcome_at(cell) == outcome_at(rule)]
        rule.cells, rule.ran = len(own), sum(cell.ran for cell in own)
        rule.example = max(ran, key=watched.__contains__, default=None)
    return rules
