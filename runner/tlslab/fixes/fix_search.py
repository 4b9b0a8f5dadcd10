"""Searches for a fix: every listed change first, then the likeliest candidate until one is good enough.

The loop is `FixSearch._search`. Whatever the sources propose, and in whatever order, it keeps these true:

1. A trial is judged against its baseline, with all of its steps applied.
2. Only `FixProver.confirm` makes a fix, from runs that played no part in choosing it.
3. No cell is tried as two proposals, and no fault is followed up twice. So the search ends.
4. A reduced cure ranks no worse than the whole, and keeps its cautions. If it fails its proof, the
   whole gets one.
5. Once an unsafe fix leads, only what could be safer is started, and only what is safer is proven.
6. Once the budget is spent, no proposal is started, and no wait outlasts its overtime. A cure whose proof
   or checks are unfinished by then is not proven.
"""

import contextlib
from collections.abc import Callable, Collection

from tlslab.fixes import kept_alive
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.listed import ListedChanges
from tlslab.fixes.problem import Problem
from tlslab.fixes.proposals import Proposal, Proposals
from tlslab.fixes.standings import Standings
from tlslab.fixes.trial import FixTrial
from tlslab.fixes.vetting import FixProver
from tlslab.results.model import Search
from tlslab.search.boundary import first_true
from tlslab.search.budget import Budget, OutOfTime
from tlslab.search.reduction import needed
from tlslab.search.runner import Runner
from tlslab.search.screening import Screening
from tlslab.spec.change import Change, Conflict

_MOST_NEXT = 5
_SECONDS_TO_LOOK_AHEAD = 2.0
_SHARE_FOR_A_REDUCTION = 0.5
"""Of what is left of the budget. The rest is kept for the proof."""
_NO_SAFER = "it passed one run, and was left at that: it is no safer than a proven fix"

Steps = tuple[Candidate, ...]


