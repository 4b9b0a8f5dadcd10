"""The findings that only an injection brings out. Such a finding is the run's fault, and not its hang."""

from tlslab.analysis import findings, sites
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import TypedFinding
from tlslab.results.model import Finding, InjectedWait

NO_DEADLINE, NO_RECOVERY = "no-deadline", "no-recovery"


def found_in(result: Judgement, *kinds: str) -> list[TypedFinding]:
    """Return those that are no remarks, of these kinds or of any."""
    named = (one for one in result.findings if one.kind in (kinds or (NO_DEADLINE, NO_RECOVERY)))
    return [one for one in findings.typed(named) if not one.remark]


def has_unfired_timer(result: Judgement) -> bool:
    """Check for a deadline that was set, and could not fire because the hub was blocked."""
    return any(one.figures.get("unfired") for one in found_in(result, NO_DEADLINE))


def given_up(result: Judgement) -> list[InjectedWait]:
    """Return the waits that the client ended by itself."""
    injected = result.server.injected
    return [wait for wait in injected.waits if wait.gave_up] if injected else []


def is_still_in(finding: Finding, before: Judgement, after: Judgement) -> bool:
    """Check whether a changed run has the finding at the same call.

    An edit rewrites or moves the line, and two calls may read alike. So any line of the same function is the
    same call, unless the run got further.
    """
    was = sites.line_of(finding.stack)
    for now in (sites.line_of(one.stack) for one in found_in(after, finding.kind)):
        if was is None or now is None or finding.kind == NO_RECOVERY:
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
    if finding.kind == NO_RECOVERY:
        is_partial = getattr(finding, "partial", False)
        return "the pool kept its slots" if is_partial else "requests reached the server after it had healed"
    call = f"the call at {line}" if (line := sites.line_of(finding.stack)) else "the call"
    if waits := given_up(after):
        return f"{call} gave up after {max(wait.seconds for wait in waits):.0f} s"
    return f"{call} no longer waited without end"
