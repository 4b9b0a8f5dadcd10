"""What the sampler asks of any scheduler."""

import weakref

from tlslab_probe import frames
from tlslab_probe.type_names import Any, Iterator  # noqa: F401
from tlslab_probe.watch import heap, kernel

MAX_READY = 100


class _NoSearch(Exception):
    """The answer needs a search of the heap, and this is not the time for one."""


class Scheduler(object):
    name = ""
    unit_kind = "task"
    files = ()  # type: tuple[str, ...]

    def __init__(self, thread=None):
        # type: (Any) -> None
        self.thread = thread or kernel.Thread()  # type: kernel.Thread
        self.is_server = False
        self.is_being_timed = False  # the sampler has just found it in a call that may be a wait
        self._may_search = None  # type: Any
        self._found = []  # type: list[Any]

    def answer(self, live, seconds, is_in_turn, may_search):
        # type: (list[Any], float, Any, bool) -> tuple[bool, bool] | None
        """Return `holds_others` and `is_inside_a_unit`. None if the turn ends, or a search must wait."""
        self._may_search = is_in_turn if may_search else lambda: False
        try:
            found = self.is_server or self.holds_others(live, seconds), self.is_inside_a_unit()
        except (_NoSearch, AttributeError, RuntimeError, TypeError):
            return None  # the others show that the scheduler has moved on, and changed what was being read
        finally:
            self._may_search = None
        return found if is_in_turn() else None

    def search(self, *kinds):
        # type: (*Any) -> list[Any]
        if any(kinds) and self._may_search and not self._may_search():
            raise _NoSearch
        return heap.instances(*kinds)

    def units(self, *kinds):
        # type: (*Any) -> Iterator[Any]
        """Yield the greenlets or tasks that the last search found, and only then search again."""
        for unit in [reference() for reference in self._found]:
            if unit is not None:
                yield unit
        found = self.search(*kinds)
        self._found = [weakref.ref(unit) for unit in found]
        for unit in found:
            yield unit

    def turn(self, top):
        # type: (Any) -> Any
        """Return a value that stays equal while one unit keeps the thread. None means idle."""
        raise NotImplementedError

    def stack(self, live):
        # type: (list[Any]) -> list[Any]
        """Return the thread's frames, with those of the code that waits for this unit."""
        return live

    def above(self, top):
        # type: (Any) -> list[Any]
        """Return the frames of the unit that has the thread, outermost first."""
        return frames.callers(top)

    def running_unit(self):
        # type: () -> Any
        """Return the greenlet or task that has the thread. None stands for the thread's own code."""
        return

    def own_sight(self, top):
        # type: (Any) -> tuple[str | None, Any]
        """Return the state of the thread's own code, or None if its stack tells, and its innermost frame."""
        return "running" if self.turn(top) else "others", top

    def origin(self):
        # type: () -> list[Any]
        """Return the positions of the code that waits for the units, where that is known at no cost."""
        return []

    def new_units(self):
        # type: () -> list[Any]
        """Return units among which are those that have begun since the last call."""
        return []

    def has_run(self, unit):
        # type: (Any) -> bool
        """Check whether a unit is known to have had a turn between the last two calls of `new_units`."""
        return False

    def ready_units(self):
        # type: () -> list[Any]
        """Return the first units in the scheduler's own queue."""
        return []

    def name_for(self, live):
        # type: (list[Any]) -> str
        return self.name

    def holds_others(self, live, seconds):
        # type: (list[Any], float) -> bool
        """Check whether another unit could run but for this one, which has kept the thread so long."""
        raise NotImplementedError

    def is_inside_a_unit(self):
        # type: () -> bool
        """Return False for code that merely shares its thread with the scheduler."""
        return True

    def poller(self):
        # type: () -> int
        """Return the scheduler's epoll descriptor."""
        raise AttributeError("it has none")

    def serves(self):
        # type: () -> bool
        """Check whether it accepts connections: then a client can be kept waiting at any moment."""
        if not self.is_server:
            try:
                self.is_server = kernel.polls_a_listener(self.poller())
            except (AttributeError, TypeError, ValueError, EnvironmentError):
                return False  # it does not use epoll, or has been closed
        return self.is_server
