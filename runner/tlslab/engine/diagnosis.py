"""Diagnoses a cell: runs it, looks closely, and searches for a fix."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from tlslab.analysis import ratios, service_load
from tlslab.analysis.entries import DiagnosisResult
from tlslab.analysis.faults import faults_of, signature, with_close_look
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.seal_effects import has_failed_by_the_seal
from tlslab.base.data import SCRIPTS
from tlslab.base.text import slug
from tlslab.base.threads import Once, in_background
from tlslab.engine import problems
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.reproduction import sealed_baseline
from tlslab.engine.scheduler import get_ready, run_cells, run_for_real, start_cell
from tlslab.engine.session import Session
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.fix_search import FixSearch
from tlslab.fixes.problem import DEFAULT_BUDGET, NoCopy, Problem
from tlslab.fixes.records import fix_of
from tlslab.fixes.trial import FixTrial
from tlslab.reports import real_runs
from tlslab.results.model import BROKEN, NOT_RUN, Rate, Search
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec.cell import SHORT_DELAY, Cell, Recipe, Sampling, Workload
from tlslab.spec.stage import Remedy

SAVING_SAMPLES = 4
_CPU_COSTS = ("ca-loads", "connections")
_SIDE_EFFECTS = "each run would repeat the script's side effects"


@dataclass(frozen=True)
class DiagnosisOptions:
    """How far a diagnosis goes, and what it tries beside the lab's own candidates."""

    budget: float = DEFAULT_BUDGET
    wants_patch: bool = False
    ideas: Sequence[Candidate] = ()
    remedies: Sequence[Remedy] = ()
    """The stage's own."""
    rebuild: Callable[[Cell], Cell] | None = None
    """Gives a copy of an environment that is not the lab's to change."""


