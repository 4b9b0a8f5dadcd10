"""The two paragraphs of a diagnosis: what is wrong, and how far the lab got. Each rests on an observation."""

from tlslab.analysis.findings.untested import has_unobserved
from tlslab.analysis.typed_finding import OverlapFinding
from tlslab.base.text import plural
from tlslab.reports import findings, fixes, format, outcome
from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN, SLOW, CellResult, Verdict

_MOST_NEXT = 3


def is_diagnosed(cell: CellResult) -> bool:
    """Check whether the cell was examined, and not merely run."""
    was_examined = cell.timeline is not None or cell.fixes or cell.search or outcome.is_attached(cell)
    return cell.role == "subject" and bool(was_examined or findings.faults(cell))


def opening(cell: CellResult) -> str:
    """Return the verdict, the worst finding, the fault's rate, advice for the server and the first fix."""
    if cell.verdict in NOT_RUN:
        return outcome.sentence(cell)
    fix = fixes.best(cell)
    remedies = [fixes.advice(cell), fixes.sentence(fix, cell) if fix else ""]
    return " ".join(filter(None, [*_fault(cell), *_caveats(cell), _rate(cell), *remedies]))


def _fault(cell: CellResult) -> list[str]:
    verdict = outcome.sentence(cell)
    found = findings.faults(cell)
    if cell.verdict in BROKEN:
        found = [one for one in found if one.adds_to_failure(cell)]
    if not found:
        return [verdict]
    if cell.verdict in (Verdict.ERROR, Verdict.CRASH) and found[0].ONLY_SLOWS:
        return [verdict, f"Also seen: {found[0].text}"]
    worst = [found[0].text, found[0].background(cell)]
    names_workers = isinstance(found[0], OverlapFinding) and found[0].serial_workers
    verdict_says_most = cell.verdict in (*BROKEN, Verdict.SERIAL) and not names_workers
    return [verdict, *worst] if verdict_says_most else [*worst, verdict]


def _caveats(cell: CellResult) -> list[str]:
    """Return what limits the verdict. The findings have the detail."""
    said = []
    if cell.verdict in BROKEN and cell.server.refused:
        limits = ", or ".join(cell.server.refused)
        said.append(f"The cause may be a limit of the lab, whose server does not take {limits}.")
    if has_unobserved(cell.findings):
        said.append("A Python process sent requests unobserved, so its faults could not be seen.")
    return said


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
    delay = f", with a delay of {rate.delay:g} s" if rate and differs else ""
    return f"The fault comes and goes: it showed in {failures} of {runs} unchanged runs{delay}."


def closing(cell: CellResult) -> str:
    """Return what was checked or tried, why that ended, and how to go further."""
    if cell.verdict in NOT_RUN:
        return ""
    if outcome.is_attached(cell):
        is_clear = cell.verdict == Verdict.OK and not findings.faults(cell)
        return "No line was seen to hold a hub or an event loop in that time." if is_clear else ""
    if cell.verdict in BROKEN + SLOW or findings.faults(cell) or cell.fixes:
        return " ".join(filter(None, [_tried(cell), _search(cell), *_problems(cell)]))
    return _checked(cell)


def _checked(cell: CellResult) -> str:
    if cell.timeline is None or not outcome.has_probe(cell):
        return (
            "No run of it was watched from inside, so blocking, queueing and repeated set-up went untested."
        )
    queues = "queues at locks and pools, " if cell.attempts is not None else ""
    scope = "this run" if cell.verdict in HEALTHY else "the part that ran"
    if has_unobserved(cell.findings):
        scope = "the processes that it observed"
    return (
        f"The lab looked for errors, blocking calls, {queues}repeated CA loads and discarded connections, "
        f"and found no fault in {scope}."
    )


def _tried(cell: CellResult) -> str:
    if best := fixes.best(cell):
        return "No safe fix was found." if fixes.is_unsafe(best) else ""
    outcomes = [fix.outcome for fix in cell.fixes]
    untried = outcomes.count(fixes.NOT_TRIED)
    if tried := len(outcomes) - untried:
        helped = f", of which {outcomes.count('helped')} helped" if "helped" in outcomes else ""
        more = f", and left {untried} more untried" if untried else ""
        return f"No fix was proven. The lab tried {plural(tried, 'change')}{helped}{more}.{_harm(cell)}"
    if untried:
        return f"No fix was proven: the lab had {plural(untried, 'change')} in view, and tried none."
    is_fixable = cell.verdict in BROKEN + SLOW or any(one.IS_FIXABLE for one in findings.faults(cell))
    if cell.id == "doctor" and is_fixable and not cell.search:
        return "No change was tried, so no fix is proven. `tlslab doctor SCRIPT` searches for one."
    return "No change was tried, so no fix is proven."


def _harm(cell: CellResult) -> str:
    fix = next((fix for fix in cell.fixes if fix.outcome == fixes.CHANGED), None)
    return (
        f' "{fix.name}" removed the fault, but changes behaviour: {format.full_stop(fix.detail)}'
        if fix
        else ""
    )


def _problems(cell: CellResult) -> list[str]:
    if not cell.search:
        return []
    if cell.search.ended == "side-effects":
        return cell.search.problems
    return [format.as_sentence(format.first_line(why)) for why in cell.search.problems]


def _search(cell: CellResult) -> str:
    if not (search := cell.search):
        return ""
    following = f" Next would have been: {'; '.join(search.next[:_MOST_NEXT])}." if search.next else ""
    if search.ended == "budget":
        budget = f" of {search.budget:g} s" if search.budget else ""
        return f"The search stopped at its budget{budget}; a larger --budget lets it go on.{following}"
    if search.ended == "interrupted":
        return f"The search was interrupted.{following}"
    if search.ended == "off" and search.budget == 0:
        return f"With --budget 0, there was no search beyond the listed remedies.{following}"
    if search.ended == "exhausted" and not (fixes.best(cell) or search.problems):
        further = " no further change" if cell.fixes else " no change"
        return f"The evidence suggests{further}. To test an idea of your own, pass --try PIN or --try FILE."
    return ""
