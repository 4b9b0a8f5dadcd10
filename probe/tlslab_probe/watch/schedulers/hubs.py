"""The hubs of gevent and eventlet."""

import itertools
import re

from tlslab_probe import frames
from tlslab_probe.events import loaded, thread_clock
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units
from tlslab_probe.watch.schedulers.base import Scheduler

GREEN = ("gevent/", "src/gevent/", "eventlet/")
# Where a greenlet or a task waits for time to pass or for a descriptor, and not for another of its kind.
GREEN_IO = re.compile(
    r"sleep|trampoline|^_?wait(_read|_write)?$|^(recv|send|read|write|accept|connect|select|poll)"
)
GREEN_PRIMITIVES = re.compile(r"(event|queue|lock|semaphore|pool|greenlet|greenthread|thread|threading)\.py$")


class Hub(Scheduler):
    """The hub of gevent or eventlet. It also keeps a CPU clock for each greenlet that asks for one."""

    files = GREEN

    def __init__(self, name, hub):
        # type: (str, Any) -> None
        Scheduler.__init__(self)
        self.name, self.hub = name, hub
        self.switches = 0
        self.paused = {}  # type: dict[int, float]  # by greenlet: CPU that the others have used
        self.main, self.current = frames.main_greenlet(), loaded("greenlet", "getcurrent")()
        settrace = loaded("greenlet", "settrace")
        self.next_tracer = None  # type: Any
        self.next_tracer = settrace(self.switched) if settrace else None

    def switched(self, event, greenlets):
        # type: (str, Any) -> None
        origin, self.current = greenlets
        self.switches += 1
        if self.paused:
            for greenlet, sign in ((origin, -1), (self.current, 1)):
                if id(greenlet) in self.paused:
                    self.paused[id(greenlet)] += sign * thread_clock()
        if self.next_tracer:
            self.next_tracer(event, greenlets)

    @property
    def greenlet(self):
        # type: () -> Any
        return getattr(self.hub, "greenlet", self.hub)

    def turn(self, top):
        # type: (Any) -> Any
        # A greenlet's gr_frame is None while it runs. Where the script has replaced the tracer, that fails.
        if self.current.gr_frame is not None:
            return None
        if self.current is self.greenlet and not units.has_own_frame(frames.callers(top)):
            return None
        return (self.switches,)

    def stack(self, live):
        # type: (list[Any]) -> list[Any]
        return frames.callers(self.main.gr_frame) + live

    def is_inside_a_unit(self):
        # type: () -> bool
        return self.current is not self.main or bool(self._timeouts())

    def poller(self):
        # type: () -> int
        return int((self.hub.loop if self.name == "gevent" else self.hub.poll).fileno())

    def _timeouts(self):
        # type: () -> list[float]
        found = self.search(loaded(self.name + ".timeout", "Timeout"))
        return [each.seconds for each in found if getattr(each, "timer", None) and each.pending]

    def holds_others(self, live, seconds):
        # type: (list[Any], float) -> bool
        spawner = getattr(self.current, "spawning_greenlet", None)
        spawner = spawner and spawner()
        others = itertools.chain([self.main], self.units(loaded("greenlet", "greenlet")))
        if any(self._is_sibling(other) and self._could_run(other, spawner) for other in others):
            return True
        return seconds > 0.05 and any(limit < seconds for limit in self._timeouts())

    def _is_sibling(self, other):
        # type: (Any) -> bool
        if other is self.current or other is self.greenlet or other.dead:
            return False
        return other is self.main or other.parent is self.greenlet

    def _could_run(self, other, spawner):
        # type: (Any, Any) -> bool
        waiting = frames.callers(other.gr_frame)
        if not waiting:  # not yet started, or all in compiled code
            return other is not spawner and bool(other or not hasattr(other, "start_later"))
        if all(frames.file_name(frame.f_code).startswith(GREEN) for frame in waiting):
            return False  # the library's own housekeeping
        if self._waits_for_io(waiting):
            return True
        has_callbacks = self.name == "gevent" and len(getattr(self.hub.loop, "_callbacks", None) or ()) > 0
        is_parent = other is self.main or other is spawner
        return not is_parent and (self.current is not self.main or has_callbacks)

    @staticmethod
    def _waits_for_io(waiting):
        # type: (list[Any]) -> bool
        for frame in waiting[::-1]:
            name, function = frames.file_name(frame.f_code), frame.f_code.co_name
            if not name.startswith(GREEN):
                break
            if function == "sleep" or (GREEN_IO.search(function) and not GREEN_PRIMITIVES.search(name)):
                return True
        return False
