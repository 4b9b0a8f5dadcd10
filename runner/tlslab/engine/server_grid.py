"""`--server all` and `--inject all`: one cell under every profile or kind, as a grid, with no diagnosis."""

from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.judgement import Judgement
from tlslab.base.errors import UsageError
from tlslab.engine.fix_options import FixOptions
from tlslab.engine.scheduler import run_cells
from tlslab.engine.session import Session
from tlslab.results.model import BROKEN, NOT_RUN, Results
from tlslab.search.runner import Run
from tlslab.spec.cell import Cell
from tlslab.spec.expand import Choices, against_each, under_each
from tlslab.spec.injections import is_all


def check_grid(cell: Cell, choices: Choices, fixing: FixOptions, saves: bool = False) -> None:
    """Raise if something was asked for that needs one diagnosis, or one run."""
    grid, one = ("--inject all", "kind") if is_all(choices.inject) else ("--server all", "profile")
    of_search = {"--budget": fixing.budget, "--try": fixing.tries, "--write-fix": fixing.write_fix}
    others = {"--test": fixing.test is not None, "--save": saves}
    for flag in (flag for flag, value in (of_search | others).items() if value):
        raise UsageError(f"{grid} diagnoses nothing, so it has no {flag}. Name one {one}.")
    if cell.runs_once:
        raise UsageError(f"a command runs once, against one server. {grid} needs a SCRIPT, or --load.")
    if cell.server.proto == "http" and not is_all(choices.inject):
        raise UsageError("a profile changes only HTTPS, so --server all does not go with --proto http.")


def run_grid(session: Session, cell: Cell, choices: Choices) -> Results:
    session.expect_many_runs()
    if is_all(choices.inject):
        run_cells(session, under_each(cell))
    else:
        _run_against_each(session, cell)
    session.listener.grid(session.log.results.cells)
    return session.log.results


def _run_against_each(session: Session, cell: Cell) -> None:
    """Run against the default server first, which shows whether sealed runs can stand for a real one."""
    was_real = session.runs.seals.is_first_run_real(cell)
    (first,) = run_cells(session, [cell])
    if first.verdict not in NOT_RUN:
        if why := was_real and _reason_to_stop(session, cell, first):
            text = f"No profile was tried, since {why}. --allow-side-effects runs them all the same."
            findings = [*first.findings, Untested(text=text, no_grid=True)]
            session.log.keep(cell, first.but(findings=findings).with_warnings(text))
        else:
            run_cells(session, against_each(cell))


def _reason_to_stop(session: Session, cell: Cell, real: Judgement) -> str | None:
    if session.runs.seals.obstacle(cell):
        return "this system cannot seal a run"
    sealed = session.result(Run(cell))
    if sealed.verdict in BROKEN and real.verdict not in BROKEN:
        return f"a sealed run fails even against the default server ({sealed.error or sealed.verdict})"
    return None
