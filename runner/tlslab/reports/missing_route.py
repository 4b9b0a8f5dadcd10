"""The route to fill in, after a failure at a stand-in answer."""

from tlslab.reports.document import Entry, Section
from tlslab.results.model import CellResult


def text(cell: CellResult) -> str:
    return (cell.cause.route or "") if cell.cause else ""


def sections(cell: CellResult) -> list[Section]:
    return [Section("The route to fill in", [Entry(verbatim=text(cell))])] if text(cell) else []
