"""Where repeated work came from, and how much of the CPU it took."""

from collections import Counter
from collections.abc import Iterable

from tlslab.execution.events import Site
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, own_frame


def commonest_stack(seen: Observation, sites: Iterable[int]) -> list[Frame]:
    site = Counter(sites).most_common(1)[0][0]
    return next((event.stack for event in seen.of(Site) if event.site == site), [])


def cpu_share(seen: Observation, seconds: float) -> float:
    return min(1, seconds / max(sum(seen.marked_cpu) or seen.ending.cpu_seconds, 1e-6))


def sentence(what: str, share: float | None, stack: list[Frame]) -> str:
    own = own_frame(stack)
    cost = "" if share is None else f", for {share:.0%} of the CPU"
    return what + cost + (f", from {own} (`{own.code}`)." if own else ".")
