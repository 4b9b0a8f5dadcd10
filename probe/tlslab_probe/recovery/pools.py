"""The record of each pool that has a limit: which requests hold its slots, and which got none."""

import gc
import os
import time
import weakref

from tlslab_probe import frames
from tlslab_probe.events import emit, qualified
from tlslab_probe.recovery import steps
from tlslab_probe.type_names import Any  # noqa: F401

MOST_POOLS = 20
MOST_SLOTS = 200
MOST_REFUSALS = 1000
MOST_EXACT_STACKS = 30  # each takes a search of the heap
SERVERS_ERROR = 500

_time = time.time
_alive = {}  # type: dict[Any, Pool]
_ended = []  # type: list[Pool]
_made = {}  # type: dict[int, tuple[Any, list[Any]]]
_newest = {}  # type: dict[Any, float]  # by line and host: the first use of the newest pool that answered
_exact_stacks = [0]


def note_made(args, _, stack=None):
    # type: (Any, Any, Any) -> None
    """Remember the line that is making a pool, or a manager of pools."""
    key = id(args[0])
    forget = _made.pop
    _made[key] = weakref.ref(args[0], lambda _: forget(key, None)), stack or steps.stack_here()


def made_at(thing):
    # type: (Any) -> list[Any]
    return _made.get(id(thing), (None, []))[1]


def _line(stack):
    # type: (list[Any]) -> Any
    return frames.identity(frames.own(stack)[-1:])


class Request(object):
    """One request's use of a pool."""

    def __init__(self):
        # type: () -> None
        self.stack, self.began = steps.stack_here(), _time()
        self.status = None  # type: int | None
        self.error = None  # type: str | None
        self.response = None  # type: Any  # a weak reference to what can give the slot back
        self.connection = None  # type: Any  # None while it has no slot
        self.had_slot = False
        self.entry = None  # type: Any  # by which the pool knows it
        self.state = ""

    def describe(self, is_running):
        # type: (bool) -> dict[str, Any]
        is_kept = self.response is not None and self.response() is not None
        holder = "request" if is_running else "response" if is_kept else "nobody"
        fields = {"began": self.began, "status": self.status, "error": self.error, "state": self.state}
        return dict(fields, holder=holder, stack=self.stack)


