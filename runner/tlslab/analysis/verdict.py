"""Turns what happened into a verdict. No rule looks at a class name, a duration or an expectation."""

import re
from dataclasses import dataclass

from tlslab.analysis import injection_effects, service_load, slow_network, stuck_calls, tracebacks
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.traffic import refusal
from tlslab.base.text import last_lines
from tlslab.execution.events import Error
from tlslab.execution.observation import Observation
from tlslab.execution.server_client import Gate
from tlslab.execution.service import LoggedError
from tlslab.results.model import SLOW, Ledger, LoadResult, Verdict
from tlslab.spec.cell import Cell

QUIET_SECONDS = 2.0
_GAVE_UP = re.compile(r"\b(Empty|Full|Timeout|TimeoutError|BrokenBarrierError)$")
_FOR_ANOTHER_WORKER = re.compile(r"\b_?(queues?|threading|event|locks?|semaphore|synchronize)\.py$", re.I)


@dataclass(frozen=True)
class Held:
    """What the gate runs showed."""

    peak: int | None = None
    stayed_alone: bool = False
    """Requests that were alone in the timed run got no company while they were held."""


UNGATED = Held()


def full_peak(cell: Cell) -> int:
    """Return the peak that makes a cell concurrent."""
    return max(2, cell.load.count) if cell.load.overlap and cell.load.count else 2


def judge(cell: Cell, seen: Observation, held: Held = UNGATED) -> Judgement:
    ending, error = seen.ending, _main_error(seen)
    load = service_load.load_of(cell.load, seen)
    is_excused = injection_effects.excuses_the_ending(cell, seen)
    if (
        load
        and (failure := _of_service(load, seen))
        and not (is_excused and _is_only_a_status(failure, seen))
    ):
        return failure
    is_idle = bool(cell.workload.command) and not load and service_load.is_idle(seen)
    was_stopped = seen.stopped or is_idle
    if seen.timed_out and not is_idle:
        is_busy = _is_progressing(seen.ledger, cell.time_limit or 0)
        is_busy &= not stuck_calls.has_waited_an_hour(seen)
        progressing = _was_not_waited_out(seen) or is_busy
        progressing &= not stuck_calls.stuck_calls(seen)
        return _with_error(Verdict.INCONCLUSIVE if progressing else Verdict.HANG, error)
    if ending.signal and not was_stopped:
        stack = tracebacks.crashed_thread(seen)
        return Judgement(verdict=Verdict.CRASH, error=ending.signal, error_stack=stack)
    if error:
        return _with_error(Verdict.ERROR, error)
    if not is_excused and (unreported := _unreported_failure(cell, seen, was_stopped)):
        return Judgement(verdict=Verdict.ERROR, error=unreported)
    if injection_effects.fails_requests(cell, seen):  # requests that are held say nothing of overlap
        return Judgement(verdict=Verdict.OK)
    return Judgement(verdict=_overlap(cell, seen.ledger, held))


def _is_only_a_status(failure: Judgement, seen: Observation) -> bool:
    """Check that a service failed its callers with no error of its own beside those of the injection."""
    return failure.verdict == Verdict.ERROR and not (seen.first(Error) or seen.first(LoggedError))


def _was_not_waited_out(seen: Observation) -> bool:
    """Check for a request that an injection still held, of which the moved clock could tell nothing."""
    if stuck_calls.has_waited_an_hour(seen):
        return bool(stuck_calls.unmoved_programs(seen))
    return any(not wait.gave_up for wait in seen.ledger.injected.waits) if seen.ledger.injected else False


def _with_error(verdict: Verdict, error: Error | None) -> Judgement:
    run = Judgement(verdict=verdict)
    return run.but(error=error.text, error_stack=error.stack, error_source=error.source) if error else run


def _main_error(seen: Observation) -> Error | None:
    """Return the error that ended the script, or else one that nobody caught, or else a caught one.

    A script that only waited in vain for a worker has the error that ended the worker.
    """
    errors = seen.of(Error)
    fatal = [error for error in errors if error.source == "script" and error.pid == seen.ending.pid]
    uncaught = [error for error in errors if error.source != "request"]
    workers = [error for error in uncaught if error.source != "script"]
    if fatal and workers and _waited_in_vain(fatal[0]):
        return _first_of_its_kind(workers[0], errors)
    return next(iter(fatal or uncaught or errors), None)


