"""Diagnoses a cell: runs it, looks closely, and searches for a fix."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING

from tlslab.analysis import service_load
from tlslab.analysis.entries import DiagnosisResult
from tlslab.analysis.faults import faults_of, signature, with_close_look
from tlslab.analysis.findings import obstacle_of
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.seal_effects import has_failed_by_the_seal
from tlslab.base.data import SCRIPTS
from tlslab.base.threads import in_background
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.fix_options import DiagnosisOptions
from tlslab.engine.reproduction import baseline_of, looked_at, sealed_baseline
from tlslab.engine.scheduler import get_ready, run_cells, run_for_real, start_cell
from tlslab.engine.session import Session
from tlslab.engine.suite import suite_of
from tlslab.reports import real_runs
from tlslab.results.model import BROKEN, NOT_RUN, Search, Verdict
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell, Workload

if TYPE_CHECKING:
    from tlslab.engine.fixing import Fixing
    from tlslab.fixes.trial import FixTrial
    from tlslab.results.model import Cause

__all__ = ["Diagnosis", "DiagnosisOptions"]


class Diagnosis:
    result: Judgement
    """The subject's, once it has run."""

    def __init__(self, session: Session, cell: Cell, options: DiagnosisOptions) -> None:
        self._session = session
        self._cell = cell.but(sampling=cell.sampling.but(baseline=None))
        self._options = options
        self._fixing: Fixing | None = None
        self._suite = suite_of(session, cell, options)
        self.found = DiagnosisResult()
        self.on_fix: Callable[[], None] = lambda: None
        """Is called each time that `fixes` has gained one."""

    @property
    def baseline(self) -> Baseline | None:
        return self._fixing.baseline if self._fixing else None

    @property
    def fixes(self) -> list["FixTrial"]:
        return self._fixing.search.standings.fixes if self._fixing else []

    def run(self) -> Judgement:
        session, cell = self._session, self._cell
        get_ready(session, [cell])
        is_python = not cell.workload.program  # else there is nothing to watch or change
        is_real = is_python and session.runs.seals.is_first_run_real(cell)
        runs_alone = bool(cell.sampling.measure) or not is_python
        subject = self._start_subject(is_real, runs_alone)
        try:
            if runs_alone and subject.result().verdict in NOT_RUN:
                return self.result
            if is_real:
                self._diagnose_real_run(subject)
            elif is_python:
                self._diagnose(subject)
        finally:
            if subject.done() and not subject.exception():
                self._write_up()
                session.listener.diagnosis(session.log.entry(cell))
        return self.result

    def _start_subject(self, is_real: bool, runs_alone: bool) -> Future[Judgement]:
        """Start the subject's run. Its verdict is announced as soon as it is known."""
        session, cell = self._session, self._cell
        if is_real:
            run = in_background(lambda: run_for_real(session, cell, is_watched=True))
        elif runs_alone:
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
        twin = looked_at(session, short) if short != cell else None
        if twin and _is_worth_a_search(twin):
            self._fixing = self._fixing_from(baseline_of(short, twin))
            self._fixing.search.listed.begin()
        if subject.result().verdict in NOT_RUN:
            return
        result = with_close_look(self.result, look.result())
        self.result = result = result.but(reached=sorted({*result.reached, *(twin.reached if twin else ())}))
        self.found.import_order = import_order.result()
        if not (twin and _fault_key(twin) == _fault_key(result) and _is_worth_a_search(result)):
            self._fixing = None
        if self._ends_at_an_obstacle():
            return
        if not faults_of(result):
            self._warn_of_other_runs([look.result(), *filter(None, [twin])])
            self._warn_of_unused_ideas()
        elif has_failed_by_the_seal(result):
            self._hold_back(real_runs.SEALS_OWN_ERROR)
        elif _is_worth_a_search(result) or obstacle_of(result.verdict, result.findings):
            self._fixing = self._fixing or self._fixing_from(baseline_of(cell, result))
            self._search(self._fixing)

    def _diagnose_real_run(self, subject: Future[Judgement]) -> None:
        """Wait for the one unsealed run, and search if it shows a fault."""
        session, cell = self._session, self._cell
        import_order = in_background(self._import_order)
        if subject.result().verdict in NOT_RUN:
            return
        if self.result.timeline is None:  # one of its sealed repeats stands for it
            self.result = with_close_look(self.result, session.result(Run(cell, watch=Watch.CLOSELY)))
        self.found.import_order = import_order.result()
        if self._ends_at_an_obstacle():
            return
        if not faults_of(self.result):
            self._warn_of_unused_ideas()
        elif not service_load.is_misdirected(self.result):
            self._search_under_seal()

    def _ends_at_an_obstacle(self) -> bool:
        """Record that there is no search, if something is in the way. Each --try is still tried."""
        obstacle = obstacle_of(self.result.verdict, self.result.findings)
        if not obstacle or (self._options.ideas and faults_of(self.result)):
            return False
        self.found.search = Search(ended="exhausted", budget=self._options.budget, reason=obstacle.reason)
        return True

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
            self._fixing = self._fixing_from(baseline)
            self._search(self._fixing)
        else:
            self._hold_back(real_runs.not_reproduced(self.result, without_the_fault))

    def _search(self, fixing: "Fixing") -> None:
        """Search for a fix. If that moves a package, what is left of the budget goes to finding out why."""
        from tlslab.engine.library_change import add_library_change, seconds_for_it  # slow to import

        if self._stand_in and not self._options.ideas:
            self._fixing = None
            return
        fixing.run(self._after_a_fix)
        seconds = seconds_for_it(self._options.budget, fixing.budget.left)
        add_library_change(self._session, self.fixes, seconds, self.found)

    def _fixing_from(self, baseline: Baseline) -> "Fixing":
        from tlslab.engine.fixing import Fixing  # slow to import, and a healthy run needs none of it

        return Fixing(self._session, self._cell, self._options, baseline, self._suite)

    def _hold_back(self, why: str) -> None:
        self._fixing_from(baseline_of(self._cell, self.result)).hold_back(self.found, why)

    def _after_a_fix(self) -> None:
        self._write_up()
        self.on_fix()

    @cached_property
    def _stand_in(self) -> "Cause | None":
        """The cause of a failure at an answer that no route gave. No search can cure that."""
        result = self.result
        if not (result.behaviour and result.behaviour.transcript.stand_ins):
            return None
        kinds = {fault.kind for fault in faults_of(result)}
        if not kinds or (result.load and kinds == {"slow"}):  # a worker logs a job's error, and goes on
            for caught in HandledError.among(result.findings)[:1]:
                result = result.but(verdict=Verdict.ERROR, error=caught.error, error_stack=caught.stack)
        if not result.error:
            return None
        from tlslab.engine.fix_checks import context_of  # slow to import
        from tlslab.fixes.triage import stand_ins

        return stand_ins.cause_of(context_of(self._session, self._cell, result))

    def _write_up(self) -> None:
        self.found.stand_in = self._stand_in
        if self._fixing:
            self._fixing.write_up(self.found)
        self._session.log.keep(self._cell, self.result, self.found)

    def _warn_of_unused_ideas(self) -> None:
        for flag, value in {"--try": self._options.ideas, "--test": self._options.test}.items():
            if value:
                text = f"The run showed no fault, so {flag} was not used."
                self.result = self.result.with_warnings(text)
                self._session.progress.say(f"warning: {text}")  # the table with the others is out already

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


def _is_worth_a_search(result: Judgement) -> bool:
    """Check for a fault that is the script's own: no load at the wrong URL, obstacle or doing of the seal."""
    is_the_labs = service_load.is_misdirected(result) or has_failed_by_the_seal(result)
    return bool(faults_of(result)) and not (is_the_labs or obstacle_of(result.verdict, result.findings))


def _fault_key(result: Judgement) -> Hashable:
    return signature(result), tuple(fault.kind for fault in faults_of(result))
