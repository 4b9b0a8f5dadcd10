"""Takes a service through its load: waits until it is up, sends requests or runs a driver, lets it settle."""

import contextlib
import json
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from tlslab.base.data import PROBE
from tlslab.base.errors import LabError, UsageError
from tlslab.execution import driver
from tlslab.execution.events import Error, Event, RawEvent, parse_events
from tlslab.execution.launch import Launch
from tlslab.execution.server_client import SiteHandle
from tlslab.spec.cell import Load
from tlslab.spec.load_url import address_of, place_of

_LISTENS_ELSEWHERE = 3
_AWAITS_A_QUERY, _POLLS = 4, 5
_QUIET_SECONDS = 0.1
_PATIENCE = 5.0
"""For requests of the service's own, beyond their delay. One that polls is never quiet."""
_UNDECLARED_JOBS = 30
"""The requests that a driver's jobs are given the time to make in turn, if no count was declared."""
_NEXT_JOB_SECONDS = 3.0
"""How long a first request is waited for, or a further one up to the declared count."""
_NEXT_POLL_SECONDS = 8.0
"""The same for a worker that polls, from which two requests are wanted: one shows nothing of overlap."""
_QUERY_SECONDS = 20.0
"""How much longer jobs are waited for while their queries run."""
_SOAK_REQUESTS, _SOAK_ROUNDS, _SOAK_WINDOW = 160, 5, 20
"""A process needs these requests, and five rounds of at least 20, for its warm-up and its censuses."""
_SOAK_SHARE = 0.7
"""Of the time that is left, after which no further round begins."""

# Before the load, events of these kinds describe only the start-up.
_START_UP_KINDS = {"attempts", "ca-load", "context", "discard", "queue", "work", "work-start"}


class Listens(Event):
    KIND = "listens"


class ListensElsewhere(Event):
    KIND = "listens-elsewhere"
    ports: list[int]


class LoadStart(Event):
    KIND = "load-start"


class Soaked(Event):
    KIND = "soaked"
    rounds: int
    """Of the load, with the first."""


class Answer(Event):
    KIND = "answer"
    status: int | None = None
    failure: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    body: str = ""
    seconds: float | None = None
    caller: str = ""
    """The mark that its request carried, where the callers differ."""


class LoggedError(Error):
    KIND: ClassVar[str] = "logged-error"


class EarlyError(Error):
    """An error from before the load."""

    KIND: ClassVar[str] = "early-error"


def answers_at(url: str) -> bool:
    """Say whether something on this machine accepts connections at the URL's port."""
    with contextlib.suppress(OSError), socket.create_connection(address_of(url), timeout=1):
        return True
    return False


def check_port_is_free(load: Load) -> None:
    """Refuse to go on where the load might reach a process that the lab did not start."""
    if load.url and answers_at(load.url):
        raise UsageError(
            f"--load: something already answers on {place_of(load.url)}. Stop it, or use another "
            "port. `tlslab doctor --pid PID --load URL` examines a service that is running."
        )


def of_the_load(events: list[RawEvent]) -> list[RawEvent]:
    """Drop the events that the service's start-up and shutdown caused, if the load was sent."""
    kinds = [event["kind"] for event in events]
    if LoadStart.KIND not in kinds:
        return events
    start = kinds.index(LoadStart.KIND)
    end = kinds.index("load-end") if "load-end" in kinds else len(kinds)
    errors = (Error.KIND, LoggedError.KIND)
    early = [
        event | {"kind": EarlyError.KIND} if event["kind"] in errors else event
        for event in events[:start]
        if event["kind"] not in _START_UP_KINDS
    ]
    # An unread future's error is found only at the end.
    late = [each for each in events[end:] if each["kind"] not in errors or each.get("source") == "future"]
    return [*early, *events[start:end], *late]


def _plan_of(load: Load) -> dict[str, Any]:
    """Return what `probe/load.py` reads."""
    request = load.request
    headers = [(name, value and os.fsencode(value).decode("latin-1")) for name, value in request.headers]
    body = None if request.body is None else request.body.decode("latin-1")
    return {"url": load.url, "method": request.method, "headers": headers, "body": body}