class FixSearch:
    def __init__(self, runner: Runner, problem: Problem) -> None:
        self._runner = runner
        self._problem = problem
        self._prover = FixProver(runner, problem.checks)
        self._proposals = Proposals(runner, problem)
        self._screening = Screening(runner, problem.baseline.result, _is_awaited)
        self._ended = "interrupted"
        self._lost_a_proposal = False
        self.budget = Budget()
        """It is without end until the listed changes have been tried."""
        self.standings = Standings(self._prover, problem.wants_patch)
        self.listed = ListedChanges(self._prover, problem, self.standings)

    def run(self, on_fix: Callable[[FixTrial], None] = lambda _: None, spent: float = 0) -> None:
        """Try the listed changes, and then search for the budget less the seconds that are `spent`."""
        self.listed.begin()
        self.standings.on_fix = on_fix
        self.listed.finish()
        if not self._problem.budget:
            self._prover.finish_rates()
        self._runner.limit_to(max(0, self._problem.budget - spent))
        self.budget = self._runner.budget
        try:
            self._prover.finish_rates()
            if self.standings.is_settled or not self._problem.budget:
                self._ended = "fix" if self.standings.is_settled else "off"
            else:
                self._search()
                self._ended = self._conclude()
        finally:
            self._screening.pause()
            self._runner.limit_to(None)

    def _search(self) -> None:
        standings, screening = self.standings, self._screening
        standings.started.add(self._problem.baseline.cell.key)
        self._propose(lambda: self._proposals.open(standings.trials), self.budget.with_overtime)
        while not standings.is_settled and (trial := screening.next_ended(self._start_next)):
            if self._prover.screen(trial).changed_nothing:
                continue
            trial = kept_alive.or_same(self._prover, self._problem, trial)
            standings.trials.append(trial)
            if not trial.is_cure:
                self._proposals.go_on_from(trial)
            elif not (standings.is_safer(trial) or self._can_be_reduced(trial)):
                trial.doubt = _NO_SAFER
            elif self._prover.seems_cured(trial):
                screening.pause()  # to leave the machine to the proof
                self._reduce_and_prove(trial)
                screening.trials = list(filter(standings.could_lead, screening.trials))
        screening.pause()

    def _propose(self, work: Callable[[], Proposal | None], budget: Budget) -> Proposal | None:
        """Do work on the frontier, which may ask an index or rebuild a copy, unless the budget ends first."""
        try:
            return self._runner.in_time(work, budget)
        except OutOfTime:
            self._lost_a_proposal = True
            return None

    def _start_next(self) -> bool:
        """Take one entry of the frontier, and start it if it is worth a run. Return False if none is due.

        Packages wait while TLS settings are screened: those need no download, and one of them may do.
        """
        proposals, standings = self._proposals, self.standings
        only_settings = standings.wants_only_settings or any(map(_is_setting, self._screening.trials))
        if not (proposals.has_settings if only_settings else proposals):
            return False
        proposal = self._propose(proposals.take, self.budget)
        if not proposal or proposals.is_tried_in_place(proposal):
            return True
        if not (last := proposal.steps[-1]).refused:
            with contextlib.suppress(Conflict):
                if standings.admit(trial := proposal.trial()):
                    self._screening.start(trial)
        elif all(trial.name != last.name for trial in standings.trials):
            standings.trials.append(FixTrial.not_tried(proposal.baseline, last, last.refused))
        return True

    def _least(self, whole: FixTrial) -> FixTrial:
        """Reduce a cure, as far as a share of the budget allows."""
        cures = {whole.steps: whole}

        def cures_too(steps: Steps) -> bool:
            with contextlib.suppress(Conflict):
                trial = FixTrial.of(whole.baseline, steps)
                is_cure = not self._runner.budget.is_spent and self._prover.seems_cured(trial)
                if is_cure and _is_as_good(trial, whole):
                    cures[steps] = trial
            return steps in cures

        def lesser_moves(step: Candidate) -> list[Candidate]:
            with contextlib.suppress(OutOfTime):
                return self._runner.in_time(lambda: list(step.lesser_moves()))
            return []

        with self._runner.within(self.budget.at_most(_SHARE_FOR_A_REDUCTION * self.budget.left)):
            return cures[_reduced(whole.steps, cures_too, lesser_moves)]

    def _can_be_reduced(self, trial: FixTrial) -> bool:
        """Check for a part or a lesser move, which may be safe where the whole is not."""
        with contextlib.suppress(OutOfTime):
            moves = (move for step in trial.steps for move in step.lesser_moves())
            return len(trial.changes) > 1 or self._runner.in_time(lambda: any(moves), self.budget)
        return False

    def _reduce_and_prove(self, whole: FixTrial) -> None:
        least = self._least(whole)
        if not self.standings.is_safer(least):
            whole.doubt = _NO_SAFER
            return
        if least is not whole:
            self.standings.trials.append(least)
            self.standings.confirm([least])
        if least.is_fix:
            self.standings.trials.remove(whole)
        elif self.standings.is_safer(whole):
            self.standings.confirm([whole])
        else:
            whole.doubt = _NO_SAFER

    def _conclude(self) -> str:
        """Prove the best change that only helped, find what would have come next, and say how it ended."""
        standings, proposals, running = self.standings, self._proposals, self._screening.trials
        has_more = bool(proposals or running) or self._lost_a_proposal
        has_none_better = standings.wants_only_settings and not (running or proposals.has_settings)
        if not standings.fixes:
            standings.confirm(standings.trials, most=1)
        is_cut_short = any(trial.is_cut_short for trial in standings.trials)
        if standings.is_settled or (has_none_better and not is_cut_short):
            return "fix" if standings.fixes else "exhausted"
        if not (running or proposals.ready() or self._lost_a_proposal):
            moment = self.budget.with_overtime.at_most(_SECONDS_TO_LOOK_AHEAD)
            self._propose(lambda: proposals.look_ahead(_MOST_NEXT), moment)
        return "budget" if has_more or is_cut_short else "exhausted"

    @property
    def tried(self) -> int:
        return len([trial for trial in self.standings.trials if trial.runs])

    @property
    def summary(self) -> Search:
        waiting: list[FixTrial | Proposal] = [*self._screening.trials, *self._proposals.ready()]
        names = [" and ".join(step.name for step in one.steps) for one in waiting[:_MOST_NEXT]]
        return Search(
            ended=self._ended,
            tried=self.tried,
            budget=self._problem.budget,
            next=names if self._ended in ("budget", "interrupted") else [],
            reason=self._proposals.reason,
            problems=list(dict.fromkeys(self._proposals.problems)),
        )


def _reduced(
    steps: Steps, cures: Callable[[Steps], bool], lesser_moves: Callable[[Candidate], list[Candidate]]
) -> Steps:
    """Keep only the changes that are needed, and then the least move of each, for which `cures` holds."""

    def keeping(changes: Collection[Change]) -> Steps:
        return tuple(part for step in steps if (part := step.only(changes)).changes)

    changes = [change for step in steps for change in step.changes]
    if len(changes) > 1:
        steps = keeping(needed(changes, lambda kept: bool(kept) and cures(keeping(kept))))
    for index, step in enumerate(steps):
        options = [(*steps[:index], lesser, *steps[index + 1 :]) for lesser in lesser_moves(step)]
        steps = [*options, steps][first_true(options, cures)]
    return steps


def _is_setting(trial: FixTrial) -> bool:
    return trial.safety.is_tls_setting


def _is_awaited(trial: FixTrial) -> bool:
    """Check for a run that is sure to end soon, so that no less likely cure is preferred for ending first."""
    return _is_setting(trial) or trial.cell.server.moves_clock


def _is_as_good(part: FixTrial, whole: FixTrial) -> bool:
    """Compare two cures. A pin that the fault does not need stays if pip refuses the others without it."""
    assert part.result and whole.result
    return len(part.result.conflicts) <= len(whole.result.conflicts) and part.rank <= whole.rank
