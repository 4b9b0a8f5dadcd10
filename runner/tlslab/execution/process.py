"""Follows one process from its start to its end, its timeout or a request to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from tlslab.backends.channel import Message
from tlslab.execution import clock, driver, open_files, written_files
from tlslab.execution.events import RawEvent, Reached, parse_events, typed
from tlslab.execution.launch import Launch
from tlslab.execution.observation import Ending, Observation
from tlslab.execution.server_client import SiteHandle, Status
from tlslab.execution.service import Loader, check_port_is_free, of_the_load
from tlslab.results.model import Ledger

_STACKS_SECONDS = 1.0
_NEEDED_STACKS_SECONDS = 5.0
_GRACE_SECONDS = 15.0
_CLOCKS_OVERTIME = 240.0
_IDLE_GRACE_SECONDS = 5.0
_NO_LOAD_YET = Status(Ledger(), gate_open=False)


@dataclass
class Follower:
    """Follows a run while it lasts."""

    on_status: Callable[[Status], bool] = lambda _: False
    """Returns whether to stop the run."""
    on_output: Callable[[str], None] = lambda _: None
    interval: float = 0.5


def run_process(launch: Launch, follower: Follower) -> Observation:
    if not (launch.network.is_lab or launch.built.backend.is_isolated):
        check_port_is_free(launch.cell.load)
    launch.sandbox.agent.send(probe=launch.sandbox.probe, files=open_files.wanted(launch.cell.load))
    observes_files = written_files.is_observed(launch)
    # A gate run is cut short, and a command that runs once may go on for days.
    is_transcribed = not (launch.options.gate or launch.cell.runs_once)
    with launch.site() as site:
        if is_transcribed:
            site.begin_transcript(launch.cell.server.sets_cookies)
        if observes_files:
            written_files.list_beforehand(launch, launch.variables(site))
        launch.start(site)
        seen = _Process(launch, site).follow(follower)
        seen = replace(seen, events=[one for one in seen.events if not _reaches_a_companion(one, launch)])
        if is_transcribed:
            seen = replace(seen, transcript=site.transcript())
    if observes_files and not seen.was_cut_short:
        return replace(seen, written=written_files.collect(launch))
    return seen


def _reaches_a_companion(event: RawEvent, launch: Launch) -> bool:
    host, _, port = str(event.get("what")).rpartition(":")
    is_an_address = event["kind"] == Reached.KIND and port.isdecimal()
    return is_an_address and any(one.is_at(host.strip("[]"), int(port)) for one in launch.companions.values())


class _Process:
    def __init__(self, launch: Launch, site: SiteHandle) -> None:
        self._cell = launch.cell
        self._agent = launch.sandbox.agent
        self._site = site
        self._earlier_events = launch.prepared.events
        self._kill_at = math.inf
        self._ledger: Ledger | None = None
        self._timed_out = self._stopped = self._wants_stack = False
        self._loader = Loader(launch, site) if launch.cell.load.is_service else None
        self._stopped_at: int | None = None
        self._clock = clock.ClockMover(self._agent, site, launch.cell) if launch.built.clock else None

    def follow(self, follower: Follower) -> Observation:
        output: list[str] = []
        events = parse_events(self._earlier_events.splitlines())
        looked = time.monotonic()
        deadline = looked + (self._cell.time_limit or math.inf)
        self._go_on_loading({}, output)
        while "exit" not in (message := self._agent.poll(self._pause(follower)) or {}):
            if "output" in message:
                output.append(message["output"])
                follower.on_output(message["output"])
            events += parse_events(message.get("events", "").splitlines())
            self._go_on_loading(message, output)
            self._move_clock(message)
            now = time.monotonic()
            if now >= self._kill_at:
                self._kill()
            elif self._ledger is None and now - looked >= follower.interval:
                looked = now
                is_starting = self._loader and not self._loader.has_sent
                if follower.on_status(_NO_LOAD_YET if is_starting else self._site.status()):
                    self._stop()
                elif now >= deadline and not self._is_still_moving(now - deadline):
                    self._time_out()
        of_the_driver = {pair for one in typed(driver.DriverConnects, events) for pair in one.ports}
        return Observation(
            Ending(**message["exit"]),
            driver.without_its_requests(self._ledger or self._site.ledger(), of_the_driver),
            of_the_load(events),
            "".join(output),
            self._timed_out,
            self._stopped,
            self._stopped_at,
        )

    def _pause(self, follower: Follower) -> float:
        for_clock = self._clock.pause if self._clock else None
        return follower.interval if for_clock is None else min(for_clock, follower.interval)

    def _is_still_moving(self, overtime: float) -> bool:
        """Check for a clock that is on its way to the hour. A busy machine makes that slow."""
        is_allowed = self._cell.load.timeout is None and overtime < _CLOCKS_OVERTIME
        return bool(self._clock and is_allowed and self._clock.is_moving)

    def _move_clock(self, message: Message) -> None:
        if not (mover := self._clock):
            return
        if self._ledger is not None:  # the run is ending, and a look may have held its threads
            self._agent.send(move=0, is_last=False)
            self._clock = None
            return
        mover.step(message)
        if mover.ending == clock.OVER:
            self._wants_stack = True
            self._ask_for_stacks()
        elif mover.ending == clock.ENOUGH:
            self._stopped = True
            self._signal("SIGURG", True, _NEEDED_STACKS_SECONDS)  # the probe reports on the pools, and exits

    def _go_on_loading(self, message: Message, output: list[str]) -> None:
        if not (loader := self._loader):
            return
        if "beside" in message:
            loader.step_ended(message["beside"])
        is_over = loader.advance()
        if (is_over or loader.is_stopping) and not self._stopped:
            self._stopped, self._stopped_at = True, sum(map(len, output))
            self._ledger = self._site.ledger()
        if is_over:
            self._signal("SIGTERM", False, _IDLE_GRACE_SECONDS)

    def _signal(self, name: str, group: bool, patience: float) -> None:
        self._loader = None
        self._ledger = self._ledger or self._site.ledger()  # first, because a client's death is activity too
        self._agent.send(signal=name, group=group)
        self._kill_at = time.monotonic() + patience

    def _kill(self) -> None:
        """Kill what ignored a signal. A Python that waits in C is first made to print its stack."""
        name = "SIGABRT" if self._wants_stack else "SIGKILL"
        self._agent.send(signal=name, group=True)
        self._kill_at = time.monotonic() + _STACKS_SECONDS if self._wants_stack else math.inf
        self._wants_stack = False

    def _stop(self) -> None:
        self._stopped = True
        if self._cell.runs_once:  # a service stops its own workers
            self._signal("SIGTERM", False, _GRACE_SECONDS)
        elif self._loader and self._cell.workload.folder:  # in place, it may have files to remove
            self._signal("SIGTERM", False, _IDLE_GRACE_SECONDS)
        else:
            self._signal("SIGKILL", True, math.inf)

    def _time_out(self) -> None:
        if self._cell.runs_once:
            self._stop()
        else:
            self._ask_for_stacks()

    def _ask_for_stacks(self) -> None:
        self._timed_out = True
        patience = _NEEDED_STACKS_SECONDS if self._wants_stack else _STACKS_SECONDS
        self._signal("SIGURG", True, patience)  # the probe answers with its stacks, and exits
