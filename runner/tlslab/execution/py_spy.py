"""Samples a running process and its workers from outside with py-spy, and never pauses them."""

import math
import os
import random
import resource
import shutil
import subprocess
import sysconfig
import threading
import time
from dataclasses import dataclass, field

from pydantic import BaseModel, TypeAdapter, ValidationError

from tlslab.base.errors import LabError, UsageError
from tlslab.execution import processes

INTERVAL = 0.03
ALLOWANCE = 0.4
"""CPU seconds that py-spy may use at once, so that a short look has enough samples."""
MAX_LOAD = 0.06
"""Of one core, after that."""
RELIST_SECONDS = 1.0
DUMP_SECONDS = 5.0
GIVE_UP_AFTER = 3


class SpyFrame(BaseModel):
    name: str
    filename: str
    line: int


class SpyThread(BaseModel):
    os_thread_id: int | None = None
    """Without a pause, py-spy knows it only from Python 3.11 on."""
    frames: list[SpyFrame]
    """The innermost first."""


@dataclass(frozen=True)
class ThreadSample:
    frames: list[SpyFrame]
    """The outermost first."""
    is_main: bool
    is_still: bool
    """It slept from before the stack was read until after."""


@dataclass
class Process:
    pid: int
    folder: str
    has_greenlets: bool = False
    samples: list[list[ThreadSample]] = field(default_factory=list)
    sources: dict[str, list[str]] = field(default_factory=dict)
    running_share: float = 0
    """The part of the time in which its threads ran, or waited for a core."""
    failures: int = 0
    error: str = ""


@dataclass(frozen=True)
class Samples:
    pid: int
    seconds: float
    processes: list[Process]
    has_ended: bool = False


_THREADS = TypeAdapter(list[SpyThread])
_Clocks = dict[int, processes.ThreadClock]


def _executable() -> str:
    found = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
    if not found:
        raise LabError("py-spy is missing. Install tlslab again: it is one of its dependencies.")
    return found


class _Reader:
    """Reads the stacks of one process."""

    def __init__(self, pid: int, py_spy: str) -> None:
        self.process = Process(pid, processes.folder(pid))
        self._command = [py_spy, "dump", "--json", "--nonblocking", "--pid", str(pid)]
        self._began, self._first = time.monotonic(), processes.clocks(pid)
        self._still: _Clocks | None = None

    @property
    def is_readable(self) -> bool:
        has_failed = not self.process.samples and self.process.failures >= GIVE_UP_AFTER
        return not has_failed and processes.is_alive(self.process.pid)

    def read(self) -> None:
        process = self.process
        before = after = processes.clocks(process.pid)
        if before == self._still:  # no thread has run since the last stacks, so they stand
            process.samples.append(process.samples[-1])
        elif threads := self._dump():
            after = processes.clocks(process.pid)
            self._add(threads, before, after)
        if after:
            ran = sum(clock.running for clock in after.values())
            ran -= sum(clock.running for thread, clock in self._first.items() if thread in after)
            process.running_share = min(1, ran / 1e9 / (time.monotonic() - self._began))

    def _add(self, threads: list[SpyThread], before: _Clocks, after: _Clocks) -> None:
        process = self.process
        still = {thread for thread, clock in after.items() if clock.is_asleep and before.get(thread) == clock}
        self._still = after if after and still == set(after) else None
        process.samples.append([self._sample(each, each is threads[-1], still) for each in threads])
        process.has_greenlets = process.has_greenlets or processes.has_greenlets(process.pid)
        for path in {frame.filename for each in threads for frame in each.frames} - set(process.sources):
            process.sources[path] = processes.source(process.pid, path)

    def _sample(self, thread: SpyThread, is_oldest: bool, still: set[int]) -> ThreadSample:
        pid = self.process.pid
        known = thread.os_thread_id or (pid if is_oldest else None)
        return ThreadSample(thread.frames[::-1], is_oldest, known in still or self._still is not None)

    def _dump(self) -> list[SpyThread]:
        try:
            done = subprocess.run(
                self._command,
                capture_output=True,
                timeout=DUMP_SECONDS,
                start_new_session=True,
                env=os.environ | {"RUST_BACKTRACE": "0"},
            )
            if not done.returncode:
                return _THREADS.validate_json(done.stdout)
            self.process.error = done.stderr.decode(errors="replace")
        except (subprocess.TimeoutExpired, ValidationError):
            self.process.error = "py-spy gave no usable answer"
        self.process.failures += 1  # a stack that changes while it is read fails too
        return []


def _helpers_cpu() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF))


def _read_each(readers: list[_Reader], stop: threading.Event, deadline: float) -> None:
    for reader in readers:
        if not stop.is_set() and time.monotonic() < deadline:
            reader.read()


def _pause(spent: float, rounds: int) -> float:
    """Choose a pause from the mean cost and by chance, so that what a round found does not affect it."""
    return max(INTERVAL, spent / rounds / MAX_LOAD if spent > ALLOWANCE else 0) * random.uniform(0.5, 1.5)


def check_can_attach(pid: int) -> None:
    if not (processes.PROC / "self" / "task").is_dir():
        raise LabError("--pid needs Linux. Start the service with `tlslab doctor -- COMMAND` instead.")
    if pid <= 0 or pid == os.getpid() or not processes.is_alive(pid):
        raise UsageError(f"--pid {pid}: there is no such process. `pgrep -a python` lists some.")


def sample(pid: int, seconds: float, stop: threading.Event) -> Samples:
    """Take the stacks of a process and of those below it, until the time is up or `stop` is set."""
    check_can_attach(pid)
    py_spy, began, cpu = _executable(), time.monotonic(), _helpers_cpu()
    deadline, listed, rounds = began + seconds, began - RELIST_SECONDS, 0
    readers: dict[int, _Reader] = {}
    while True:
        if time.monotonic() - listed >= RELIST_SECONDS:
            listed = time.monotonic()
            readers |= {each: _Reader(each, py_spy) for each in processes.family(pid) if each not in readers}
        live = [reader for reader in readers.values() if reader.is_readable]
        _read_each(live, stop, deadline if rounds else math.inf)
        rounds += 1
        pause = min(_pause(_helpers_cpu() - cpu, rounds), deadline - time.monotonic())
        if not live or stop.wait(max(0, pause)) or time.monotonic() >= deadline:
            break
    found = [reader.process for reader in readers.values()]
    if not stop.is_set():
        _check_any_was_read(found)
    return Samples(pid, time.monotonic() - began, found, has_ended=not processes.is_alive(pid))


def is_refused(process: Process) -> bool:
    return any(words in process.error.lower() for words in ("permission denied", "not permitted"))


def _check_any_was_read(found: list[Process]) -> None:
    if any(process.samples for process in found):
        return
    pid, error = found[0].pid, found[0].error
    said = error.strip().partition("\n")[0]
    if not processes.is_alive(pid):
        raise UsageError(f"--pid {pid}: the process ended before it could be read.")
    if refused := next((process.pid for process in found if is_refused(process)), None):
        raise LabError(f"attaching to process {refused} was refused: {processes.why_refused(refused)}")
    if "not implemented" in error:
        raise LabError(
            f"process {pid} cannot be read on this kernel or emulator. Use `tlslab doctor -- COMMAND`."
        )
    raise UsageError(
        f"--pid {pid}: py-spy found no Python that it can read in that process or below it ({said}). "
        "Give the id of the service's own process, or use `tlslab doctor -- COMMAND`."
    )
