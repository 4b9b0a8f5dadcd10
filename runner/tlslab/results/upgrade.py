"""Fills in what an earlier release did not write, so that the reports need not know a file's age.

It only adds: no stored value is changed or dropped.
"""

from collections.abc import Iterator

from tlslab.base.text import last_lines
from tlslab.results.model import (
    BROKEN,
    NOT_RUN,
    CellResult,
    Cost,
    Finding,
    Fix,
    Results,
    Search,
    Verdict,
    own_frame,
)

_MOST_NAMED = 5
_MOST_NEXT = 3
_COSTS = {
    "ca-loads": ("ca-loads", "The CA certificates were loaded {} times"),
    "discarded-connections": ("connections", "{} connections were discarded"),
}


def upgrade(results: Results) -> None:
    for cell in results.cells:
        cell.findings = cell.findings or [*_stale(cell), *_blocking(cell), *map(_cost, cell.costs)]
        if cell.verdict == Verdict.CRASH and cell.attempts is None and not cell.error_stack:
            cell.last_words = cell.last_words or last_lines(cell.output, 12).splitlines()
        for fix in cell.fixes:
            fix.outcome = fix.outcome or _outcome(fix)
        if cell.search and cell.search.ended == "side-effects" and not cell.search.problems:
            cell.search.problems = [_why_it_stopped(cell, cell.search, results.culprits is not None)]


def _stale(cell: CellResult) -> list[Finding]:
    if cell.verdict not in BROKEN or cell.attempts is not None:
        return []
    for stale in cell.stale:
        if stale.name == "ssl.SSLContext" and (own := own_frame(stale.stack)):
            text = f"{own} (`{own.code}`) ran before the patch, so {stale.holder} is still the original."
            return [Finding(kind="stale-reference", text=text, stack=stale.stack)]
    return []


def _blocking(cell: CellResult) -> Iterator[Finding]:
    """Yield `blocked_at` without its seconds, since the watched run may have had a shorter delay."""
    if at := cell.blocked_at:
        text = (
            f"For {at.share:.0%} of a watched run the process {'waited' if at.waiting else 'computed'} in "
            f"{at.function} ({at}), where no other greenlet could run."
        )
        yield Finding(kind="blocking", text=text, stack=at.stack, waiting=at.waiting)


def _cost(cost: Cost) -> Finding:
    kind, wording = _COSTS.get(cost.kind, (cost.kind, "It happened {} times"))
    share = "" if cost.cpu_share is None else f", for {cost.cpu_share:.0%} of the CPU"
    own = own_frame(cost.stack)
    text = wording.format(cost.count) + share + (f", from {own} (`{own.code}`)." if own else ".")
    return Finding(kind=kind, text=text, stack=cost.stack)


def _outcome(fix: Fix) -> str:
    if fix.worked:
        return "proven" if fix.runs else "worked"
    return "not tried" if fix.verdict in NOT_RUN else "did not work"


def _why_it_stopped(cell: CellResult, search: Search, is_blame: bool) -> str:
    """Say why a search ended, in a file from before runs were sealed."""
    names = cell.reached or search.reached
    reached = ", ".join(names[:_MOST_NAMED])
    if more := names[_MOST_NAMED:]:
        reached += f", and {len(more)} more"
    if is_blame:
        return f"It reached {reached}, and is not repeated without --allow-side-effects."
    who = "It" if cell.reached else "With a change, it"
    following = f" Next would have been: {'; '.join(search.next[:_MOST_NEXT])}." if search.next else ""
    return (
        f"{who} reached {reached}, and each further run would do so again, so the lab stopped there. "
        f"If that is harmless, pass --allow-side-effects to let it find and prove a fix.{following}"
    )
