"""Makes one run of a cell, with the gate runs that its verdict needs, and turns it into a result."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import replace

from tlslab.analysis import findings
from tlslab.analysis.findings.blocking import blocked_at
from tlslab.analysis.injection_effects import as_injected
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.result import not_run, result_of, with_findings
from tlslab.analysis.seal_effects import as_sealed
from tlslab.analysis.verdict import UNGATED, Held, alone_gate, full_peak, peak_gates
from tlslab.backends.host import Missing
from tlslab.base.errors import LabError, from_os_error
from tlslab.base.masking.secrets import redact
from tlslab.base.text import digest, slug
from tlslab.base.threads import in_background
from tlslab.engine.builder import Builder
from tlslab.engine.concurrency_limits import Limits, Turn
from tlslab.engine.rounds import in_rounds
from tlslab.engine.sealing import Seals
from tlslab.engine.spare_launches import SpareLaunches
from tlslab.execution.events import Reached
from tlslab.execution.launch import TIMED, Launch, RunOptions
from tlslab.execution.observation import Observation
from tlslab.execution.open_files import at_once
from tlslab.execution.opened_files import opened_in
from tlslab.execution.process import Follower, run_process
from tlslab.execution.server_client import Gate, Status
from tlslab.results.model import SLOW, Ledger, Verdict
from tlslab.spec.cell import Cell, Service

_WHILE_STARTING = 0.04
_WHILE_WAITING = 0.2

IsUnwanted = Callable[[], bool]
Timelines = Callable[[str | None], Future[Observation]]
"""Starts a run with the timeline watcher, in the given round of an injection or else in the first."""


def _never(*_: object) -> bool:
    return False


class Runs:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.seals = Seals(builder)
        self.limits = Limits()
        self.spare = SpareLaunches(builder)

    def launch(self, cell: Cell, options: RunOptions) -> Launch:
        """Lay a cell out for one run, sealed if it has to be."""
        is_sealed = self.seals.admit(cell, options.is_first)
        try:
            return self.spare.take(cell, options, is_sealed)
        except LabError:
            self.seals.withdraw(is_sealed)
            raise

    def observe(
        self,
        cell: Cell,
        options: RunOptions = TIMED,
        is_unwanted: IsUnwanted = _never,
        on_status: Callable[[Status], bool] = _never,
        ticket: int | None = None,
    ) -> Observation:
        """Run the cell once, in a sandbox of its own, when its turn comes.

        `on_status` returns whether to stop the run. An unwanted one raises CancelledError.
        """
        self.builder.build(cell)
        ticket = self.limits.ticket() if ticket is None else ticket
        with self.limits.turn(ticket, self.seals.takes_turns(cell), at_once(cell.load)) as turn:
            if is_unwanted():
                raise CancelledError
            seen = self._follow(cell, options, turn, lambda now: on_status(now) or is_unwanted())
        if is_unwanted():
            raise CancelledError
        return seen

    def _follow(
        self, cell: Cell, options: RunOptions, turn: Turn, on_status: Callable[[Status], bool]
    ) -> Observation:
        follower = Follower(interval=_WHILE_STARTING)
        with self.builder.progress.task("running", cell.id), contextlib.ExitStack() as closing:
            launch = closing.enter_context(self.launch(cell, options))

            def follow(status: Status) -> bool:
                if follower.interval == _WHILE_STARTING and turn.is_past_its_start(status.ledger):
                    follower.interval = _WHILE_WAITING
                    self.limits.has_started(turn)
                return on_status(status)

            follower.on_status = follow
            if cell.remarks.expect not in SLOW:  # such a run is long, and a slower start is lost in it
                self.limits.wait_to_start(turn)
            seen = run_process(launch, follower)
            self.limits.run_at_most(launch.sandbox.how_many_fit())
            self.limits.has_started(turn)
            closing.pop_all()
            self.spare.take_back(launch)
        return as_injected(cell, as_sealed(seen) if launch.network.is_sealed else seen)

    def judged(
        self,
        cell: Cell,
        options: RunOptions = TIMED,
        is_unwanted: IsUnwanted = _never,
        ticket: int | None = None,
        timelines: Timelines | None = None,
    ) -> Judgement:
        """Run the cell and judge it. With `timelines`, the timeline comes from another run."""
        patching = timelines(None) if timelines else None
        gates = GateRuns(self, cell, is_unwanted)
        seen = self.observe(cell, options, is_unwanted, gates.consider, ticket)
        held = gates.held(seen)
        own_timeline = seen if findings.TIMELINE in options.watch else None
        timeline = patching.result() if patching else own_timeline
        first = self.to_result(cell, seen, held, bool(options.watch), timeline)
        return self._in_rounds(cell, options, first, is_unwanted, ticket, timelines)

    def _in_rounds(
        self,
        cell: Cell,
        options: RunOptions,
        first: Judgement,
        is_unwanted: IsUnwanted = _never,
        ticket: int | None = None,
        timelines: Timelines | None = None,
    ) -> Judgement:
        """Add the further rounds that the cell's injection asks for, if it has one."""
        later: list[tuple[str, Observation]] = []

        def judge(seen: Observation, round_: str | None = None) -> Judgement:
            own_timeline = seen if findings.TIMELINE in options.watch else None
            timeline = timelines(round_).result() if timelines else own_timeline
            return self.to_result(cell, seen, UNGATED, bool(options.watch), timeline)

        def run(round_: str) -> Judgement:
            seen = self.observe(cell, replace(options, round=round_), is_unwanted, ticket=ticket)
            later.append((round_, seen))
            return judge(seen)

        result = in_rounds(first, run)
        if not (timelines and later) or getattr(result.server.injected, "last_round", None):
            return result
        # The last round has the fault, and reaches other lines than the first.
        round_, seen = later[-1]
        return judge(seen, round_).but(server=result.server)

    def judged_for_real(self, cell: Cell, is_watched: bool) -> Judgement:
        """Make the one unsealed run, and judge it. If it is watched, it has every watcher at once.

        Its gate runs are sealed, and wait for its end: until then, the files that they read are changing.
        """
        watch = (findings.TIMELINE, *findings.watchers()) if is_watched else ()
        seen = self.observe(cell, RunOptions(watch, is_first=True))
        held = UNGATED if self.seals.obstacle(cell) else GateRuns(self, cell).held(seen)
        return self.to_result(cell, seen, held, is_watched, seen if is_watched else None)

    def judged_briefly(
        self, cell: Cell, options: RunOptions, is_unwanted: IsUnwanted, ticket: int
    ) -> Judgement:
        """Judge a watched run that only counts in a proof. One that blocks has failed, and needs no gate."""
        seen = self.observe(cell, options, is_unwanted, ticket=ticket)
        result = self.to_result(cell, seen, is_watched=True)
        if cell.server.moves_clock:
            return self._in_rounds(cell, options, result, is_unwanted, ticket)
        if (blocked := blocked_at(result.findings)) and blocked.waiting and result.verdict in SLOW:
            return result
        held = GateRuns(self, cell, is_unwanted).held(seen)
        return result if held == UNGATED else self.to_result(cell, seen, held, is_watched=True)

    def to_result(
        self,
        cell: Cell,
        seen: Observation,
        held: Held = UNGATED,
        is_watched: bool = False,
        patching: Observation | None = None,
    ) -> Judgement:
        built, cache = self.builder.build(cell), self.builder.cache
        result = result_of(cell, seen, held).but(
            backend=built.backend.name,
            packages=built.packages,
            opened=opened_in(seen),
            reached=sorted({event.what for event in seen.of(Reached)}),
        )
        if built.databases:
            exact = [str(Service(programs.name, programs.version)) for programs in built.databases]
            result = result.but(settings=result.settings.model_copy(update={"services": exact}))
        if built.environment:
            lock = built.environment.lock
            result = result.but(lock=lock.id, python=result.python or lock.python, conflicts=lock.conflicts)
            # A stage's lock was reviewed when it was made. A user's is news to them.
            notes = lock.conflicts if cell.label.is_stage else lock.notes_for(result.modules)
            result = result.with_warnings(*notes)
        result = with_findings(cell, result, seen, is_watched, patching)
        log = cache.folder("logs", cache.run_id) / f"{slug(cell.id)[:100]}-{digest(seen.output)[:6]}.log"
        log.write_text(redact(seen.output, is_quoted=True), encoding="utf-8", errors="replace")
        return result.but(log=str(log))

    def failed(self, cell: Cell, error: Exception) -> Judgement:
        """Return the result of a cell that could not be built or started."""
        cause = from_os_error(error) if isinstance(error, OSError) else error
        verdict = Verdict.SKIPPED if isinstance(error, Missing) else Verdict.UNBUILT
        return not_run(cell, verdict, redact(str(cause))).but(backend=self.builder.backend_of(cell).name)


