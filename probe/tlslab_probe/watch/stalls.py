"""Reports what a watched run's stacks cannot tell later: its schedulers, and on Python 2 a stall's waits."""

import os
import re
import sys

from tlslab_probe import frames
from tlslab_probe.events import emit
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, schedulers, units

STALLED_SECONDS = 1.0
NEXT_TO_NONE = 0.002  # of CPU, in that time

_AT_A_LOCK = re.compile(r"^with |acquire\(|__enter__")
_reported = set()  # type: set[tuple[int, str]]


def report_schedulers(_=None):
    # type: (Any) -> None
    """Say once that this process has a hub or an event loop, whether or not a line is seen to block it."""
    for scheduler in list(schedulers.running):
        if (os.getpid(), scheduler.name) not in _reported:
            _reported.add((os.getpid(), scheduler.name))
            emit("scheduler", name=scheduler.name)


def _main_thread_is_at_a_lock():
    # type: () -> bool
    innermost = frames.positions(background.top_frames().get(frames.main_thread[0]))[-1:]
    return any(_AT_A_LOCK.search(frames.source_line(code.co_filename, line)) for code, line in innermost)


class Stall(object):
    """Reports the waits each time the process has stood still for a while, with its main thread at a lock.

    Python 2 handles no signal while its main thread waits for a lock, so it cannot answer at the timeout.
    """

    def __init__(self, system):
        # type: (Any) -> None
        from tlslab_probe.waiting import report

        self.system, self.report = system, report.at_a_hang
        self.reset()

    def reset(self):
        # type: () -> None
        self.looked, self.cpu, self.is_reported = 0.0, -1.0, False

    def tick(self, now):
        # type: (float) -> None
        if now - self.looked < STALLED_SECONDS:
            return
        before, self.cpu, self.looked = self.cpu, self.system.script_cpu(), now
        if self.cpu - before > NEXT_TO_NONE:
            self.is_reported = False
        elif not self.is_reported:
            self.is_reported = True
            if _main_thread_is_at_a_lock():
                self.report(units.threads() + units.parked())


def install(system):
    # type: (Any) -> None
    schedulers.on_loop_start.append(report_schedulers)
    background.every_tick(report_schedulers, _reported.clear)
    if sys.version_info[0] == 2:
        stall = Stall(system)
        background.every_tick(stall.tick, stall.reset)
