"""What the sampler asks of any scheduler."""

import weakref

from tlslab_probe.watch import heap, kernel

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401


class Scheduler(object):
    name = ""
    files = ()  # type: tuple[str, ...]

    def __init__(self):
        # type: () -> None
        self.thread = kernel.Thread()
        self.is_server = False
        self.is_hurried = False
        self._found = []  # type: list[Any]

    def units(self, *kinds):
        # type: (*Any) -> list[Any]
        """The greenlets or tasks on the heap, or in a hurry those that the last search found."""
        if self.is_hurried:
            return [unit for unit in [reference() for reference in self._found] if unit is not None]
        found = heap.instances(*kinds)
        self._found = [weakref.ref(unit) for unit in found]
        return found

    def turn(self, top):
        # type: (Any) -> Any
        """A value that stays equal while one unit keeps the thread, or None while the scheduler is idle."""
        raise NotImplementedError

    def stack(self, live):
        # type: (list[Any]) -> list[Any]
        """The thread's frames, with those of the code that waits for this unit."""
        return live

    def name_for(self, live):
        # type: (list[Any]) -> str
        return self.name

    def holds_others(self, live, seconds):
        # type: (list[Any], float) -> bool
        """Whether another unit could run, were it not for this one, which has kept the thread so long."""
        raise NotImplementedError

    def is_inside_a_unit(self):
        # type: () -> bool
        """False for code that merely shares its thread with the scheduler."""
        return True

    def poller(self):
        # type: () -> int
        """The scheduler's epoll descriptor."""
        raise NotImplementedError

    def serves(self):
        # type: () -> bool
        """Whether it accepts connections: then a client can be kept waiting at any moment."""
        if not self.is_server:
            try:
                self.is_server = kernel.polls_a_listener(self.poller())
            except (AttributeError, TypeError, ValueError, EnvironmentError):
                return False  # it does not use epoll, or has been closed
        return self.is_server
