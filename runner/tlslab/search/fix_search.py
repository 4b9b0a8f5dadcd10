"""Searches for a fix: every listed change first, then the most promising candidate until one is proven.

Whatever the order of tries, a trial is always judged against its baseline with all its steps applied, and
only `Prover.confirm` makes it a fix.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from tlslab.analysis.error_identity import error_type
from tlslab.analysis.faults import signature, waits_of, with_close_look
from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.analysis.refusals import refusals_in
from tlslab.base.text import plural
from tlslab.fixes import weakening
from tlslab.fixes.candidate import NARROW_PROMISE, Candidate
from tlslab.results.model import BROKEN, CellResult, Search, own_frame
from tlslab.search.frontier import Frontier, Origin, Proposal
from tlslab.search.problem import NoCopy, Problem
from tlslab.search.proof import Prover
from tlslab.search.reduction import reduced
from tlslab.search.runner import Run, Runner, Watch
from tlslab.search.trials import Baseline, Trial, targets_of
from tlslab.spec.change import Conflict, needs_building

_MOST_STEPS = 5
_MOST_NEXT = 5
_MOST_EDITS_FOR_A_REMEDY = 3
_PROMISE_OF_A_COPY = 0.6
# How much a first step's promise is kept, by whether the run then got further, as far, or less far.
_WEIGHTS = {1: 1.05, 0: 0.7, -1: 0.3}
_WEIGHT_OF_ANOTHER_INTERPRETER = 0.05
# A TLS setting that meets another refusal is followed up after the other settings, and before any package.
_WEIGHT_OF_A_SETTING = NARROW_PROMISE
_PROMISE_OF_SETTINGS = _WEIGHT_OF_A_SETTING * NARROW_PROMISE
_TRIES_FOR_A_FREE_FIX = 6
_MOST_AT_ONCE = 12
_SECONDS_TO_BUILD = 2.0


class FixSearch:
    def __init__(self, runner: Runner, problem: Problem) -> None:
        self._runner = runner
        self._problem = problem
        self._prover = Prover(runner)
        self._frontier = Frontier(problem.sources)
        self._screening: dict[Run, tuple[Trial, Origin]] = {}
        self._width = runner.width
        self._seen_cells: set[Hashable] = set()
        self._seen_faults: set[Hashable] = set()
        self._listed: list[Trial] = []
        self._announced: list[Trial] = []
        self._on_fix: Callable[[Trial], None] | None = None
        self._has_begun = False
        self._tries_left = _TRIES_FOR_A_FREE_FIX
        self._ended = "interrupted"
        self.trials: list[Trial] = []

    @property
    def fixes(self) -> list[Trial]:
        """The proven cures, the best first."""
        found = [trial for trial in self.trials if trial.is_fix]
        wants_patch = self._problem.wants_patch
        return sorted(found, key=lambda trial: (trial.rank, wants_patch and trial.runs_code_first))

    @property
    def summary(self) -> Search:
        waiting = [trial.name for trial, _ in self._screening.values()]
        waiting += [" and ".join(step.name for step in one.steps) for one in self._frontier.ready()]
        return Search(
            ended=self._ended,
            tried=sum(trial.runs > 0 for trial in self.trials),
            budget=self._problem.budget,
            next=waiting[:_MOST_NEXT] if self._ended in ("budget", "interrupted") else [],
            problems=list(dict.fromkeys(self._frontier.problems)),
        )

    def begin(self) -> None:
        """Start the listed changes, and confirm the best, without announcing anything."""
        if self._has_begun:
            return
        self._has_begun = True
        baseline = self._problem.baseline
        own = [
            one for one in self._problem.listed if not (self._problem.rebuilt and needs_building(one.changes))
        ]
        self._listed = trials = self._start_listed(baseline, own)
        if baseline.result.verdict in BROKEN:  # its rate, and how much work it has, come from other runs
            wait_for_rate = self._prover.begin_rate(baseline)
            self._screen_listed(trials)
            wait_for_rate()
            self._prover.confirm(self._unconfirmed(trials)[:1])
            return
        for trial in trials:  # the least invasive first
            self._screen_listed([trial])
            if trial in self.trials and trial.ruling.outcome == Outcome.CURED:
                self._prover.confirm([trial])
                return

    def run(self, on_fix: Callable[[Trial], None] = lambda _: None) -> None:
        self.begin()
        self._on_fix = on_fix
        self._announce()
        self._screen_listed([trial for trial in self._listed if not trial.result])
        self._confirm(self._unconfirmed(self.trials))
        self._try_in_copy()
        if self._problem.wants_patch and self.fixes and self.fixes[0].runs_code_first:
            self._write_into_script(self.fixes[0])
        if self._is_done:
            self._ended = "fix"
        elif not self._problem.budget:
            self._ended = "off"
        else:
            self._search()

    @property
    def _is_done(self) -> bool:
        wants_patch = self._problem.wants_patch
        return any(
            not (fix.weakens or fix.changes_interpreter or (wants_patch and fix.runs_code_first))
            for fix in self.fixes
        )

    @property
    def _costly_fix(self) -> Trial | None:
        """The best fix so far, if it weakens something."""
        return next((fix for fix in self.fixes[:1] if fix.weakens), None)

    @property
    def _wants_only_settings(self) -> bool:
        """True once a fix that weakens something is proven, and only a narrower setting could do better.

        Where a looser setting cures, the client refused on purpose, and no other release accepts for free.
        """
        fix = self._costly_fix
        return bool(
            fix and (fix.is_narrow or not self._tries_left or weakening.is_unavoidable(fix.baseline.result))
        )

    def _start_listed(self, baseline: Baseline, candidates: Sequence[Candidate]) -> list[Trial]:
        trials = [Trial.of(baseline, [candidate]) for candidate in candidates]
        for trial in trials:
            self._seen_cells.add(trial.cell.key)
            self._runner.start(trial.screening)
        return trials

    def _screen_listed(self, trials: list[Trial]) -> None:
        for trial in list(trials):
            if self._prover.screen(trial).changed_nothing:
                trials.remove(trial)
            else:
                self.trials.append(trial)
        _reject_the_idle(trials)

    def _try_in_copy(self) -> None:
        rebuilt = self._problem.rebuilt
        candidates = [one for one in self._problem.listed if needs_building(one.changes)]
        if not (rebuilt and candidates):
            return
        try:
            trials = self._start_listed(rebuilt(), candidates)
        except NoCopy as why:
            self.trials += [Trial.not_tried(self._problem.baseline, one, str(why)) for one in candidates]
        else:
            self._screen_listed(trials)
            self._confirm(self._unconfirmed(trials))

    def _write_into_script(self, fix: Trial) -> None:
        """Prove a fix that a diff can hold. An edit made for this script beats a remedy's code pasted in."""
        problem, baseline = self._problem, fix.baseline
        clues = replace(problem.clues(baseline.cell, baseline.result), catalog=None)
        offered = (one for source in problem.sources for one in source.propose(clues) if not one.refused)
        edits = list(itertools.islice(offered, _MOST_EDITS_FOR_A_REMEDY if problem.budget else 0))
        trials = self._start_listed(baseline, [*edits, *filter(None, map(problem.written, fix.steps))])
        for trial in trials:
            self._prover.screen(trial)
            if trial.ruling.outcome == Outcome.CURED:
                self._prover.confirm([trial])
            if trial.name != fix.name:
                self.trials.append(trial)
            elif trial.is_fix:
                self.trials[self.trials.index(fix)] = trial
                self._announced.append(trial)
            if trial.is_fix:
                break
        self._runner.abandon(trial.screening for trial in trials)
        self._announce()

    @staticmethod
    def _unconfirmed(trials: Sequence[Trial]) -> list[Trial]:
        passed = [trial for trial in trials if trial.ruling.passed and not (trial.is_proven or trial.doubt)]
        return sorted(passed, key=lambda trial: trial.rank)

    def _confirm(self, trials: Sequence[Trial]) -> None:
        self._prover.confirm(trials)
        self._announce()

    def _announce(self) -> None:
        for fix in self.fixes:
            if self._on_fix and fix not in self._announced:
                self._announced.append(fix)
                self._on_fix(fix)

    def _search(self) -> None:
        self._runner.limit_to(self._problem.budget)
        self._open_baselines()
        try:
            while not self._is_done and (run := self._next_screened()):
                self._follow(*self._screening.pop(self._or_a_likelier_cure(run)))
        finally:
            self._runner.abandon(self._screening)
        is_exhausted = self._frontier.is_empty and not self._screening
        has_more = self._screening or self._frontier.has(_PROMISE_OF_SETTINGS)
        is_done = self._is_done or (self._wants_only_settings and not has_more)
        if not (is_done or self._screening or self._frontier.ready()):
            self._frontier.look_ahead(_MOST_NEXT)
        if not self.fixes:
            self._confirm(self._unconfirmed(self.trials)[:1])  # the best change that only helped
        self._runner.limit_to(None)
        unfinished = "exhausted" if is_exhausted else "budget"
        self._ended = "fix" if is_done else unfinished

    def _open_baselines(self) -> None:
        problem, baseline = self._problem, self._problem.baseline
        self._seen_cells.add(baseline.cell.key)
        self._seen_faults |= {_fault_key(result) for result in (baseline.result, *baseline.unchanged)}
        self._frontier.open(Origin(baseline), problem.clues(baseline.cell, baseline.result))
        for trial in self.trials:  # a listed change may be the first step of a fix
            if not trial.runs_code_first:
                self._go_on_from(trial, 1.0)
            elif trial.ruling.passed and not trial.failures and (written := problem.written(trial.steps[0])):
                self._frontier.add(Origin(trial.baseline), written)
        if rebuilt := problem.rebuilt:
            self._frontier.later(_PROMISE_OF_A_COPY, lambda: self._open_copy(rebuilt))

    def _open_copy(self, rebuilt: Callable[[], Baseline]) -> None:
        try:
            copy = rebuilt()
        except NoCopy as why:
            self._frontier.problems.append(f"no change of packages was tried: {why}")
        else:
            self._frontier.open(Origin(copy), self._problem.clues(copy.cell, copy.result))

    def _next_screened(self) -> Run | None:
        """Keep the runner busy, and return a screening run that has ended.

        A script that mostly waits, as in a hang, leaves room for more tries at once. They join one by one.
        """
        runner, faulty = self._runner, self._problem.baseline.result
        waiting = (faulty.seconds or 0) / ((faulty.cpu_seconds or 0) + _SECONDS_TO_BUILD)
        widest = min(_MOST_AT_ONCE, max(runner.width, round(runner.width * waiting)))
        while True:
            while len(self._screening) < self._width and self._has_a_next() and not runner.budget.is_spent:
                if any(runner.start(run).done() for run in self._screening):
                    break
                if proposal := self._frontier.take():
                    self._start(proposal)
            if not self._screening:
                return None
            run = runner.first_done(self._screening, _SECONDS_TO_BUILD if self._width < widest else math.inf)
            if run or runner.budget.is_spent:
                return run
            self._width += 1

    def _has_a_next(self) -> bool:
        """Packages wait while settings are screened: those need no download, and one of them may do."""
        is_busy = any(trial.is_narrow for trial, _ in self._screening.values())
        return self._frontier.has(_PROMISE_OF_SETTINGS if is_busy or self._wants_only_settings else 0)

    def _or_a_likelier_cure(self, ended: Run) -> Run:
        """If a run that has ended cures, give those that were started before it a moment to cure too."""

        def cures(run: Run) -> bool:
            trial = self._screening[run][0]
            has_ended = self._runner.first_done([run], math.inf if trial.is_narrow else _SECONDS_TO_BUILD)
            return (
                bool(has_ended)
                and trial.baseline.oracle.judge(self._runner.result(run)).outcome == Outcome.CURED
            )

        return next(filter(cures, self._screening)) if cures(ended) else ended

    def _start(self, proposal: Proposal) -> None:
        origin, candidate = proposal.origin, proposal.candidate
        is_in_copy = origin.baseline is not self._problem.baseline
        if is_in_copy and not origin.steps and not needs_building(candidate.changes):
            return  # it is tried in place
        if candidate.refused:
            if all(trial.name != candidate.name for trial in self.trials):
                self.trials.append(Trial.not_tried(origin.baseline, candidate, candidate.refused))
            return
        with contextlib.suppress(Conflict):
            trial = Trial.of(origin.baseline, _without_undone(proposal.steps))
            if trial.cell.key not in self._seen_cells and self._may_do_better(trial):
                self._seen_cells.add(trial.cell.key)
                self._tries_left -= bool(self._costly_fix and not trial.is_narrow)
                self._screening[trial.screening] = trial, origin
                self._runner.start(trial.screening)

    def _may_do_better(self, trial: Trial) -> bool:
        fix = self._costly_fix
        return not fix or (
            trial.exposure < fix.exposure and (trial.is_narrow or not self._wants_only_settings)
        )

    def _follow(self, trial: Trial, origin: Origin) -> None:
        if self._prover.screen(trial).changed_nothing:
            return
        self.trials.append(trial)
        if trial.ruling.outcome != Outcome.CURED:
            self._go_on_from(trial, origin.weight)
        elif (fix := self._costly_fix) and trial.rank >= fix.rank:
            trial.doubt = "it passed one run, and was left at that: a proven fix weakens no more"
        elif self._prover.seems_cured(trial):
            self._prove(trial)
            self._screening = {
                run: one for run, one in self._screening.items() if self._may_do_better(one[0])
            }

    def _prove(self, whole: Trial) -> None:
        """Prove the reduced change or, failing that, the whole. Other tries wait, to leave it the machine."""
        self._runner.abandon(self._screening)
        least = reduced(self._runner, self._prover, whole)
        if least is not whole:
            self.trials.append(least)
            self._confirm([least])
        if least.is_fix:
            self.trials.remove(whole)
        else:
            self._confirm([whole])

    def _go_on_from(self, trial: Trial, weight: float) -> None:
        """Keep a change that helped, or that led to a fault not seen before, and look for a second."""
        after, before = trial.result, trial.baseline.result
        if not after or trial.ruling.outcome not in (Outcome.HELPED, Outcome.OTHER):
            return
        is_for_another_python = error_type(after.error) == "SyntaxError"
        if is_for_another_python or len(trial.steps) >= _MOST_STEPS or _fault_key(after) in self._seen_faults:
            return
        self._seen_faults.add(_fault_key(after))
        gain = 1 if trial.ruling.outcome == Outcome.HELPED else _progress(before, after)
        if trial.is_narrow and refusals_in(after):
            weight = _WEIGHT_OF_A_SETTING
        else:
            weight *= _WEIGHTS[gain] * (_WEIGHT_OF_ANOTHER_INTERPRETER if trial.changes_interpreter else 1)
        trial.baseline.uncovered[targets_of(trial.steps[-1])] = after
        origin = Origin(trial.baseline, trial.steps, weight)

        def look() -> None:
            run = Run(trial.cell, 0, Watch.CLOSELY)
            if self._runner.first_done([run]):
                seen = with_close_look(after, self._runner.result(run))
                self._frontier.open(origin, self._problem.clues(trial.cell, seen))

        self._frontier.later(origin.weight, look)


