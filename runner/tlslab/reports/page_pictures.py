"""Chooses the pictures of a page, and which runs share a scale of time."""

from collections.abc import Sequence

from tlslab.reports import picture
from tlslab.reports.merge import Shared
from tlslab.reports.picture import Panel, Picture
from tlslab.results.model import CellResult


def pictures(report: Shared) -> list[Picture]:
    """Return the stages that can be compared, then each fix's before and after, then any other run."""
    watched = [cell for cell in report.diagnosed if cell.activity]
    series = _comparable(watched)
    found = [Picture("Stages compared", [Panel(report.name(one), one) for one in cells]) for cells in series]
    compared = {id(cell) for cells in series for cell in cells}
    for cell in report.diagnosed:
        among = report.file_of(cell).cells
        fixed = picture.fixed_cell(cell, among)
        pair = picture.before_and_after(cell, fixed, among) if fixed else None
        if cell.activity and id(cell) not in compared and not (pair and pair.states):
            found.append(Picture(report.name(cell), [Panel("Unchanged", cell)]))
        if pair:
            found.append(Picture(f"{report.name(cell)}, before and after its fix", pair.panels))
    return found


def _comparable(cells: Sequence[CellResult]) -> list[list[CellResult]]:
    """Group the stages' cells that had the same load."""
    groups: dict[object, list[CellResult]] = {}
    for cell in cells:
        if cell.stage:
            groups.setdefault((cell.settings.delay, cell.settings.count), []).append(cell)
    return [group for group in groups.values() if group[1:]]


def first_compared(report: Shared) -> tuple[int, int]:
    """Return the positions of the two cells that the page compares at first."""
    positions = {id(cell): number for number, cell in enumerate(report.cells)}
    pair = report.subjects[:2]
    if len(pair) == 1:
        cell, among = pair[0], report.file_of(pair[0]).cells
        fixed = picture.fixed_cell(cell, among)
        pair = [picture.unchanged(cell, fixed, among) or cell, fixed] if fixed else []
    left, right = [positions.get(id(cell), 0) for cell in pair] or (0, 1)
    return left, right
