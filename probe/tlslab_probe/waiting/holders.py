"""Finds the units that can end another's wait: those that hold its lock, or whose end it waits for."""

import re

from tlslab_probe import frames, lookups
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.waiting import kinds, lines

MAX_MEMBERS = 1000


class Waiter(object):
    """A unit, with its stack as (frame, line) and what it waits for."""

    def __init__(self, unit, read):
        # type: (Any, Any) -> None
        self.unit = unit
        self.stack = [(each, each.f_lineno or 0) for each in unit.live if frames.owner(each.f_code)]
        self._held = None  # type: dict[int, Any] | None
        try:
            self.wait = read(self.stack)  # type: kinds.Wait
        except Exception:  # an object of an unforeseen shape
            self.wait = kinds.Wait("")

    def is_unit(self, thing):
        # type: (Any) -> bool
        """Check whether a thread, a thread's ident, a greenlet or a task is this unit."""
        if self.unit.kind != "thread":
            return thing is self.unit.thing or lookups.fields_of(thing).get("_ident") == id(self.unit.thing)
        fields = lookups.fields_of(thing)
        ident = fields.get("_ident", fields.get("_Thread__ident", thing))
        return isinstance(ident, type(self.unit.thing)) and ident == self.unit.thing

    def took(self, lock):
        # type: (Any) -> Any
        """Return the (code, line) at which it took a lock that it still holds, or None."""
        if self._held is None:
            self._held = {}
            for frame, line in self.stack:
                for thing, number in lines.held(frame, line):
                    self._held[id(thing)] = (frame.f_code, number)
        return self._held.get(id(lock))

    def works_on(self, future):
        # type: (Any) -> bool
        """Check for a worker's frame whose job has this future."""
        jobs = [frames.receiver(frame) for frame, _ in self.stack if frame.f_code.co_name == "run"]
        return any(lookups.fields_of(job).get("future") is future for job in jobs)


def _owner_of(lock):
    # type: (Any) -> Any
    """Return the thread's ident, the greenlet or the task that a lock knows as its owner, or None."""
    fields = lookups.fields_of(lock)
    owners = [value for name, value in fields.items() if name.endswith(("_owner", "_owner_task"))]
    shown = type(lock).__module__ == "_thread" and re.search(r"owner=(\d+)", repr(lock))
    return int(shown.group(1)) if shown else next(iter(owners), None)


def _awaited_by(waiter):
    # type: (Waiter) -> list[Any]
    """Return the futures, tasks, greenlets and threads whose end a unit waits for."""
    future = getattr(waiter.unit.thing, "_fut_waiter", None)
    found = list(getattr(future, "_children", None) or [future]) + [waiter.wait.at]
    if waiter.wait.kind == "join" and waiter.wait.at is None:
        frame, line = waiter.stack[waiter.wait.figures["caller"]]
        for _, thing in lines.named(frame, lines.running(frame, line)):
            found += list(thing)[:MAX_MEMBERS] if type(thing) in (list, set, tuple) else [thing]
    return [thing for thing in found if kinds.kind_of(thing) in ("join", "future")]


def of(waiter, everyone):
    # type: (Waiter, list[Waiter]) -> list[tuple[Waiter, Any]]
    """Return who can end the wait. For a lock, each has the (code, line) that took it, if that is known."""
    wait = waiter.wait
    if wait.kind in ("lock", "semaphore"):
        owner = _owner_of(wait.at)
        owners = [other for other in everyone if owner and other.is_unit(owner)]
        holding = owners or [other for other in everyone if other.took(wait.at)]
        return [(other, other.took(wait.at)) for other in holding]
    if wait.kind not in ("join", "future", ""):
        return []
    awaited = _awaited_by(waiter)
    ids = set(map(id, awaited))
    found = [other for other in everyone if id(other.unit.thing) in ids]
    for thing in [] if found else awaited[:1]:
        found = [other for other in everyone if other.is_unit(thing) or other.works_on(thing)]
    return [(other, None) for other in found]
