"""Finds the healthy cell that the user can reach with the fewest and smallest changes."""

from collections.abc import Sequence

from tlslab.results.model import HEALTHY, GridAxis, GridCell
from tlslab.spec.axes import NONE, named


def nearest_healthy(axes: Sequence[GridAxis], cells: Sequence[GridCell]) -> dict[str, str] | None:
    """Return its values, or None if no cell is healthy or nothing is known of the user's own."""
    known = [axis for axis in axes if axis.own]
    costs = [{value: _cost(axis, value) for value in axis.values} for axis in known]

    def distance(cell: GridCell) -> tuple[int, ...]:
        each = (cost[cell.values[axis.name]] for axis, cost in zip(known, costs, strict=True))
        return (*map(sum, zip(*each, strict=True)), not cell.ran)

    healthy = [cell for cell in cells if cell.verdict in HEALTHY and not cell.cause]
    return min(healthy, key=distance).values if healthy and known else None


def _cost(axis: GridAxis, value: str) -> tuple[int, ...]:
    """Count whether it is a change, one that no pin can make, a step back or a removal, and its length."""
    order = named(axis.name, axis.values)
    assert axis.own
    if value == axis.own:
        return 0, 0, 0, 0
    if not order.is_ordered:
        return 1, 1, 0, 1
    values = order.ordered([*axis.values, axis.own]).values
    steps = values.index(value) - values.index(order.value_for(axis.own) or axis.own)
    return 1, not order.is_package, steps < 0, 1 if NONE in (value, axis.own) else abs(steps)
