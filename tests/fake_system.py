"""A clock, a kernel and a scheduler for the probe's sampler, on which a scripted thread runs in no time."""

import contextlib
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import pytest

from support import ROOT

with pytest.MonkeyPatch.context() as path:  # not for longer, since the folder has a sitecustomize
    path.syspath_prepend(ROOT / "probe")
    from tlslab_probe.watch import background
    from tlslab_probe.watch.schedulers.base import Scheduler

WAKING_CPU = 0.0002


@dataclass(frozen=True)
class Step:
    """What the scheduler's thread does next. Steps with the same `turn` are one unit's."""

    doing: str
    """One of wait, disk, wait with the GIL, compute, starve and idle."""
    seconds: float
    """Of CPU for compute, and of the clock for the others."""
    line: int = 1
    turn: int | None = None
    others_ready: bool = True
    calls: tuple[tuple[str, str], ...] = ()
    """The file and function of each frame below the user's."""


@cache
def _code(path, function):
    return compile("", path, "exec").replace(co_name=function)


class Unit:
    pass


class FakeScheduler(Scheduler):
    name = "asyncio"
    files = ("asyncio/",)

    def __init__(self, system):
        super().__init__(system)
        self.system = system

    def turn(self, top):
        return top.turn

    def holds_others(self, live, seconds):
        return any(self.system.step.others_ready for _ in self.units(Unit))


class FakeSystem:
    """Stands for `background` and for the scheduler's `kernel.Thread`.

    Each of its threads gets one part in `slowdown` of a core. A search of the heap takes `search_cpu`.
    """

    ident = 1

    def __init__(self, steps, slowdown=1, search_cpu=0.002):
        self.steps, self.slowdown, self.search_cpu = list(steps), slowdown, search_cpu
        self.searches = 0
        self.at_first = (1.0, 0.0, 0.0)
        self._now, self._left = 1.0, self.steps[0].seconds
        self._cpu = self._own_cpu = self._starved = self._paused = self._wakeups = 0.0
        self._is_paused = False
        self._unit = Unit()

    @property
    def step(self):
        return self.steps[0] if self.steps else Step("idle", 1e9)

    def run(self, *watchers):
        """Call each watcher as the background thread would, until the steps are over."""
        while self.steps:
            self._pass(background.INTERVAL + 0.002 * (self.slowdown - 1))
            for watcher in watchers:
                watcher(self._now)

    def _pass(self, seconds):
        end = self._now + seconds
        while self._now < end - 1e-9:
            if self._left <= 1e-9 and not self._is_paused:
                del self.steps[:1]
                self._left = self.step.seconds
            if self.step.doing == "wait with the GIL" and self._left > 1e-9:
                self._wakeups += self._left // 0.005
                end = self._now + self._left
            self._spend(end - self._now)

    def _spend(self, most):
        """Spend up to so many seconds in the present step."""
        doing = self.step.doing
        if self._left <= 1e-9 or (self._is_paused and doing == "compute"):  # it waits for the GIL
            self._now += most
            return
        rate = self.slowdown if doing == "compute" else 1
        done = min(self._left, most / rate)
        self._now, self._left = self._now + done * rate, self._left - done
        if doing == "compute":
            self._cpu, self._starved = self._cpu + done, self._starved + done * (rate - 1)
        elif doing == "starve":
            self._starved += done
        elif self._left <= 1e-9:
            self._cpu += WAKING_CPU

    def search(self, *_):
        """Stand in for `heap.instances`."""
        self.searches += 1
        self._own_cpu += self.search_cpu
        self._pass(self.search_cpu * self.slowdown)
        return [self._unit]

    @contextlib.contextmanager
    def script_paused(self):
        began, self._is_paused = self._now, True
        yield
        self._paused, self._is_paused = self._paused + self._now - began, False

    def top_frames(self):
        step, frame = self.step, None
        for path, function in ((__file__, "job"), *step.calls):
            where = {"f_code": _code(path, function), "f_lineno": step.line, "f_lasti": step.line}
            frame = SimpleNamespace(**where, f_back=frame, turn=step.turn and (step.turn,))
        return {self.ident: frame}

    def state(self):
        return {"compute": "R", "starve": "R", "disk": "D"}.get(self.step.doing, "S")

    def wall_clock(self):
        return self._now

    def cpu(self):
        return self._cpu

    script_cpu = cpu

    def own_cpu(self):
        return self._own_cpu

    def starved(self):
        return self._starved

    def wakeups(self):
        return self._wakeups

    def paused_seconds(self):
        return self._paused
