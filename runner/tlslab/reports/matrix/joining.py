"""Joins the result files of one grid, such as its shards, and states the rules of the whole."""

from collections.abc import Sequence

from tlslab.reports.matrix.account import Account, account_of
from tlslab.results.model import GridCell, Results


def accounts(files: Sequence[Results]) -> list[Account]:
    """Return an account of each grid that the files have."""
    parts: dict[str, list[Account]] = {}
    for file in files:
        if file.matrix and file.grid:
            part = Account(file.matrix, file.grid, file.rules or [], file.cells)
            parts.setdefault(file.matrix.experiment, []).append(part)
    return [same[0] if not (same[1:] or same[0].matrix.shard) else _joined(same) for same in parts.values()]


def _joined(parts: Sequence[Account]) -> Account:
    grid = [_joined_cell(cells) for cells in zip(*(part.grid for part in parts), strict=True)]
    first = parts[0].matrix
    is_whole = all(cell.runs or cell.reason for cell in grid)
    finished = {part.matrix.shard for part in parts if part.is_settled}
    is_settled = None in finished or (is_whole and finished >= {part.matrix.shard for part in parts})
    ended = "done" if is_settled else "shards missing" if first.shard else first.ended
    matrix = first.model_copy(update={"shard": None, "ended": ended, "checked": 0})
    entries = {entry.id: entry for part in parts for entry in part.entries}
    return account_of(matrix, grid, list(entries.values()))


def _joined_cell(cells: Sequence[GridCell]) -> GridCell:
    """Join a cell's runs. A file that is given twice, or that recalled another's runs, adds none."""
    lists = sorted({tuple(cell.runs) for cell in cells}, key=len, reverse=True)
    own = [one for at, one in enumerate(lists) if not any(other[: len(one)] == one for other in lists[:at])]
    fullest = max(cells, key=lambda cell: len(cell.runs))
    return fullest.model_copy(update={"runs": [outcome for one in own for outcome in one]})
