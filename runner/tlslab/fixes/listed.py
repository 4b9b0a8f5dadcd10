"""Tries the user's ideas and the listed remedies. All are tried, whatever the budget."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.base.text import plural
from tlslab.fixes import kept_alive
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.problem import NoCopy, Problem
from tlslab.fixes.proposals import proposes_nothing
from tlslab.fixes.standings import Standings
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import BROKEN
from tlslab.search.proof import Prover
from tlslab.search.trials import Baseline
from tlslab.spec.change import needs_building

_MOST_EDITS_FOR_A_REMEDY = 3


class ListedChanges:
    def __init__(self, prover: Prover, problem: Problem, standings: Standings) -> None:
        self._prover = prover
        self._problem = problem
        self._standings = standings
        self._for_a_copy = [one for one in problem.listed if problem.rebuilt and needs_building(one.changes)]
        self._in_place: list[FixTrial] | None = None
        self._written: set[FixTrial] = set()

    def begin(self) -> list[FixTrial]:
        """Start the changes that need no rebuilt copy, once, and confirm the best. Return their trials."""
        if self._in_place is not None:
            return self._in_place
        baseline = self._problem.baseline
        candidates = [one for one in self._problem.listed if one not in self._for_a_copy]
        self._in_place = trials = self._start(baseline, candidates)
        if baseline.result.verdict in BROKEN:  # its rate, and how much work it has, come from other runs
            if not trials and proposes_nothing(self._problem):
                return trials
            wait_for_rate = self._prover.begin_rate(baseline)
            cures = self._screen(trials)
            if trials:  # else the search waits for it, within its budget
                wait_for_rate()
            self._confirm_best(cures)
        elif cure := next((trial for trial in trials if self._screen([trial]) and trial.is_cure), None):
            self._confirm_best([cure])
        return trials

    def _confirm_best(self, trials: Sequence[FixTrial]) -> None:
        """Prove one of the trials. Where a patch is wanted, code that runs first is proven as an edit."""
        best = min(trials, key=lambda trial: trial.rank, default=None)
        if best and best.is_cure:
            self._write_into_script(best)
        if not self._standings.fixes:
            self._standings.confirm([trial for trial in trials if trial in self._standings.trials], most=1)

    def finish(self) -> None:
        """Screen and confirm all the rest. If a patch is wanted, make one of the best fix."""
        standings = self._standings
        standings.announce()
        self._screen([trial for trial in self.begin() if not trial.result])
        if standings.is_settled:
            self._leave_unproven(standings.fixes[0])
        standings.confirm(standings.trials)
        self._try_in_copy()
        if standings.fixes and not standings.is_settled:
            self._write_into_script(standings.fixes[0])

    def _leave_unproven(self, leader: FixTrial) -> None:
        """Spare the proof of each remedy that could not give a better patch."""
        for trial in self._standings.trials:
            is_open = trial.ruling.passed and not (trial.is_proven or trial.doubt or trial.is_users_own)
            is_a_patch = self._problem.wants_patch or (trial.is_pasted and not leader.is_pasted)
            if is_open and is_a_patch and trial.rank >= leader.rank:
                trial.doubt = "it passed one run, and was left at that: the patch holds as good a fix"

    def _start(self, baseline: Baseline, candidates: Sequence[Candidate]) -> list[FixTrial]:
        trials = [FixTrial.of(baseline, [candidate]) for candidate in candidates]
        for trial in trials:
            self._standings.started.add(trial.cell.key)
            self._prover.runner.start(trial.screening)
        return trials

    def _screen(self, trials: Sequence[FixTrial]) -> list[FixTrial]:
        """Judge the trials. Record and return those that changed something."""
        kept = [trial for trial in trials if not self._prover.screen(trial).changed_nothing]
        self._standings.trials += kept
        _reject_the_idle(kept)
        return kept

    def _try_in_copy(self) -> None:
        baseline, rebuilt, candidates = self._problem.baseline, self._problem.rebuilt, self._for_a_copy
        if not (rebuilt and candidates):
            return
        try:
            trials = self._start(rebuilt(), candidates)
        except NoCopy as why:
            self._standings.trials += [FixTrial.not_tried(baseline, one, str(why)) for one in candidates]
        else:
            self._standings.confirm(self._screen(trials))

    def _write_into_script(self, remedy: FixTrial) -> None:
        """Prove a fix that a diff can hold, if one is wanted in place of a remedy whose code runs first.

        An edit made for this script beats the remedy's code pasted in, as a command has it from the start.
        """
        problem, baseline, standings = self._problem, remedy.baseline, self._standings
        wants_an_edit = remedy.is_pasted or (problem.wants_patch and remedy.runs_code_first)
        if not wants_an_edit or remedy in self._written:
            return
        self._written.add(remedy)
        context = replace(problem.context_of(baseline.cell, baseline.result), catalog=None)
        offered = (one for source in problem.sources for one in source.propose(context) if not one.refused)
        edits = itertools.islice(offered, _MOST_EDITS_FOR_A_REMEDY if problem.budget else 0)
        for candidate in [*edits, *filter(None, map(problem.written, remedy.steps))]:
            observation = candidate.observation or f'"{remedy.name}" removed the fault'
            trial = FixTrial.of(baseline, [replace(candidate, observation=observation)])
            if not standings.is_settled and standings.admit(trial):
                self._prove_in_place_of(remedy, trial)

    def _prove_in_place_of(self, remedy: FixTrial, trial: FixTrial) -> None:
        """Judge an edit. The remedy's own code, once proven in the script, takes the remedy's entry."""
        standings = self._standings
        trial = kept_alive.or_same(self._prover, self._problem, self._prover.screen(trial))
        if trial.is_cure and standings.is_safer(trial):
            self._prover.confirm([trial])
        if trial.name != remedy.name or remedy not in standings.trials:  # an earlier edit took its entry
            standings.trials.append(trial)
        elif trial.is_fix or trial.ruling.outcome == Outcome.CHANGED:
            standings.trials[standings.trials.index(remedy)] = trial
            standings.announced += [trial] if remedy in standings.announced else []
        standings.announce()


def _reject_the_idle(trials: Sequence[FixTrial]) -> None:
    """Reject a cure that makes under half the requests of the busiest one.

    A run that failed early does not show how much work there is to do.
    """
    passed = {
        t: t.result.server.requests for t in trials if t.ruling.passed and t.result and not t.result.error
    }
    most = max(passed.values(), default=0)
    for trial, requests in passed.items():
        if 2 * requests < most and trial.baseline.result.verdict in BROKEN:
            detail = f"it does less: {plural(requests, 'request')}, where another change gives {most}"
            trial.ruling, trial.failures = Ruling(Outcome.NO_FIX, detail), 1
