"""The change in a library that a fix by version undoes or brings."""

from tlslab.base.text import plural
from tlslab.reports.document import Entry, Section
from tlslab.results.model import CellResult


def sections(cell: CellResult, most_lines: int | None = None) -> list[Section]:
    """Return the hunk, in at most that many lines. The sentences about it are in the cause's text."""
    change = cell.cause.library_change if cell.cause else None
    if not (change and change.diff):
        return []
    title = f"The change in {change.package}" + ("" if change.confirmed else ", not confirmed by a run")
    lines = change.diff.splitlines()
    return [Section(title, [Entry(verbatim="\n".join(_cut(lines, most_lines or len(lines))))])]


def _cut(lines: list[str], most: int) -> list[str]:
    """Drop the files' names, then the lines that did not change, and then the end, until the rest fits."""
    for dropped in (("--- ", "+++ "), (" ",)):
        if len(lines) > most:
            lines = [line for line in lines if line.strip("+- ") and not line.startswith(dropped)]
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], f"... {plural(len(lines) - most + 1, 'more line')}"]
