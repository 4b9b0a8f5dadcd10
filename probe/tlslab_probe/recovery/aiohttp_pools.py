"""Follows the slots of aiohttp's connectors.

A request takes its slot in `connect`, and its call ends with the `start` of its response.
"""

import weakref

from tlslab_probe import hooks
from tlslab_probe.recovery import pools, steps
from tlslab_probe.type_names import Any  # noqa: F401

_sending = {}  # type: dict[int, tuple[Any, AiohttpPool, pools.Request]]  # by the id of the Connection


class AiohttpPool(pools.Pool):
    """A request's `connection` is weak, or True if it ended in `connect` and its slot stayed taken."""

    def look(self, connector):
        # type: (Any) -> None
        for request in list(self.holding.values()):
            if request.connection is not True and not _is_open(request):
                self.holding.pop(id(request), None)
        for request in list(self.running.values()):
            if request.had_slot and not _is_open(request):  # it failed as it was sent
                self.running.pop(id(request), None)
        for request in [one for one in list(self.holding.values()) if one.connection is True][::-1]:
            if self._unexplained(connector) < 0:
                self.holding.pop(id(request), None)

    def _unexplained(self, connector):
        # type: (Any) -> int
        """Count the taken slots that no request can have. One that is not in the queue may have one."""
        taken = connector._acquired_per_host.get(self.host, ()) if self.host else connector._acquired
        queues = [each for key, each in connector._waiters.items() if not self.host or key == self.host]
        queued = sum(not future.done() for queue in queues for future in queue)
        return len(taken) - len(self.holding) - (len(self.running) - queued)


def _is_open(request):
    # type: (pools.Request) -> bool
    return getattr(request.connection(), "_protocol", None) is not None


def _record(connector, sent):
    # type: (Any, Any) -> Any
    limit, per_host = connector.limit, connector.limit_per_host
    if per_host and (not limit or per_host < limit):
        setting, size, host = "limit_per_host", per_host, sent.connection_key
    else:
        setting, size, host = "limit", limit, ""
    return size and (pools.known(connector, host) or AiohttpPool(connector, setting, size, host).registered())


def _connecting(args, kwargs):
    # type: (Any, Any) -> Any
    record = _record(args[0], args[1] if args[1:] else kwargs["req"])
    if not record:
        return None
    request = record.begin()

    def end(connection, failure):
        # type: (Any, Any) -> None
        if failure:
            request.connection = True  # `look` drops it, unless a slot is missing
            record.end(request, None, failure)
            return
        key, forget = id(connection), _sending.pop
        request.connection, request.had_slot = weakref.ref(connection), True
        _sending[key] = weakref.ref(connection, lambda _: forget(key, None)), record, request

    return end


def _starting(args, kwargs):
    # type: (Any, Any) -> Any
    _, record, request = _sending.pop(id(args[1] if args[1:] else kwargs["connection"]))

    def end(_, failure):
        # type: (Any, Any) -> None
        request.response = request.connection  # it gives its slot back when it is dropped
        record.end(request, None if failure else args[0].status, failure)

    return end


def install():
    # type: () -> None
    module = "aiohttp.connector"
    hooks.wrap_method(module, "BaseConnector", "__init__", steps.around(pools.note_made))
    hooks.wrap_method(module, "BaseConnector", "close", steps.around(pools.note_closing))
    steps.watch_async(module, "BaseConnector", "connect", _connecting)
    steps.watch_async("aiohttp.client_reqrep", "ClientResponse", "start", _starting)
