"""Reports repeated TLS set-up: CA loads, new contexts and discarded connections."""

import os
import sys

from tlslab_probe import frames
from tlslab_probe.events import cpu_clock, emit, thread_clock
from tlslab_probe.hooks import URLLIB3, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

_sites = {}  # type: dict[Any, tuple[int, Any]]
_pool_made_at = []  # type: list[Any]
_open, _read, _close = os.open, os.read, os.close  # taken before gevent or eventlet replaces them
notes_memory = False  # a watcher turns it on


def site_of(stack, whole=False):
    # type: (list[Any], bool) -> int
    """Return a number for a stack, and send the stack once. Unless it is `whole`, add its origin."""
    key = frames.identity(stack)
    if key not in _sites:
        _sites[key] = (hash(key), stack)  # the code is kept, so that its id is not used again
        emit("site", site=hash(key), stack=frames.describe(stack if whole else frames.with_origin(stack)))
    return _sites[key][0]


def _resident_bytes():
    # type: () -> int
    """Return the size of the process in memory, or 0 if that is not asked for or not known."""
    if not notes_memory:
        return 0
    try:
        descriptor = _open("/proc/self/statm", os.O_RDONLY)
        try:
            return int(_read(descriptor, 200).split()[1]) * os.sysconf("SC_PAGE_SIZE")
        finally:
            _close(descriptor)
    except Exception:
        return 0


def _load(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    resident, cpu_before, started = _resident_bytes(), cpu_clock(), thread_clock()
    try:
        return original(*args, **kwargs)
    finally:
        cpu = thread_clock() - started
        callers = frames.exact(frames.callers(sys._getframe(1)))
        if not any(position[0] is LOADING for position in callers):  # one loader may call another
            sizes = [resident, _resident_bytes()] if resident else None
            emit("ca-load", cpu_seconds=cpu, cpu_before=cpu_before, resident=sizes, site=site_of(callers))


LOADING = _load.__code__


def _new_context(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    emit("context")
    return original(*args, **kwargs)


def _new_pool_manager(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _pool_made_at[:] = frames.exact(frames.callers(sys._getframe()))
    return original(*args, **kwargs)


def _put_connection(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    queue = args[0].pool
    if queue is not None and queue.full():
        # The size of the pool is the cause, so the line to name is the one that made the pool.
        emit("discard", site=site_of(_pool_made_at or frames.positions(sys._getframe())))
    return original(*args, **kwargs)


def install():
    # type: () -> None
    for module, context, new in (("ssl", "SSLContext", "__new__"), ("OpenSSL.SSL", "Context", "__init__")):
        wrap_method(module, context, "load_verify_locations", _load)
        wrap_method(module, context, "set_default_verify_paths", _load)
        wrap_method(module, context, new, _new_context)
    for name in URLLIB3:
        wrap_method(name + ".poolmanager", "PoolManager", "__init__", _new_pool_manager)
        wrap_method(name + ".connectionpool", "HTTPConnectionPool", "_put_conn", _put_connection)
