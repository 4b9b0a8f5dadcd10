"""Follows the slots of urllib3's pools. Only one that blocks has a limit."""

import sys
import time
import weakref

from tlslab_probe import frames, hooks
from tlslab_probe.events import get_ident, loaded
from tlslab_probe.recovery import pools, steps
from tlslab_probe.type_names import Any  # noqa: F401

_time = time.time


def _caller():
    # type: () -> Any
    getcurrent = loaded("greenlet", "getcurrent")
    return id(getcurrent()) if getcurrent else get_ident()


class Urllib3Pool(pools.Pool):
    def __init__(self, pool):
        # type: (Any) -> None
        pools.Pool.__init__(self, pool, "maxsize", pool.pool.maxsize, _host(pool))
        self.calls = {}  # type: dict[Any, pools.Request]  # by thread or greenlet

    def took(self, connection, _):
        # type: (Any, Any) -> None
        request = self.calls.get(_caller())
        if request and connection is not None:
            request.connection, request.had_slot = weakref.ref(connection), True

    def gave_back(self, connection):
        # type: (Any) -> None
        """Note a slot's return. A call that has closed its connection gives back None."""
        for request in list(self.holding.values()):
            if connection is not None and request.connection() is connection:
                self.holding.pop(id(request), None)
                return
        caller = self.calls.get(_caller())
        if caller and caller.connection is not None:
            caller.connection = None
        elif caller and connection is None and len(self.surplus) < pools.MOST_SLOTS:
            self.surplus.append(caller)


def _host(pool):
    # type: (Any) -> Any
    return pool.host, pool.port


def _record(pool):
    # type: (Any) -> Any
    return pools.known(pool, _host(pool)) if pool.block else None


def _made(args, kwargs):
    # type: (Any, Any) -> None
    """Remember the line that makes a pool. A manager makes its pools later, at a request's line."""
    managers = [frames.receiver(frame) for frame in frames.callers(sys._getframe(1))]
    manager = next((one for one in managers if one is not args[0] and pools.made_at(one)), None)
    pools.note_made(args, kwargs, pools.made_at(manager))


def _opening(args, _):
    # type: (Any, Any) -> Any
    pool, caller = args[0], _caller()
    if not pool.block:
        return None
    record = _record(pool) or Urllib3Pool(pool).registered()
    if caller in record.calls:  # a retry or a redirect
        return None
    request = record.calls[caller] = record.begin()

    def end(response, failure):
        # type: (Any, Any) -> None
        del record.calls[caller]
        if response is not None:
            request.response = weakref.ref(response)
        record.end(request, getattr(response, "status", None), failure)

    return end


def _getting(args, _):
    # type: (Any, Any) -> Any
    record = _record(args[0])
    return record and record.took


def _putting(args, kwargs):
    # type: (Any, Any) -> Any
    record = _record(args[0])
    if not record:
        return None
    record.gave_back(args[1] if args[1:] else kwargs["conn"])

    def end(_, failure):
        # type: (Any, Any) -> None
        if failure and failure[0].__name__ == "FullPoolError":
            record.overflowed_at = _time()

    return end


def install():
    # type: () -> None
    made, manager_made = steps.around(_made), steps.around(pools.note_made)
    methods = [("urlopen", _opening), ("_get_conn", _getting), ("_put_conn", _putting)]
    wrappers = [(name, steps.around(begin)) for name, begin in methods + [("close", pools.note_closing)]]
    for package in hooks.URLLIB3:
        hooks.wrap_method(package + ".poolmanager", "PoolManager", "__init__", manager_made)
        for name, wrapper in wrappers + [("__init__", made)]:
            hooks.wrap_method(package + ".connectionpool", "HTTPConnectionPool", name, wrapper)
