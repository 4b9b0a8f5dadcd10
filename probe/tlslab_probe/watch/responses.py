"""Tells which pool's connection a response keeps, and in a watched run remembers the line that opened it."""

import gc
import re
import weakref

from tlslab_probe import hooks
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units

MAX_DEPTH = 5
MAX_REMEMBERED = 2000

_POOL = re.compile(r"(Pool|Connector)$")
_OF_WORKERS = ("multiprocessing", "gevent", "eventlet", "concurrent")
_TOWARDS_A_POOL = re.compile(r"(connection|connector|stream|pool)$")

_open = {}  # type: dict[int, tuple[Any, list[Any]]]  # by a response's id: a weak reference, and its opening
_dropped = weakref.WeakKeyDictionary()  # type: Any  # by pool: the openings of those that were never closed


def is_pool(thing):
    # type: (Any) -> bool
    """Check for a pool of connections, by the names of its classes."""
    named = [kind for kind in type(thing).__mro__ if _POOL.search(kind.__name__)]
    return bool(named) and not named[-1].__module__.startswith(_OF_WORKERS)


def _fields(thing):
    # type: (Any) -> dict[str, Any]
    try:
        return dict(object.__getattribute__(thing, "__dict__"))
    except (AttributeError, TypeError):  # Python 2's streams have one, and do not show it
        is_a_stream = type(thing).__name__.endswith("Response")
        return next(
            (dict(part) for part in gc.get_referents(thing) if is_a_stream and type(part) is dict), {}
        )


def _link_to_a_pool(response):
    # type: (Any) -> tuple[Any, Any]
    """Return the part of an answered and unfinished response that names a pool, and that pool."""
    fields = _fields(response)
    has_status = fields.get("status") or fields.get("status_code")
    if not has_status or fields.get("is_closed") or fields.get("_connection", True) is None:
        return None, None
    level = [response]
    for _ in range(MAX_DEPTH):
        links = [
            (each, part)
            for each in level
            for name, part in _fields(each).items()
            if _TOWARDS_A_POOL.search(name)
        ]
        for holder, part in links:
            if is_pool(part):
                return holder, part
        level = [part for _, part in links]
    return None, None


def pool_kept_by(response):
    # type: (Any) -> Any
    """Return the pool whose connection a response has, else None. A stream closes itself if a read fails."""
    holder, pool = _link_to_a_pool(response)
    return None if _fields(holder).get("_closed") is True else pool


def opening_of(response):
    # type: (Any) -> list[Any]
    return _open.get(id(response), (None, []))[1]


def dropped_from(pool):
    # type: (Any) -> list[list[Any]]
    return list(_dropped.get(pool, ())) if _dropped else []


def unclosed():
    # type: () -> list[list[Any]]
    """Return the opening of each response that has a pool's slot. A pool that does not block has none."""
    held = [(pool_kept_by(reference()), [opening]) for reference, opening in list(_open.values())]
    held += list(_dropped.items())
    limited = [openings for pool, openings in held if pool is not None and getattr(pool, "block", True)]
    return [opening for openings in limited for opening in openings]


def _remember(response):
    # type: (Any) -> None
    """Note a response's line. One that already has a pool's connection keeps it even if it is dropped."""
    key, (holder, pool), opening = id(response), _link_to_a_pool(response), units.stack_here()
    lost = [] if pool is None else _dropped.setdefault(pool, [])  # type: list[Any]
    stream = None if holder is response else holder

    def forget(_, remembered=_open, most=MAX_REMEMBERED):  # Python 2 clears a module's globals at exit
        # type: (Any, Any, int) -> None
        if remembered.pop(key, None) and len(lost) < most and getattr(stream, "_closed", None) is not True:
            lost.append(opening)

    _open[key] = (weakref.ref(response, forget), opening)


def _noting(is_made):
    # type: (bool) -> Any
    def note(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        result = original(*args, **kwargs)
        try:
            if is_made or pool_kept_by(result) is not None:
                _remember(args[0] if is_made else result)
        except Exception:
            pass  # an object of an unforeseen shape, or a stack that is nearly full
        return result

    return note


def _released(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _open.pop(id(args[0]), None)
    return original(*args, **kwargs)


def install():
    # type: () -> None
    made, returned = _noting(True), _noting(False)
    for name in hooks.URLLIB3:
        hooks.wrap_method(name + ".connectionpool", "HTTPConnectionPool", "urlopen", returned)
        hooks.wrap_method(name + ".response", "HTTPResponse", "release_conn", _released)
    for name in ("httpx", "httpx2"):
        hooks.wrap_method(name, "Response", "__init__", made)
        hooks.wrap_method(name, "Response", "close", _released)
        hooks.wrap_method(name, "Response", "aclose", _released)
    hooks.wrap_method("aiohttp.client_reqrep", "ClientResponse", "__init__", made)
