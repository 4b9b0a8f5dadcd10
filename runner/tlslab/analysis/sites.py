"""Looks up the call stacks that events refer to by number, and formats lines and durations."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tlslab.execution.events import CallSite, Event, Traced
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, own_frame

_MOST_TRACED = 0.6


class Spending(Event):
    """A piece of work that took CPU."""

    site: int = 0
    cpu_seconds: float = 0
    cpu_before: float = 0
    """What its process had used by then."""


def stacks(seen: Observation) -> dict[int, list[Frame]]:
    return {event.site: event.stack for event in seen.of(CallSite)}


def commonest_stack(seen: Observation, sites: Iterable[int]) -> list[Frame]:
    """Return the stack of most of the events. Stacks that differ only inside a library count together."""
    known = stacks(seen)
    found = [known.get(site, []) for site in sites]
    places = Counter(str(line_of(stack)) for stack in found)
    return max(found, key=lambda stack: places[str(line_of(stack))], default=[])


def line_of(stack: Sequence[Frame]) -> Frame | None:
    """Return the user's innermost frame, or the innermost of all where none is the user's."""
    return own_frame(stack) or next(reversed(stack), None)


def quoted(stack: Sequence[Frame]) -> str:
    frame = line_of(stack)
    if frame is None:
        return "an unknown line"
    code = re.sub(r"""\s+# [^"']*$""", "", frame.code)
    if within := (frame.model_extra or {}).get("within"):
        return f"{frame} (`{code}`, in the call of `{within}`)"
    return f"{frame} (`{code}`)" if code else str(frame)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2f} s"


def cpu_share(seen: Observation, seconds: float, since: Sequence[Spending] = ()) -> float:
    """Return a share of the work's CPU, leaving out what the probe's tracer added to that.

    What each process used before its first of `since` is left out too, unless the work is marked.
    """
    start_up = sum({event.pid: event.cpu_before for event in reversed(since)}.values())
    traced = sum(one.cpu_seconds for one in seen.of(Traced)) / max(seen.ending.cpu_seconds, 1e-6)
    own = (sum(seen.marked_cpu) or seen.ending.cpu_seconds - start_up) * (1 - min(traced, _MOST_TRACED))
    return min(1, seconds / max(own, 1e-6))
