"""Runs the user's own tests for each proven fix, and remembers the runs."""

from collections.abc import Collection, Hashable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from tlslab.analysis.suite_run import SuiteRun
from tlslab.base.masking.secrets import redact, redact_command
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.session import Session
from tlslab.engine.suite.layout import Layout, copied_files
from tlslab.execution.launch import RunOptions
from tlslab.fixes.suite_comparison import compare
from tlslab.fixes.suite_edits import edited_files
from tlslab.fixes.trial import FixTrial
from tlslab.fixes.vetting import TestsOutcome
from tlslab.search.budget import Budget, OutOfTime
from tlslab.spec import own_secrets
from tlslab.spec.cell import Cell
from tlslab.spec.change import Change, CodeFirst, SourceEdit

TIME_LIMIT = 900.0
"""For one run, unless --timeout is longer."""
_LEAST_SECONDS_WITH_A_FIX = 120.0
_SLOWER_WITH_A_FIX = 5
_VARIABLES = (
    ("TLSLAB_SUITE", "python"),
    ("PYTHONUNBUFFERED", "1"),  # or a time-out would take the last output with it
    ("PY_IGNORE_IMPORTMISMATCH", "1"),  # a copied folder's bytecode names the original
)


class Suite:
    def __init__(self, session: Session, subject: Cell, command: str, tried: Sequence[Change] = ()) -> None:
        """Take `tried`, the changes that the lab did not make itself."""
        self._session = session
        self._command = command
        self._folder = Path.cwd()
        self._limit = max(TIME_LIMIT, subject.load.timeout or 0)
        self._tried = {change.file for change in tried if isinstance(change, SourceEdit)}
        self._runs: dict[Hashable, SuiteRun] = {}
        self._budget = Budget()
        self._endless: TestsOutcome | None = None
        """The outcome for every fix, once the tests have reached their limit on both sides."""
        if not self._can_run_in_place(subject):
            copied_files(self._folder)  # refuses a folder that is too large
        own_secrets.learn([self._folder], [self._folder], command)

    def vet(self, trial: FixTrial) -> TestsOutcome:
        """Judge a proven change. A run of the tests is stopped when the budget's overtime ends."""
        if not trial.is_cure:
            return TestsOutcome()
        progress, self._budget = self._session.progress, self._session.budget.with_overtime
        command = redact_command(["--test", self._command])[1]
        progress.say_once(f"running your tests without and with each proven fix: {command}")
        try:
            with progress.task("checking", "a fix with your tests"):
                return self._endless or self._vet(trial)
        except CancelledError:
            raise OutOfTime from None
        except CANNOT_RUN as error:
            why = redact(str(error)).strip().partition("\n")[0].removesuffix(".")
            return TestsOutcome(caution=f"Your tests could not check it: {why}")

    def _vet(self, trial: FixTrial) -> TestsOutcome:
        """Judge the whole change, and then the change without its edits of what may be the tests."""
        paths = (trial.cell.workload.path_of(name) for name, _ in trial.cell.workload.edits)
        has_new_file = not all(path and path.is_file() for path in paths)  # a seal can only replace a file
        layout = Layout(self._command, self._folder, self._can_run_in_place(trial.cell) and not has_new_file)
        edited = edited_files(trial, self._tried, self._command)
        outcome = self._compare(layout, trial)
        if outcome.passed and edited.tests:
            outcome = self._compare(layout, trial, edited.tests)
            remark = f", with {', '.join(edited.tests)} left unedited"
            outcome = TestsOutcome(*(text and text + remark for text in vars(outcome).values()))
        if not outcome.passed:
            return outcome
        if edited.others and self._compare(layout, trial, (*edited.tests, *edited.others)).broken:
            return TestsOutcome(
                caution=f"Your tests pass only with its edit of {', '.join(edited.others)}, "
                "which may be a part of the tests and not of the program"
            )
        if edited.with_fewer_checks:
            return TestsOutcome(
                caution=f"It changes what your tests assert, in {edited.with_fewer_checks[0]}"
            )
        return outcome

    def _compare(self, layout: Layout, trial: FixTrial, unedited: Collection[str] = ()) -> TestsOutcome:
        unchanged, workload = trial.baseline.cell, trial.cell.workload
        edits = tuple(edit for edit in workload.edits if edit[0] not in unedited)
        changed = trial.cell.but(workload=workload.but(edits=edits))
        before, limit = self._run(layout, unchanged, 0, self._limit), self._limit
        if not before.failure:  # so that a fix which makes them hang costs less
            limit = min(limit, _LEAST_SECONDS_WITH_A_FIX + _SLOWER_WITH_A_FIX * round(before.seconds))
        after = self._run(layout, changed, 0, limit)
        outcome = compare(
            lambda number: self._run(layout, unchanged, number, self._limit),
            lambda number: self._run(layout, changed, number, limit),
        )
        if before.is_cut_short and after.is_cut_short and outcome.caution:
            self._endless = outcome
        why = outcome.passed and _why_not_in_force(trial, after)
        return TestsOutcome(caution=f"Your tests did not run with it: {why}") if why else outcome

    def _can_run_in_place(self, cell: Cell) -> bool:
        session = self._session
        return not (
            session.builder.backend_of(cell).is_isolated or session.runs.seals.record.side_effects_allowed
        )

    def _run(self, layout: Layout, program: Cell, number: int, limit: float) -> SuiteRun:
        session = self._session
        image = session.builder.build(program).image
        cell = layout.cell(program, limit, image.python if image else None)
        if (key := (cell.key, number)) not in self._runs:
            seen = session.runs.observe(cell, RunOptions(variables=_VARIABLES), lambda: self._budget.is_spent)
            self._runs[key] = SuiteRun.of(seen, limit)
        return self._runs[key]


def _why_not_in_force(trial: FixTrial, run: SuiteRun) -> str:
    """Say why a run of the tests did not have the whole fix, if it did not."""
    if run.other_python and trial.cell.environment != trial.baseline.cell.environment:
        return (
            f"they ran in {run.other_python}, which lacks its packages; add the test runner to the "
            "requirements, and start the command with `python -m`"
        )
    for name, path in run.other_copies:
        return f"they import {path}, which is another version of {name}; install the project again"
    if any(isinstance(change, CodeFirst) and change.when == "first request" for change in trial.changes):
        return (
            "its code runs before the program's first request, and the lab does not watch the tests' requests"
        )
    return ""
