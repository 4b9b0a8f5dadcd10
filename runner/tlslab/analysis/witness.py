"""Checks that a run improved in more than its findings, which also go when the probe can no longer see."""

from collections.abc import Sequence

from tlslab.analysis.faults import CLEAR_SAVING, Fault
from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.findings.connections import Connections
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.outage import has_recovered
from tlslab.results.model import SLOW, Ledger

_SEEN_WITHOUT_THE_PROBE = ("failure", "slow", Connections.KIND, NoDeadline.KIND)
_OF_THE_FINDINGS_TIME = 0.5
_OF_THE_WHOLE_TIME = 0.1


def is_witnessed(before: Judgement, after: Judgement, removed: Sequence[Fault]) -> bool:
    """Check that the server bears out the loss of these faults.

    Of a run that was not slow the server may see nothing, as when a call blocks after the last answer. There
    the run's time will do, or the probe's word if it watched the same packages.
    """
    kinds, seconds = {fault.kind for fault in removed}, sum(fault.seconds for fault in removed)
    if NoRecovery.KIND in kinds:
        return has_recovered(before.server, after.server)
    if Leak.KIND in kinds:  # only the probe can see one, so it must have looked again
        return after.leaks_judged
    if not kinds.isdisjoint(_SEEN_WITHOUT_THE_PROBE) or _has_improved(before.server, after.server, seconds):
        return True
    if kinds == {CaLoads.KIND}:  # one that is still counted shows that the probe sees them
        if after.ca_loads or _is_shorter(before.cpu_seconds, after.cpu_seconds, seconds):
            return True
    elif before.verdict in SLOW:
        return False
    is_watched_alike = (before.packages, before.python) == (after.packages, after.python)
    return is_watched_alike or _is_shorter(before.seconds, after.seconds, seconds)


def _has_improved(was: Ledger, now: Ledger, seconds: float) -> bool:
    return (
        now.peak_in_flight > was.peak_in_flight
        or _is_fewer(was.alone, now.alone)
        or _is_fewer(was.connections, now.connections)
        or _is_shorter(was.seconds, now.seconds, seconds)
    )


def _is_fewer(was: int, now: int) -> bool:
    return now <= min(CLEAR_SAVING * was, was - 2)


def _is_shorter(was: float | None, now: float | None, seconds: float) -> bool:
    """Check that a time fell by much of the `seconds` that the findings took."""
    if not was or now is None:
        return False
    return was - now >= max(_OF_THE_FINDINGS_TIME * min(seconds, was), _OF_THE_WHOLE_TIME * was)
