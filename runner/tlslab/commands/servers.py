"""`--server all`: one cell against the default server and every profile, as a grid. Nothing is diagnosed."""

from tlslab.base.errors import UsageError
from tlslab.commands.ideas import FixOptions
from tlslab.engine.scheduler import run_cells
from tlslab.engine.session import Session
from tlslab.results.model import NOT_RUN, Results
from tlslab.spec.cell import Cell
from tlslab.spec.expand import against_each


def check_grid(cell: Cell, fixing: FixOptions, saves: bool = False) -> None:
    """Raise if something was asked for that needs one diagnosis, or one run."""
    given = {
        "--budget": fixing.budget,
        "--try": fixing.tries,
        "--write-fix": fixing.write_fix,
        "--save": saves,
    }
    for flag in (flag for flag, value in given.items() if value):
        raise UsageError(f"--server all diagnoses nothing, so it has no {flag}. Name one profile.")
    if cell.runs_once:
        raise UsageError("a command runs once, against one server. --server all needs a SCRIPT, or --load.")
    if cell.server.proto == "http":
        raise UsageError("a profile changes only HTTPS, so --server all does not go with --proto http.")


def run_grid(session: Session, cell: Cell, fixing: FixOptions) -> Results:
    """Run against the default server first, which shows whether the script may be repeated."""
    session.expect_many_runs()
    (first,) = run_cells(session, [cell])
    if first.reached and not fixing.allows_side_effects:
        first.warnings = [
            *first.warnings,
            f"No profile was tried, since each run would reach {', '.join(first.reached)} again. "
            "--allow-side-effects runs them all the same.",
        ]
    elif first.verdict not in NOT_RUN:
        run_cells(session, against_each(cell))
    session.listener.grid(session.log.results.cells)
    return session.log.results
