"""Judges a process's censuses: what grew with each request to the end, and is no cache, result or backlog."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from tlslab.analysis.patch_authors import top_folder
from tlslab.execution.events import Event, Part
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame

WINDOWS = 4
"""So many spans between censuses, the last ones, must all show the growth."""
LEAST_REQUESTS = 181
"""That one process must send for the probe to take so many."""
LEAST_COUNT = 0.04
LEAST_GAIN = 8
"""Of a count, over all the windows. It must also pass the requests in flight, for which pools grow."""
LEAST_BYTES = 500
LEAST_OWN_BYTES, LEAST_COUNTED_BYTES = 2000, 6000
"""For a script's own list or dict, where less is a small result; and for plain data that it counts."""
LEAST_NATIVE_BYTES, LEAST_NATIVE_TOTAL = 4000, 3_000_000
BRIEF_SECONDS = 30
"""A thread, task or greenlet that sleeps once, for no longer, is about to end."""
ENDLESS_SECONDS = 3600
"""A sleep of this length is how a program waits for good."""
MOST_SURVIVE = 0.8

UNITS = ("thread", "task", "greenlet")
RESOURCES = ("slot", *UNITS, "descriptor", "memory")
"""Each may bring those after it with it."""
_BYTES_IN_FLIGHT = 100_000
_PLAIN = ("dict", "list", "tuple", "str", "bytes")
_CLIENTS = ("requests", "urllib3", "httpx", "httpx2", "httpcore", "aiohttp", "http", "tornado", "curl_cffi")


class Census(Event):
    KIND = "census"
    requests: int
    measured: int
    """Those of them over which the memory was measured."""
    in_flight: int = 0
    """The most so far."""
    counts: dict[str, int]


class Holder(Part):
    name: str = ""
    type: str = ""
    member: str = ""
    owner: str | None = None
    """Whose variable leads to it: script, package or stdlib."""
    function: str = ""
    """Of that variable, if it is a local one."""
    keeping: list[Frame] = []  # noqa: RUF012
    """The line that adds to it, after the user's call that leads there."""
    uncalled: str = ""
    """A function that would remove members, and that nothing calls."""
    rate: float = 0
    members: int = 0
    is_bounded: bool = False
    is_read: bool = False
    is_counted: bool = False
    is_chain: bool = False
    is_a_traceback: bool = False
    has_only_results: bool = False

    @property
    def is_the_users(self) -> bool:
        return any(frame.owner == "script" for frame in self.keeping[-1 if self.is_a_traceback else 0 :])


class Wait(Part):
    kind: str = ""
    seconds: float | None = None
    is_in_a_loop: bool = False
    """Of the user's."""
    is_once: bool = False
    """No loop repeats it, nor a library's."""
    has_a_timeout: bool = False
    """A timer or a timeout ends it, and no loop repeats that."""
    stack: list[Frame] = []  # noqa: RUF012


class Suspect(Event):
    KIND = "suspect"
    resource: str
    requests: int
    stack: list[Frame] = []  # noqa: RUF012
    is_made_there: bool = False
    """Otherwise the stack is that of the requests."""
    holders: list[Holder] = []  # noqa: RUF012
    sort: str = ""
    """Of the descriptors: socket, file, pipe."""
    wait: Wait | None = None
    rate: float = 0
    """For memory: the bytes that all of Python's objects gained with each request."""


class Survivors(Event):
    KIND = "survivors"
    resource: str
    share: float


@dataclass(frozen=True)
class Growth:
    """One resource that one process leaks."""

    suspect: Suspect
    holder: Holder | None
    rate: float
    first: Census
    last: Census

    @property
    def resource(self) -> str:
        return self.suspect.resource


def growths_in(seen: Observation, is_service: bool) -> list[list[Growth]]:
    """Return what each process leaks, in the order of RESOURCES. Those that leak nothing are left out."""
    pids = dict.fromkeys(one.pid for one in seen.of(Suspect))
    return list(filter(None, (list(_Process(seen, pid, is_service).growths()) for pid in pids)))


def is_judged(seen: Observation) -> bool:
    """Check whether some process had enough censuses."""
    return max(Counter(one.pid for one in seen.of(Census)).values(), default=0) > WINDOWS


