"""Greenlets, tasks, threads or jobs that waited their turn at a lock, a pool or a client's limit.

The probe reports every group of units that is behind another. Such a group is a queue if the server
held as many requests as there were units ahead of it, or else if it waited at a lock for long.
"""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import mode

from pydantic import BaseModel

from tlslab.analysis import look_up_queue, sites
from tlslab.analysis.traffic import Request, Traffic
from tlslab.analysis.typed_finding import Evidence, OverlapFinding
from tlslab.base.text import plural
from tlslab.execution.events import Event
from tlslab.results.model import BROKEN, SLOW, Frame, Verdict

LITTLE_SECONDS = 0.15
LITTLE_SHARE = 0.3
MOST_OF_A_RUN = 2.0
"""The seconds that a queue without requests is held against, since a run includes its start-up."""
MANY_WAITERS = 20
"""So many are worth a remark even where little time was lost."""

_MUTEX = re.compile(r"(lock(type)?|mutex)$", re.IGNORECASE)
_LOCK = re.compile(rf"{_MUTEX.pattern}|(semaphore|limiter)$", re.IGNORECASE)
_OWN_POOL = re.compile(r"^(concurrent|multiprocessing|queue|asyncio|gevent|eventlet)\.")
_SURELY_A_LIMIT = re.compile(r"max|limit|size|total|bound|capacity")


class Setting(BaseModel):
    holder_class: str
    setting: str
    value: int


class Queue(Event):
    """One group of waiters, in one snapshot."""

    KIND = "queue"
    at: float
    site: int
    unit: str
    waiters: int | None
    """None where the work is still with a producer that is parked."""
    ahead: list[int]
    """The size of each group that is further on. There is none where nothing will free the waiters."""
    limiter: str | None
    settings: list[Setting]

    @property
    def is_at_a_lock(self) -> bool:
        return bool(_LOCK.search(self.limiter or ""))


@dataclass(frozen=True)
class _Wait:
    """All that was seen of the queue at one line."""

    longest: Queue
    stack: list[Frame]
    held: int
    seconds: float
    requests: int
    """How many the server got while the queue stood. 0 if those ahead were busy with something else."""


class Queueing(OverlapFinding):
    KIND = "queueing"
    RANK = 40
    WATCHERS = ("queues", "connections")
    IS_FIXABLE = True
    QUOTES_ONLY_CODE = True
    ONLY_SLOWS = True

    waiting_count: int | None = None
    held: int = 0
    """How many had their turn at once."""
    unit: str = ""
    """What waited: greenlet, task, thread, job or look-up."""
    limiter: str | None = None
    """The class of the object at which they waited."""
    setting: str = ""
    """The attribute that holds the limit, where one was found."""
    value: int = 0
    owner: str = ""
    """The class that has `setting`."""

    @classmethod
    def find(cls, evidence: Evidence) -> list["Queueing"]:
        stacks, traffic = sites.stacks(evidence.seen), Traffic.of(evidence.seen)
        lines = _by_line(evidence.seen.of(Queue), stacks)
        found = [
            _queued(wait, _is_long(wait, evidence) and not _is_intended(wait, evidence))
            for wait in _waits(lines, traffic, stacks)
            if _is_long(wait, evidence) or (wait.longest.waiters or 0) >= MANY_WAITERS
        ]
        if queue := look_up_queue.look_up_queue(evidence.seen):
            same = queue.pool.pool, sites.line_of(queue.stack)  # a snapshot shows them as the pool's jobs
            found = [
                _of_look_ups(queue),
                *(one for one in found if (one.owner, sites.line_of(one.stack)) != same),
            ]
        if evidence.result.verdict == Verdict.HANG and not found:
            found = [_stuck(last, stacks[last.site]) for *_, last in lines if not last.ahead]
        found.sort(key=lambda finding: finding.remark)
        if found and not found[0].remark:
            found[0].note_serial_workers(traffic.serial_workers())
        return found


def _by_line(events: list[Queue], stacks: dict[int, list[Frame]]) -> list[list[Queue]]:
    """Group the snapshots by the line and the object at which the units waited."""
    lines = defaultdict(list)
    for event in events:
        if stack := stacks.get(event.site):
            lines[str(sites.line_of(stack)), event.limiter].append(event)
    return list(lines.values())


