"""Says how the user's own cell does, and all that sets the nearest healthy one apart from it."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from tlslab.base.text import joined
from tlslab.reports import format
from tlslab.reports.matrix import rule_text
from tlslab.reports.matrix.account import Account
from tlslab.results.model import GridCell

_MOST_NAMED = 6


def nearest(account: Account) -> str:
    axes = account.matrix.axes
    if not account.rules or len(account.grid) == 1 or not any(axis.own for axis in axes):
        return ""
    own = account.cell_at({axis.name: axis.own for axis in axes})
    healthy = account.cell_at(account.matrix.nearest_healthy or {})
    sentences = list(_of_own(account, own)) if own else []
    if not healthy:
        sentences.append("No cell is healthy." if account.matrix.exact else "No cell that ran is healthy.")
    elif healthy is not own:
        sentences += _of_healthy(account, healthy, "one" if own else "cell to yours")
    return " ".join(sentences)


def _of_own(account: Account, cell: GridCell) -> Iterator[str]:
    outcome = rule_text.outcome_in_words(cell.verdict, cell.cause)
    outcome += f": {cell.reason}" if cell.reason else "" if cell.ran else ", as inferred"
    if others := _other_packages(account, cell):
        yield f"The cell with your own values is {outcome}, but it has {others}."
        yield "`tlslab repro` runs yours as it is."
    else:
        yield f"Your own cell is {outcome}."


def _of_healthy(account: Account, cell: GridCell, noun: str) -> Iterator[str]:
    differing = [axis for axis in account.matrix.axes if axis.own != cell.values[axis.name]]
    changes = [
        rule_text.value_in_words(axis, cell.values[axis.name])
        + (f" (you have {axis.own})" if axis.own else "")
        for axis in sorted(differing, key=lambda axis: not axis.own)
    ]
    yield f"The nearest healthy {noun}{'' if cell.ran else ', as inferred,'} has {joined(changes)}."
    if others := _other_packages(account, cell):
        yield f"It also has {others}."


def _other_packages(account: Account, cell: GridCell) -> str:
    """List the packages of a cell that are no axis, and that the user has in another release."""
    entry, own = account.by_id.get(cell.cell), account.matrix.own_packages
    varied = set(map(canonicalize_name, cell.values))
    differing = [
        f"{name} {version} (you have {own[key]})"
        for name, version in (entry.packages.items() if entry else ())
        if (key := canonicalize_name(name)) not in varied and own.get(key, version) != version
    ]
    return format.listed(differing, _MOST_NAMED)
