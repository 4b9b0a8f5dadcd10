"""Running many cells: build them all, overlap those that wait, then time the rest alone."""

from collections.abc import Sequence

from tlslab.base.errors import UsageError
from tlslab.base.progress import say
from tlslab.base.text import plural
from tlslab.base.threads import cores, parallel_map
from tlslab.engine.session import Lab
from tlslab.engine.timing import measure
from tlslab.engine.trial import CANNOT_RUN, run_cell
from tlslab.results.model import SLOW, CellResult
from tlslab.spec.cell import Cell
from tlslab.spec.shard import comparisons


def build_all(lab: Lab, cells: Sequence[Cell]) -> None:
    """A failure waits for the cell's own turn, unless it is one of usage."""

    def build(cell: Cell) -> None:
        try:
            lab.place(cell)
        except CANNOT_RUN as error:
            if isinstance(error, UsageError) and cell.role == "subject":
                raise

    parallel_map(build, cells, 4 * cores())


def get_ready(lab: Lab, cells: Sequence[Cell]) -> None:
    lab.notebook.plan(cells)
    for cell in {type(cell.environment): cell for cell in cells}.values():
        lab.start_server(cell)
    build_all(lab, cells)


def _likely_seconds(cell: Cell) -> float:
    """Only the order of starts depends on this guess."""
    return cell.serial_seconds if cell.expect in (None, *SLOW) else cell.delay or 0


def _in_order(lab: Lab, cells: Sequence[Cell]) -> list[CellResult]:
    """Side by side, but none takes its turn to start before the one ahead of it."""

    def run(index: int) -> CellResult:
        try:
            if index:
                lab.pace.had_turn(cells[index - 1].id).wait()
            return run_cell(lab, cells[index])
        finally:
            lab.pace.had_turn(cells[index].id).set()

    return parallel_map(run, range(len(cells)), lab.pace.limit)


def run_cells(lab: Lab, cells: Sequence[Cell]) -> list[CellResult]:
    get_ready(lab, cells)
    waiting = sorted((cell for cell in cells if not cell.measure), key=_likely_seconds, reverse=True)
    if len(waiting) > 1:
        say(f"running {plural(len(waiting), 'cell')}")
    results = _in_order(lab, waiting)
    for group in comparisons([cell for cell in cells if cell.measure]):
        results += map(lab.notebook.record, measure(lab, group))
    by_id = {result.id: result for result in results}
    return [by_id[cell.id] for cell in cells]
