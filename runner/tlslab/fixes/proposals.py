"""The queue of candidates to try, for the first fault and for each fault that a first step uncovers."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace

from tlslab.analysis import injected_faults, sites
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.faults import place_of, signature, waits_of, with_close_look
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome
from tlslab.analysis.refusals import refusals_in
from tlslab.base.errors import LabError
from tlslab.fixes import triage
from tlslab.fixes.candidate import Candidate, CandidateSource, FaultContext
from tlslab.fixes.failed_edits import fails_in_new_lines
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.problem import NoCopy, Problem
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import BROKEN, SLOW, own_frame
from tlslab.search.frontier import Frontier, Key
from tlslab.search.runner import Run, Runner, Watch
from tlslab.search.trials import Baseline
from tlslab.spec.change import needs_building

_MOST_STEPS = 5
_MOST_FOR_OWN_FAULT = 6
"""Changes in all, once an edit has cured a fault that has a `reason`, and only a safer one is sought."""
# A step scales the chance of what follows it, by how far its run got beside the faulty one.
_FURTHER, _AS_FAR, _LESS_FAR = 1.05, 0.7, 0.3
_ANOTHER_INTERPRETER = 0.05
# A TLS setting that meets another refusal is followed up after the other settings, and before any package.
_ANOTHER_REFUSAL = 0.95


@dataclass(frozen=True, eq=False)
class Proposal:
    """Steps to try on a baseline. All but the last are kept from an earlier trial."""

    baseline: Baseline
    steps: tuple[Candidate, ...] = ()
    weight: float = 1.0

    def then(self, candidate: Candidate) -> tuple[Key, "Proposal"]:
        """Return the proposal with one more step, and its place in the frontier."""
        return candidate.priority.scaled(self.weight).key, replace(self, steps=(*self.steps, candidate))

    def trial(self) -> FixTrial:
        """Make its trial, without each step whose every change a later one sets again. May raise Conflict."""
        kept = [step for at, step in enumerate(self.steps) if not _is_undone(step, self.steps[at + 1 :])]
        return FixTrial.of(self.baseline, kept, self.weight)


class Proposals(Frontier[Proposal]):
    def __init__(self, runner: Runner, problem: Problem) -> None:
        super().__init__()
        self._runner = runner
        self._problem = problem
        self._seen_faults: set[Hashable] = set()
        self._asked: dict[int, tuple[Candidate, Judgement, list[Candidate]]] = {}
        """By a candidate's identity: itself, the run that suggested it, and what has left that unchanged."""
        self._trials: list[FixTrial] = []
        self._taken = 0
        self.problems: list[str] = []
        """Why a source stopped before it had run out."""
        self.reason = ""
        """Why the packages are left alone, if they are. Edits that undo an observed cause are still tried."""

    @property
    def has_settings(self) -> bool:
        """True while something waits that comes before every change of packages, as TLS settings do."""
        return self.has_before(Priority(Tier.LIKELY).key)

    def take(self) -> Proposal | None:
        proposal = super().take()
        is_cured = any(trial.is_fix and self._is_proposed(trial) for trial in self._trials)
        if self.reason and is_cured and self._taken >= _MOST_FOR_OWN_FAULT:
            self._waiting.clear()
            return None
        if proposal and not proposal.steps[-1].refused:
            self._taken += 1
        return proposal

    def _is_proposed(self, trial: FixTrial) -> bool:
        return id(trial.steps[-1]) in self._asked

    def open(self, listed: list[FixTrial]) -> None:
        """Add the candidates for the baseline, and for each listed change that may be a first step.

        The search goes on to add its own trials to that list.
        """
        self._trials, self._taken = listed, len(listed)
        problem, baseline = self._problem, self._problem.baseline
        self._seen_faults |= {_fault_key(result) for result in (baseline.result, *baseline.unchanged)}
        context = problem.context_of(baseline.cell, baseline.result)
        is_refuted = any(trial.is_fix and needs_building(trial.changes) for trial in listed)
        self.reason = "" if is_refuted else _reason_of(context)
        if any(map(self._ends_at_own_queue, listed)):
            return
        self._ask_sources(Proposal(baseline), context, self.reason)
        for trial in listed:
            if not trial.runs_code_first:
                self.go_on_from(trial)
            elif trial.ruling.passed and not trial.failures and (written := problem.written(trial.steps[0])):
                self.add(*Proposal(trial.baseline).then(written))
        if (rebuilt := problem.rebuilt) and not self.reason:
            self.later(Priority(Tier.POSSIBLE).key, lambda: self._open_copy(rebuilt))

    def is_tried_in_place(self, proposal: Proposal) -> bool:
        """Check for a first step in the rebuilt copy that the user's own environment can take as well."""
        first, *others = proposal.steps
        return not (proposal.baseline is self._problem.baseline or others or needs_building(first.changes))

    def go_on_from(self, trial: FixTrial) -> None:
        """Keep a change that helped, or that led to a fault not seen before, and look for a further step."""
        after = trial.result
        if not after:
            return
        self._note_if_fruitless(trial, after)
        if self._ends_at_own_queue(trial) or not self._is_a_step(trial):
            return
        is_for_another_python = error_type(after.error) == "SyntaxError"
        if is_for_another_python or len(trial.steps) >= _MOST_STEPS or _fault_key(after) in self._seen_faults:
            return
        if fails_in_new_lines(trial.baseline.cell, trial.cell, after):  # no package is moved to suit an edit
            return
        self._seen_faults.add(_fault_key(after))
        trial.baseline.uncovered[trial.steps[-1].targets] = after
        start = Proposal(trial.baseline, trial.steps, _weight_after(trial, after))

        def look() -> None:
            run = Run(trial.cell, 0, Watch.CLOSELY)
            if self._runner.first_done([run]):
                self._follow_up(start, trial, with_close_look(after, self._runner.result(run)))

        self.later(Priority(Tier.TLS_SETTING).scaled(start.weight).key, look)

    def _ends_at_own_queue(self, trial: FixTrial) -> bool:
        """End the search if a change ended the blocking, and only uncovered a queue of the user's own."""
        before, after = trial.baseline.result, trial.result
        if not (
            after and trial.ruling.outcome == Outcome.OTHER and {before.verdict, after.verdict} <= {*SLOW}
        ):
            return False
        is_unblocked = Blocking.faults_among(before.findings) and not Blocking.faults_among(after.findings)
        return bool(is_unblocked and Queueing.faults_among(after.findings)) and self._ends_if_own(
            trial, after
        )

    def _ends_if_own(self, trial: FixTrial, after: Judgement) -> bool:
        """End the search if the user's own code leaves a changed run slow: then no other change cures."""
        context = self._problem.context_of(trial.cell, after)
        if not ((reason := _reason_of(context)) and _has_no_edit(self._problem, context)):
            return False
        self.reason = self.reason or f'With "{trial.name}" the run is still {after.verdict}. {reason}'
        self._waiting.clear()
        return True

    def _note_if_fruitless(self, trial: FixTrial, after: Judgement) -> None:
        if asked := self._asked.get(id(trial.steps[-1])):
            candidate, before, fruitless = asked
            is_same = _fault_key(after) == _fault_key(before) or trial.ruling.is_unwitnessed
            if is_same and not trial.is_cure:
                fruitless.append(candidate)

    def _is_a_step(self, trial: FixTrial) -> bool:
        """Check for a change that may be a part of a fix. An edit may only uncover the next wait."""
        if trial.ruling.is_unwitnessed:
            return not needs_building(trial.changes)
        if trial.ruling.outcome == Outcome.OTHER:  # beside the user's own fault, a remedy only added another
            return not self.reason or self._is_proposed(trial) or trial.is_users_own
        return trial.ruling.outcome == Outcome.HELPED

    def _follow_up(self, start: Proposal, trial: FixTrial, after: Judgement) -> None:
        """Ask for a further step."""
        is_unblocked = trial.ruling.outcome == Outcome.HELPED and not Blocking.faults_among(after.findings)
        if is_unblocked and after.verdict in SLOW:
            self._ends_if_own(trial, after)
        context = self._problem.context_of(trial.cell, after)
        self._ask_sources(start, context, _reason_of(context) or self.reason)

    def _open_copy(self, rebuilt: Callable[[], Baseline]) -> None:
        try:
            copy = rebuilt()
        except NoCopy as why:
            self.problems.append(f"no change of packages was tried: {why}")
        else:
            context = self._problem.context_of(copy.cell, copy.result)
            self.reason = _reason_of(context)
            self._ask_sources(Proposal(copy), context, self.reason)

    def _ask_sources(self, start: Proposal, context: FaultContext, reason: str) -> None:
        result, fruitless = context.result, list[Candidate]()
        shown = replace(triage.for_edits(context) if reason else context, fruitless=fruitless)

        def drawn_from(source: CandidateSource) -> Iterator[Candidate]:
            try:
                for candidate in _suggested(source, shown):
                    self._asked[id(candidate)] = candidate, result, fruitless
                    yield candidate
            except LabError as error:
                self.problems.append(str(error))

        for source in self._problem.sources:
            self.draw_from(source.best.scaled(start.weight).key, map(start.then, drawn_from(source)))


