"""Recognises waiting that the user's own code or settings decide: locks, queues, limits, sleeps and loops."""

from tlslab.analysis import sites
from tlslab.analysis.awaited import Awaited
from tlslab.analysis.error_identity import is_timeout
from tlslab.analysis.faults import faults_of, waits_of
from tlslab.analysis.findings.blocking import GREEN, Blocking
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.wait_chains import at_the_hang, blocker_of, waits_only_on_own_code
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.triage.stacks import below_own, is_in_a_library
from tlslab.results.model import Finding, own_frame

_SO = "so no package is suspected."


def of_slow_run(context: FaultContext) -> str:
    result = context.result
    if waits := waits_of(result).values():
        clauses = [_whose(wait) for wait in waits]
        return f"{clauses[0]}, {_SO}" if all(clauses) else ""
    if not any(fault.kind == "slow" for fault in faults_of(result)):
        return ""
    return (
        "No wait in a library was seen to keep the requests apart. No release makes code concurrent that "
        "sends its requests one after another."
    )


def _whose(wait: Finding) -> str:
    """Say how the wait is the user's own, or return "" if a library may wait so on its own account."""
    line = own_frame(wait.stack)
    if isinstance(wait, Queueing):
        if line and not is_in_a_library(wait.stack):
            return f"The queue at {line} is at a lock, a pool or a limit of your own"
        return f"The queue at {sites.line_of(wait.stack)} comes from a limit" if _has_a_limit(wait) else ""
    if not (line and isinstance(wait, Blocking)):
        return ""
    below = below_own(wait.stack)
    if not below:
        return f"Your own code makes the call that blocks, at {line}"
    is_awaited = any(getattr(frame, "coroutine", False) for frame in below)
    if wait.scheduler not in GREEN and getattr(line, "coroutine", False) and not is_awaited:
        return f"Your own coroutine makes a synchronous call, at {line}"
    return ""


def _has_a_limit(queue: Queueing) -> bool:
    """Check for a number that can be set. A semaphore of one inside a library is that library's lock."""
    return bool(queue.setting) and not (queue.value == 1 and queue.owner.endswith("Semaphore"))


def of_timeout(context: FaultContext) -> str:
    """Explain a timeout behind the user's blocking call, in a moving queue, or in a requested delay."""
    result = context.result
    if not is_timeout(result.inner_error) or any(wait.cancelled for wait in result.awaited):
        return ""
    if (blocked := blocker_of(result)) and (clause := _whose(blocked[0])):
        return f"{clause}, {_SO}"
    if waits := waits_of(result).values():
        are_moving = all(isinstance(wait, Queueing) and wait.held for wait in waits)
        return of_slow_run(context) if are_moving else ""
    if any(span.delayed and not span.answered for span in result.server.spans):
        return f"The client's timeout ran out while the server delayed an answer, as it was asked to, {_SO}"
    return ""


def of_hang(result: Judgement) -> str:
    waits = [wait for wait in at_the_hang(result) if wait.kind != "join"]
    if result.error or not waits or result.server.answered < result.server.requests:
        return ""
    if all(_sleeps_before_a_retry(wait, result) for wait in waits):
        return f"The client sleeps before a retry, for as long as the server and its settings say, {_SO}"
    # A lock that was made before a patch, or a patched one, can hang through no fault of the code.
    may_be_the_patch = result.timeline and any(wait.kind != "sleep" for wait in waits)
    if may_be_the_patch or not waits_only_on_own_code(result):
        return ""
    return f"Your own code waits at {own_frame(waits[0].stack)}, and no call was inside a client, {_SO}"


def _sleeps_before_a_retry(wait: Awaited, result: Judgement) -> bool:
    retries = any("retr" in (one.file + one.function).lower() for one in below_own(wait.stack))
    return wait.is_for_retry_after or (wait.kind == "sleep" and retries and bool(result.server.answered))