class GateRuns:
    """The gate runs of one timed run.

    The first starts as soon as the timed run looks short of its peak, so it is usually over first.
    """

    def __init__(self, runs: Runs, cell: Cell, is_unwanted: IsUnwanted = _never) -> None:
        self._runs = runs
        self._cell = cell
        self._is_unwanted = is_unwanted
        self._is_over = threading.Event()
        self._started: dict[Gate, Future[Observation]] = {}

    def consider(self, status: Status) -> bool:
        ledger, full = status.ledger, full_peak(self._cell)
        if self._cell.server.moves_clock:  # such a run seldom needs a gate
            return False
        if ledger.answered and ledger.delayed >= 2 and ledger.peak_in_flight < full:
            self._start(Gate(full))
        return False

    def _start(self, gate: Gate) -> Future[Observation]:
        def observe() -> Observation:
            return self._runs.observe(
                self._cell,
                RunOptions(gate=gate),
                lambda: self._is_over.is_set() or self._is_unwanted(),
                lambda status: status.gate_open,
            )

        if gate not in self._started:
            self._started[gate] = in_background(observe)
        return self._started[gate]

    def _ledger(self, gate: Gate) -> Ledger:
        return self._start(gate).result().ledger

    def held(self, timed: Observation) -> Held:
        held = UNGATED
        try:
            for gate in peak_gates(self._cell, timed):
                if (held.peak or 0) < gate.count:
                    held = Held(max(held.peak or 0, self._ledger(gate).peak_in_flight))
            if second := alone_gate(self._cell, timed, held):
                held = Held(held.peak, stayed_alone=self._ledger(second).gate_peak == 1)
        finally:
            self._is_over.set()
        return held