def _first_of_its_kind(error: Error, errors: list[Error]) -> Error:
    """Return the request's error, if reporting it failed in the same way, as after a RecursionError."""
    inner = {link.text for link in error.chain if error_type(link.text) == error_type(error.text)}
    first = next((each for each in errors if each.text in inner), error)
    return first.model_copy(update={"source": error.source})


def _waited_in_vain(error: Error) -> bool:
    """Check whether the script gave up on a queue, an event or a lock, or had nobody left to wait for."""
    if error_type(error.text).endswith(".LoopExit"):
        return True
    own = [index for index, frame in enumerate(error.stack) if frame.owner == "script"]
    called = error.stack[own[-1] + 1 :] if own else []
    is_in_a_wait = bool(called) and bool(_FOR_ANOTHER_WORKER.search(called[0].file))
    is_of_a_queue = error_type(error.text).endswith("queue.Empty") and not called  # one in C has no frame
    return is_of_a_queue or (is_in_a_wait and bool(_GAVE_UP.search(error_type(error.text))))


def _unreported_failure(cell: Cell, seen: Observation, was_stopped: bool) -> str | None:
    """Describe a failure of which the probe reported no error."""
    if seen.ending.status and not was_stopped:
        said = last_lines(seen.output, 1)[:300]
        return f"exit status {seen.ending.status}" + (f": {said}" if said else "")
    if cell.server.name and cell.load.traffic and not seen.stopped:
        return refusal(seen.ledger)  # the script caught it where the probe does not look
    return None


def _of_service(load: LoadResult, seen: Observation) -> Judgement | None:
    """Judge a service that failed its clients. A hang, or its own crash, is judged as a script's is."""
    complaint = service_load.complaint(load)
    is_crash = seen.ending.signal and not seen.stopped
    is_hang = seen.timed_out and not load.other_ports
    if not complaint or is_crash or is_hang:
        return None
    failed = Judgement(verdict=Verdict.ERROR, error=complaint, error_source=service_load.SOURCE)
    if cause := service_load.cause(seen):
        return failed.but(error=cause.text, error_stack=cause.stack)
    if crashed := tracebacks.crashed_thread(seen):
        return failed.but(verdict=Verdict.CRASH, error="a fatal signal in a worker", error_stack=crashed)
    return failed


def peak_gates(cell: Cell, seen: Observation) -> list[Gate]:
    """Return the gates that may raise a low peak, since a busy machine lowers a concurrent client's.

    The second is for a script whose first delayed request is a warm-up. None holds a driver's own.
    """
    if cell.runs_once or judge(cell, seen).verdict not in SLOW:
        return []
    firsts = [seen.ledger.peak_began] if seen.ledger.from_driver else [0, seen.ledger.peak_began]
    return [Gate(full_peak(cell), (first,)) for first in dict.fromkeys(firsts)]


def alone_gate(cell: Cell, seen: Observation, held: Held) -> Gate | None:
    """Return a gate for a cell that reached its full peak, although most of its requests ran alone."""
    ledger = seen.ledger
    most_were_alone = 2 * min(ledger.alone, ledger.delayed - (held.peak or 0)) > ledger.delayed
    if cell.runs_once or not most_were_alone or judge(cell, seen, held).verdict != Verdict.CONCURRENT:
        return None
    return Gate(2, tuple(ledger.middle_alone))


def _overlap(cell: Cell, ledger: Ledger, held: Held) -> Verdict:
    if cell.load.traffic and not ledger.requests:
        return Verdict.INCONCLUSIVE
    if ledger.delayed < 2:
        return Verdict.OK
    peak = max(ledger.peak_in_flight, held.peak or 0)
    # A service may answer some of its load from a cache.
    full = min(full_peak(cell), ledger.delayed) if cell.load.is_service else full_peak(cell)
    if peak >= full and not held.stayed_alone:
        return Verdict.CONCURRENT
    return Verdict.PARTIAL if peak > 1 else Verdict.SERIAL


def _is_progressing(ledger: Ledger, timeout: float) -> bool:
    """Check whether the client has had answers, and has not been quiet for longer than one takes.

    A slow network may not have let the first answer through yet.
    """
    patience = max(min(QUIET_SECONDS, timeout / 2), 1.5 * ledger.longest_request)
    return (ledger.answered > 0 or slow_network.has_delayed(ledger)) and ledger.idle < patience
