"""Judges whether a change cured a fault, and how many runs it takes to rule out chance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial
from typing import Self

from tlslab.analysis import injected_faults
from tlslab.analysis.error_identity import is_timeout
from tlslab.analysis.faults import Fault, faults_of, is_minor, waits_of
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.witness import is_witnessed
from tlslab.base.text import plural
from tlslab.results.model import BROKEN, NOT_RUN, SLOW, Ledger, Verdict

MOST_RUNS = 40
"""Of each side, for one change."""
FALSE_FIX_RATE = 0.01
"""For a whole diagnosis, however many changes it tries."""
_USUAL_CHANGES = 25


class Outcome(StrEnum):
    SAME = "same fault"
    CURED = "cured"
    HELPED = "helped"
    OTHER = "another fault"
    NO_FIX = "no fix"
    """The fault is gone, but so is some of the work or the check of certificates. Or only its finding is."""
    CHANGED = "changes behaviour"
    """The fault is gone, but the requests, the answers, the output, the files or the tests differ too."""
    UNBUILT = "not tried"


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    detail: str = ""
    removed: frozenset[Fault] = frozenset()

    @property
    def passed(self) -> bool:
        return self.outcome in (Outcome.CURED, Outcome.HELPED)

    @property
    def is_unwitnessed(self) -> bool:
        """True if a finding went, and nothing but the probe saw the run improve."""
        return self.outcome == Outcome.NO_FIX and bool(self.removed)

    def bears_out(self, claim: "Ruling") -> bool:
        """Check whether this run did at least as well as the run whose ruling is `claim`."""
        return self.passed and self.removed >= claim.removed


@dataclass(frozen=True)
class Intent:
    """What the script's source shows that it means to do, which a run that failed early cannot show."""

    sends_requests: bool = False
    skips_checks: bool = False


@dataclass(frozen=True, eq=False)
class Oracle:
    faults: Sequence[Fault]
    objection: Callable[[Judgement], Ruling | None]
    """Says why a run that lacks the fault is still no cure."""
    witness: Callable[[Judgement, Sequence[Fault]], bool] = lambda after, removed: True
    """Checks that more than the probe shows these faults gone."""

    @classmethod
    def of(cls, faulty: Judgement, intent: Intent) -> Self:
        """Return the oracle for which a cure is the same work, done safely, without this run's faults."""
        objection = _under_an_injection if injected_faults.found_in(faulty) else _objection
        return cls(faults_of(faulty), partial(objection, faulty, intent), partial(is_witnessed, faulty))

    @property
    def needs_watchers(self) -> bool:
        return any(fault.needs_watchers for fault in self.faults)

    def judge(self, after: Judgement) -> Ruling:
        if after.verdict in NOT_RUN:
            return Ruling(Outcome.UNBUILT, after.error or "")
        removed = [fault for fault in self.faults if not fault.is_in(after)]
        if not removed:
            return Ruling(Outcome.SAME)
        if objection := self.objection(after):
            return objection
        if not self.witness(after, removed):
            detail = f"only the {removed[0].kind} finding went: the server saw no improvement"
            return Ruling(Outcome.NO_FIX, detail, frozenset(removed))
        is_cured = len(removed) == len(self.faults)
        told = removed[:1] if is_cured and removed[0].kind == "slow" else removed
        detail = " and ".join(fault.gone(after) for fault in told)
        return Ruling(Outcome.CURED if is_cured else Outcome.HELPED, detail, frozenset(removed))

    def shows_all(self, after: Judgement, faulty: Judgement) -> bool:
        """Check whether a run has the faulty one's verdict and every one of its faults."""
        return after.verdict == faulty.verdict and all(fault.is_in(after) for fault in self.faults)

    @staticmethod
    def is_proven(runs: int, control_failures: int, number: int) -> bool:
        """Check that chance cannot explain why the `number`th change passed all its confirming runs.

        Were the change useless, the failures could have fallen on either side. This is the chance that
        all of them fell on the unchanged side: Fisher's exact test.
        """
        chance = math.comb(runs, control_failures) / math.comb(2 * runs, control_failures)
        # These shares of the rate add up to the whole over endlessly many changes.
        share = _USUAL_CHANGES / ((_USUAL_CHANGES + number - 1) * (_USUAL_CHANGES + number))
        return chance <= FALSE_FIX_RATE * share

    @classmethod
    @cache
    def runs_needed(cls, runs: int, control_failures: int, number: int) -> int | None:
        """Return the fewest further runs of each side that could prove it, or None if too many."""
        possible = range(MOST_RUNS - runs + 1)
        return next((n for n in possible if cls.is_proven(runs + n, control_failures + n, number)), None)