class Loader:
    """Runs the steps of `probe/load.py` or `probe/drive.py` beside the service, one after the other."""

    def __init__(self, launch: Launch, site: SiteHandle) -> None:
        self._launch = launch
        self._site = site
        self._load = launch.cell.load
        self._status: int | None = None
        self._ends_at = time.monotonic() + (launch.cell.time_limit or math.inf)
        self._steps = self._all_steps()
        self.has_sent = self.is_stopping = False

    def step_ended(self, status: int) -> None:
        self._status = status

    def advance(self) -> bool:
        """Go on as far as can be done now. Return whether the service is to be stopped."""
        return next(self._steps, True) is True

    def _all_steps(self) -> Iterator[None]:
        yield from self._step("wait")
        if self._status == _LISTENS_ELSEWHERE:
            return
        if self._site.status().in_flight:  # it is still starting
            yield from self._until_quiet()
            yield from self._step("wait")
        self._site.restart(self._launch.options.gate)
        self.has_sent = True
        yield from self._send()
        yield from self._again_once_healed()
        yield from self._again_after_a_pause()
        if self._load.soak:
            yield from self._soak()
        self.is_stopping = True
        yield from self._step("finish")

    def _send(self) -> Iterator[None]:
        yield from self._step("send", str(self._load.count), *self._load.caller_headers)
        yield from self._until_done()
        while self._launch.cell.server.moves_clock and self._site.status().in_flight:
            yield  # the clock shows whether a job that outlives its caller has a deadline

    def _again_after_a_pause(self) -> Iterator[None]:
        """Send the load again under idle-drop, once the connections that it left open have been dropped."""
        injection = self._launch.cell.server.inject
        if not (injection and injection.name == "idle-drop"):
            return
        deadline = time.monotonic() + _PATIENCE
        while (injected := self._site.ledger().injected) and time.monotonic() < deadline:
            if injected.struck:
                yield from self._send()
            if injected.struck or injected.kept_alive:
                return
            yield

    def _again_once_healed(self) -> Iterator[None]:
        """Send the load again after an outage, since the first may have been over before it."""
        injection = self._launch.cell.server.inject
        if not (injection and injection.name == "outage"):
            return
        while (injected := self._site.ledger().injected) and injected.struck:
            if getattr(injected, "healed_for", None) is not None:
                yield from self._send()
                return
            yield

    def _soak(self) -> Iterator[None]:
        """Repeat the load until each process can have sent enough requests, or the time is nearly up."""
        sent = self._site.status().ledger.requests
        if not sent or self._load.caller_headers:
            return
        rounds = math.ceil((_SOAK_REQUESTS + _SOAK_ROUNDS * max(_SOAK_WINDOW, sent)) / sent)
        seconds = _SOAK_SHARE * (self._ends_at - time.monotonic())
        yield from self._step("soak", str(self._load.count), str(rounds), f"{seconds:.1f}")
        yield from self._until_done(rounds)

    def _until_done(self, rounds: int = 1) -> Iterator[None]:
        return self._until_jobs_are_done(rounds) if self._load.drive else self._until_quiet()

    def _step(self, name: str, *args: str) -> Iterator[None]:
        self._status = None
        if self._load.drive and name != "finish":
            self._launch.run_beside("drive.py", driver.plan_of(self._launch, self._site), name, *args[1:])
        else:
            self._launch.run_beside("load.py", _plan_of(self._load), name, *args)
        while self._status is None:
            yield
        if self._status not in (0, _LISTENS_ELSEWHERE, _AWAITS_A_QUERY, _POLLS):
            raise LabError(f"the lab could not {name} the load: its helper ended with {self._status}.")

    def _until_quiet(self) -> Iterator[None]:
        """Wait for requests that a service makes after it has answered, or before it is asked."""
        deadline = time.monotonic() + _PATIENCE + self._load.serial_seconds
        while time.monotonic() < deadline:
            status = self._site.status()
            if not status.in_flight and (status.ledger.idle >= _QUIET_SECONDS or not status.ledger.requests):
                return
            yield

    def _until_jobs_are_done(self, rounds: int) -> Iterator[None]:
        """Wait for the work that a driver has only handed over: until a rest with no request or query."""
        load, began = self._load, time.monotonic()
        deadline = began + _PATIENCE + rounds * (load.count or _UNDECLARED_JOBS) * (load.delay or 0)
        if rounds > 1:
            deadline = min(deadline, began + _SOAK_SHARE * (self._ends_at - began))
        has_queried = False
        while time.monotonic() < deadline + _QUERY_SECONDS * has_queried:
            if (before := self._site.status()).in_flight:
                yield
                continue
            yield from self._step("rest")
            if self._status == _AWAITS_A_QUERY:
                has_queried = True
                continue
            idle = before.ledger.idle if before.ledger.requests else time.monotonic() - began
            least, patience = (2, _NEXT_POLL_SECONDS) if self._status == _POLLS else (1, _NEXT_JOB_SECONDS)
            is_early = before.ledger.requests < (load.count or least) and idle < patience
            if self._site.status().ledger.requests == before.ledger.requests and not is_early:
                return


@contextlib.contextmanager
def sending(load: Load, pid: int) -> Iterator[tuple["subprocess.Popen[bytes]", Callable[[], list[RawEvent]]]]:
    """Send the load to a service that the lab did not start. Give the sender, and a reader of its events."""
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events")
        events.touch()
        command = [sys.executable, "-ESB", str(PROBE / "load.py"), "send", str(pid), str(load.count)]
        variables = {"TLSLAB_EVENTS": str(events)}
        with subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, start_new_session=True
        ) as sender:
            try:
                assert sender.stdin
                with sender.stdin:
                    sender.stdin.write(json.dumps(_plan_of(load)).encode())
                yield sender, lambda: parse_events(events.read_text().splitlines())
            finally:
                sender.kill()
