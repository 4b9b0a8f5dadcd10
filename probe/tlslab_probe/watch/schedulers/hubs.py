"""The hubs of gevent and eventlet."""

import collections
import itertools
import re
import weakref

from tlslab_probe import frames
from tlslab_probe.events import loaded, thread_clock
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units
from tlslab_probe.watch.schedulers.base import MAX_READY, Scheduler

GREEN = ("gevent/", "src/gevent/", "eventlet/")
# Where a greenlet or a task waits for time to pass or for a descriptor, and not for another of its kind.
GREEN_IO = re.compile(
    r"sleep|trampoline|^_?wait(_read|_write)?$|^(recv|send|read|write|accept|connect|select|poll)"
)
MAX_SWITCHES = 1000  # that are kept between two looks
GREEN_PRIMITIVES = re.compile(r"(event|queue|lock|semaphore|pool|greenlet|greenthread|thread|threading)\.py$")


class Hub(Scheduler):
    """The hub of gevent or eventlet. It also keeps a CPU clock for each greenlet that asks for one."""

    files = GREEN
    unit_kind = "greenlet"

    def __init__(self, name, hub):
        # type: (str, Any) -> None
        Scheduler.__init__(self)
        self.name, self.hub = name, hub
        self.switches = 0
        self.entered = collections.deque(maxlen=MAX_SWITCHES)  # type: Any  # weak references to greenlets
        self.resumed = set()  # type: set[int]
        self.paused = {}  # type: dict[int, float]  # by greenlet: CPU that the others have used
        self.main, self.current = frames.main_greenlet(), loaded("greenlet", "getcurrent")()
        settrace = loaded("greenlet", "settrace")
        self.next_tracer = None  # type: Any
        self.next_tracer = settrace(self.switched) if settrace else None

    def switched(self, event, greenlets):
        # type: (str, Any) -> None
        origin, self.current = greenlets
        self.switches += 1
        self.entered.append(weakref.ref(self.current))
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

    def running_unit(self):
        # type: () -> Any
        return None if self.current is self.main else self.current

    def own_sight(self, top):
        # type: (Any) -> tuple[str | None, Any]
        parked = self.main.gr_frame
        return ("running", top) if parked is None else (None, parked)

    def origin(self):
        # type: () -> list[Any]
        return frames.exact(frames.callers(self.main.gr_frame))

    def new_units(self):
        # type: () -> list[Any]
        entered = self._among([self.entered.popleft()() for _ in range(len(self.entered))])
        self.resumed = set(map(id, entered))
        return entered

    def has_run(self, unit):
        # type: (Any) -> bool
        return id(unit) in self.resumed

    def ready_units(self):
        # type: () -> list[Any]
        if self.current is self.greenlet:
            return []
        if self.name == "gevent":
            queued = itertools.islice(getattr(self.hub.loop, "_callbacks", None) or (), MAX_READY)
            calls = [each.callback for each in queued]
        else:
            now, timers = self.hub.clock(), self.hub.timers[:MAX_READY] + self.hub.next_timers[:MAX_READY]
            calls = [getattr(timer, "tpl", [None])[0] for due, timer in timers if due <= now]
        return self._among([getattr(call, "__self__", None) for call in calls])

    def _among(self, things):
        # type: (list[Any]) -> list[Any]
        """Return the greenlets that this hub runs."""
        kind = loaded("greenlet", "greenlet")
        return [each for each in things if issubclass(type(each), kind) and each.parent is self.greenlet]

    def has_ended(self, unit):
        # type: (Any) -> bool
        return bool(loaded("greenlet", "greenlet").dead.__get__(unit))  # a subclass's runs Python code

    def sight(self, unit):
        # type: (Any) -> tuple[str | None, Any]
        """Return a parked unit's state, or None if its stack tells, and a value that changes as it moves."""
        frame = unit.gr_frame
        return None, frame and (id(frame), frame.f_lasti)

    def frames_of(self, unit):
        # type: (Any) -> list[Any]
        return frames.callers(unit.gr_frame)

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
