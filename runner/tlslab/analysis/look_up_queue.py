"""Finds look-ups that waited for a thread, from when the client asked and when the resolver heard."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from tlslab.analysis import sites
from tlslab.analysis.slow_network import LookUps
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame

UNIT = "look-up"


class LookUp(Event):
    """A name that the client handed to a pool of threads."""

    KIND = "look-up"
    at: float
    site: int
    library: str
    pool: str
    setting: str
    size: int
    """How many look-ups the pool does at once, or 0 if that is not known yet."""


@dataclass(frozen=True)
class LookUpQueue:
    pool: LookUp
    """One of those at the pool that was full."""
    stack: list[Frame]
    waiters: int
    """The most at once."""
    seconds: float
    """For how long any waited."""
    longest: float


def look_up_queue(seen: Observation) -> LookUpQueue | None:
    """Return the queue, if a pool was given more than it has threads, and the resolver saw them come late."""
    served = LookUps.of(seen.ledger)
    if not (served and served.arrivals):
        return None
    # What a service looked up before its load, the resolver has forgotten.
    asked = sorted(seen.of(LookUp), key=lambda each: each.at)
    asked = asked if seen.was_cut_short else asked[-len(served.arrivals) :]
    full = _overfull_pool(asked, served)
    # A pool takes them in turn. One that never came waited at least until the last answer.
    came = itertools.chain(served.arrivals, itertools.repeat(served.arrivals[-1] + served.seconds))
    late = [(each, at) for each, at in zip(asked, came, strict=False) if at - each.at >= served.seconds / 2]
    if not (full and late):
        return None
    steps = sorted(step for each, at in late for step in ((each.at, 1), (at, -1)))
    waiters = list(itertools.accumulate(change for _, change in steps))
    stretches = zip(itertools.pairwise(steps), waiters, strict=False)
    return LookUpQueue(
        full,
        sites.commonest_stack(seen, [each.site for each, _ in late]),
        max(waiters),
        sum(end - start for ((start, _), (end, _)), count in stretches if count),
        max(at - each.at for each, at in late),
    )


def _overfull_pool(asked: list[LookUp], served: LookUps) -> LookUp | None:
    """Find a pool whose threads the resolver saw all at work, and that got one more before any was free."""
    pools = defaultdict(list)
    for each in asked:
        pools[each.pid, each.library].append(each)
    for own in pools.values():
        size = own[-1].size
        gaps = (later.at - earlier.at for earlier, later in zip(own, own[size:], strict=False))
        if 0 < size <= served.at_once and any(gap < served.seconds for gap in gaps):
            return own[-1]
    return None
