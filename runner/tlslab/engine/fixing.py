"""The part of a diagnosis that follows a fault: it sets up the search for a fix, and records its results."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from tlslab.analysis import findings, injected_faults, ratios
from tlslab.analysis.entries import DiagnosisResult
from tlslab.analysis.faults import waits_of
from tlslab.analysis.judgement import Judgement
from tlslab.base.text import plural, slug
from tlslab.base.threads import Once
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.fix_checks import checks_for, context_of
from tlslab.engine.fix_options import DiagnosisOptions
from tlslab.engine.reproduction import baseline_of, looked_at
from tlslab.engine.session import Session
from tlslab.engine.suite.suite import Suite
from tlslab.fixes import observations
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.edits.remedy import remedy_edit
from tlslab.fixes.fix_search import FixSearch
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.problem import NoCopy, Problem
from tlslab.fixes.records import fix_of
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import BROKEN, SLOW, Rate, Search, Verdict
from tlslab.search.budget import Budget, OutOfTime
from tlslab.search.trials import Baseline
from tlslab.spec import remedies
from tlslab.spec.cell import SHORT_DELAY, Cell, Recipe, Sampling
from tlslab.spec.change import CodeFirst, needs_building

_SAVING_SAMPLES = 4
_OF_A_REMEDY = Priority(Tier.PLAUSIBLE, 1)
_SIDE_EFFECTS = "each run would repeat the script's side effects"


class Fixing:
    """One search for a fix of the subject. The baseline's cell is the subject, or its twin."""

    def __init__(
        self,
        session: Session,
        subject: Cell,
        options: DiagnosisOptions,
        baseline: Baseline,
        suite: Suite | None,
    ) -> None:
        self._session = session
        self._subject = subject
        self._options = options
        self._ids: dict[FixTrial, str] = {}
        self.baseline = baseline
        rebuild, copies = options.rebuild, Once[Baseline]()
        self._problem = Problem(
            baseline,
            partial(context_of, session),
            listed=self._listed(),
            rebuilt=partial(copies, None, partial(self._copy, rebuild)) if rebuild else None,
            written=self._written,
            budget=options.budget,
            wants_patch=options.wants_patch,
            checks=checks_for(session, suite),
        )
        if findings.obstacle_of(baseline.result.verdict, baseline.result.findings):
            ideas = [one for one in self._problem.listed if one.is_users_own]
            self._problem = replace(self._problem, listed=ideas, sources=())
        self.search = FixSearch(session, self._problem)
        self._spent = session.log.seconds_since_verdict(subject)

    @property
    def budget(self) -> Budget:
        """The search's budget. It counts from the verdict, but not while the listed changes are tried."""
        return self.search.budget

    def run(self, write_up: Callable[[], None]) -> None:
        """Search, and announce each fix once `write_up` has recorded it."""
        session = self._session

        def on_fix(trial: FixTrial) -> None:
            write_up()
            session.listener.fix(session.log.entry(self._subject), fix_of(trial, self._ids[trial]))

        def status() -> str:
            return search_status(self.search.tried, self.budget)

        with session.progress.task("searching", "for a fix", status=status):
            self.search.run(on_fix, self._spent)
        session.exit_budget = budget = self.budget if self._options.budget else Budget()
        try:
            with session.within(budget):
                self._measure_savings()
        except OutOfTime:
            session.progress.say("the budget ended before the fix's saving was timed")
        session.builder.check_servers()

    def hold_back(self, found: DiagnosisResult, why: str) -> None:
        """Report the listed changes as not tried, and why no search was made."""
        baseline, listed = self.baseline, self._problem.listed
        found.fixes = [fix_of(FixTrial.not_tried(baseline, one, _SIDE_EFFECTS), None) for one in listed]
        budget, reached = self._options.budget, list(baseline.result.reached)
        found.search = Search(ended="side-effects", budget=budget, problems=[why], reached=reached)

    def write_up(self, found: DiagnosisResult) -> None:
        """Record the trials so far."""
        baseline, standings = self.baseline, self.search.standings
        if is_twin := baseline.cell != self._subject:
            self._session.log.keep(baseline.cell.derived("unchanged", "control"), baseline.result)
        trials = [*standings.fixes, *(trial for trial in standings.trials if not trial.is_fix)]
        found.fixes = [fix_of(trial, self._keep(trial)) for trial in trials]
        found.search, found.rate = self.search.summary, _rate(baseline)
        if is_twin and baseline.result.server.longest_request > SHORT_DELAY * 2:
            found.rate.delay = self._subject.load.delay  # its URLs or routes set their own
            for fix in found.fixes:
                fix.delay = self._subject.load.delay

    def _keep(self, trial: FixTrial) -> str | None:
        """List a trial's screening run, under an id of its own, and return the id."""
        if trial.result and trial not in self._ids:
            name = slug(trial.name)[:80]
            suffixes = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
            cells = (trial.cell.derived(suffix, "remedy", trial.name) for suffix in suffixes)
            cell = next(cell for cell in cells if not self._session.log.has(cell))
            self._ids[trial] = self._session.log.keep(cell, trial.result).id
        return self._ids.get(trial)

    def _listed(self) -> list[Candidate]:
        """Return the user's ideas, then the remedies whose conditions hold."""
        cell, run, options = self.baseline.cell, self.baseline.result, self._options
        faults = _remedy_faults(run)
        symptoms = remedies.Symptoms(
            faults, run.modules, run.packages, run.python or "", run.error or "", bool(run.stale)
        )
        listed = [
            Candidate(
                remedy.name,
                remedies.changes_of(remedy),
                _OF_A_REMEDY,
                note=remedy.hint,
                observation=observations.of_remedy(remedy, run),
            )
            for remedy in remedies.applicable(symptoms, options.remedies)
        ]
        if not (isinstance(cell.environment, Recipe) or options.rebuild):
            listed = [one for one in listed if not needs_building(one.changes)]
        if cell.workload.command:  # the lab does not start its Python, so code can only go into its files
            listed = list(filter(None, map(self._written, listed)))
        return [
            *(Candidate(word, changes, is_users_own=True) for word, changes in options.ideas.items()),
            *listed,
        ]

    @cached_property
    def _context(self) -> FaultContext:
        return context_of(self._session, self.baseline.cell, self.baseline.result)

    def _written(self, candidate: Candidate) -> Candidate | None:
        """Return the candidate with its code written into the user's script, if that can take it."""
        context = self._context
        changes = [
            remedy_edit(context, one.code, one.when, candidate.name) if isinstance(one, CodeFirst) else one
            for one in candidate.changes
        ]
        written = tuple(filter(None, changes))
        moments = (one.when for one in candidate.changes if isinstance(one, CodeFirst))
        is_pasted = any(when.startswith("import ") for when in moments)
        return replace(candidate, changes=written, is_pasted=is_pasted) if all(changes) else None

    def _copy(self, rebuild: Callable[[Cell], Cell]) -> Baseline:
        """Rebuild the environment. A change proves nothing in a copy that is healthy without it."""
        session, baseline = self._session, self.baseline
        try:
            copy = rebuild(baseline.cell)
        except CANNOT_RUN as error:
            raise NoCopy(f"the environment could not be rebuilt: {error}") from None
        result = looked_at(session, copy)
        session.log.keep(copy.derived("rebuilt", "control"), result)
        if not baseline.oracle.shows_all(result, baseline.result):
            raise NoCopy(f"a rebuilt copy does not show the same fault: it is {result.verdict}")
        return baseline_of(copy, result)

    def _measure_savings(self) -> None:
        """Time each fix of a cost against the unchanged cell."""
        baseline = self.baseline
        costs = {
            found.kind for found in findings.costs(baseline.result.findings) if found.seconds is not None
        }
        fixes = [fix for fix in self.search.standings.fixes if fix.baseline is baseline]
        if fixes and all(fault.kind in costs for fault in baseline.oracle.faults):
            cells = [baseline.cell, *(fix.cell.derived(str(n), "remedy") for n, fix in enumerate(fixes))]
            sampling = Sampling(_SAVING_SAMPLES, "cpu")
            timing = partial(self._session.timed, [cell.but(sampling=sampling) for cell in cells])
            before, *after = self._session.in_time(timing)
            for fix, result in zip(fixes, after, strict=True):
                saving = ratios.compare(before, result, "cpu")
                fix.saving = saving.cpu if saving else None


def search_status(tried: int, budget: Budget) -> str:
    """Say how far a search has come, for its line of progress."""
    left = "" if budget.left == math.inf else f", {budget.left:.0f} s of the budget left"
    return f"{plural(tried, 'change')} tried{left}"


def _remedy_faults(result: Judgement) -> list[str]:
    """Return the faults of the worst class, by the names that remedies have for them."""
    if injected_faults.found_in(result):
        return ["blocking"] if injected_faults.has_unfired_timer(result) else []
    if result.verdict in BROKEN:
        return ["failure", "blocking"] if result.verdict == Verdict.HANG else ["failure"]
    if result.verdict in SLOW or waits_of(result):
        return ["blocking"]
    return [cost.COST_NAME for cost in findings.costs(result.findings)]


def _rate(baseline: Baseline) -> Rate:
    first = [sample.verdict in (*BROKEN, baseline.result.verdict) for sample in baseline.result.samples]
    return Rate(
        runs=(len(first) or 1) + len(baseline.unchanged),
        failures=(sum(first) or 1) + baseline.faulty_runs,
        delay=baseline.cell.load.delay,
    )
