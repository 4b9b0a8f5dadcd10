"""Reports each connection that the script opens: its time, port and line, and its handshake's CPU."""

import sys
import time
import weakref

from tlslab_probe import attempts, costs, frames, hooks
from tlslab_probe.events import cpu_clock, emit, text, thread_clock
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import dead_address, handler_threads, look_ups, schedulers, units

MAX_REMEMBERED = 200
MAX_CONTEXTS = 1000

_time = time.time
_asked = {}  # type: dict[int, int]  # a site, by the id of an SSL context
_busy = set()  # type: set[int]  # the sockets in a watched call, which may pass through another
_spent = weakref.WeakKeyDictionary()  # type: Any  # by TLS object: [CPU, site, whether it replaces one], or None once done
_earlier = {}  # type: dict[Any, list[Any]]  # by host: weak references to its connections


def site_here():
    # type: () -> int
    return costs.site_of(units.stack_here())


def opening_site(context):
    # type: (Any) -> int
    """Return the site that opens a connection: in a loop's callback, the last to pass this context."""
    in_a_task = any(frame.f_code.co_flags & frames.COROUTINE for frame in frames.callers(sys._getframe()))
    return site_here() if in_a_task or id(context) not in _asked else _asked[id(context)]


def _create_connection(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if kwargs.get("ssl"):
        if len(_asked) > MAX_CONTEXTS:
            _asked.clear()
        _asked[id(kwargs["ssl"])] = site_here()
    return original(*args, **kwargs)


def _connect(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    sock, at = args[0], _time()
    if id(sock) in _busy:
        return original(*args, **kwargs)
    _busy.add(id(sock))
    try:
        return original(*args, **kwargs)
    finally:
        _busy.discard(id(sock))
        try:
            port = sock.getsockname()[1]
        except (EnvironmentError, IndexError):
            port = None
        if isinstance(port, int) and port and sock.type & 0xF == 1:  # SOCK_STREAM
            # A loop keeps its socket, whose closing is seen at once. Its TLS object lives until a collection.
            is_a_loops = sock.gettimeout() == 0 and len(args) > 1
            replaces = is_a_loops and _replaces_one(sock, text(args[1]))
            site = site_here()
            emit("connect", at=at, port=port, site=site, replaces=replaces)
            if len(args) > 1:
                dead_address.note(sock, args[1][0], site, _is_closed)
            if len(args) > 1 and args[1][1] in (80, 443):  # for a client whose requests are not watched
                handler_threads.count()


def _is_closed(connection):
    # type: (Any) -> bool
    try:
        return connection is None or (hasattr(connection, "fileno") and connection.fileno() < 0)
    except Exception:  # Python 2 and pyOpenSSL say so with errors of their own
        return True


def _replaces_one(connection, host=None):
    # type: (Any, str | None) -> bool
    """Check whether an earlier connection to the same host has been closed, and is not yet replaced."""
    host = host or getattr(connection, "server_hostname", "")
    earlier = _earlier.setdefault(text(host), [])
    closed = next((each for each in earlier if _is_closed(each())), None)
    earlier[:] = [each for each in earlier if each is not closed][-MAX_REMEMBERED:]
    earlier.append(weakref.ref(connection))
    return closed is not None


def _handshake(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Add up a handshake's CPU. It may take several calls, and under gevent others run meanwhile."""
    connection = args[0]
    if id(connection) in _busy or getattr(connection, "server_side", False):
        return original(*args, **kwargs)
    if connection not in _spent:
        _spent[connection] = [0.0, site_here(), _replaces_one(connection)]
    spent = _spent[connection]
    if spent is None:
        return original(*args, **kwargs)
    hub = schedulers.hub_of_this_thread()
    paused, key = (hub.paused, id(hub.current)) if hub else ({}, 0)
    _busy.add(id(connection))
    paused[key], started = 0.0, thread_clock()
    try:
        result = original(*args, **kwargs)
    finally:
        _busy.discard(id(connection))
        spent[0] += thread_clock() - started - paused.pop(key, 0.0)
    _spent[connection] = None
    cpu = max(0.0, spent[0])
    emit("handshake", cpu_seconds=cpu, cpu_before=cpu_clock() - cpu, site=spent[1], replaces=spent[2])
    return result


def _wrap_bio(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Note the site now, since an event loop does the handshake later, in a callback."""
    connection = original(*args, **kwargs)
    if not getattr(connection, "server_side", False):
        _spent[connection] = [0.0, opening_site(args[0]), _replaces_one(connection)]
    return connection


def install():
    # type: () -> None
    schedulers.install()
    look_ups.install()
    costs.notes_memory = True
    attempts.on_request.append(handler_threads.count)
    hooks.wrap_method("socket", "socket", "connect", _connect)
    hooks.wrap_method("gevent.socket", "socket", "connect", _connect)
    hooks.wrap_method("eventlet.greenio", "GreenSocket", "connect", _connect)
    hooks.wrap_method("asyncio.base_events", "BaseEventLoop", "create_connection", _create_connection)
    hooks.wrap_method("uvloop", "Loop", "create_connection", _create_connection)
    hooks.wrap_method("ssl", "SSLContext", "wrap_bio", _wrap_bio)
    hooks.wrap_method("ssl", "SSLSocket", "do_handshake", _handshake)
    hooks.wrap_method("ssl", "SSLObject", "do_handshake", _handshake)
    hooks.wrap_method("gevent.ssl", "SSLSocket", "do_handshake", _handshake)
    hooks.wrap_method("OpenSSL.SSL", "Connection", "do_handshake", _handshake)