def _objection(before: Judgement, intent: Intent, after: Judgement) -> Ruling | None:
    return (
        _another_fault(before, after)
        or _new_wait(before, after)
        or _less_work(before, after, intent)
        or _other_answers(before.server, after.server)
        or _unchecked(before, after, intent)
    )


def _under_an_injection(before: Judgement, intent: Intent, after: Judgement) -> Ruling | None:
    """Object to what the injection does not explain. Whether all the work is done is compared without it."""
    old, left = injected_faults.found_in(before), injected_faults.found_in(after)
    for found in left:
        if not any(injected_faults.is_still_in(one, before, after.but(findings=[found])) for one in old):
            return Ruling(Outcome.OTHER, found.text)
    if not (left or injected_faults.misses_its_answer(after)) and (other := _another_fault(before, after)):
        return other
    if not after.server.requests:
        return Ruling(Outcome.NO_FIX, "it does less: it sends none of its requests")
    return _without_tls(before.server, after.server) or _unchecked(before, after, intent)


def _another_fault(before: Judgement, after: Judgement) -> Ruling | None:
    if injected := injected_faults.found_in(after):
        return Ruling(Outcome.OTHER, injected[0].text)
    if before.verdict == Verdict.HANG and after.verdict == Verdict.ERROR and is_timeout(after.error):
        return None
    if after.verdict in BROKEN:
        return Ruling(Outcome.OTHER, after.error or f"it ends in a {after.verdict}")
    has_ended = after.load.is_served if after.load else after.exit_status is not None
    if after.verdict == Verdict.INCONCLUSIVE and not has_ended:
        return Ruling(Outcome.OTHER, "it had not ended at the timeout")
    if before.verdict == Verdict.CONCURRENT and after.verdict in SLOW:
        return Ruling(Outcome.OTHER, f"it became {after.verdict}")
    return None


def _new_wait(before: Judgement, after: Judgement) -> Ruling | None:
    if before.verdict in BROKEN:
        return None
    old = waits_of(before)
    worst = next(iter(old.values()), None)
    for place, wait in waits_of(after).items():
        if place not in old and not (worst and is_minor(wait, worst)):
            return Ruling(Outcome.OTHER, wait.text)
    return None


def _less_work(before: Judgement, after: Judgement, intent: Intent) -> Ruling | None:
    was, now = before.server, after.server
    # Attempts leave out the retries that the fault itself caused. A crash loses them.
    due = before.attempts if before.verdict in BROKEN and before.attempts else was.requests
    if now.requests < due:
        return Ruling(Outcome.NO_FIX, f"it does less: {plural(now.requests, 'request')} instead of {due}")
    if intent.sends_requests and not now.requests and before.verdict in BROKEN:
        return Ruling(Outcome.NO_FIX, "it does less: it sends none of its requests")
    for route, answers in was.routes.items():
        if now.routes.get(route, -1) < answers:
            return Ruling(Outcome.NO_FIX, f"it does less: fewer requests for {route}")
    return None


def _other_answers(was: Ledger, now: Ledger) -> Ruling | None:
    if sum(now.errors.values()) > sum(was.errors.values()) and was.routes and not was.errors:
        return Ruling(Outcome.OTHER, f"the server now answers {next(iter(now.errors))}")
    return _without_tls(was, now)


def _without_tls(was: Ledger, now: Ledger) -> Ruling | None:
    if was.connections and (was.sni or was.handshakes) and now.requests and not now.handshakes:
        return Ruling(Outcome.NO_FIX, "it no longer uses TLS")
    return None


def _unchecked(before: Judgement, after: Judgement, intent: Intent) -> Ruling | None:
    always_was = before.unverified or (intent.skips_checks and not before.server.sni)
    if after.unverified and not always_was:
        return Ruling(Outcome.NO_FIX, "it turns certificate checks off")
    return None