def _waits(lines: list[list[Queue]], traffic: Traffic, stacks: dict[int, list[Frame]]) -> list[_Wait]:
    """Return the groups that are queues: parked units before jobs, and then the longest first."""
    found = (_behind_requests(one, traffic, stacks) or _behind_other_work(one, stacks) for one in lines)
    waits = sorted(filter(None, found), key=lambda wait: (wait.longest.unit == "job", -wait.seconds))
    return _without_duplicates(waits)


def _behind_requests(events: list[Queue], traffic: Traffic, stacks: dict[int, list[Frame]]) -> _Wait | None:
    own = {pid: traffic.possibly_from(pid) for pid in {event.pid for event in events}}
    sightings = [(event, ahead) for event in events if (ahead := _requests_ahead(event, own[event.pid]))]
    if not sightings:
        return None
    sightings = _behind_one_holder(sightings) or sightings
    held = max(len(requests) for _, requests in sightings)
    at_the_limit = (event for event, each in sightings if len(each) == held)
    longest = max(at_the_limit, key=lambda event: event.waiters or 0)
    seconds, requests = 0.0, 0
    for pid in {event.pid for event, _ in sightings}:
        its_sightings = [each for event, each in sightings if event.pid == pid]
        stood, served = _while_it_stood(own[pid], its_sightings, held)
        seconds, requests = max(seconds, stood), requests + served
    return _Wait(longest, stacks[longest.site], held, seconds, requests)


def _behind_one_holder(sightings: list[tuple[Queue, list[Request]]]) -> list[tuple[Queue, list[Request]]]:
    """Keep one request for a lock that lets one in. The others are of units that have left it.

    That needs every unit ahead to be in a request, or the holder may be one that only sleeps.
    """
    return [
        (event, requests[-1:])
        for event, requests in sightings
        if _MUTEX.search(event.limiter or "") and 1 in event.ahead and len(requests) == sum(event.ahead)
    ]


def _requests_ahead(event: Queue, traffic: Traffic) -> list[Request]:
    """Return the requests in flight at a snapshot, if they are as many as the units ahead of its queue."""
    requests = traffic.in_flight(event.at)
    return requests if len(requests) in (*event.ahead, sum(event.ahead)) else []


def _while_it_stood(traffic: Traffic, sightings: list[list[Request]], held: int) -> tuple[float, int]:
    """Return the seconds that one process spent at the limit, and how many of its requests took turns."""
    first = min(max(request.start for request in ahead) for ahead in sightings)
    last = max(min(request.end for request in ahead) for ahead in sightings)
    full = [(start, end) for start, end, count in traffic.levels() if count >= held]
    seconds = sum(max(0, min(end, last) - max(start, first)) for start, end in full)
    during = [request for request in traffic.requests if request.end > first and request.start < last]
    return seconds, len(during) + held  # the last waiters go once the queue is empty


def _behind_other_work(events: list[Queue], stacks: dict[int, list[Frame]]) -> _Wait | None:
    """Find a queue that the server did not see. Only a lock counts, and only while its queue shortens."""
    events = [event for event in events if event.is_at_a_lock and event.ahead]
    if not events:
        return None
    longest = max(events, key=lambda event: event.waiters or 0)
    own = [event for event in events if event.pid == longest.pid]
    steps = itertools.pairwise(own)
    seconds = sum(b.at - a.at for a, b in steps if (b.waiters or 0) < (a.waiters or 0))
    held = mode(min(event.ahead) for event in own)
    return _Wait(longest, stacks[longest.site], held, seconds, 0) if seconds >= LITTLE_SECONDS else None


def _without_duplicates(waits: list[_Wait]) -> list[_Wait]:
    """Drop a limit's own list of jobs, where its parked waiters show the same queue."""
    parked = [wait for wait in waits if wait.longest.unit != "job"]
    shown = {(wait.longest.limiter, wait.held) for wait in parked}
    shown |= {(each.holder_class, each.value) for wait in parked for each in wait.longest.settings}
    return [wait for wait in waits if wait in parked or (wait.longest.limiter, wait.held) not in shown]


def _is_long(wait: _Wait, evidence: Evidence) -> bool:
    ledger, result = evidence.seen.ledger, evidence.result
    # A busy machine shortens the time at the limit. The verdict's peak does not depend on that.
    if result.verdict in SLOW and wait.requests and wait.held == result.server.peak_in_flight:
        return wait.seconds >= LITTLE_SECONDS / 3
    whole = (ledger.seconds or 0) if wait.requests else min(evidence.seen.ending.seconds, MOST_OF_A_RUN)
    is_much = wait.seconds >= LITTLE_SHARE * whole or 2 * wait.requests > ledger.requests
    return is_much and wait.seconds >= LITTLE_SECONDS


