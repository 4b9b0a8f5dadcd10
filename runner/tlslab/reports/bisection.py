"""A bisection's steps, and the paragraph to paste into a bug report."""

from collections.abc import Sequence
from itertools import pairwise

from tlslab.analysis.findings.leak import Leak
from tlslab.base.text import plural, printable
from tlslab.reports import fitting, format, grid
from tlslab.reports.fitting import Rows
from tlslab.reports.terminal import blocks, remarks, table
from tlslab.results.model import Bisection, CellResult, Results, Step

_TITLES = {"python": "Python", "openssl": "OpenSSL"}
_ALIKE = "The two ends do not differ in verdict, error, counts or CPU, so there is nothing to find."


def paragraph(results: Results) -> str:
    found = results.bisection
    assert found
    name = _TITLES.get(found.name, found.name)
    outcomes = {step.version: step.outcome for step in found.steps}
    good, bad = results.last_good or "", results.first_bad or ""
    sentences = [
        f"Bisected {name} by {found.criterion}.",
        f"The last good release is {good}: {outcomes.get(good)}.",
        f"The first bad release is {bad}: {outcomes.get(bad)}.",
    ]
    if found.undecided:
        sentences.append(
            f"That is a range and not a pair: {', '.join(found.undecided)} between them could not be built, "
            "or behaved like neither end."
        )
    decided = [step for step in found.steps if step.side != "unbuilt"]
    changes = [
        f"{a.version} ({a.side}) to {b.version} ({b.side})" for a, b in pairwise(decided) if a.side != b.side
    ]
    if found.exhaustive and len(changes) > 1:
        sentences.append(f"Every release was run, and it changes {len(changes)} times: {'; '.join(changes)}.")
    if cell := next((cell for cell in results.cells if cell.variant == f"{found.name}=={bad}"), None):
        sentences += [leak.text for leak in Leak.faults_among(cell.findings)[:1]]
        sentences.append(
            f"Seen on Python {cell.python} with OpenSSL {format.openssl(cell)}, by tlslab {results.tlslab}."
        )
    return " ".join(sentences)


def _table(found: Bisection, steps: Sequence[Step], longest: int) -> list[str]:
    rows = [{found.name: s.version, "side": s.side, "outcome": s.outcome[:longest] or "-"} for s in steps]
    return grid.table(rows, ("outcome",), grid.PROSE)


def _at_changes(steps: Sequence[Step]) -> list[Step]:
    """Return the ends, and the steps on each side of a change."""
    sides = [None, *(step.side for step in steps), None]
    return [step for at, step in enumerate(steps) if len(set(sides[at : at + 3])) > 1]


def summary(results: Results, is_brief: bool = False) -> str:
    """Return the whole answer or, if it is to be brief and is too long, as much as fits one screen."""
    found = results.bisection
    assert found
    repeating = ["To repeat it:", f"    {printable(results.command or '')}"]
    whole = blocks([_table(found, found.steps, 300), grid.wrapped(paragraph(results)), repeating])
    if not is_brief or fitting.is_short(whole):
        return whole
    kept = _at_changes(found.steps)
    more = [f"and {plural(len(found.steps) - len(kept), 'more release')}"] if found.steps[len(kept) :] else []
    parts = [
        [fitting.fixed([*_table(found, kept, 50), *more], rank=2)],
        [fitting.prose(paragraph(results), Rows(1, 16, 26))],
        [fitting.fixed(repeating, rank=1)],
    ]
    return fitting.as_comparison(parts)


def without_a_difference(ends: Sequence[CellResult], width: int | None, is_brief: bool = False) -> str:
    """Show two ends that behave alike."""
    rows, said = table(ends, width), remarks(ends)
    whole = blocks([rows, *said, grid.wrapped(_ALIKE)])
    if not is_brief or fitting.is_short(whole):
        return whole
    shortened = ([fitting.prose("\n".join(lines), Rows(1, 8, 20), rank=1)] for lines in said)
    return fitting.as_comparison([[fitting.fixed(rows)], *shortened, [fitting.prose(_ALIKE, Rows(2, 2, 2))]])
