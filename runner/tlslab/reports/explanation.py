"""The account of a diagnosed cell in the terminal: the conclusion, the fixes, and then the evidence."""

from tlslab.base.text import printable
from tlslab.reports import circumstances, conclusion, findings, fixes, grid, outcome, patching
from tlslab.reports.document import Entry, Section
from tlslab.reports.terminal import blocks, remarks, table
from tlslab.results.model import CellResult, Fix


def lead(cell: CellResult) -> str:
    """Return the opening paragraph, which stays true while the search goes on."""
    return "\n".join(grid.wrapped(conclusion.opening(cell)))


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


def account(cell: CellResult, width: int | None, with_table: bool = True, with_lead: bool = True) -> str:
    has_row = with_table and not outcome.is_attached(cell)
    parts = [
        [lead(cell)] if with_lead else [],
        grid.wrapped(conclusion.closing(cell)),
        grid.wrapped(circumstances.other_hosts(cell)),
        table([cell], width) if has_row else [],
        *(remarks([cell]) if with_table else []),
        *map(section_lines, [*fixes.successes(cell), *findings.sections(cell), *fixes.failures(cell)]),
        *patching.parts(cell),
    ]
    return blocks(parts)