class _Process:
    def __init__(self, seen: Observation, pid: int, is_service: bool) -> None:
        self._censuses = [one for one in seen.of(Census) if one.pid == pid]
        self._suspects = {one.resource: one for one in seen.of(Suspect) if one.pid == pid}
        self._survivors = {one.resource: one.share for one in seen.of(Survivors) if one.pid == pid}
        self._is_service = is_service

    def growths(self) -> Iterator[Growth]:
        suspects = [self._suspects[name] for name in RESOURCES if name in self._suspects]
        has_a_backlog = any(map(self._is_a_backlog, suspects))
        for suspect in suspects if len(self._censuses) > WINDOWS else ():
            holder, rates = next(iter(suspect.holders), None), self._rates(suspect.resource)
            if suspect.resource == "memory":
                yield from () if has_a_backlog else self._of_memory(suspect, rates)
            elif (
                not self._is_steady(suspect.resource)
                or self._is_a_backlog(suspect)
                or (holder and holder.is_bounded)
            ):
                continue
            elif suspect.resource != "descriptor" or not has_a_backlog or (holder and holder.is_the_users):
                yield self._growth(suspect, holder, self._rate_over_all(suspect.resource))

    def _rates(self, resource: str) -> list[float]:
        return [_rate(resource, *pair) for pair in pairwise(self._censuses[-WINDOWS - 1 :])]

    def _is_steady(self, resource: str) -> bool:
        first, last = self._censuses[-WINDOWS - 1], self._censuses[-1]
        gain = last.counts[resource] - first.counts[resource]
        return min(self._rates(resource)) >= LEAST_COUNT and gain >= max(LEAST_GAIN, last.in_flight)

    def _rate_over_all(self, resource: str) -> float:
        return _rate(resource, self._censuses[-WINDOWS - 1], self._censuses[-1])

    def _growth(self, suspect: Suspect, holder: Holder | None, rate: float) -> Growth:
        return Growth(suspect, holder, rate, self._censuses[-WINDOWS - 1], self._censuses[-1])

    def _is_a_backlog(self, suspect: Suspect) -> bool:
        """Check for threads, tasks or greenlets that end by themselves, only later than they are started."""
        if not (wait := suspect.wait):
            return False
        if any(holder.is_bounded for holder in suspect.holders):  # a pool of workers that is still filling
            return True
        if wait.has_a_timeout or (
            wait.is_once and wait.seconds is not None and wait.seconds < ENDLESS_SECONDS
        ):
            return True
        if wait.seconds is not None and wait.seconds <= BRIEF_SECONDS and not wait.is_in_a_loop:
            return True
        is_stopped_at_the_end = wait.kind == "idle" or (wait.kind == "event" and wait.is_in_a_loop)
        return not is_stopped_at_the_end and self._survivors.get(suspect.resource, 1) < MOST_SURVIVE

    def _of_memory(self, suspect: Suspect, rates: Sequence[float]) -> Iterator[Growth]:
        holders = [one for one in suspect.holders if self._leaks(one, suspect)]
        whole = median(rates)
        for holder in holders:
            if self._bears_out(holder, suspect):
                # Python does not know the size of what C code holds for its objects.
                has_more = holder is holders[0] and sorted(rates)[1] > max(
                    2 * suspect.rate, LEAST_NATIVE_BYTES
                )
                yield self._growth(suspect, holder, whole if has_more else holder.rate)
        gained = self._censuses[-1].counts["memory"] - self._censuses[-WINDOWS - 1].counts["memory"]
        is_native = min(rates) >= max(LEAST_NATIVE_BYTES, 4 * suspect.rate, max(rates) / 3)
        # In a script it may be the results of an unfinished comprehension, which no variable leads to.
        if self._is_service and is_native and gained >= LEAST_NATIVE_TOTAL and not suspect.holders:
            yield self._growth(suspect, None, whole)

    def _bears_out(self, holder: Holder, suspect: Suspect) -> bool:
        """Check that the memory in use rose as the holder did, and went on to do so.

        Requests in flight blur that. It is allowed for where they cannot be what the holder has.
        """
        first, late, last = (self._censuses[at] for at in (-WINDOWS - 1, -2, -1))
        is_plain = holder.is_a_traceback or (holder.is_the_users and holder.members > 4 * last.in_flight)
        blur = _BYTES_IN_FLIGHT * (last.in_flight - 1) if is_plain else 0
        return all(
            last.counts["memory"] - early.counts["memory"] + blur
            >= holder.rate / 4 * (last.measured - early.measured)
            for early in ([first] if last.requests == suspect.requests else [first, late])
        )

    def _leaks(self, holder: Holder, suspect: Suspect) -> bool:
        if holder.is_bounded or holder.rate < LEAST_BYTES:
            return False
        if self._is_service and not holder.is_chain:
            return not holder.function or bool(holder.keeping)
        if holder.is_a_traceback or not holder.keeping:
            return holder.is_a_traceback
        if self._is_service or not holder.has_only_results:
            return True
        if holder.keeping[-1].owner == "script":
            is_a_tally = holder.is_counted and holder.member.rpartition(".")[2] in _PLAIN
            return not holder.is_read and holder.rate >= (
                LEAST_COUNTED_BYTES if is_a_tally else LEAST_OWN_BYTES
            )
        # A library's object that the script fills, such as a spreadsheet, is a result too.
        senders = {*_CLIENTS, *(top_folder(frame) for frame in suspect.stack)}
        is_a_librarys_global = holder.owner != "script" and not holder.function
        return not holder.is_read and (is_a_librarys_global or top_folder(holder.keeping[-1]) in senders)


def _rate(resource: str, early: Census, late: Census) -> float:
    gained = late.counts.get(resource, 0) - early.counts.get(resource, 0)
    requests = late.measured - early.measured if resource == "memory" else late.requests - early.requests
    return gained / max(1, requests)
