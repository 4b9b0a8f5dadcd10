"""Runs many cells: builds them all, overlaps those that wait, then times the rest alone."""

from collections.abc import Sequence
from concurrent.futures import Future

from tlslab.analysis.result import combined
from tlslab.base.errors import UsageError
from tlslab.base.text import plural
from tlslab.base.threads import cores, in_background, parallel_map
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.session import Session
from tlslab.results.model import SLOW, CellResult
from tlslab.search.runner import Run
from tlslab.spec.cell import Cell
from tlslab.spec.shard import comparisons


def build_all(session: Session, cells: Sequence[Cell]) -> None:
    """Build side by side. A failure waits for the cell's own run, unless it is one of usage."""
    is_first = not session.log.results.cells

    def build(cell: Cell) -> None:
        try:
            session.builder.build(cell)
        except CANNOT_RUN as error:
            if isinstance(error, UsageError) and cell.label.role == "subject" and is_first:
                raise

    parallel_map(build, cells, 4 * cores())


def get_ready(session: Session, cells: Sequence[Cell]) -> None:
    session.log.plan(cells)
    for cell in {type(cell.environment): cell for cell in cells}.values():
        session.builder.start_server(cell)
    build_all(session, cells)


def start_cell(session: Session, cell: Cell) -> Future[CellResult]:
    """Start all of a cell's samples, and record its result when they have ended."""
    # A search numbers its fresh runs upwards, so it never meets these.
    futures = [session.start(Run(cell, -number)) for number in range(cell.sampling.samples)]

    def finish() -> CellResult:
        runs = [future.result() for future in futures]
        return session.log.keep(cell, combined(runs) if runs[1:] else runs[0])

    return in_background(finish)


def _likely_seconds(cell: Cell) -> float:
    """Guess how long a cell takes. Only the order of starts depends on it."""
    return cell.load.serial_seconds if cell.remarks.expect in (None, *SLOW) else cell.load.delay or 0


def run_cells(session: Session, cells: Sequence[Cell]) -> list[CellResult]:
    get_ready(session, cells)
    waiting = sorted((cell for cell in cells if not cell.sampling.measure), key=_likely_seconds, reverse=True)
    results = []
    if waiting:
        show = session.progress.step if waiting[1:] else session.progress.task
        with show("running", plural(len(waiting), "cell"), len(waiting)) as advance:
            futures = [start_cell(session, cell) for cell in waiting]
            for future in futures:
                future.add_done_callback(lambda _: advance(1))
            results = [future.result() for future in futures]
    for group in comparisons([cell for cell in cells if cell.sampling.measure]):
        results += map(session.log.record, session.timed(group))
    by_id = {result.id: result for result in results}
    return [by_id[cell.id] for cell in cells]
