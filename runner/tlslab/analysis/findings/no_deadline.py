"""A call that would wait without end for a server that stalls, drips or asks for a long pause."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis.awaited import Awaited
from tlslab.analysis.patch_authors import top_folder
from tlslab.analysis.stuck_calls import stuck_calls
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.execution.events import Event
from tlslab.results.model import Frame, Injected
from tlslab.spec.injections import Injection, rounded

_MOST = 5
_LONGEST_READ_TIMEOUT = 3600.0
How = Literal["stall", "drip", "idle-drop", "retry-after"]
_BY_INJECTION: dict[str, How] = {"drip": "drip", "idle-drop": "idle-drop", "rate-limit": "retry-after"}


class Unfired(Event):
    """A timeout of the main thread's hub or loop, which a blocking call kept from firing."""

    KIND = "unfired"
    timer: str
    seconds: float | None = None
    overdue: float = 0


class ExitInACall(Event):
    """A SystemExit that was raised inside a request. Its stack ends where that happened."""

    KIND = "exit-in-call"
    stack: list[Frame]


class NoDeadline(TypedFinding):
    KIND = "no-deadline"
    RANK = 5
    INJECTION = "stall"
    IS_FIXABLE = True

    how: How = Field("stall", title="what kept it waiting")
    unfired: float | None = Field(None, title="a timeout that never fired")

    @classmethod
    def find(cls, evidence: Evidence) -> list["NoDeadline"]:
        injection, injected = evidence.cell.server.inject, evidence.seen.ledger.injected
        if not (injection and injected):
            return []
        by_line: dict[str, NoDeadline] = {}
        for call in stuck_calls(evidence.seen):
            found = by_line.setdefault(
                str(sites.line_of(call.stack)), _of(call, injection, injected, evidence)
            )
            found.count = (found.count or 0) + call.count
        for found in _ended_with_their_worker(injection, injected, evidence):
            by_line.setdefault(str(sites.line_of(found.stack)), found)
        return list(by_line.values())[:_MOST]


def _ended_with_their_worker(
    injection: Injection, injected: Injected, evidence: Evidence
) -> Iterator[NoDeadline]:
    """Yield the calls in which a server's signal handler ended the process, as gunicorn's does."""
    for ended in evidence.seen.of(ExitInACall) if injected.waits else ():
        if ended.stack and ended.stack[-1].owner == "package":
            seconds = rounded(max(wait.seconds for wait in injected.waits))
            text = (
                f"The call at {sites.quoted(ended.stack)} has no deadline that ends it in time: after "
                f"{seconds}, {top_folder(ended.stack[-1])} ended the whole worker."
            )
            yield NoDeadline(
                text=text, stack=ended.stack[:-1], how=_BY_INJECTION.get(injection.name, "stall")
            )


def _of(call: Awaited, injection: Injection, injected: Injected, evidence: Evidence) -> NoDeadline:
    how, line = _BY_INJECTION.get(injection.name, "stall"), sites.quoted(call.stack)
    timer = evidence.seen.first(Unfired) if call.who.startswith("the main thread") else None
    if not timer or how == "retry-after":
        return NoDeadline(text=_text(line, how, call, injection, injected), stack=call.stack, how=how)
    waited = max(wait.seconds for wait in injected.waits)
    seconds = timer.seconds or max(waited - timer.overdue, 0)
    scheduler = "event loop" if timer.timer == "asyncio" else "hub"
    text = (
        f"The timeout of {rounded(seconds)} never fires at {line}: the call was still waiting after an hour. "
        f"It blocks the {scheduler} in {call.stack[-1].function} ({call.stack[-1]}), "
        f"so the timer that {timer.timer} set cannot run."
    )
    return NoDeadline(text=text, stack=call.stack, how=how, unfired=round(seconds, 1))


def _text(line: str, how: How, call: Awaited, injection: Injection, injected: Injected) -> str:
    if how == "retry-after":
        return (
            f"The call at {line} waits as long as the server asks. Given a Retry-After of "
            f"{injected.retry_after or 0:g} s, it was still asleep after an hour."
        )
    start = f"The call at {line} has no deadline"
    if how == "idle-drop":
        return (
            f"{start}, and used a connection that a NAT had forgotten after {rounded(injection.value or 0)} "
            "of silence. With no TCP keepalive, nothing had told the client so. No timer of its own ended "
            "the wait in an hour. At best the kernel would, after 15 minutes of sending in vain."
        )
    if how == "stall":
        return f"{start}: the server never answered, and the call was still waiting after an hour."
    text = f"{start} for the whole answer: the body kept dripping, and it was still reading after an hour."
    timeout = call.timeout or injected.timer
    if timeout and timeout < _LONGEST_READ_TIMEOUT and not call.has_no_timeout:
        return f"{text} A timeout that limits each read starts again with every byte."
    return text
