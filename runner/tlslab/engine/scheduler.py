"""Runs many cells: builds them all, overlaps those that wait, then times the rest alone."""

from collections.abc import Sequence
from concurrent.futures import Future

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.result import combined
from tlslab.analysis.seal_effects import is_a_repeat_of
from tlslab.base.errors import UsageError
from tlslab.base.text import plural
from tlslab.base.threads import cores, in_background, parallel_map
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.reproduction import batches
from tlslab.engine.session import Session
from tlslab.reports.real_runs import repeats_left_out
from tlslab.results.model import BROKEN, NOT_RUN, SLOW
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
    for cell in cells:
        session.builder.check_open_files(cell)
    session.log.plan(cells)
    for cell in {type(cell.environment): cell for cell in cells}.values():
        session.builder.start_server(cell)
    build_all(session, cells)


def _samples(session: Session, cell: Cell, count: int) -> Future[list[Judgement]]:
    # A search numbers its fresh runs upwards, so it never meets these.
    samples = [Run(cell, -number) for number in range(count)]
    width = session.runs.limits.most_running  # a run that waits for its turn is a thread
    for sample in samples[:width]:
        session.start(sample)

    def result(sample: Run) -> Judgement:
        session.cancellation.check()
        return session.result(sample)

    return in_background(lambda: parallel_map(result, samples, width))


def start_cell(session: Session, cell: Cell) -> Future[Judgement]:
    """Start all of a cell's samples, and record its result when they have ended."""
    samples = _samples(session, cell, cell.sampling.samples)

    def finish() -> Judgement:
        runs = samples.result()
        result = combined(runs) if runs[1:] else runs[0]
        session.log.keep(cell, result)
        return result

    return in_background(finish)


def run_for_real(session: Session, cell: Cell, is_watched: bool = False) -> Judgement:
    """Make the one unsealed run, then the cell's other samples under seal, and record the result."""
    try:
        real = session.runs.judged_for_real(cell, is_watched)
    except CANNOT_RUN as error:
        real = session.runs.failed(cell, error)
    sealed = _sealed_samples(session, cell, real)
    repeats = _repeats_that_count(session, cell, real, sealed)
    if others := [run for run in sealed if not any(run is repeat for repeat in repeats)]:
        real = real.with_warnings(repeats_left_out(others))
    result = combined([real, *repeats]) if repeats else real
    result = result.but(warnings=list(dict.fromkeys([*result.warnings, *real.warnings])))
    session.log.keep(cell, result)
    return result


def _sealed_samples(session: Session, cell: Cell, real: Judgement) -> list[Judgement]:
    if real.verdict in NOT_RUN or session.runs.seals.obstacle(cell):
        return []
    return _samples(session, cell, cell.sampling.samples - 1).result()


def _repeats_that_count(
    session: Session, cell: Cell, real: Judgement, sealed: list[Judgement]
) -> list[Judgement]:
    repeats = [run for run in sealed if is_a_repeat_of(real, run)]
    has_new_failure = real.verdict not in BROKEN and any(run.verdict in BROKEN for run in repeats)
    return [] if has_new_failure and _always_fails_sealed(session, cell) else repeats


def _always_fails_sealed(session: Session, cell: Cell) -> bool:
    """Run sealed until a run passes. If one does, the failures are a race, and not the seal's doing."""
    return all(run.verdict in BROKEN for batch in batches(session, cell) for run in batch)


def _cell_to_run_for_real(session: Session, cells: Sequence[Cell]) -> Cell | None:
    """Pick the cell that has the unsealed run. Cells that are compared are sealed alike, if they can be."""
    seals, users = session.runs.seals, [cell for cell in cells if cell.is_users_code]
    if not (users and seals.is_first_run_real(users[0])):
        return None
    is_compared = users[1:] or users[0].sampling.measure or seals.record.sealed_runs
    return None if is_compared and not seals.obstacle(users[0]) else users[0]


def _likely_seconds(cell: Cell) -> float:
    """Guess how long a cell takes. Only the order of starts depends on it."""
    return cell.load.serial_seconds if cell.remarks.expect in (None, *SLOW) else cell.load.delay or 0


def _overlap(session: Session, cells: Sequence[Cell]) -> None:
    """Run cells side by side, the longest first."""
    show = session.progress.step if cells[1:] else session.progress.task
    with show("running", plural(len(cells), "cell"), len(cells)) as advance:
        futures = [start_cell(session, cell) for cell in sorted(cells, key=_likely_seconds, reverse=True)]
        for future in futures:
            future.add_done_callback(lambda _: advance(1))
        for future in futures:
            future.result()


def run_cells(session: Session, cells: Sequence[Cell]) -> list[Judgement]:
    get_ready(session, cells)
    real = _cell_to_run_for_real(session, cells)
    if real:
        run_for_real(session, real)
    others = [cell for cell in cells if cell is not real]
    if waiting := [cell for cell in others if not cell.sampling.measure]:
        _overlap(session, waiting)
    for group in comparisons([cell for cell in others if cell.sampling.measure]):
        for cell, result in zip(group, session.timed(group), strict=True):
            session.log.keep(cell, result)
    return [session.log.judgements[cell.id] for cell in cells]
