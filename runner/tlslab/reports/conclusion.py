"""The two paragraphs of a diagnosis: what is wrong, and how far the lab got. Each rests on an observation."""

from tlslab.analysis.error_identity import error_type, is_timeout
from tlslab.analysis.findings import obstacle_of
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.findings.untested import has_unobserved
from tlslab.analysis.growth import LEAST_REQUESTS
from tlslab.analysis.typed_finding import OverlapFinding, TypedFinding
from tlslab.base.text import plural
from tlslab.reports import findings, fixes, format, injection, next_step, outcome
from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN, SLOW, CellResult, Verdict

_MOST_NEXT = 3
_TELLING_LENGTH = 12
_QUOTED_LENGTH = 60
_UNKNOWN = "The lab does not know why."


def is_diagnosed(cell: CellResult) -> bool:
    """Check whether the cell was examined, and not merely run."""
    was_examined = cell.timeline is not None or cell.fixes or cell.search or outcome.is_attached(cell)
    return cell.role == "subject" and bool(was_examined or findings.faults(cell))


def opening(cell: CellResult, is_final: bool = True) -> str:
    """Return the verdict, the cause, what limits them, advice for the server and the first fix."""
    if cell.verdict in NOT_RUN:
        return outcome.sentence(cell)
    fault = [verdict(cell), cause(cell) if is_final else known_cause(cell)]
    fix = fixes.best(cell)
    remedies = [fixes.advice(cell), fixes.sentence(fix, cell) if fix else ""]
    ordered = fault[::-1] if _finding_comes_first(cell) else fault
    return " ".join(filter(None, [*ordered, *caveats(cell), *remedies]))


def verdict(cell: CellResult) -> str:
    """Return the verdict's sentence. It has only the type of an error that the cause quotes."""
    if cell.cause and cell.error_stack and quotes_the_error(cell.cause.text, cell):
        cell = cell.model_copy(update={"error": error_type(cell.error)})
    return outcome.sentence(cell)


def quotes_the_error(text: str, cell: CellResult) -> bool:
    """Check for the start of the error's message. A very short one counts only after its type."""
    kind, colon, message = format.first_line(cell.error or "").rstrip(".").partition(": ")
    is_short = len(message) < _TELLING_LENGTH
    return (kind.rpartition(".")[2] + colon + message if is_short else message[:_QUOTED_LENGTH]) in text


def cause(cell: CellResult) -> str:
    """Return why the run has its fault, or that the lab does not know."""
    if known := known_cause(cell):
        return known
    return _UNKNOWN if cell.verdict in BROKEN + SLOW and _was_cause_sought(cell) else ""


def known_cause(cell: CellResult) -> str:
    if cell.cause:
        return cell.cause.text
    if not (worst := _leading_finding(cell)):
        return ""
    if cell.verdict in (Verdict.ERROR, Verdict.CRASH) and worst.ONLY_SLOWS:
        return f"Also seen: {worst.text}"
    return f"{worst.text} {worst.background(cell)}".rstrip()


def cause_since(earlier: CellResult | None, cell: CellResult) -> str:
    """Return what is left to say of the cause, once that of an earlier state of the cell has been said."""
    return cause(cell).removeprefix(known_cause(earlier) if earlier else "").strip()


def _was_cause_sought(cell: CellResult) -> bool:
    """False for a file from before causes, and for a process that was only sampled."""
    return "cause" in cell.model_fields_set and not outcome.is_attached(cell)


def _leading_finding(cell: CellResult) -> TypedFinding | None:
    """Return the finding that stands in for a cause. After a failure, one does only if none was sought."""
    found = findings.faults(cell)
    if cell.verdict in BROKEN:
        found = [one for one in found if one.adds_to_failure(cell) and not _was_cause_sought(cell)]
    return next(iter(found), None)


def _finding_comes_first(cell: CellResult) -> bool:
    if _was_cause_sought(cell) or not (worst := _leading_finding(cell)):
        return False
    names_workers = isinstance(worst, OverlapFinding) and bool(worst.serial_workers)
    return names_workers or cell.verdict not in (*BROKEN, Verdict.SERIAL)


def caveats(cell: CellResult) -> list[str]:
    """Return what limits the verdict. The findings have the detail."""
    said = []
    if cell.verdict in BROKEN and cell.server.refused:
        limits = ", or ".join(cell.server.refused)
        said.append(f"The cause may be a limit of the lab, whose server does not take {limits}.")
    if has_unobserved(cell.findings):
        said.append("A Python process sent requests unobserved, so its faults could not be seen.")
    return [*said, *filter(None, [_leaks(cell), _rate(cell)])]


def _leaks(cell: CellResult) -> str:
    """Say whether a soaked run that shows no leak was judged for one."""
    if not cell.settings.soak or Leak.among(cell.findings):
        return ""
    if cell.leaks_judged:
        return "The lab looked for leaks, and found none."
    if cell.verdict in BROKEN:
        return "Leaks went untested, since the run failed."
    if cell.timeline is None:
        return "Leaks went untested: no run was watched from inside."
    return f"Leaks went untested: no one process finished {LEAST_REQUESTS} requests to other hosts."


