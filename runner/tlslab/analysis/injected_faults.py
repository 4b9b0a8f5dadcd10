"""The findings that only an injection brings out. Such a finding is the run's fault, and not its hang."""

from tlslab.analysis import sites
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.stuck_calls import HOUR
from tlslab.results.model import Finding, InjectedWait, Verdict
from tlslab.spec.injections import rounded

_ALIKE = 0.8


def found_in(result: Judgement) -> list[NoDeadline | NoRecovery]:
    return [*NoDeadline.faults_among(result.findings), *NoRecovery.faults_among(result.findings)]


def has_unfired_timer(result: Judgement) -> bool:
    """Check for a deadline that was set, and could not fire because the hub was blocked."""
    return any(one.unfired is not None for one in NoDeadline.faults_among(result.findings))


def given_up(result: Judgement) -> list[InjectedWait]:
    """Return the waits that the client ended by itself."""
    injected = result.server.injected
    return [wait for wait in injected.waits if wait.gave_up] if injected else []


def misses_its_answer(result: Judgement) -> bool:
    """Check that the script gave up on a request, and then failed at the None that it got in its place."""
    is_of_none = error_type(result.error) in ("AttributeError", "TypeError") and "'NoneType'" in str(
        result.error
    )
    return result.verdict == Verdict.ERROR and is_of_none and bool(given_up(result))


def is_still_in(finding: Finding, before: Judgement, after: Judgement) -> bool:
    """Check whether a changed run has the finding at the same call.

    An edit rewrites or moves the line, and two calls may read alike. So any line of the same function is the
    same call, unless the run got further.
    """
    was = sites.line_of(finding.stack)
    for now in (sites.line_of(one.stack) for one in found_in(after) if one.kind == finding.kind):
        if was is None or now is None or finding.kind == NoRecovery.KIND:
            return True
        is_unmoved = (was.line, was.code) == (now.line, now.code)
        if (was.file, was.function) == (now.file, now.function) and (
            is_unmoved or not got_further(before, after)
        ):
            return True
    return False


def got_further(before: Judgement, after: Judgement) -> bool:
    """Check that more requests came to an end, by an answer or by the client's own deadline."""
    was, now = (run.server.answered + len(given_up(run)) for run in (before, after))
    return now > was


def improvement(finding: Finding, after: Judgement) -> str:
    """Say what a run without the finding showed."""
    if finding.kind == NoRecovery.KIND:
        is_partial = getattr(finding, "partial", False)
        return "the pool kept its slots" if is_partial else "requests reached the server after it had healed"
    call = f"the call at {line}" if (line := sites.line_of(finding.stack)) else "the call"
    if misses_its_answer(after):
        return f"{call} gave up, and the script then failed at the None in place of its answer"
    if any(one.how == "retry-after" for one in NoDeadline.among([finding])):
        return f"{call} slept less than the server asked{', if still over an hour' * _is_asleep(after)}"
    waits = [wait.seconds for wait in given_up(after)]
    if waits and min(waits) > _ALIKE * max(waits):  # else other calls have deadlines of their own
        return f"{call} gave up after {rounded(max(waits))}"
    return f"{call} no longer waited without end"


def _is_asleep(result: Judgement) -> bool:
    injected = result.server.injected
    return bool(injected and injected.silent >= HOUR)
