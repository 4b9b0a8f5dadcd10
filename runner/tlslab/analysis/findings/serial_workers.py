"""Workers that each sent one request at a time, where no blocked line or queue says why."""

from tlslab.analysis import sites
from tlslab.analysis.findings import server_limits
from tlslab.analysis.findings.blocking import GREEN, Blocking
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.traffic import Connect, Traffic, each_is_serial
from tlslab.analysis.typed_finding import Evidence, OverlapFinding, TypedFinding
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import SLOW, Frame, Verdict, own_frame

_ONE_THREAD = (
    "No line was seen to block a hub or an event loop, and no queue inside the service. That is how a worker "
    "with one thread behaves: its other requests wait to be accepted. If the code is safe to run so, give it "
    "threads or greenlets through its server's options. No run can show that safe, so it is not tried."
)
_ONE_JOB = (
    "No line was seen to block a hub or an event loop, and no queue inside the worker. So it takes a job "
    "only once the last is done. If its jobs are safe to run together, raise its own number of threads or "
    "workers. No run can show that safe, so it is not tried."
)
_TOOK_TURNS = (
    "They were never all in a call at once, so more workers may not help. Look for something that they "
    "share, such as a lock on a file or in the database."
)
_NOT_SEEN = (
    "It runs {}. No line was seen to block that, and no queue inside the service, so the lab does not know "
    "why. It can miss short waits on a busy machine: try again with a longer --delay."
)


class HasScheduler(Event):
    """The process has a hub or an event loop."""

    KIND = "scheduler"
    name: str


class SerialWorkers(OverlapFinding, Obstacle):
    KIND = "serial-workers"
    RANK = 28
    WATCHERS = ("connections",)
    WHAT = "The server's limit"

    def replaces(self, other: TypedFinding) -> bool:
        return bool(self.advice) and server_limits.is_its_queue(other)

    @classmethod
    def find(cls, evidence: Evidence) -> list["SerialWorkers"]:
        """Report a fault only for a slow verdict: a script's own pool of processes is meant to work so."""
        is_slow = evidence.result.verdict in SLOW
        if not (is_slow or evidence.cell.runs_once):
            return []
        if limit := server_limits.limit_in(evidence):
            return [_of_a_limit(evidence, limit)] if limit.has_one_thread else []
        workers = Traffic.of(evidence.seen).serial_workers()
        is_loaded = evidence.cell.load.is_service
        if not (workers or (is_loaded and evidence.result.verdict == Verdict.SERIAL)):
            return []
        if any(not found.remark for kind in (Blocking, Queueing) for found in kind.find(evidence)):
            return []
        if is_loaded:
            return [_of_a_service(evidence, workers)]
        return [SerialWorkers(text=each_is_serial(workers), serial_workers=workers, remark=not is_slow)]


def _of_a_limit(evidence: Evidence, limit: server_limits.ServerLimit) -> SerialWorkers:
    workers = limit.processes
    text = f"{each_is_serial(workers)} {limit.sentences}" if workers > 1 else limit.sentences
    return SerialWorkers(
        text=text, stack=_callers_stack(evidence), serial_workers=workers, advice=limit.advice
    )


def _callers_stack(evidence: Evidence) -> list[Frame]:
    stacks = sites.stacks(evidence.seen)
    connects = (stacks.get(connect.site, []) for connect in reversed(evidence.seen.of(Connect)))
    return next(filter(own_frame, connects), [])


def _of_a_service(evidence: Evidence, workers: int) -> SerialWorkers:
    stack = _callers_stack(evidence)
    seen = each_is_serial(workers) if workers else "The service made its calls one at a time."
    where = f" They came from {sites.quoted(stack)}." if stack else ""
    driver = evidence.result.load and evidence.result.load.driver
    unscheduled = _ONE_JOB if driver and not driver.ports else _ONE_THREAD
    why = _NOT_SEEN.format(scheduler) if (scheduler := _scheduler(evidence.seen, stack)) else unscheduled
    if not scheduler and workers > evidence.result.server.peak_in_flight:
        why = _TOOK_TURNS
    return SerialWorkers(text=f"{seen}{where} {why}", stack=stack, serial_workers=workers or 1)


def _scheduler(seen: Observation, stack: list[Frame]) -> str:
    """Name the hub or the event loop of a process that sent requests, or return "" if none has one."""
    senders = {connect.pid for connect in seen.of(Connect)}
    names = [one.name for one in seen.of(HasScheduler) if one.pid in senders or not senders]
    if green := next((name for name in names if name in GREEN), None):
        return f"{green}'s hub"
    return "an event loop" if names or any(getattr(frame, "coroutine", False) for frame in stack) else ""
