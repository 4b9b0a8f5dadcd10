"""The change in a library that a fix by version undoes or brings."""

import itertools
import re

from tlslab.base.text import plural
from tlslab.reports.document import Entry, Section
from tlslab.results.model import CellResult

_SHORTEST_STRETCH = 3


def sections(cell: CellResult, most_lines: int | None = None) -> list[Section]:
    """Return the hunk, in at most that many lines. The sentences about it are in the cause's text."""
    change = cell.cause.library_change if cell.cause else None
    if not (change and change.diff):
        return []
    title = f"The change in {change.package}" + ("" if change.confirmed else ", not confirmed by a run")
    lines = change.diff.splitlines()
    if most_lines and len(lines) > 2 * most_lines:
        lines = _about(lines, re.findall(r"'(\w+)'", cell.error or "")) or lines
    return [Section(title, [Entry(verbatim="\n".join(_cut(lines, most_lines or len(lines))))])]


def _about(lines: list[str], names: list[str]) -> list[str]:
    """Return the first heading, the changed lines that have one of the names, and a count of the rest."""
    changed = [line for line in lines if line.startswith(("+", "-")) and not line.startswith(("+++", "---"))]
    kept = [line for line in changed if not set(names).isdisjoint(re.findall(r"\w+", line))]
    headings = [line for line in lines if line.startswith("@@")]
    if len(kept) in (0, len(changed)) or len({line.rpartition("@@")[2] for line in headings}) != 1:
        return []
    return [headings[0], f"... without {plural(len(changed) - len(kept), 'other changed line')}", *kept]


def _cut(lines: list[str], most: int) -> list[str]:
    """Drop the files' names, the lines that did not change, and the ends of long stretches, until it fits."""
    for dropped in (("--- ", "+++ "), (" ",)):
        if len(lines) > most:
            lines = [line for line in lines if line.strip("+- ") and not line.startswith(dropped)]
    stretches = [list(group) for _, group in itertools.groupby(lines, lambda line: line[:1])]
    for longest in range(most, _SHORTEST_STRETCH - 1, -1):
        shortened = [line for stretch in stretches for line in _start_of(stretch, longest)]
        if len(shortened) <= most:
            return shortened
    return _start_of(lines, most)


def _start_of(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], f"... {plural(len(lines) - most + 1, 'more line')}"]
