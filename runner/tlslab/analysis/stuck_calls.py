"""Finds the calls that were still waiting when an injection's run had gone on for an hour of moved time."""

from collections.abc import Sequence
from dataclasses import replace

from tlslab.analysis import tracebacks
from tlslab.analysis.awaited import OF_THE_NETWORK, Awaited, awaited_in
from tlslab.execution.events import Event, Start
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, Injected, own_frame

HOUR = 3600.0
_JITTER = 0.2


class Unmoved(Event):
    """From the agent, once the hour is over: the programs with a connection whose clock stood still."""

    KIND = "unmoved"
    programs: list[str]


def has_waited_an_hour(seen: Observation) -> bool:
    return bool(seen.first(Unmoved))


def unmoved_programs(seen: Observation) -> list[str]:
    return sorted({name for event in seen.of(Unmoved) for name in event.programs})


def at_the_end(seen: Observation) -> list[Awaited]:
    return [wait for wait in awaited_in(seen) if not wait.moment]


def stuck_calls(seen: Observation) -> list[Awaited]:
    """Return them, each with the user's line in its stack where one is known."""
    injected = seen.ledger.injected
    if not (injected and has_waited_an_hour(seen)) or unmoved_programs(seen):
        return []
    waits = at_the_end(seen) or _in_c(seen)
    stuck = _on_the_wire(waits, injected) or [wait for wait in waits if _obeys_retry_after(wait, injected)]
    return [replace(wait, stack=[*_starter(wait, waits), *wait.stack]) for wait in stuck]


def _in_c(seen: Observation) -> list[Awaited]:
    """Return the wait of a main thread that runs no signal handler, with faulthandler's stack if any."""
    stack = tracebacks.crashed_thread(seen)
    return [Awaited(kind="" if stack else "read", stack=stack)] if seen.first(Start) else []


def _on_the_wire(waits: Sequence[Awaited], injected: Injected) -> list[Awaited]:
    """Match a call to a connection by its port. A client in C, or in a child process, shows none."""
    ports = {wait.port for wait in injected.waits if not wait.gave_up and wait.seconds >= HOUR}
    if not ports:
        return []
    if matched := [wait for wait in waits if wait.port in ports]:
        return [wait for wait in matched if not wait.kernel_timeout]
    on_the_network = [wait for wait in waits if wait.kind in OF_THE_NETWORK and not wait.port]
    return on_the_network or [wait for wait in waits if _may_hide_a_call(wait)][:1]


def _may_hide_a_call(wait: Awaited) -> bool:
    is_of_a_child = wait.kind == "join" and any(at.file == "subprocess.py" for at in wait.library)
    return bool(own_frame(wait.stack)) and (is_of_a_child or wait.kind in ("", "future"))


def _obeys_retry_after(wait: Awaited, injected: Injected) -> bool:
    """Check for a sleep as long as the server asked for. The clock knows a length that the stack does not."""
    if wait.kind != "sleep" or not injected.retry_after:
        return False
    seconds = wait.seconds or injected.silent + (injected.timer or 0)
    return -2 <= seconds - injected.retry_after <= _JITTER * injected.retry_after


def _starter(wait: Awaited, waits: Sequence[Awaited]) -> list[Frame]:
    """Return the user's frames that wait for a greenlet, task or thread which has none of the user's."""
    if own_frame(wait.stack):
        return []
    others = [one for one in waits if own_frame(one.stack) and one.kind not in (*OF_THE_NETWORK, "sleep")]
    others.sort(key=lambda one: one.kind == "scheduler")
    return others[0].stack[: len(others[0].stack) - len(others[0].library)] if others else []
