"""One cell's trial: its timed run, the gate run that confirms a low peak, and its log."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from tlslab.analysis.result import combined, not_run, result_of
from tlslab.analysis.verdict import full_peak, needs_gate
from tlslab.backends.host import Missing
from tlslab.base.errors import Failure, UsageError, from_os_error, redact
from tlslab.base.text import digest, slug
from tlslab.base.threads import in_background, parallel_map
from tlslab.engine.session import Lab
from tlslab.execution.launch import Place
from tlslab.execution.observation import Observation
from tlslab.execution.process import Follower, attempt
from tlslab.execution.server_client import Status
from tlslab.results.model import CellResult, Verdict
from tlslab.spec.cell import Cell

CANNOT_RUN = (Missing, Failure, OSError)
_WHILE_STARTING = 0.04
_WHILE_WAITING = 0.2


def observe(
    lab: Lab, cell: Cell, on_status: Callable[[Status], bool] = lambda _: False, gate: int | None = None
) -> Observation:
    """Run the cell once, in a sandbox of its own, when its turn comes."""
    place = lab.place(cell)
    follower = Follower(interval=_WHILE_STARTING)
    with lab.pace.starting(cell.id) as start, lab.rig(cell, place) as rig:

        def follow(status: Status) -> bool:
            start.follow(status.ledger)
            follower.interval = _WHILE_WAITING if start.is_over else _WHILE_STARTING
            return on_status(status)

        follower.on_status = follow
        seen = attempt(rig, follower, gate)
        start.end()
    return seen


class GateRun:
    """Starts as soon as the timed run looks short of its peak, and so is usually over before it is."""

    def __init__(self, lab: Lab, cell: Cell) -> None:
        self._lab = lab
        self._cell = cell.but(watch=())
        self._run: Future[Observation] | None = None
        self._needless = threading.Event()

    def consider(self, status: Status) -> bool:
        ledger = status.ledger
        if ledger.answered and ledger.delayed >= 2 and ledger.peak_in_flight < full_peak(self._cell):
            self._start()
        return False

    def _start(self) -> Future[Observation]:
        def is_over(status: Status) -> bool:
            return status.gate_open or self._needless.is_set()

        if not self._run:
            self._run = in_background(lambda: observe(self._lab, self._cell, is_over, full_peak(self._cell)))
        return self._run

    def peak(self, timed: Observation) -> int | None:
        if needs_gate(self._cell, timed):
            return self._start().result().ledger.peak_in_flight
        self._needless.set()
        if self._run:
            self._run.exception()
        return None


def run_once(lab: Lab, cell: Cell) -> tuple[CellResult, Observation]:
    place = lab.place(cell)
    with lab.pace.in_flight:
        gate = GateRun(lab, cell)
        seen = observe(lab, cell, gate.consider)
        return to_result(lab, cell, place, seen, gate.peak(seen)), seen


def run_cell(lab: Lab, cell: Cell) -> CellResult:
    """The cell's entry in the notebook. What keeps it from running is its result, and stops no other."""
    try:
        runs = parallel_map(lambda _: run_once(lab, cell)[0], range(cell.samples), lab.pace.limit)
        result = combined(runs) if cell.samples > 1 else runs[0]
    except CANNOT_RUN as error:
        result = failed(lab, cell, error)
    return lab.notebook.record(result)


def to_result(
    lab: Lab, cell: Cell, place: Place, seen: Observation, gate_peak: int | None = None
) -> CellResult:
    result = result_of(cell, seen, gate_peak)
    result.backend = place.backend.name
    result.packages = place.packages
    if place.environment:
        lock = place.environment.lock
        result.lock = lock.id
        result.python = result.python or lock.python
        # A stage's lock was reviewed when it was made. A user's is news to them.
        result.warnings += [note for note in lock.notes if cell.stage is None or note.startswith("conflict")]
    log = lab.cache.folder("logs", lab.cache.run_id) / f"{slug(cell.id)[:100]}-{digest(seen.output)[:6]}.log"
    log.write_text(seen.output, encoding="utf-8", errors="replace")
    result.log = str(log)
    return result


def failed(lab: Lab, cell: Cell, error: Exception) -> CellResult:
    if isinstance(error, UsageError) and cell.role == "subject" and not lab.notebook.results.cells:
        raise error
    cause = from_os_error(error) if isinstance(error, OSError) else error
    result = not_run(
        cell, Verdict.SKIPPED if isinstance(error, Missing) else Verdict.UNBUILT, redact(str(cause))
    )
    result.backend = lab.backend_of(cell).name
    return result
