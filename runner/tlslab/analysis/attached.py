"""Turns stacks that were sampled from outside a process into a result."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tlslab.analysis import sites
from tlslab.analysis.findings import blocking
from tlslab.analysis.findings.untested import Untested
from tlslab.base.text import plural
from tlslab.execution.py_spy import Process, Samples, SpyFrame, ThreadSample, is_refused
from tlslab.results.model import CellResult, Frame, Settings, Verdict, own_frame

STILL_SAMPLES = 2
SHORT_WAIT_SAMPLES = 5
SHORT_WAIT_SHARE = 0.35
BUSY_SHARE = 0.5

_PACKAGE = re.compile(r".*/(?:site|dist)-packages/(.*)|.*/(bin/[^/.]+)$")
_STDLIB = re.compile(r".*/lib(?:64)?/python\d\.\d+t?/(.*)|(<.*)")
_CALLBACKS = (
    ("asyncio/events.py", "_run"),
    ("tornado/ioloop.py", "_run_callback"),
    ("tornado/gen.py", "run"),
)
_LOOPS = ("asyncio/base_events.py", "asyncio/runners.py", "uvloop/", "trio/_core/", "tornado/ioloop.py")
_HUBS = ("gevent/hub.py", "gevent/_ffi/", "gevent/libuv/", "eventlet/hubs/")
_PROGRAM_STARTS = ("<module>", "_run_module_as_main", "_bootstrap", "__bootstrap")
_UNSEEN = (
    "From outside, these went untested: greenlets and tasks that are parked, and so queues at locks and "
    "pools; whether any of them was ready while a line blocked; "
    "connections, CA loads, patches and handled errors; whether requests overlap. "
    "To test them, start the service with `tlslab doctor -- COMMAND`."
)


@dataclass
class _SampledLine:
    """The samples in which a hub's or an event loop's thread was at one line."""

    scheduler: str
    stacks: list[list[Frame]] = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)
    still: Counter[int] = field(default_factory=Counter)

    @property
    def stack(self) -> list[Frame]:
        ends = Counter(str(stack[-1]) for stack in self.stacks)
        return max(self.stacks, key=lambda stack: ends[str(stack[-1])])

    def share_in(self, process: Process) -> float:
        return self.counts[process.pid] / len(process.samples)

    def waited_in(self, process: Process) -> bool:
        """Check whether the thread stood still there, or was there for longer than the process ran at all."""
        unexplained = self.share_in(process) - process.running_share
        has_short_waits = self.counts[process.pid] >= SHORT_WAIT_SAMPLES and unexplained >= SHORT_WAIT_SHARE
        return self.still[process.pid] >= STILL_SAMPLES or has_short_waits


def _frame(frame: SpyFrame, process: Process) -> Frame:
    path, lines = frame.filename, process.sources.get(frame.filename, [])
    owner, name = "script", path.removeprefix(process.folder + os.sep).removeprefix("./")
    for whose, pattern in (("stdlib", _STDLIB), ("package", _PACKAGE)):
        if found := pattern.match(path):
            owner, name = whose, found[1] or found[2]
    code = "".join(lines[max(0, frame.line - 1) : frame.line]).strip()[:200]
    return Frame(file=name, line=frame.line, function=frame.name, code=code, owner=owner)


def _is_coroutine(frame: SpyFrame, process: Process) -> bool:
    """Check in the source whether a frame's function is async, since py-spy gives no flags of the code."""
    definition = re.compile(rf"\s*(async\s+)?def\s+{re.escape(frame.name)}\b")
    above = reversed(process.sources.get(frame.filename, [])[: frame.line])
    return next((bool(found[1]) for line in above if (found := definition.match(line))), False)


