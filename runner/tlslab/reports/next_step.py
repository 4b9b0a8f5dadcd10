"""The one thing to do next, with which every account ends."""

from tlslab.analysis.findings import obstacle_of
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.findings.untested import has_unobserved
from tlslab.reports import findings, fixes, missing_route, outcome
from tlslab.results.model import BROKEN, NOT_RUN, SLOW, CellResult, Fix, Frame, Search, Verdict, own_frame


def sentence(cell: CellResult, wants_patch: bool = False) -> str:
    return f"Next: {_step(cell, wants_patch)}."


def _step(cell: CellResult, wants_patch: bool) -> str:
    if cell.verdict in NOT_RUN:
        return "supply or correct what the error names, and run this again"
    if fix := fixes.best(cell):
        return _with_a_fix(cell, fix, wants_patch)
    if obstacle := obstacle_of(cell.verdict, cell.findings):
        return obstacle.advice
    if cell.verdict in BROKEN + SLOW or findings.faults(cell):
        return (cell.search and _further_search(cell.search)) or _by_hand(cell)
    return _without_a_fault(cell)


def _with_a_fix(cell: CellResult, fix: Fix, wants_patch: bool) -> str:
    if fixes.is_unsafe(fix):
        return "apply the fix only if its cautions do not hold for you, and run this again"
    if wants_patch or cell.stage:
        return "apply the fix, and run this again to check it"
    return "apply the fix and run this again, or add --write-fix FILE to get a patch"


def _further_search(search: Search) -> str:
    if search.ended == "budget":
        larger = f"--budget {3 * search.budget:g}" if search.budget else "a larger --budget"
        return f"run this again with {larger}, to let the search go on"
    if search.ended == "off" and search.budget == 0 and not search.reason:
        return "run this again without --budget 0, to search for a fix"
    if search.ended == "interrupted":
        return "run this again, and let the search end"
    if search.ended == "side-effects":
        return "if repeating its side effects is harmless, add --allow-side-effects"
    return ""


def _by_hand(cell: CellResult) -> str:
    if missing_route.text(cell):
        return "fill in that route, and run this again with --routes FILE"
    place = _own_line(cell)
    if cell.load and not (place or cell.search) and (cell.load.other_ports or cell.load.failures):
        return "check that the URL of --load is one that the service answers"
    start = f"start from {place}, and " if place else ""
    if any(leak.is_own and own_frame(leak.stack) == place for leak in Leak.faults_among(cell.findings)):
        return f"{start}keep only what you need, or close or end each one. Then run this again"
    if cell.id == "doctor" and not cell.search:
        return f"{start}run `tlslab doctor SCRIPT`, or a command with --load, to search for a fix"
    if cell.stage:
        return f"{start}run this again with a change of your own"
    return f"{start}test an idea of your own with --try PIN or --try FILE"


def _own_line(cell: CellResult) -> Frame | None:
    stacks = [cell.cause.stack if cell.cause else [], cell.error_stack, *cell.hang_stacks]
    stacks += [found.stack for found in findings.faults(cell)]
    return next(filter(None, map(own_frame, stacks)), None)


def _without_a_fault(cell: CellResult) -> str:
    if outcome.is_attached(cell):
        return "watch it again while it is slow, with --load URL or a longer --timeout"
    if has_unobserved(cell.findings):
        return "give the lab the script of the unobserved process itself"
    if cell.verdict != Verdict.INCONCLUSIVE and cell.settings.inject:
        return "see what else it survives, with --inject all"
    if cell.verdict != Verdict.INCONCLUSIVE:
        return "if you see the fault elsewhere, run this with that load and that --server"
    if cell.server.requests:
        return "run this again with a longer --timeout"
    if cell.load:
        return f"have {'the driver' if cell.load.driver else '--load'} ask for work that calls another host"
    return "have a request reach the lab's server, by TLSLAB_URL or --network lab"