def proposes_nothing(problem: Problem) -> bool:
    """Check, with no run and no look-up in an index, that the search has nothing to try."""
    context = problem.context_of(problem.baseline.cell, problem.baseline.result)
    return bool(_reason_of(context)) and _has_no_edit(problem, context)


def _reason_of(context: FaultContext) -> str:
    try:
        return triage.reason_of(context)
    except LabError:  # a source meets it again, and it is reported then
        return ""


def _has_no_edit(problem: Problem, context: FaultContext) -> bool:
    shown = triage.for_edits(context)
    return all(one.refused for source in problem.sources for one in _suggested(source, shown))


def _suggested(source: CandidateSource, context: FaultContext) -> Iterator[Candidate]:
    """Yield the source's candidates that an observation suggests. The search tries no other."""
    return (candidate for candidate in source.propose(context) if candidate.observation)


def _is_undone(step: Candidate, later: tuple[Candidate, ...]) -> bool:
    return step.targets <= {change.target for one in later for change in one.changes}


def _fault_key(result: Judgement) -> Hashable:
    if injected := injected_faults.found_in(result):
        return frozenset((*place_of(one), str(sites.line_of(one.stack))) for one in injected)
    return signature(result), frozenset(() if result.verdict in BROKEN else waits_of(result))


def _weight_after(trial: FixTrial, after: Judgement) -> float:
    if trial.safety.is_tls_setting and refusals_in(after):
        return _ANOTHER_REFUSAL
    before = trial.baseline.result

    def reach(result: Judgement) -> tuple[int, ...]:
        outermost = own_frame(result.error_stack[::-1])
        line = outermost.line if outermost and before.error_stack and after.error_stack else 0
        return result.verdict not in BROKEN, result.server.answered, result.server.connections > 0, line

    is_past_a_call = bool(injected_faults.found_in(after)) and injected_faults.got_further(before, after)
    if trial.ruling.outcome == Outcome.HELPED or is_past_a_call or reach(after) > reach(before):
        share = _FURTHER
    else:
        share = _AS_FAR if reach(after) == reach(before) else _LESS_FAR
    return trial.weight * (share * _ANOTHER_INTERPRETER if trial.changes_interpreter else share)
