"""Tells when a server's own number of threads or processes is all that capped the peak.

A thread without a scheduler has one request in flight at most. So if as many were in flight as the server
has threads for its handlers, each was inside a call. A lock or a small pool keeps the peak lower.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis import sites
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.base.text import plural
from tlslab.execution.events import Event
from tlslab.results.model import SLOW, Frame

_OPTIONS = {
    r"gunicorn/workers/gthread": ("gunicorn", "--threads or --workers"),
    r"gunicorn/workers/sync": ("gunicorn", "--workers or --threads"),
    r"waitress/": ("waitress", "--threads"),
    r"celery/concurrency/solo": ("Celery", "--concurrency, with another --pool than solo"),
    r"celery/|billiard/": ("Celery", "--concurrency"),
    r"dramatiq/": ("Dramatiq", "--threads or --processes"),
    r"huey/": ("Huey", "--workers"),
    r"rq/": ("RQ", "number of workers"),
    r"cheroot/": ("Cheroot", "numthreads"),
    r"uvicorn/middleware/wsgi|a2wsgi/": ("the WSGI adapter", "workers"),
    r"(fastapi|starlette)/(?!concurrency)": ("anyio", "current_default_thread_limiter().total_tokens"),
}
"""By a file that runs the handlers: the server, and what sets its limit. It only gives the words."""
_BY_PROGRAM = {"uwsgi": ("uWSGI", "--processes or --threads"), "granian": ("Granian", "--blocking-threads")}
_ANY_SERVER = ("the server", "number of threads or workers")
_ONLY_RUNS_IT = re.compile(r"threading|concurrent/|multiprocessing/|<frozen|runpy|anyio/|trio/|asgiref/")
_SERVERS_POOL = re.compile(r"CapacityLimiter|^gevent\.pool\.|GreenPool")


class Handler(Event):
    """A thread of a service began a call, with no hub or event loop."""

    KIND = "handler"
    thread: int = 0
    threads: int
    """How many its pool has, busy or idle."""
    size: int | None
    """The most that its pool would start, where that is known."""
    forks: int
    site: int


@dataclass(frozen=True)
class ServerLimit:
    server: str
    option: str
    each: int
    """The handlers that one process runs at once."""
    processes: int = 1
    unit: str = "thread"
    is_uneven: bool = False
    """Some worker had threads to spare."""

    @property
    def has_one_thread(self) -> bool:
        return (self.each, self.unit) == (1, "thread")

    @property
    def sentences(self) -> str:
        has = plural(self.each, self.unit)
        if self.processes > 1:
            has = f"{self.processes} workers with {has} each"
        every = "That" if self.each * self.processes == 1 else "Every one"
        every += " of a worker's" if self.is_uneven else ""
        return (
            f"The limit is the server's own: {self.server} has {has} for handlers. {every} was inside a call "
            f"to another host while further work waited. To go higher, {self._raising}."
        )

    @property
    def advice(self) -> str:
        total = self.each if self.is_uneven else self.each * self.processes
        return self._raising + (f", or run this again with --count {total}" if total > 1 else "")

    @property
    def _raising(self) -> str:
        return f"raise {self.server}'s {self.option}"


def limit_in(evidence: Evidence) -> ServerLimit | None:
    """Return the limit that a service with a slow verdict reached, if it reached one."""
    if evidence.result.verdict not in SLOW or not evidence.cell.load.is_service:
        return None
    return _of_a_queue(evidence) or _of_threads(evidence)


def is_its_queue(found: TypedFinding) -> bool:
    """Check for the work that waits at a server's limit."""
    return isinstance(found, Queueing) and (_is_at_its_pool(found) or _is_its_backlog(found))


def _is_at_its_pool(queue: Queueing) -> bool:
    """Check for handlers that wait for their start at a pool which no line of the user's handed them to."""
    return bool(_SERVERS_POOL.search(queue.limiter or "") and _named(_below_own(queue.stack)))


def _of_a_queue(evidence: Evidence) -> ServerLimit | None:
    peak = evidence.result.server.peak_in_flight
    for queue in filter(_is_at_its_pool, Queueing.find(evidence)):
        words = _named(_below_own(queue.stack))
        if words and 0 < queue.held <= peak and queue.value in (0, queue.held):
            unit = "thread" if "Limiter" in (queue.limiter or "") else "greenlet"
            return ServerLimit(*words, queue.held, peak // queue.held, unit)
    return None


def _of_threads(evidence: Evidence) -> ServerLimit | None:
    handlers, stacks = evidence.seen.of(Handler), sites.stacks(evidence.seen)
    servers = {_server_of(stacks.get(one.site, []), evidence) for one in handlers}
    if not servers or None in servers:
        return None
    words = min(filter(None, servers), key=lambda one: (one == _ANY_SERVER, one))
    load, peak = evidence.cell.load, evidence.result.server.peak_in_flight
    called = Counter(pid for pid, _ in {(one.pid, one.thread) for one in handlers})
    each = max(one.size or max(one.threads, called[one.pid]) for one in handlers)
    forks = max(one.forks for one in handlers)
    if load.url and (load.count or 0) <= peak:
        return None
    processes = len(called) if load.url else forks  # a driver may have left the other workers idle
    if peak in (each * processes, each * max(processes, forks)):
        return ServerLimit(*words, each, peak // each)
    # A worker may accept more requests than it has threads, while another has some to spare.
    is_one_full = each > 1 and any(
        _is_its_backlog(one) and one.held == each for one in Queueing.find(evidence)
    )
    return ServerLimit(*words, each, processes, is_uneven=True) if is_one_full else None


def _is_its_backlog(queue: Queueing) -> bool:
    """Check for jobs that wait for a thread, and whose stack is only the server's main loop."""
    return queue.unit == "job" and bool(_named(_below_own(queue.stack)))


def _server_of(stack: list[Frame], evidence: Evidence) -> tuple[str, str] | None:
    """Return the words for the server that ran this call's handler, or None if no server did."""
    own = [at for at, frame in enumerate(stack) if frame.owner == "script"]
    outer = [frame for frame in stack[: own[-1] if own else None] if frame.owner != "script"]
    command = evidence.cell.workload.command
    by_program = (words for name, words in _BY_PROGRAM.items() if any(name in word for word in command))
    lent = [at for at, frame in enumerate(stack) if frame.file.startswith("anyio/to_thread")]
    if lent:  # the task that waits for the thread comes first, and tells who handed the work over
        return _named(_below_own(stack[: lent[-1]]))
    if words := _named(outer):
        return words
    if not own or (stack[0].file == "threading.py" and all(map(_only_runs_it, outer))):
        return None
    is_served = evidence.cell.load.url and not all(map(_only_runs_it, outer))
    return next(by_program, _ANY_SERVER if is_served else None)


def _only_runs_it(frame: Frame) -> bool:
    return bool(_ONLY_RUNS_IT.match(frame.file))


def _below_own(stack: Sequence[Frame]) -> Sequence[Frame]:
    own = [at for at, frame in enumerate(stack) if frame.owner == "script"]
    return stack[own[-1] + 1 :] if own else stack


def _named(frames: Sequence[Frame]) -> tuple[str, str] | None:
    files = [frame.file for frame in frames if frame.owner == "package"]
    return next((words for part, words in _OPTIONS.items() if any(re.match(part, x) for x in files)), None)