class Pool(object):
    """The record of one pool. It does not keep the pool alive, and a library's subclass reads the pool."""

    def __init__(self, pool, setting, size, host=""):
        # type: (Any, str, int, Any) -> None
        self.thing, self.setting, self.size, self.host = qualified(type(pool)), setting, size, host
        self.made, self.pid, self.first_used = made_at(pool), os.getpid(), _time()
        self.running = {}  # type: dict[int, Request]
        self.holding = {}  # type: dict[int, Request]  # those that have ended, and still have a slot
        self.last_began = 0.0
        self.refusals = []  # type: list[float]  # when requests failed with no slot, since the last answer
        self.overflowed_at = None  # type: float | None
        self.surplus = []  # type: list[Request]  # those that gave back a slot which they had not got
        self.slots_then = None  # type: Any  # as they were at the last refusal, or when it was closed
        key, forget = (id(pool), host), _forget
        self.pool = weakref.ref(pool, lambda _: forget(key))

    def registered(self):
        # type: () -> Any
        """Return itself, or the record that another thread has just made of the same pool."""
        return _alive.setdefault((id(self.pool()), self.host), self)

    def look(self, pool):
        # type: (Any) -> None
        """Remove from `holding` the requests whose slots have come back, and update the others."""

    def look_at_running(self, pool):
        # type: (Any) -> None
        """Set the `connection` of each running request that has a slot."""

    def begin(self):
        # type: () -> Request
        request = Request()
        self.running[id(request)], self.last_began = request, request.began
        return request

    def end(self, request, status=None, failure=None):
        # type: (Request, int | None, Any) -> None
        """Note that a request's call has returned a status, or has raised."""
        self.running.pop(id(request), None)
        request.status, request.error = status, failure and failure[0].__name__
        if request.connection is not None:
            self.holding[id(request)] = request
        self.look(self.pool())
        is_suspect = id(request) in self.holding and (status or SERVERS_ERROR) >= SERVERS_ERROR
        if is_suspect and _exact_stacks[0] < MOST_EXACT_STACKS:
            _exact_stacks[0] += 1
            request.stack = steps.stack_here(is_exact=True)
        if status:
            self.refusals, self.slots_then = [], None
            key = _line(request.stack), self.host
            _newest[key] = max(self.first_used, _newest.get(key, 0))
        elif not (request.had_slot or id(request) in self.holding):
            self.refusals.append(_time())
            del self.refusals[:-MOST_REFUSALS]
            if len(self.holding) >= self.size and self.slots_then is None:
                self.slots_then = self._slots()

    def closing(self):
        # type: () -> None
        self.slots_then = self.slots_then or self._slots()
        self.holding.clear()

    def _slots(self):
        # type: () -> list[dict[str, Any]]
        """Describe the slots that are taken. What only awaits the collector holds none."""
        if any(one.response and (one.status or 0) >= SERVERS_ERROR for one in list(self.holding.values())):
            gc.collect()
        pool = self.pool()
        if pool is not None:
            self.look(pool)
            self.look_at_running(pool)
        running = [one for one in list(self.running.values()) if one.connection is not None]
        return [one.describe(False) for one in list(self.holding.values())] + [
            one.describe(True) for one in running
        ]

    def _is_replaced(self, slots):
        # type: (list[dict[str, Any]]) -> bool
        """Check whether a line that lost a slot got its later answers through a newer pool."""
        return any(_newest.get((_line(one["stack"]), self.host), 0) > one["began"] for one in slots)

    def report(self):
        # type: () -> bool
        slots = self._slots()
        slots = self.slots_then or slots
        surplus = [one.describe(False) for one in self.surplus] if self.overflowed_at else []
        if not (slots or surplus):
            return False
        waiting = [one for one in list(self.running.values()) if one.connection is None]
        emit(
            "pool-slots",
            at=_time(),
            thing=self.thing,
            setting=self.setting,
            size=self.size,
            made=frames.describe(frames.own(self.made)),
            taken=len(slots),
            slots=_described(slots),
            surplus=_described(surplus),
            overflowed_at=self.overflowed_at,
            waiting=len(waiting),
            waiting_stack=frames.describe(waiting[0].stack) if waiting else [],
            refusals=list(self.refusals),
            last_began=self.last_began,
            is_replaced=self._is_replaced(slots + surplus),
        )
        return True


def _described(slots):
    # type: (list[dict[str, Any]]) -> list[dict[str, Any]]
    """Return the oldest slots. Of those that one line took, only the first has more than that line."""
    found, lines = [], set()
    for slot in sorted(slots, key=lambda one: one["began"])[:MOST_SLOTS]:
        stack = frames.own(slot["stack"])[-1:] if _line(slot["stack"]) in lines else slot["stack"]
        lines.add(_line(slot["stack"]))
        found.append(dict(slot, stack=frames.describe(stack)))
    return found


def _forget(key, alive=_alive, ended=_ended, most=MOST_POOLS):  # Python 2 clears the globals at exit
    # type: (Any, Any, Any, int) -> None
    record = alive.pop(key, None)
    if record and (record.holding or record.slots_then or record.overflowed_at):
        ended.append(record)
        del ended[:-most]


def known(pool, host=""):
    # type: (Any, Any) -> Any
    """Return this process's record of a pool, or None."""
    record = _alive.get((id(pool), host))
    if record and record.pid != os.getpid():  # the parent reports its own
        del _alive[id(pool), host]
        return None
    return record


def note_closing(args, _):
    # type: (Any, Any) -> None
    for (key, _host), record in list(_alive.items()):
        if key == id(args[0]):
            record.closing()


def report():
    # type: () -> None
    left = MOST_POOLS
    for record in list(_alive.values()) + _ended[::-1]:
        if left and record.pid == os.getpid() and steps.quietly(record.report):
            left -= 1