def _is_intended(wait: _Wait, evidence: Evidence) -> bool:
    ledger, load, queue = evidence.seen.ledger, evidence.cell.load, wait.longest
    if not wait.requests:
        return wait.held > 1 or evidence.result.verdict == Verdict.CONCURRENT
    # A warm-up that overlapped says nothing of the work after it.
    is_side_work = 2 * wait.requests < ledger.delayed
    if load.overlap and load.count:
        return wait.held >= load.count or (ledger.peak_in_flight >= load.count and is_side_work)
    if wait.held == 1:
        return ledger.peak_in_flight > 1 and is_side_work
    # With no count declared, a semaphore or a pool of workers has the size that its author meant.
    if queue.is_at_a_lock or _OWN_POOL.search(queue.limiter or ""):
        return True
    return (queue.waiters or 0) < 2 * wait.held and evidence.result.verdict not in BROKEN


def _finding(queue: Queue, stack: list[Frame], held: int, text: str, settings: list[Setting]) -> Queueing:
    """Make a finding that names the likeliest of the settings, or else the object that had the queue."""
    counts = {"count": queue.waiters, "waiting_count": queue.waiters, "held": held}
    found = Queueing(text=text, stack=stack, unit=queue.unit, limiter=queue.limiter, **counts)
    settable = [each for each in settings if not _MUTEX.search(each.holder_class)]
    if best := max(settable, key=lambda each: bool(_SURELY_A_LIMIT.search(each.setting)), default=None):
        found.text += f" The limit is {best.holder_class}'s {best.setting} = {best.value}."
        found.setting, found.value, found.owner = best.setting, best.value, best.holder_class
    elif queue.limiter and not queue.is_at_a_lock:
        found.text += f" The queue is at {queue.limiter}."
    return found


def _queued(wait: _Wait, is_fault: bool) -> Queueing:
    queue = wait.longest
    who = plural(queue.waiters, queue.unit) if queue.waiters else "Further jobs"
    ahead = f"{plural(wait.held, 'request')} in flight" if wait.requests else f"{wait.held} more"
    text = f"{who} queued at {sites.quoted(wait.stack)} behind {ahead}, "
    # The server shows how long the limit was reached. The waiters may have come later.
    lasted = "and no place was free" if wait.requests else "and the queue stood"
    text += f"{lasted} for {sites.duration(wait.seconds)}."
    fitting = [one for one in queue.settings if one.value == wait.held]
    found = _finding(queue, wait.stack, wait.held, text, fitting)
    found.seconds, found.remark = round(wait.seconds, 4), not is_fault
    return found


def _of_look_ups(queue: look_up_queue.LookUpQueue) -> Queueing:
    """Describe a queue for a resolver's threads. One that is shorter than the pool is a remark."""
    pool = queue.pool
    text = f"{plural(queue.waiters, 'look-up')} queued at {sites.quoted(queue.stack)} behind {pool.size} at "
    text += f"the resolver, for up to {sites.duration(queue.longest)}. "
    if pool.library == "uvloop":
        text += f"uvloop lets them have half of libuv's threads, which the variable {pool.setting} sets."
    else:
        text += (
            f"{pool.library} gives each a thread: the limit is {pool.pool}'s {pool.setting} = {pool.size}."
        )
    return Queueing(
        text=text,
        stack=queue.stack,
        seconds=round(queue.seconds, 4),
        remark=queue.waiters < pool.size or queue.seconds < LITTLE_SECONDS,
        count=queue.waiters,
        waiting_count=queue.waiters,
        held=pool.size,
        unit=look_up_queue.UNIT,
        limiter=pool.pool,
        setting=pool.setting,
        value=pool.size,
        owner=pool.pool,
    )


def _stuck(queue: Queue, stack: list[Frame]) -> Queueing:
    who = plural(queue.waiters or 1, queue.unit)
    text = f"At the timeout, {who} still waited for a turn at {sites.quoted(stack)}."
    return _finding(queue, stack, 0, text, queue.settings if len(queue.settings) == 1 else [])
