"""An explained cell in a few sentences. Each rests on something that was observed or run."""

from tlslab.base.text import plural
from tlslab.reports import format
from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN, SLOW, CellResult, Cost, Stale, Verdict

_COSTS = {
    "ca-loads": "The CA certificates were loaded {} times",
    "discarded-connections": "{} connections were discarded",
}


def _outcome(cell: CellResult) -> str:
    server = cell.server
    if cell.verdict in (Verdict.CONCURRENT, *SLOW):
        took = format.seconds(cell.seconds)
        peak = server.peak_in_flight
        return f"is {cell.verdict}: {server.requests} requests took {took}, at most {peak} at a time."
    if cell.verdict == Verdict.OK:
        sent = f", with {plural(server.requests, 'request')} to the lab's server" if server.requests else ""
        return f"ran without a failure{sent}."
    if cell.verdict == Verdict.HANG:
        return f"hangs: after {cell.settings.timeout or 0:g} s it was making no progress at the server."
    if cell.verdict == Verdict.CRASH:
        return f"crashes with {cell.error}."
    if cell.verdict == Verdict.ERROR:
        return f"fails with {(cell.error or 'an error').splitlines()[0].partition(':')[0]}."
    return f"is {cell.verdict}."


def cost_sentence(cost: Cost) -> str:
    share = "" if cost.cpu_share is None else f", for {cost.cpu_share:.0%} of the CPU"
    own = format.own_frame(cost.stack)
    return (
        _COSTS.get(cost.kind, "{} times").format(cost.count)
        + share
        + (f", from {own} (`{own.code}`)." if own else ".")
    )


def early_import(cell: CellResult) -> Stale | None:
    """An import that took ssl's original context before the patch replaced it."""
    return next((s for s in cell.stale if s.name == "ssl.SSLContext" and format.own_frame(s.stack)), None)


def _observations(cell: CellResult) -> list[str]:
    found = []
    if at := cell.blocked_at:
        found.append(
            f"For {at.share:.0%} of the time the process {'waited' if at.waiting else 'computed'} in "
            f"{at.function} ({at}), where no other greenlet could run."
        )
        left = [item for item in cell.unpatched if item.option and item.stack]
        if left and at.waiting:
            names = " and ".join(item.name for item in left)
            found.append(f"{names} stayed unpatched: {left[0].stack[-1]} passes {left[0].option}.")
    if cell.verdict in BROKEN and (stale := early_import(cell)) and (own := format.own_frame(stale.stack)):
        found.append(f"{own} (`{own.code}`) ran before the patch, so {stale.holder} is still the original.")
    return found + [cost_sentence(cost) for cost in cell.costs]


def _cure(cell: CellResult) -> str:
    if best := next((fix for fix in cell.fixes if fix.worked), None):
        changed = f'With "{best.name}" alone changed'
        if best.saving:
            return f"{changed}: {best.detail}. CPU before over after: {format.ratio(best.saving)}."
        return f"{changed}, it is {best.verdict}{f' ({best.detail})' if best.detail else ''}."
    if cell.fixes:
        return "No remedy worked, so no cause is proven. What was tried is listed below."
    if cell.verdict in BROKEN + SLOW or cell.blocked_at or cell.costs:
        return "No remedy was run for this, so no cause is proven."
    if cell.timeline is not None and cell.verdict in (*HEALTHY, Verdict.INCONCLUSIVE):
        return "Nothing was seen to block, and there is nothing to fix."
    return ""


def conclusion(cell: CellResult) -> str:
    if cell.verdict in NOT_RUN:
        return f"{cell.id} did not run: it is {cell.verdict}."
    return " ".join(filter(None, [f"{cell.id} {_outcome(cell)}", *_observations(cell), _cure(cell)]))
