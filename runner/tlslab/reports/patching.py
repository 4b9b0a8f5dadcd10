"""What the monkey-patchers did, as lines for the terminal."""

import itertools
from collections.abc import Iterator

from tlslab.analysis.patch_authors import asking_line
from tlslab.analysis.sites import line_of
from tlslab.reports import format, grid
from tlslab.results.model import CellResult

_MOST_STALE = 8
_IMPORT_ORDER = "Import order: urllib3.util.ssl_.SSLContext, each in a fresh process"


def _timeline(cell: CellResult) -> Iterator[str]:
    for line, steps in itertools.groupby(cell.timeline or [], lambda step: asking_line(step.stack)):
        yield from grid.wrapped(format.line(line) if line else "at an unknown line", indent=2, hang=6)
        for author, its_steps in itertools.groupby(steps, lambda step: format.author(step.stack)):
            yield from grid.wrapped(f"by {author}", indent=4, hang=4)
            for step in its_steps:
                yield from grid.wrapped(format.rebinding(step), indent=6, hang=2)


def _unpatched(cell: CellResult) -> Iterator[str]:
    for item in cell.unpatched:
        why = f": {item.option} at {format.line(item.stack[-1])}" if item.option and item.stack else ""
        yield from grid.wrapped(item.name + why, indent=2, hang=2)


def _stale(cell: CellResult) -> Iterator[str]:
    for item in cell.stale[:_MOST_STALE]:
        line = line_of(item.stack)
        since = f", imported through {format.line(line)}" if line else ""
        yield from grid.wrapped(f"{item.holder} is the original {item.name}{since}", indent=2, hang=2)
    if more := cell.stale[_MOST_STALE:]:
        yield f"  and {len(more)} more, in the result file"


def parts(cell: CellResult) -> list[list[str]]:
    order = [(f"after {first}", owner) for first, owner in cell.import_order.items() if cell.timeline]
    found = {
        "Patch timeline": list(_timeline(cell)),
        "Left unpatched": list(_unpatched(cell)),
        "Stale references": list(_stale(cell)),
        _IMPORT_ORDER: [f"  {line}" for line in grid.aligned(order)],
    }
    return [[title, *lines] for title, lines in found.items() if lines]
