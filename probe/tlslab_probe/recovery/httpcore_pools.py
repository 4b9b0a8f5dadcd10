"""Follows the slots of httpcore's pools, which httpx uses, and of httpcore2's."""

import re
import sys
import weakref

from tlslab_probe import frames, hooks, lookups
from tlslab_probe.recovery import pools, steps
from tlslab_probe.type_names import Any  # noqa: F401

_STATE = re.compile(r"\b(CONNECTING|NEW|ACTIVE)\b")


def _is_taken(connection):
    # type: (Any) -> bool
    """Check that no other request can have the connection or its place. Over HTTP/2 one can."""
    return not (connection.is_idle() or connection.is_closed() or connection.is_available())


def _state(connection):
    # type: (Any) -> str
    found = _STATE.search(connection.info())
    return found.group(1) if found else ""


class HttpcorePool(pools.Pool):
    """A request's `entry` is the id of what it sends, and then a weak reference to its entry in the queue."""

    def look(self, pool):
        # type: (Any) -> None
        unclaimed, queue = set(map(id, pool.connections)), list(pool._requests)
        listed, assigned = set(map(id, queue)), set(id(entry.connection) for entry in queue)
        ended = [(id(one.entry()) in listed, one.began, one) for one in list(self.holding.values())]
        for is_listed, _, request in sorted(ended, key=lambda each: each[:2], reverse=True):
            connection = request.connection()
            is_its_own = id(connection) in unclaimed and (is_listed or id(connection) not in assigned)
            if is_its_own and _is_taken(connection):
                unclaimed.remove(id(connection))
                request.state = _state(connection)
            else:
                self.holding.pop(id(request), None)

    def look_at_running(self, pool):
        # type: (Any) -> None
        assigned = dict((id(entry.request), entry.connection) for entry in list(pool._requests))
        for request in list(self.running.values()):
            connection = assigned.get(request.entry)
            if connection is not None and _is_taken(connection):
                request.connection, request.state = weakref.ref(connection), _state(connection)


def _entry_in(things, sent):
    # type: (Any, Any) -> Any
    """Return the pool's entry for a request, among a stream's fields or a frame's variables."""
    fields = [(one, lookups.namespace(one)) for one in things]
    return next((one for one, own in fields if own.get("request") is sent and "connection" in own), None)


def _requesting(args, kwargs):
    # type: (Any, Any) -> Any
    pool, sent = args[0], args[1] if args[1:] else kwargs["request"]
    if pool._max_connections == sys.maxsize or not isinstance(pool._requests, list):
        return None
    record = pools.known(pool) or HttpcorePool(pool, "max_connections", pool._max_connections).registered()
    request = record.begin()
    request.entry = id(sent)

    def end(response, failure):
        # type: (Any, Any) -> None
        if failure:
            own = [frame for frame, _ in frames.steps(failure[2]) if frames.receiver(frame) is pool]
            entry = _entry_in([one for frame in own for one in frame.f_locals.values()], sent)
        else:
            entry = _entry_in(vars(response.stream).values(), sent)
            request.response = weakref.ref(response.stream)
        request.had_slot = entry is not None and entry.connection is not None
        request.connection = weakref.ref(entry.connection) if request.had_slot else None
        request.entry = entry and weakref.ref(entry)
        record.end(request, getattr(response, "status", None), failure)

    return end


def install():
    # type: () -> None
    made, closing = steps.around(pools.note_made), steps.around(pools.note_closing)
    for package in ("httpcore", "httpcore2"):
        hooks.wrap_method(package, "ConnectionPool", "__init__", made)
        hooks.wrap_method(package, "ConnectionPool", "handle_request", steps.around(_requesting))
        hooks.wrap_method(package, "ConnectionPool", "close", closing)
        hooks.wrap_method(package, "AsyncConnectionPool", "__init__", made)
        steps.watch_async(package, "AsyncConnectionPool", "handle_async_request", _requesting)
        steps.watch_async(package, "AsyncConnectionPool", "aclose", pools.note_closing)
