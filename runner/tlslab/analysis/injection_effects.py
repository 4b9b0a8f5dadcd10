"""Sets apart what an injection itself did to a run. A request that fails because of one is no fault."""

from dataclasses import replace
from typing import ClassVar

from tlslab.analysis import outage, stuck_calls
from tlslab.analysis.awaited import TimedOut
from tlslab.analysis.error_identity import error_type, is_timeout
from tlslab.execution.events import Error, RawEvent, typed
from tlslab.execution.observation import Observation
from tlslab.execution.service import LoggedError
from tlslab.results.model import Injected, InjectedWait, own_frame
from tlslab.spec.cell import Cell

_OF_A_MISSING_FIELD = {"KeyError", "IndexError", "TypeError", "AttributeError"}
"""What code raises when it takes an error's body for the usual one."""
_OF_A_BUG = _OF_A_MISSING_FIELD | {
    *("NameError", "UnboundLocalError", "RecursionError", "ImportError", "ModuleNotFoundError"),
    *("SyntaxError", "ZeroDivisionError", "MemoryError", "LoopExit", "ConcurrentObjectUseError"),
    "FullPoolError",
}
_ANSWER_WITH_ERRORS = ("rate-limit", "outage")


class InjectedError(Error):
    """An error that the injection explains."""

    KIND: ClassVar[str] = "injected-error"


def fails_requests(cell: Cell, seen: Observation) -> bool:
    """Check that the injection has kept an answer from the client, and has not merely delayed it."""
    injected = seen.ledger.injected
    if not (cell.server.moves_clock and injected and cell.server.inject):
        return False
    return bool(injected.struck and (injected.waits or cell.server.inject.name != "idle-drop"))


def explains(cell: Cell, seen: Observation, texts: list[str]) -> bool:
    """Check whether the injection accounts for an error. `texts` has its own, and those of its chain."""
    injection, injected = cell.server.inject, seen.ledger.injected
    if not (injection and injected and injected.struck):
        return False
    name = error_type(texts[0]).rpartition(".")[2]
    if not fails_requests(cell, seen):
        return name not in _OF_A_BUG and any(map(is_timeout, texts))
    return name not in _OF_A_BUG or (name in _OF_A_MISSING_FIELD and injection.name in _ANSWER_WITH_ERRORS)


def excuses_the_ending(cell: Cell, seen: Observation) -> bool:
    """Check whether an exit status, or a failed load, may be put down to the injection."""
    return fails_requests(cell, seen) or bool(seen.first(InjectedError))


def as_injected(cell: Cell, seen: Observation) -> Observation:
    """Return the observation with the errors that the injection explains moved to its ledger."""
    if not seen.ledger.injected:
        return seen
    if _is_only_idle(seen):
        seen = replace(seen, timed_out=False, stopped=True)
    seen = replace(seen, events=[_renamed(event, cell, seen) for event in seen.events])
    return replace(seen, ledger=seen.ledger.model_copy(update={"injected": _with_its_error(seen)}))


def _is_only_idle(seen: Observation) -> bool:
    """Check for a client that spent the hour asleep, waiting for work, or under a timer of the kernel's."""
    if not stuck_calls.has_waited_an_hour(seen) or stuck_calls.stuck_calls(seen):
        return False
    waits = stuck_calls.at_the_end(seen)
    kinds = {wait.kind for wait in waits if own_frame(wait.stack)}
    if not waits or "pool" in kinds or stuck_calls.unmoved_programs(seen):
        return False
    return kinds <= {"scheduler", "idle"} or "sleep" in kinds or any(wait.kernel_timeout for wait in waits)


def _renamed(event: RawEvent, cell: Cell, seen: Observation) -> RawEvent:
    for error in [*typed(Error, [event]), *typed(LoggedError, [event])]:
        if explains(cell, seen, error.texts):
            return event | {"kind": InjectedError.KIND}
    return event


def _with_its_error(seen: Observation) -> Injected:
    injected = seen.ledger.injected
    assert injected
    errors = sorted(seen.of(InjectedError), key=lambda error: error.source == "request")
    update: dict[str, object] = {}
    if errors:
        is_fatal = errors[0].source != "request"
        update |= {"error": errors[0].text, "error_stack": errors[0].stack, "is_fatal": is_fatal}
    if lost := outage.lost_slots(seen):
        update["lost_slots"] = lost
    return injected.model_copy(update=update | {"waits": [_settled(wait, seen) for wait in injected.waits]})


def _settled(wait: InjectedWait, seen: Observation) -> InjectedWait:
    """Give a wait the exact length of the timeout that ended it. The clock may skip a little past one."""
    if not wait.gave_up and (seen.timed_out or seen.stopped):
        return wait
    lengths = (one.seconds for one in seen.of(TimedOut) if one.seconds)
    seconds = next((one for one in lengths if -0.3 <= wait.seconds - one <= 1 + one / 16), wait.seconds)
    return wait.model_copy(update={"gave_up": True, "seconds": seconds})