class Diagnosis:
    result: Judgement
    """The subject's, once it has run."""

    def __init__(self, session: Session, cell: Cell, options: DiagnosisOptions) -> None:
        self._session = session
        self._cell = cell.but(sampling=cell.sampling.but(baseline=None))
        self._options = options
        self._search: FixSearch | None = None
        self._ids: dict[FixTrial, str] = {}
        self._copies: Once[Baseline] = Once()
        self.baseline: Baseline | None = None
        self.found = DiagnosisResult()

    @property
    def fixes(self) -> list[FixTrial]:
        return self._search.standings.fixes if self._search else []

    def run(self) -> Judgement:
        session, cell = self._session, self._cell
        get_ready(session, [cell])
        if cell.workload.program:  # it is not Python, so there is nothing to watch or change
            self._start_subject(is_real=False).result()
            session.listener.diagnosis(session.log.entry(self._cell))
            return self.result
        is_real = session.runs.seals.is_first_run_real(cell)
        subject = self._start_subject(is_real)
        is_timed = bool(cell.sampling.measure)  # so nothing else may run until it has ended
        if is_timed and subject.result().verdict in NOT_RUN:
            session.listener.diagnosis(session.log.entry(self._cell))
            return self.result
        try:
            if is_real:
                self._diagnose_real_run(subject)
            else:
                self._diagnose(subject)
        finally:
            if subject.done() and not subject.exception():
                self._write_up()
                session.listener.diagnosis(session.log.entry(self._cell))
        return self.result

    def _start_subject(self, is_real: bool) -> Future[Judgement]:
        """Start the subject's run. Its verdict is announced as soon as it is known."""
        session, cell = self._session, self._cell
        if is_real:
            run = in_background(lambda: run_for_real(session, cell, is_watched=True))
        elif cell.sampling.measure or cell.workload.program:
            run = in_background(lambda: run_cells(session, [cell])[0])
        else:
            run = start_cell(session, cell)

        def announce() -> Judgement:
            self.result = run.result()
            session.listener.verdict(session.log.entry(self._cell))
            return self.result

        return in_background(announce)

    def _diagnose(self, subject: Future[Judgement]) -> None:
        """Search on a twin with a short delay while the subject runs. Keep that if the faults match."""
        session, cell, short = self._session, self._cell, self._cell.with_short_delay()
        session.expect_many_runs()
        session.start(Run(short))
        session.start(Run(short, watch=Watch.CLOSELY))
        look = session.start(Run(cell, watch=Watch.CLOSELY))
        import_order = in_background(self._import_order)
        twin = problems.looked_at(session, short) if short != cell else None
        if twin and _is_worth_a_search(twin):
            self._search_from(problems.baseline_of(short, twin)).listed.begin()
        if subject.result().verdict in NOT_RUN:
            return
        result = with_close_look(self.result, look.result())
        self.result = result = result.but(reached=sorted({*result.reached, *(twin.reached if twin else ())}))
        self.found.import_order = import_order.result()
        if not (twin and _fault_key(twin) == _fault_key(result) and _is_worth_a_search(result)):
            self._search = self.baseline = None
        if not faults_of(result):
            self._warn_of_other_runs([look.result(), *filter(None, [twin])])
            self._warn_of_unused_ideas()
        elif has_failed_by_the_seal(result):
            self._hold_back(real_runs.SEALS_OWN_ERROR)
        elif _is_worth_a_search(result):
            self._find_fixes(self._search or self._search_from(problems.baseline_of(cell, result)))

    def _diagnose_real_run(self, subject: Future[Judgement]) -> None:
        """Wait for the one unsealed run, and search if it shows a fault."""
        session, cell = self._session, self._cell
        import_order = in_background(self._import_order)
        if subject.result().verdict in NOT_RUN:
            return
        if self.result.timeline is None:  # one of its sealed repeats stands for it
            self.result = with_close_look(self.result, session.result(Run(cell, watch=Watch.CLOSELY)))
        self.found.import_order = import_order.result()
        if not faults_of(self.result):
            self._warn_of_unused_ideas()
        elif not service_load.is_misdirected(self.result):
            self._search_under_seal()

    def _search_under_seal(self) -> None:
        """Search in sealed runs, if there can be any and they show the real run's fault."""
        session, cell = self._session, self._cell
        if session.runs.seals.obstacle(cell):
            self._hold_back(real_runs.NO_SEAL)
            return
        session.expect_many_runs()
        with session.progress.task("repeating", "it in sealed runs"):
            baseline, without_the_fault = sealed_baseline(session, cell, self.result)
        if baseline:
            self._find_fixes(self._search_from(baseline))
        else:
            self._hold_back(real_runs.not_reproduced(self.result, without_the_fault))

    def _find_fixes(self, search: FixSearch) -> None:
        with self._session.progress.task("searching", "for a fix"):
            search.run(self._on_fix)
        self._measure_savings()
        self._session.builder.check_servers()

    def _warn_of_unused_ideas(self) -> None:
        if self._options.ideas:
            self.result = self.result.with_warnings("The run showed no fault, so --try was not used.")

    def _listed(self, cell: Cell, result: Judgement) -> list[Candidate]:
        can_build = isinstance(cell.environment, Recipe) or bool(self._options.rebuild)
        listed = list(problems.listed_remedies(result, self._options.remedies, can_build))
        if cell.workload.command:  # the lab does not start its Python, so code can only go into its files
            context = problems.context_of(self._session, cell, result)
            listed = list(filter(None, (problems.written(context, candidate) for candidate in listed)))
        return [*self._options.ideas, *listed]

    def _search_from(self, baseline: Baseline) -> FixSearch:
        session, options, cell, result = self._session, self._options, baseline.cell, baseline.result
        self.baseline = baseline
        context_of = partial(problems.context_of, session)
        copy = partial(self._copies, baseline, lambda: self._copy_of(baseline))
        problem = Problem(
            baseline,
            context_of,
            listed=self._listed(cell, result),
            rebuilt=copy if options.rebuild else None,
            written=lambda candidate: problems.written(context_of(cell, result), candidate),
            budget=options.budget,
            wants_patch=options.wants_patch,
        )
        self._search = FixSearch(session, problem)
        return self._search

    def _copy_of(self, baseline: Baseline) -> Baseline:
        """Rebuild the environment. A change proves nothing in a copy that is healthy without it."""
        session, rebuild = self._session, self._options.rebuild
        assert rebuild
        try:
            copy = rebuild(baseline.cell)
        except CANNOT_RUN as error:
            raise NoCopy(f"the environment could not be rebuilt: {error}") from None
        result = problems.looked_at(session, copy)
        session.log.keep(copy.derived("rebuilt", "control"), result)
        if not baseline.oracle.shows_all(result, baseline.result):
            raise NoCopy(f"a rebuilt copy does not show the same fault: it is {result.verdict}")
        return problems.baseline_of(copy, result)

    def _hold_back(self, why: str) -> None:
        """Report the listed changes as not tried, and why no search was made."""
        baseline = problems.baseline_of(self._cell, self.result)
        listed = self._listed(self._cell, self.result)
        self.found.fixes = [fix_of(FixTrial.not_tried(baseline, one, _SIDE_EFFECTS), None) for one in listed]
        self.found.search = Search(
            ended="side-effects",
            budget=self._options.budget,
            problems=[why],
            reached=list(self.result.reached),
        )

    def _warn_of_other_runs(self, others: Sequence[Judgement]) -> None:
        if other := next((other for other in others if other.verdict in BROKEN), None):
            delay = other.settings.delay
            when = f" with a delay of {delay} s" if delay != self.result.settings.delay else ""
            self.result = self.result.with_warnings(
                f"Another run of the same script{when} ended in {other.error or f'a {other.verdict}'}. "
                "To catch a fault that comes and goes, use `tlslab repro --repeat 10`.",
            )

    def _import_order(self) -> dict[str, str]:
        cell = self._cell
        try:
            if not {"gevent", "urllib3"} <= set(map(str.lower, self._session.builder.build(cell).packages)):
                return {}
        except CANNOT_RUN:
            return {}
        result = self._session.result(Run(cell.but(workload=Workload(script=SCRIPTS / "import_order.py"))))
        return {name: str(value) for name, value in result.notes.items()}

    def _measure_savings(self) -> None:
        """Time each fix of a cost against the unchanged cell."""
        baseline = self.baseline
        if not baseline or any(fault.kind not in _CPU_COSTS for fault in baseline.oracle.faults):
            return
        if fixes := [fix for fix in self.fixes if fix.baseline is baseline]:
            cells = [baseline.cell, *(fix.cell.derived(str(n), "remedy") for n, fix in enumerate(fixes))]
            sampling = Sampling(SAVING_SAMPLES, "cpu")
            before, *after = self._session.timed([cell.but(sampling=sampling) for cell in cells])
            for fix, result in zip(fixes, after, strict=True):
                saving = ratios.compare(before, result, "cpu")
                fix.saving = saving.cpu if saving else None

    def _on_fix(self, trial: FixTrial) -> None:
        self._write_up()
        self._session.listener.fix(self._session.log.entry(self._cell), fix_of(trial, self._ids[trial]))

    def _write_up(self) -> None:
        log, search, baseline = self._session.log, self._search, self.baseline
        if search and baseline:
            if baseline.cell != self._cell:
                log.keep(baseline.cell.derived("unchanged", "control"), baseline.result)
            trials = [*self.fixes, *(trial for trial in search.standings.trials if not trial.is_fix)]
            self.found.fixes = [fix_of(trial, self._keep(trial)) for trial in trials]
            self.found.search = search.summary
            self.found.rate = _rate(baseline)
            if baseline.result.server.longest_request > SHORT_DELAY * 2 and baseline.cell != self._cell:
                self.found.rate.delay = self._cell.load.delay  # its URLs or routes set their own
                for fix in self.found.fixes:
                    fix.delay = self._cell.load.delay
        log.keep(self._cell, self.result, self.found)

    def _keep(self, trial: FixTrial) -> str | None:
        """List a trial's screening run, under an id of its own, and return the id."""
        if trial.result and trial not in self._ids:
            name = slug(trial.name)[:80]
            suffixes = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
            cells = (trial.cell.derived(suffix, "remedy", trial.name) for suffix in suffixes)
            cell = next(cell for cell in cells if not self._session.log.has(cell))
            self._ids[trial] = self._session.log.keep(cell, trial.result).id
        return self._ids.get(trial)


def _is_worth_a_search(result: Judgement) -> bool:
    """Check for a fault that is the script's own: neither a load at the wrong URL, nor the seal's doing."""
    return bool(faults_of(result)) and not (
        service_load.is_misdirected(result) or has_failed_by_the_seal(result)
    )


def _fault_key(result: Judgement) -> Hashable:
    return signature(result), tuple(fault.kind for fault in faults_of(result))


def _rate(baseline: Baseline) -> Rate:
    first = [
        sample.verdict in BROKEN or sample.verdict == baseline.result.verdict
        for sample in baseline.result.samples
    ]
    return Rate(
        runs=(len(first) or 1) + len(baseline.unchanged),
        failures=(sum(first) or 1) + baseline.faulty_runs,
        delay=baseline.cell.load.delay,
    )
