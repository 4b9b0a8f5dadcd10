"""The faults that a run shows, each as a test that can be put to another run."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from tlslab.analysis import awaited, failure, findings, injected_faults, sites
from tlslab.analysis.error_identity import error_type, steady_text
from tlslab.analysis.findings import shared_object
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.foreign_loop import foreign_loop_in
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.typed_finding import CostFinding, OverlapFinding
from tlslab.results.model import BROKEN, SLOW, Finding, Verdict, own_frame

CLEAR_SAVING = 0.75
"""A cost is cured when its count falls to this share."""

MINOR = 0.25
"""Beside another, a wait or a cost of this share is no fault. A busy machine adds short waits to any run."""


@dataclass(frozen=True, eq=False)
class Fault:
    kind: str
    """"failure", "slow", or a kind of finding."""
    is_in: Callable[[Judgement], bool]
    gone: Callable[[Judgement], str]
    """Says what a run without the fault showed."""
    needs_watchers: bool = False
    seconds: float = 0
    """The time that its finding says it took."""


def signature(result: Judgement) -> Hashable:
    """Return a key that is equal for two runs that failed alike."""
    if found := foreign_loop_in(result):  # which of its errors comes first is a race
        return result.verdict, "another loop", getattr(own_frame(found.used), "code", None)
    return result.verdict, steady_text(result.error)


def place_of(finding: Finding) -> tuple[str, ...]:
    """Identify a finding by its line's text, which an edit further up does not move."""
    frame = sites.line_of(finding.stack)
    return (finding.kind, frame.file, frame.code) if frame else (finding.kind,)


def waits_of(result: Judgement) -> dict[tuple[str, ...], Finding]:
    """Return the longest wait at each place, the longest first."""
    waits: dict[tuple[str, ...], Finding] = {}
    for found in sorted(findings.typed(result.findings), key=lambda found: -(found.seconds or 0)):
        if found.needs_fix and not isinstance(found, CostFinding):
            waits.setdefault(place_of(found), found)
    return waits


def is_minor(wait: Finding, beside: Finding) -> bool:
    """Check for a far shorter wait of another kind, or in another call. Any other is the same fault."""
    here, there = ([found.kind, *(at.function for at in found.stack[-1:])] for found in (wait, beside))
    return here != there and wait.seconds is not None and wait.seconds < MINOR * (beside.seconds or 0)


def with_close_look(timed: Judgement, look: Judgement) -> Judgement:
    """Return a timed result with what the watchers saw in other runs of the same cell."""
    own = [found for found in findings.typed(timed.findings) if not found.WATCHERS]
    watched = [found for found in findings.typed(look.findings) if found.WATCHERS]
    watched += shared_object.from_another_run(timed, look)
    return timed.but(
        timeline=look.timeline,
        unpatched=look.unpatched,
        stale=look.stale,
        modules=look.modules,
        lines_run=look.lines_run,
        makings=look.makings,
        activity=look.activity,
        leaks_judged=look.leaks_judged,
        failure=failure.joined(timed.failure, look.failure),
        awaited=awaited.joined(timed.awaited, look.awaited),
        reached=sorted({*timed.reached, *look.reached}),
        findings=findings.worst_first([*own, *watched]),
    )


def faults_of(result: Judgement) -> list[Fault]:
    """Return the faults of the worst class only: the cost of a script that fails is not the question."""
    if injected := injected_faults.found_in(result):
        return [_injected(found, result) for found in injected]
    if result.verdict in BROKEN:
        return [Fault("failure", partial(fails_alike, result), _without_failure)]
    waits = [_wait(place, finding) for place, finding in waits_of(result).items()]
    costs = list({found.kind: found for found in reversed(findings.costs(result.findings))}.values())[::-1]
    is_slow = result.verdict in SLOW and not (waits and _is_at_a_servers_limit(result))
    if leading_leak(result):
        waits, is_slow = [], False
    if is_slow and not (costs and _is_serial_by_design(result)):
        return [Fault("slow", partial(_is_still_slow, result), lambda _: "the requests overlapped"), *waits]
    least = MINOR * max((found.share or 0 for found in costs), default=0)
    return waits or [_cost(found, result) for found in costs if found.share is None or found.share >= least]


def leading_leak(result: Judgement) -> Leak | None:
    """Return the leak that is the run's fault. A failure comes first, and so does a wait unless soaked."""
    has_worse = waits_of(result) or (result.verdict in SLOW and result.settings.overlap)
    has_failed = result.verdict in BROKEN or injected_faults.found_in(result)
    is_first = not has_failed and (result.settings.soak or not has_worse)
    return next(iter(Leak.faults_among(result.findings)), None) if is_first else None


def _is_still_slow(result: Judgement, other: Judgement) -> bool:
    """Check for a slow verdict, unless the peak rose as far as the server lets any change take it."""
    has_risen = other.server.peak_in_flight > result.server.peak_in_flight
    return other.verdict in SLOW and not (has_risen and _is_at_a_servers_limit(other))


def _is_at_a_servers_limit(result: Judgement) -> bool:
    limits = (one for one in findings.typed(result.findings) if isinstance(one, OverlapFinding))
    return any(isinstance(one, Obstacle) and one.advice for one in limits)


def fails_alike(result: Judgement, other: Judgement) -> bool:
    return signature(other) == signature(result) or shared_object.is_the_same_race(result, other)


def _is_serial_by_design(result: Judgement) -> bool:
    """Check that nothing shows the requests were meant to overlap, as in a plain loop."""
    has_greenlets = not {"gevent", "eventlet"}.isdisjoint(result.modules)
    is_meant_to = result.settings.overlap or result.load or has_greenlets or waits_of(result)
    return result.verdict == Verdict.SERIAL and not is_meant_to


def _without_failure(result: Judgement) -> str:
    if result.verdict == Verdict.ERROR and result.error_source == "request":
        return f"it caught its {error_type(result.error)} and ended"
    if result.verdict == Verdict.ERROR:
        return f"the script's own timeout ended it with {error_type(result.error)}"
    return "it ran without a failure"


def _injected(finding: Finding, result: Judgement) -> Fault:
    is_in = partial(injected_faults.is_still_in, finding, result)
    return Fault(finding.kind, is_in, partial(injected_faults.improvement, finding))


def _wait(place: tuple[str, ...], finding: Finding) -> Fault:
    where = sites.line_of(finding.stack) or "that place"

    def is_in(other: Judgement) -> bool:
        left = waits_of(other).get(place)
        return bool(left and not is_minor(left, finding))

    def gone(other: Judgement) -> str:
        if left := waits_of(other).get(place):
            was, now = finding.seconds or 0, left.seconds or 0
            return f"{finding.kind} at {where} fell from {was:.2f} s to {now:.2f} s"
        return f"there was no {finding.kind} at {where}"

    return Fault(finding.kind, is_in, gone, needs_watchers=True, seconds=finding.seconds or 0)


def _cost(finding: CostFinding, result: Judgement) -> Fault:
    before = finding.count_in(result)

    def gone(other: Judgement) -> str:
        if isinstance(finding, Leak):
            return "nothing grew with the requests"
        return f"{finding.NOUN} fell from {before} to {finding.count_in(other)}"

    return Fault(
        finding.kind,
        lambda other: finding.count_in(other) > CLEAR_SAVING * before,
        gone,
        needs_watchers=finding.COUNT_NEEDS_WATCHERS,
        seconds=finding.seconds or 0,
    )
