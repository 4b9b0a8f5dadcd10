"""What a service did with its load, and which of its errors explains a bad answer."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median, mode

from tlslab.analysis import tracebacks
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.judgement import Judgement
from tlslab.execution.driver import DriverEnd
from tlslab.execution.events import Error, Stacks, Work
from tlslab.execution.observation import Observation
from tlslab.execution.service import (
    Answer,
    EarlyError,
    Listens,
    ListensElsewhere,
    LoadStart,
    LoggedError,
    Soaked,
)
from tlslab.results.model import Driver, LoadResult, own_frame
from tlslab.spec.cell import Load
from tlslab.spec.load_url import place_of

SOURCE = "service"
UNANSWERED = "no answer"
_KEPT_OUTPUT = 4000
_REFUSAL = re.compile(r"\b(400|431|500)\b")  # the statuses with which the lab's server refuses


def load_of(load: Load, seen: Observation) -> LoadResult | None:
    if not load.is_service:
        return None
    answers = Counter(str(answer.status or answer.failure) for answer in seen.of(Answer))
    end = next((one for one in seen.of(DriverEnd) if one.status), seen.first(DriverEnd))
    waits = end.waits if end else [one.seconds for one in seen.of(Answer) if one.status and one.seconds]
    allowed = (value for one in seen.of(Answer)[:1] for name, value in one.headers if name == "allow")
    if load.url and seen.first(LoadStart):
        answers += Counter({UNANSWERED: (load.count or 0) * len(seen.of(LoadStart)) - answers.total()})
    listened = bool(seen.first(Listens) or answers)
    elsewhere = [] if listened else seen.of(ListensElsewhere)[-1:]
    times, soaked = [work.seconds for work in seen.of(Work) if not work.name], seen.first(Soaked)
    return LoadResult(
        url=load.url or "",
        method=load.request.method,
        driver=_driver(end) if end else Driver() if load.drive else None,
        median_latency=round(median(waits), 4) if waits else None,
        worst_latency=round(max(waits), 4) if waits else None,
        allowed=re.findall(r"\b[A-Z]{3,9}\b", " ".join(allowed))[:10],
        listened=listened,
        other_ports=[port for event in elsewhere for port in event.ports],
        answers=dict(answers.most_common()),
        seconds=round(sum(times[-2:] if soaked else times[-1:]), 4) if times else None,
        rounds=soaked.rounds if soaked else 1,
    )


def _driver(end: DriverEnd) -> Driver:
    return Driver(
        status=end.status,
        output=end.output[-_KEPT_OUTPUT:],
        ports=list(end.ports),
        requests=len(end.waits),
        most_at_once=end.most_at_once,
    )


def complaint(load: LoadResult) -> str | None:
    """Say what went wrong with the load, without the counts, which differ from run to run."""
    if load.driver and load.driver.status is None:
        return "the service ended before its driver did"
    if load.driver:
        return "the driver failed" if load.driver.status else None
    if not load.listened:
        return f"the service never listened on {place_of(load.url)}"
    if not load.answers:
        return "the service ended before it got its load"
    if not load.failures:
        return None
    worst = next(iter(load.failures))
    if worst.isdigit():
        return f"the service answered with status {worst}"
    return "the service gave no answer" + ("" if worst == UNANSWERED else f": {worst}")


def cause(seen: Observation) -> Error | None:
    """Return the service's own error: one that it logged, that nobody caught, or that it printed."""
    errors, early = seen.of(Error), seen.of(EarlyError)
    printed = [Error(source=SOURCE, text=text, stack=stack) for text, stack in tracebacks.printed(seen)]
    kinds: list[Sequence[Error]] = [
        seen.of(LoggedError),
        [error for error in errors if error.source != "request"],
        # Without its load, a service has most likely ended with what it printed last.
        errors if seen.first(LoadStart) else [],
        [error for error in printed if not _is_among(error, early)],
        errors,
        early if not seen.stopped else [],
    ]
    # A master's own complaint, that a worker has failed, has no frame of the user's.
    own = [[error for error in kind if own_frame(error.stack)] for kind in kinds]
    found = next(filter(None, [*own, *kinds]), None)
    if not found:
        return None
    commonest = mode(error_type(error.text) for error in found)
    return next(error for error in found if error_type(error.text) == commonest)


def _is_among(error: Error, others: Sequence[Error]) -> bool:
    return any(other.stack[-1:] == error.stack[-1:] for other in others)


def is_idle(seen: Observation) -> bool:
    """Check whether, at its timeout, a command had no request open and was nowhere in the user's code."""
    stacks = [stack for dump in seen.of(Stacks) for stack in dump.stacks]
    is_answered = seen.ledger.answered == seen.ledger.requests
    return seen.timed_out and is_answered and bool(stacks) and not any(map(own_frame, stacks))


def is_misdirected(result: Judgement) -> bool:
    """Check for what no fix cures: a load at the wrong URL or with no login, or a limit of the server."""
    if result.server.refused and _REFUSAL.search(result.error or ""):
        return True
    is_elsewhere = bool(result.load and result.load.other_ports) and not result.error_stack
    return is_elsewhere or is_turned_away(result)


def is_taken_once(load: LoadResult) -> bool:
    """Check for equal requests of which the service took one, and refused the others as repeats."""
    taken = sum(load.answers.values()) - sum(load.failures.values())
    return load.method != "GET" and taken == 1 and set(load.failures) in ({"400"}, {"409"}, {"422"})


def is_turned_away(result: Judgement) -> bool:
    """Check for a load that the service would not take, or a driver that failed before the service worked."""
    if not (load := result.load):
        return False
    has_done_nothing = not (result.error_stack or result.server.requests)
    if load.driver:
        return bool(load.driver.status) and has_done_nothing and not result.attempts
    if is_taken_once(load) and not result.error_stack:
        return True
    statuses = set(load.failures or load.answers)
    # A service may ask another host about a token, or log why it is bad. Both together may be a fault.
    if statuses and statuses == set(load.answers) <= {"401", "405"}:
        return not (result.error_stack and result.attempts)
    return bool(statuses) and all(name.startswith(("3", "4")) for name in statuses) and has_done_nothing
