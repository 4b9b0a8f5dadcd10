"""What every report says beside a grid's rules: how much of it ran, what does not matter, what is near."""

import shlex
from collections import Counter
from collections.abc import Mapping

from tlslab.analysis.outcome import parts_of
from tlslab.base.text import joined, plural
from tlslab.reports import format
from tlslab.reports.matrix import own_cell, rule_text
from tlslab.reports.matrix.account import Account, outcome_at
from tlslab.results.model import HEALTHY, CellResult, GridCell, GridRule, Matrix, axes_named

_PROGRAM = "tlslab matrix"
_MOST_REASONS = 4
_MOST_NAMED = 8
_GOES_ON = "Repeat the command to go on from here."
_ENDINGS = {
    "budget": f"The budget ended before the rules were settled. {_GOES_ON}",
    "interrupted": f"It was interrupted before the rules were settled. {_GOES_ON}",
    "unsteady": "The search gave up, since no few rules fit the runs.",
    "shards missing": "Some shards are missing, unfinished, or of other code, so the rules were not checked.",
}


def headline(rule: GridRule) -> str:
    return f"{rule.text[:1].upper()}{rule.text[1:]}."


def otherwise(account: Account) -> str:
    """Say what the other cells are, and which axes make no difference."""
    matrix, sentences = account.matrix, []
    has_conditions = any(rule.ranges or rule.unless for rule in account.rules)
    if not account.is_settled and not matrix.unexplained:
        return "That is only a guess from the cells that ran so far." if account.rules else ""
    if matrix.unexplained:
        return f"{plural(matrix.unexplained, 'more cell')} ran with a fault that fits no rule."
    if matrix.otherwise in HEALTHY and has_conditions:
        sentences.append(f"Every other cell is {matrix.otherwise}.")
    titles = [axis.title for axis in matrix.axes if axis.name in matrix.irrelevant]
    if titles and has_conditions:
        sentences.append(f"No difference came from {joined(titles, 'or')}.")
    return " ".join(sentences)


def coverage(account: Account) -> str:
    matrix, possible = account.matrix, len(account.possible)
    ran = sum(cell.ran for cell in account.possible)
    if not possible:
        return "No cell is possible."
    if matrix.shard:
        said = f"Shard {matrix.shard}: {ran:,} of the {possible:,} possible cells ran."
        joining = "`tlslab report` joins the result files of the shards, and states the rules."
        return " ".join(filter(None, [said, _ENDINGS.get(matrix.ended), joining]))
    if ran == possible:
        said = f"All {possible:,} possible cells ran." if possible > 1 else "The one possible cell ran."
        said += " These rules hold exactly." if matrix.exact and account.rules[1:] else ""
    elif ran:
        said = f"{ran:,} of the {possible:,} possible cells ran, and {possible - ran:,} are inferred."
        said += f" The last {matrix.checked} were predicted before they ran." if matrix.checked > 1 else ""
    else:
        said = f"No cell ran, of {possible:,} possible."
    untried = _untried(account) if ran and not account.is_settled else ""
    return " ".join(filter(None, [said, untried, _unsteady(account), _ENDINGS.get(matrix.ended)]))


def _unsteady(account: Account) -> str:
    cells = [cell for cell in account.possible if len(set(cell.runs)) > 1]
    rarer = Counter(one for cell in cells for one in cell.runs if one != outcome_at(cell))
    seen = format.listed([rule_text.outcome_in_words(*parts_of(one)) for one, _ in rarer.most_common()], 3)
    said = f"In {plural(len(cells), 'cell')} the runs disagreed, and the commonest outcome counts."
    return f"{said} The others were {seen}. To map a race, give --repeat." if cells else ""


def _untried(account: Account) -> str:
    """Name the values of which a search that was cut short knows nothing."""
    untried = [
        rule_text.value_in_words(axis, value)
        for axis in account.matrix.axes
        for value in axis.values
        if {cell.ran for cell in account.possible if cell.values[axis.name] == value} == {False}
    ]
    return f"No cell has run with: {format.listed(untried, _MOST_NAMED)}." if untried else ""


def impossible(account: Account) -> list[str]:
    """Return a heading and the commonest reasons, or nothing if every cell is possible."""
    reasons = Counter(cell.reason for cell in account.grid if cell.reason)
    lines = [f"{reason} ({count:,})" for reason, count in reasons.most_common(_MOST_REASONS)]
    more = len(reasons) - len(lines)
    total = reasons.total()
    heading = f"{total:,} cells are impossible:" if total > 1 else "1 cell is impossible:"
    return [heading, *lines, *([f"and {plural(more, 'more reason')}"] if more else [])] if reasons else []


def notes(account: Account) -> list[str]:
    """Return what else moves with each axis that a rule names."""
    named = axes_named(account.rules)
    return [text for name, text in account.matrix.notes.items() if name in named]


def runs_in_words(cell: GridCell) -> str:
    counts = Counter(rule_text.outcome_in_words(*parts_of(outcome)) for outcome in cell.runs)
    return ", ".join(f"{outcome} in {plural(count, 'run')}" for outcome, count in counts.items())


def paragraphs(account: Account) -> list[str]:
    """Return what follows the rules in a report."""
    said = otherwise(account), " ".join([coverage(account), *notes(account)]), own_cell.nearest(account)
    return list(filter(None, said))


def environment(entry: CellResult) -> str:
    pins = " ".join(f"{name}=={version}" for name, version in entry.packages.items())
    return f"Python {format.python(entry)} with OpenSSL {format.openssl(entry)}, and {pins or 'no package'}"


def around_the_axes(matrix: Matrix) -> tuple[str, str]:
    """Return what stands before and after the axes in the command that repeats a cell."""
    return _PROGRAM, matrix.command.removeprefix(_PROGRAM).strip()


def command_for(matrix: Matrix, values: Mapping[str, str]) -> str:
    before, after = around_the_axes(matrix)
    words = shlex.join(word for name, value in values.items() for word in ("--vary", f"{name}={value}"))
    return f"{before} {words} {after}".strip()