def _fault_key(result: CellResult) -> Hashable:
    return signature(result), frozenset(() if result.verdict in BROKEN else waits_of(result))


def _progress(before: CellResult, after: CellResult) -> int:
    """Return 1, 0 or -1 as the changed run got further than the faulty one, as far, or less far."""

    def reach(result: CellResult) -> tuple[int, ...]:
        outermost = own_frame(result.error_stack[::-1])
        line = outermost.line if outermost and before.error_stack and after.error_stack else 0
        return result.verdict not in BROKEN, result.server.answered, result.server.connections > 0, line

    return (reach(after) > reach(before)) - (reach(after) < reach(before))


def _without_undone(steps: Sequence[Candidate]) -> list[Candidate]:
    """Drop each step whose every change a later step sets again."""
    return [
        step
        for index, step in enumerate(steps)
        if not targets_of(step) <= {change.target for later in steps[index + 1 :] for change in later.changes}
    ]


def _reject_the_idle(trials: Sequence[Trial]) -> None:
    """A run that failed early does not show how much work there is. The other cures do."""
    passed = {
        t: t.result.server.requests for t in trials if t.ruling.passed and t.result and not t.result.error
    }
    most = max(passed.values(), default=0)
    for trial, requests in passed.items():
        if 2 * requests < most and trial.baseline.result.verdict in BROKEN:
            detail = f"it does less: {plural(requests, 'request')}, where another change gives {most}"
            trial.ruling, trial.failures = Ruling(Outcome.NO_FIX, detail), 1
