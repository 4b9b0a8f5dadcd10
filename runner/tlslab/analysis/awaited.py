"""Reads what each call was waiting for at a hang or a timeout, and who held it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tlslab.execution.events import Cancelled, Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, Ledger, Span, own_frame

OF_THE_NETWORK = ("look-up", "connect", "handshake", "write", "read")
FOR_ANOTHER = ("lock", "semaphore", "queue", "event", "future", "join")
"""The waits that only another thread, greenlet or task can end."""
LEDGER_SLACK = 1.5
"""Seconds by which the probe's report may follow the end of a request that the client gave up."""
_GET_HEADERS = ("getresponse", "start", "_receive_response_headers")


@dataclass(frozen=True)
class Opened:
    """Responses that one line opened."""

    count: int
    stack: list[Frame]


@dataclass(frozen=True)
class Expiry:
    """An exception with which a timeout ended a wait."""

    error: str
    seconds: float | None = None
    setting: str = ""


@dataclass(frozen=True, kw_only=True)
class Awaited:
    """One thing that a call waited for. Threads, greenlets or tasks that wait alike are one of these."""

    kind: str
    """sleep, pool, or one of OF_THE_NETWORK or FOR_ANOTHER. Else scheduler, idle, or "" if it is unknown."""
    stack: list[Frame] = field(default_factory=list)
    who: str = ""
    count: int = 1
    moment: int = 0
    """Equal for the waits that were seen together. 0 is the hang, and each timeout has a number."""
    expiries: Sequence[Expiry] = ()
    """Empty unless a timeout ended this very wait."""
    holders: Sequence[int] = ()
    """The positions of the waits of those who can end this one."""
    caller: Frame | None = None
    """The frame that called the sleep, the lock or the like."""

    # A lock or the like, or a pool
    thing: str = ""
    """Its class."""
    name: str = ""
    method: str = ""
    made: Frame | None = None
    taken: Frame | None = None
    is_unstarted: bool = False

    # A pool
    size: int = 0
    setting: str = ""
    kept: int = 0
    """How many of its connections were with responses that were neither read to the end nor closed."""
    opened: Sequence[Opened] = ()
    cancelled: Cancelled | None = None

    # A sleep
    seconds: float | None = None
    retry_after: float | None = None
    status: int | None = None
    """That of the response with the Retry-After, or else of one with an error status."""

    # The network
    port: int | None = None
    timeout: float | None = None
    has_no_timeout: bool = False
    kernel_timeout: float | None = None
    """That of SO_RCVTIMEO."""
    unanswered: float | None = None
    """For how long the lab's server had had the request, or the oldest that it may be, if it is open."""
    is_answered: bool = False
    """The lab's server had answered every request on this connection."""

    @property
    def is_for_retry_after(self) -> bool:
        """True for a sleep as long as a response had asked. A client may add a little jitter."""
        if not (self.seconds and self.retry_after):
            return False
        return -1 <= self.seconds - self.retry_after <= max(1, self.retry_after / 10)

    @property
    def unreturned(self) -> int:
        """How many of a pool's connections were with responses, or with cancelled requests if more."""
        return max(self.kept, self.cancelled.count if self.cancelled else 0)

    @property
    def library(self) -> list[Frame]:
        """The frames below the user's innermost."""
        own = own_frame(self.stack)
        return self.stack[next((n + 1 for n, frame in enumerate(self.stack) if frame is own), 0) :]

    def is_read_by(self, others: Sequence["Awaited"]) -> bool:
        """Check that as many calls read a body from the lab's server as this pool has responses out."""
        readers = [one for one in others if one.unanswered is not None]
        of_a_body = [one for one in readers if all(each.function not in _GET_HEADERS for each in one.library)]
        return sum(one.count for one in of_a_body) >= self.kept


class Waits(Event):
    KIND = "waits"
    at: float
    key: int = 0
    """Of a timeout, whose own wait comes first. 0 at a hang."""
    waits: list[Awaited]


class TimedOut(Event):
    KIND = "timed-out"
    key: int
    error: str
    seconds: float | None = None
    setting: str = ""


def awaited_in(seen: Observation) -> Sequence[Awaited]:
    """Return the waits at each timeout, and for a run that the lab ended those at that time."""
    latest = {(event.pid, event.key): event for event in seen.of(Waits) if event.key or seen.timed_out}
    found: list[Awaited] = []
    for number, event in enumerate(sorted(latest.values(), key=lambda one: one.pid != seen.ending.pid), 1):
        found += list(_of_one_moment(seen, event, number if event.key else 0, len(found)))
    return found


def _of_one_moment(seen: Observation, event: Waits, moment: int, offset: int) -> Iterator[Awaited]:
    ends = [one for one in seen.of(TimedOut) if (one.pid, one.key) == (event.pid, event.key)]
    expiries = [Expiry(one.error, one.seconds, one.setting) for one in ends]
    process = "" if event.pid == seen.ending.pid else " of a child process"
    for position, wait in enumerate(event.waits):
        yield replace(
            _with_the_servers_view(wait, seen.ledger, event.at),
            who=wait.who + process,
            moment=moment,
            expiries=() if position else expiries,
            holders=[offset + holder for holder in wait.holders if 0 <= holder < len(event.waits)],
        )


def _with_the_servers_view(wait: Awaited, ledger: Ledger, at: float) -> Awaited:
    if wait.kind not in ("read", "write") or not ledger.began:
        return wait
    now = at - ledger.began
    spans = [span for span in ledger.spans if span.start <= now and _may_be_its(span, wait)]
    ages = [min(now, span.end) - span.start for span in spans if _was_open(span, now)]
    is_complete = bool(wait.port and spans) and len(ledger.spans) == ledger.requests
    is_answered = is_complete and not ages and all(span.answered for span in spans)
    return replace(wait, unanswered=max(ages, default=None), is_answered=is_answered)


def _may_be_its(span: Span, wait: Awaited) -> bool:
    """Match a request by its port. With none, the wait must at least be an HTTP client's."""
    if wait.port:
        return span.port == wait.port
    return any(word in frame.file for frame in wait.library for word in ("http", "urllib"))


def _was_open(span: Span, now: float) -> bool:
    return span.end > (now if span.answered else now - LEDGER_SLACK)


def joined(timed: Sequence[Awaited], look: Sequence[Awaited]) -> Sequence[Awaited]:
    """Add what a watched run saw to the timed run's waits. Only that run knows who opened a response."""
    if not timed:
        return look
    pools = {_place(wait): wait for wait in reversed(look) if wait.opened}
    return [
        replace(wait, kept=twin.kept, opened=twin.opened) if (twin := pools.get(_place(wait))) else wait
        for wait in timed
    ]


def _place(wait: Awaited) -> tuple[str, str, int, bool]:
    return wait.kind, str(own_frame(wait.stack)), wait.size, bool(wait.moment)