def _scheduler(thread: ThreadSample, stack: list[Frame], process: Process) -> tuple[str, bool] | None:
    """Return what schedules the thread, and whether it is in a greenlet or task. None for a plain thread."""
    if stack[-1].file.startswith(_HUBS):
        return "hub", False
    is_callback = any((frame.file, frame.function) in _CALLBACKS for frame in stack)
    if is_callback or any(_is_coroutine(frame, process) for frame in thread.frames):
        return "event loop", True
    # A spawned greenlet has a stack of its own, which does not begin where a program or a thread does.
    is_spawned = process.has_greenlets and thread.is_main and stack[0].function not in _PROGRAM_STARTS
    if is_spawned:
        return "hub", True
    loop = max((index for index, frame in enumerate(stack) if frame.file.startswith(_LOOPS)), default=None)
    return None if loop is None else ("event loop", own_frame(stack[loop:]) is not None)


def _lines(processes: list[Process]) -> tuple[list[_SampledLine], list[Process]]:
    """Return the lines at which a scheduler's thread was seen, and the processes that have a scheduler."""
    lines: dict[str, _SampledLine] = {}
    scheduled = set()
    for process in processes:
        for threads in process.samples:
            seen = set()
            for thread in threads:
                stack = [_frame(frame, process) for frame in thread.frames]
                if not stack or not (state := _scheduler(thread, stack, process)):
                    continue
                scheduled.add(process.pid)
                place = str(sites.line_of(stack))
                is_importing = any(frame.file.startswith("<frozen importlib") for frame in stack[-2:])
                if state[1] and place not in seen and not is_importing:
                    seen.add(place)
                    line = lines.setdefault(place, _SampledLine(state[0]))
                    line.stacks.append(stack)
                    line.counts[process.pid] += 1
                    line.still[process.pid] += thread.is_still
    return list(lines.values()), [process for process in processes if process.pid in scheduled]


def _blocking(line: _SampledLine, workers: list[Process], seconds: float) -> blocking.Blocking:
    blocked = [worker for worker in workers if line.counts[worker.pid]]
    share = sum(map(line.share_in, blocked)) / len(blocked)
    samples = sum(len(worker.samples) for worker in blocked)
    where = f" of {len(blocked)} of the {len(workers)} workers" if len(workers) > 1 else ""
    text = (
        f"{sites.quoted(line.stack)} blocked the {line.scheduler} in {share:.0%} of "
        f"{plural(samples, 'sample')}{where}, {blocking.activity(line.stack, 'waiting')}."
    )
    return blocking.Blocking(
        text=text,
        stack=line.stack,
        seconds=round(share * seconds * len(blocked), 3),
        share=round(share, 4),
        waiting=True,
        samples=samples,
        processes=len(blocked),
    )


def _gaps(samples: Samples, lines: list[_SampledLine], workers: list[Process]) -> Iterator[str]:
    if not workers:
        yield "Blocking went untested: no hub or event loop was seen in the process or its workers."
    elif not lines:
        yield "No sample found a handler at work. If the service was idle, look again while it is under load."
    for line in lines:
        busy = max((line.share_in(worker) for worker in workers if not line.waited_in(worker)), default=0)
        if busy >= BUSY_SHARE and line.counts.total() >= SHORT_WAIT_SAMPLES:
            yield (
                f"{sites.quoted(line.stack)} was running in {busy:.0%} of the "
                "samples of a worker. Whether it gives way to others in between went untested."
            )
    for process in samples.processes:
        if not process.samples and is_refused(process):
            yield f"Process {process.pid} went untested: attaching to it was refused. Try sudo."
    if samples.has_ended:
        yield f"The process ended by itself after {sites.duration(samples.seconds)}."
    yield _UNSEEN


def result_of_samples(samples: Samples, cell_id: str) -> CellResult:
    read = [process for process in samples.processes if process.samples]
    lines, workers = _lines(read)
    found = [_blocking(line, workers, samples.seconds) for line in lines if any(map(line.waited_in, workers))]
    found.sort(key=lambda finding: -(finding.seconds or 0))
    return CellResult(
        id=cell_id,
        verdict=(Verdict.OK if workers else Verdict.INCONCLUSIVE).value,
        seconds=round(samples.seconds, 3),
        settings=Settings(timeout=round(samples.seconds, 3)),
        notes={"attached": samples.pid, "processes": len(read), "samples": sum(len(p.samples) for p in read)},
        blocked_at=blocking.blocked_at(found),
        findings=[*found, *(Untested(text=gap) for gap in _gaps(samples, lines, workers))],
    )
