"""The whole account of a diagnosed cell in the terminal: the conclusion, the fixes, and then the evidence."""

from collections.abc import Sequence

from tlslab.base.text import printable
from tlslab.reports import (
    circumstances,
    conclusion,
    findings,
    fixes,
    grid,
    library_change,
    missing_route,
    next_step,
    outcome,
    patching,
    picture,
    text_picture,
)
from tlslab.reports.document import Entry, Section
from tlslab.reports.terminal import blocks, remarks, table
from tlslab.results.model import CellResult, Fix


def lead(cell: CellResult) -> str:
    """Return the opening paragraph, which stays true while the search goes on."""
    return "\n".join(grid.wrapped(conclusion.opening(cell, is_final=False)))


def proven_line(fix: Fix) -> str:
    return " ".join(printable(fixes.line(fix)).split())


def _verbatim(text: str, indent: int) -> list[str]:
    return [" " * indent + line for line in printable(text).splitlines()]


def _entry(entry: Entry, marker: str) -> list[str]:
    inner = 2 + (len(marker) or 2) if entry.text else 2
    lines = grid.wrapped(marker + entry.text, indent=2, hang=len(marker))
    for note in entry.notes:
        lines += grid.wrapped(note, indent=inner)
    lines += _verbatim(entry.verbatim, inner + 2 if entry.text else inner)
    for stack in entry.stacks:
        lines += _verbatim(f"{stack.label}:", inner) if stack.label else []
        lines += _verbatim("\n".join(stack.lines()), inner + 2 if stack.label else inner)
    return lines


def section_lines(section: Section) -> list[str]:
    lines = grid.wrapped(section.title)
    for number, entry in enumerate(section.entries, 1):
        lines += _entry(entry, f"{number}. " if section.is_numbered else "")
    return lines


def account(
    cell: CellResult,
    width: int | None,
    with_table: bool = True,
    led_with: CellResult | None = None,
    others: Sequence[CellResult] = (),
    wants_patch: bool = False,
) -> str:
    """Return the whole account.

    `led_with` is the cell as it was when its lead was printed. `others` has the runs to draw beside it.
    """
    has_row = with_table and not outcome.is_attached(cell)
    opening = conclusion.cause_since(led_with, cell) if led_with else conclusion.opening(cell)
    evidence = [*findings.sections(cell, follows_the_cause=True), *fixes.failures(cell)]
    parts = [
        grid.wrapped(opening),
        *map(section_lines, missing_route.sections(cell)),
        grid.wrapped(" ".join([conclusion.effort(cell), *conclusion.problems(cell)]).strip()),
        grid.wrapped(circumstances.other_hosts(cell)),
        table([cell], width) if has_row else [],
        *(remarks([cell]) if with_table else []),
        *map(section_lines, [*library_change.sections(cell), *fixes.successes(cell)]),
        *text_picture.parts(cell, picture.fixed_cell(cell, others), width, others),
        *map(section_lines, evidence),
        *patching.parts(cell),
        grid.wrapped(next_step.sentence(cell, wants_patch)),
    ]
    return blocks(parts)
