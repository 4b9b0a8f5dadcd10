"""`tlslab matrix`: lays out a grid, runs few of its cells, and states the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tlslab.analysis.outcome import parts_of
from tlslab.base.errors import Exit, LabError
from tlslab.base.text import plural
from tlslab.engine.matrix.description import described
from tlslab.engine.matrix.grid_runs import GridRuns
from tlslab.engine.matrix.memory import Memory
from tlslab.engine.matrix.plan import Plan
from tlslab.engine.matrix.subject import Subject
from tlslab.engine.matrix.survey import Survey
from tlslab.engine.session import Session
from tlslab.reports.matrix.account import Account, outcome_at
from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN


@dataclass(frozen=True)
class MatrixRequest:
    subject: Subject
    command: str = ""
    """The command line, less its axes and how much of the grid it runs."""
    runs_all: bool = False
    shard: str | None = None
    budget: float | None = None
    fail_on: Sequence[str] = ()
    keeps_delay: bool = False
    refresh: bool = False


def matrix(session: Session, request: MatrixRequest, show: Callable[[Account], None]) -> Account:
    """Survey the grid. What was learned is recorded and shown after Ctrl-C too."""
    _check_that_it_can_repeat(session, request.subject)
    session.expect_many_runs()
    plan = Plan(session.builder, request.subject)
    session.progress.say(f"{plural(len(plan.points), 'cell')}, {len(plan.possible)} of them possible")
    # The command that repeats a cell is a grid of that cell alone, and has to run it.
    memory = Memory(session.builder, is_read=not request.refresh and len(plan.points) > 1)
    runs = GridRuns(session, plan, memory, request.keeps_delay)
    survey = Survey(
        session,
        plan,
        runs,
        described(plan, request.command, request.shard),
        request.runs_all,
        tuple(request.fail_on),
    )
    session.limit_to(request.budget)
    session.exit_budget = None if request.budget is None else session.budget
    try:
        survey.run()
    finally:
        session.cancellation.cancel()
        account = survey.account()
        results = session.log.results
        results.matrix, results.grid, results.rules = account.matrix, account.grid, account.rules
        session.log.replace_all(account.entries)
        if count := len(runs.recalled):
            session.progress.say(f"reused {plural(count, 'run')} of an earlier command; --refresh does not")
        show(account)
    return account


def _check_that_it_can_repeat(session: Session, subject: Subject) -> None:
    session.builder.check_open_files(subject.cell)
    if not subject.fetch and (obstacle := session.runs.seals.obstacle(subject.cell)):
        raise LabError(
            f"a grid runs your code many times, and this system cannot seal a run ({obstacle}). "
            "Use Docker, or pass --allow-side-effects."
        )


def grid_status(account: Account, expect: str | None, fail_on: Sequence[str]) -> Exit:
    """Return the exit status.

    One run is enough to defy an expectation, and a search that was cut short meets none.
    """
    cells = [cell for cell in account.possible if cell.ran or account.rules]
    if not account.possible:
        return Exit.USAGE
    if any(cell.verdict in NOT_RUN for cell in cells):
        return Exit.LAB
    outcomes = {parts_of(one) for cell in cells for one in (outcome_at(cell), *cell.runs)}
    is_unexpected = expect and any(verdict != expect for verdict, _ in outcomes)
    has_fault = any(verdict in BROKEN or (verdict in HEALTHY and cause) for verdict, cause in outcomes)
    if is_unexpected or (fail_on and has_fault):
        return Exit.UNEXPECTED
    return Exit.LAB if (expect or fail_on) and not account.is_settled else Exit.DONE
