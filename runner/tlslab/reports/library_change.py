"""The change in a library that a fix by version undoes or brings."""

from tlslab.reports.document import Section
from tlslab.results.model import CellResult


def sections(cell: CellResult, most_lines: int | None = None) -> list[Section]:
    return []
