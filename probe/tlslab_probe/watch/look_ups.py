"""Reports each look-up that is handed to a pool of threads: its time, its line and the pool's size."""

import os
import re
import time

from tlslab_probe import costs, hooks
from tlslab_probe.events import emit, qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units

MAX_REPORTED = 2000
_NEEDS_NO_RESOLVER = re.compile(r"(localhost|None|[\d.]*|.*:.*)$")

_time = time.time
_reported = [0]


def _of_gevent(resolver):
    # type: (Any) -> tuple[Any, ...]
    return "gevent", qualified(type(resolver.pool)), "maxsize", resolver.pool.maxsize


def _of_asyncio(loop):
    # type: (Any) -> tuple[Any, ...]
    """The loop makes its executor for the first job, so that one knows no size."""
    size = getattr(loop._default_executor, "_max_workers", 0)
    return "asyncio", "concurrent.futures.thread.ThreadPoolExecutor", "_max_workers", size


def _of_uvloop(_):
    # type: (Any) -> tuple[Any, ...]
    """libuv lets look-ups have half of its threads."""
    threads = max(1, int(os.environ.get("UV_THREADPOOL_SIZE", 4)))
    return "uvloop", "libuv", "UV_THREADPOOL_SIZE", (threads + 1) // 2


def _reporter(pool_of, host_at):
    # type: (Any, int) -> Any
    """Return what to wrap a method in, whose argument `host_at` is the name."""

    def around(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        host = args[host_at] if len(args) > host_at else kwargs.get("host")
        if _reported[0] < MAX_REPORTED and not _NEEDS_NO_RESOLVER.match(text(host)):
            _reported[0] += 1
            _report(pool_of, args[0])
        return original(*args, **kwargs)

    return around


def _report(pool_of, holder):
    # type: (Any, Any) -> None
    try:
        library, pool, setting, size = pool_of(holder)
        site = costs.site_of(units.stack_here())
        emit("look-up", at=_time(), site=site, library=library, pool=pool, setting=setting, size=int(size))
    except Exception:
        pass  # a pool of an unforeseen shape must still do the look-up


def install():
    # type: () -> None
    in_gevent, in_uvloop = _reporter(_of_gevent, 1), _reporter(_of_uvloop, 1)
    for module in ("gevent.resolver.thread", "gevent.resolver_thread"):
        for name in ("getaddrinfo", "gethostbyname"):
            hooks.wrap_method(module, "Resolver", name, in_gevent)
    hooks.wrap_method("asyncio.base_events", "BaseEventLoop", "getaddrinfo", _reporter(_of_asyncio, 1))
    hooks.wrap_method("uvloop", "Loop", "getaddrinfo", in_uvloop)
    hooks.wrap_method("uvloop", "Loop", "create_connection", _reporter(_of_uvloop, 2))  # it looks up in C
