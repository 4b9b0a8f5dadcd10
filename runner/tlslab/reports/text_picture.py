"""The lanes and the chain of socket classes, drawn for the terminal."""

from tlslab.results.model import CellResult


def parts(cell: CellResult, fixed: CellResult | None, width: int | None) -> list[list[str]]:
    """Draw the cell's run, and on the same scale that of its best fix."""
    return []
