"""What the monkey-patchers did, as lines for the terminal."""

import itertools

from tlslab.reports import format, grid
from tlslab.results.model import CellResult, own_frame

_MOST_STALE = 8


def _timeline(cell: CellResult) -> list[str]:
    lines = []
    for own, steps in itertools.groupby(cell.timeline or [], lambda step: own_frame(step.stack)):
        lines += grid.wrapped(format.line(own) if own else "outside the script", indent=2, hang=6)
        for author, its_steps in itertools.groupby(steps, lambda step: format.author(step.stack)):
            lines += grid.wrapped(f"by {author}", indent=4, hang=4)
            for step in its_steps:
                lines += grid.wrapped(format.rebinding(step), indent=6, hang=2)
    return ["Patch timeline", *lines] if lines else []


def _unpatched(cell: CellResult) -> list[str]:
    lines = []
    for item in cell.unpatched:
        why = f": {item.option} at {format.line(item.stack[-1])}" if item.option and item.stack else ""
        lines += grid.wrapped(item.name + why, indent=2, hang=2)
    return ["Left unpatched", *lines] if lines else []


def _stale(cell: CellResult) -> list[str]:
    lines = []
    for item in cell.stale[:_MOST_STALE]:
        own = own_frame(item.stack)
        since = f", imported through {format.line(own)}" if own else ""
        lines += grid.wrapped(f"{item.holder} is the original {item.name}{since}", indent=2, hang=2)
    if more := cell.stale[_MOST_STALE:]:
        lines.append(f"  and {len(more)} more, in the result file")
    return ["Stale references", *lines] if lines else []


def _import_order(cell: CellResult) -> list[str]:
    rows = [(f"after {first}", owner) for first, owner in cell.import_order.items()]
    head = "Import order: urllib3.util.ssl_.SSLContext, each in a fresh process"
    return [head, *(f"  {line}" for line in grid.aligned(rows))] if rows and cell.timeline else []


def parts(cell: CellResult) -> list[list[str]]:
    return [_timeline(cell), _unpatched(cell), _stale(cell), _import_order(cell)]