def _rate(cell: CellResult) -> str:
    if rate := cell.rate:
        runs, failures = rate.runs, rate.failures
    elif cell.verdict in BROKEN:
        runs, failures = len(cell.samples), sum(sample.verdict == cell.verdict for sample in cell.samples)
    else:
        return ""
    if not 0 < failures < runs:
        return ""
    differs = rate and cell.server.delayed and rate.delay not in (None, cell.settings.delay)
    if rate and differs and is_timeout(cell.error):  # it may come every time at the delay that was asked for
        return f"With a shorter delay of {rate.delay:g} s, the timeout ran out in {failures} of {runs} runs."
    delay = f", with a delay of {rate.delay:g} s" if rate and differs else ""
    return f"The fault comes and goes: it showed in {failures} of {runs} unchanged runs{delay}."


def closing(cell: CellResult) -> str:
    """Return what was checked or tried, why that ended, and the next step."""
    return " ".join(filter(None, [effort(cell), *problems(cell), next_step.sentence(cell)]))


def effort(cell: CellResult) -> str:
    """Return what was checked or tried, and why that ended."""
    if cell.verdict in NOT_RUN:
        return ""
    if outcome.is_attached(cell):
        is_clear = cell.verdict == Verdict.OK and not findings.faults(cell)
        return "No line was seen to hold a hub or an event loop in that time." if is_clear else ""
    if not cell.fixes and (obstacle := obstacle_of(cell.verdict, cell.findings)):
        return obstacle.reason
    if cell.verdict in BROKEN + SLOW or findings.faults(cell) or cell.fixes:
        return " ".join(filter(None, [_tried(cell), _search(cell), _harm(cell)]))
    return _checked(cell)


def _checked(cell: CellResult) -> str:
    if injection.fails_requests(cell) and cell.verdict in HEALTHY:
        return (
            "A request that fails because of the injection is no fault. The lab moved the client's clock "
            "past its waits, and none of the calls that it tested waits without end."
        )
    if cell.timeline is None or not outcome.has_probe(cell):
        return (
            "No run of it was watched from inside, so blocking, queueing and repeated set-up went untested."
        )
    queues = "queues at locks and pools, " if cell.attempts is not None else ""
    scope = "this run" if cell.verdict in HEALTHY else "the part that ran"
    if has_unobserved(cell.findings):
        scope = "the processes that it observed"
    leaks = "leaks, " if cell.leaks_judged and not cell.settings.soak else ""
    return (
        f"The lab looked for errors, blocking calls, {queues}{leaks}repeated CA loads and discarded "
        f"connections, and found no fault in {scope}."
    )


def _tried(cell: CellResult) -> str:
    if best := fixes.best(cell):
        return "No safe fix was found." if fixes.is_unsafe(best) else ""
    outcomes = [fix.outcome for fix in cell.fixes]
    untried = outcomes.count(fixes.NOT_TRIED)
    if tried := len(outcomes) - untried:
        helped = f", of which {outcomes.count('helped')} helped" if "helped" in outcomes else ""
        more = f", and left {untried} more untried" if untried else ""
        return f"No fix was proven. The lab tried {plural(tried, 'change')}{helped}{more}."
    if untried:
        return f"No fix was proven: the lab had {plural(untried, 'change')} in view, and tried none."
    return "No change was tried, so no fix is proven."


def _harm(cell: CellResult) -> str:
    """Say what spoke against a change, so that the user does not make it by hand."""
    if fixes.best(cell):
        return ""
    if fix := next((fix for fix in cell.fixes if fix.outcome == fixes.CHANGED), None):
        return f'"{fix.name}" removed the fault, but changes behaviour: {format.full_stop(fix.detail)}'
    failed = [fix for fix in cell.fixes if fix.verdict == Verdict.ERROR and fix.detail]
    if failed and cell.verdict not in BROKEN and findings.faults(cell):
        return f'"{failed[0].name}" made it fail: {format.full_stop(format.first_line(failed[0].detail))}'
    return ""


def problems(cell: CellResult) -> list[str]:
    """Return why some kinds of change could not be tried."""
    if not cell.search:
        return []
    if cell.search.ended == "side-effects":
        return cell.search.problems
    return [format.as_sentence(format.first_line(why)) for why in cell.search.problems]


def _search(cell: CellResult) -> str:
    if not (search := cell.search):
        return ""
    is_cured = any(fix.worked and not fixes.is_unsafe(fix) for fix in cell.fixes)
    reason = format.as_sentence(search.reason) if search.reason and not is_cured else ""
    following = f"Still to try: {'; '.join(search.next[:_MOST_NEXT])}." if search.next else ""
    if search.ended == "budget":
        ending = f"The search stopped at its budget{f' of {search.budget:g} s' if search.budget else ''}."
    elif search.ended == "interrupted":
        ending = "The search was interrupted."
    elif search.ended == "off" and search.budget == 0:
        ending = "With --budget 0, there was no search beyond the listed remedies."
    elif search.ended == "exhausted" and not (reason or fixes.best(cell) or search.problems):
        return f"The evidence suggests no {'further ' if cell.fixes else ''}change."
    else:
        return reason
    return " ".join(filter(None, [reason, ending, following]))
