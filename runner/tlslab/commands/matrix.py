"""`tlslab matrix`: lays out a grid, runs few of its cells, and states the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tlslab.base.errors import Exit, LabError
from tlslab.base.masking.secrets import redact
from tlslab.base.text import digest, plural
from tlslab.engine.matrix.grid_runs import GridRuns
from tlslab.engine.matrix.memory import Memory
from tlslab.engine.matrix.plan import Plan
from tlslab.engine.matrix.subject import Subject
from tlslab.engine.matrix.survey import Survey
from tlslab.engine.session import Session
from tlslab.reports.matrix.account import Account
from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN, GridAxis, Matrix
from tlslab.spec.change import source_of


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
    survey = Survey(session, plan, runs, _described(plan, request), request.runs_all, tuple(request.fail_on))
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


def _described(plan: Plan, request: MatrixRequest) -> Matrix:
    subject, workload = plan.subject, plan.subject.cell.workload
    axes = [
        GridAxis(name=one.name, title=plan.titles[one.key], values=[*one.values], own=subject.own_value(one))
        for one in plan.axes
    ]
    script = source_of(subject.cell, workload.script_name or "")
    asked = [(axis.name, axis.values) for axis in axes], request.command, subject.recipe.request
    experiment = digest(asked, redact(script.decode(errors="replace")))[:16]
    moving = ", ".join(f"{openssl} with {python}" for python, openssl in plan.openssl_by_python.items())
    notes = [f"OpenSSL moves with Python: {moving}. To part them, vary openssl too."] if moving else []
    return Matrix(axes=axes, command=request.command, experiment=experiment, shard=request.shard, notes=notes)


def status_of(account: Account, expect: str | None, fail_on: Sequence[str]) -> Exit:
    """Return the exit status. An expectation is not met by a search that was cut short."""
    cells = [cell for cell in account.possible if cell.ran or account.rules]
    if not account.possible:
        return Exit.USAGE
    if any(cell.verdict in NOT_RUN for cell in cells):
        return Exit.LAB
    is_unexpected = expect and any(cell.verdict != expect for cell in cells)
    has_fault = any(cell.verdict in BROKEN or (cell.verdict in HEALTHY and cell.cause) for cell in cells)
    if is_unexpected or (fail_on and has_fault):
        return Exit.UNEXPECTED
    return Exit.LAB if (expect or fail_on) and account.matrix.ended != "done" else Exit.DONE
