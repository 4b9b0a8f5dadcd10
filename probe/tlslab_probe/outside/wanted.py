"""Reports what the script asks for and may not get: names, ports beside the lab's, and a database's errors.

A program that retries, or that answers 500 in silence, shows none of that in a traceback.
"""

import re
import sys

from tlslab_probe import frames, hooks, lab_server, service
from tlslab_probe.events import emit, qualified, text
from tlslab_probe.type_names import Any  # noqa: F401

MAX_REPORTED = 40  # of each kind
# Drivers that connect in C tell no audit hook, and none tells what its server answered.
DRIVERS_ERRORS = (
    ("psycopg2", "OperationalError"),
    ("psycopg2", "ProgrammingError"),
    ("psycopg.errors", "OperationalError"),
    ("psycopg.errors", "ProgrammingError"),
    ("asyncpg.exceptions._base", "PostgresError"),
    ("redis.exceptions", "ConnectionError"),
    ("MySQLdb._exceptions", "OperationalError"),
)
_NAME = re.compile(r"[^:]*[A-Za-z][^:]*$")

_reported = {}  # type: dict[str, set[Any]]


def _is_new(kind, key):
    # type: (str, Any) -> bool
    known = _reported.setdefault(kind, set())
    if key in known or len(known) >= MAX_REPORTED:
        return False
    known.add(key)
    return True


def _stack():
    # type: () -> list[dict[str, Any]]
    return frames.describe(frames.positions(sys._getframe()))


def looked_up(host, port=None, *_):
    # type: (Any, Any, *Any) -> None
    """Report a name that leads to the lab's server, once before a service's load and once under it."""
    name = text(host or "").lower().rstrip(".")
    if _NAME.match(name) and lab_server.stands_in_for(name):
        is_early = service.is_starting()
        if _is_new("look-up", (name, port, is_early)):
            emit("look-up", name=name, port=text(port or ""), is_early=is_early, stack=_stack())


def dialled(host, port, is_heard):
    # type: (str, int, bool | None) -> None
    """Report a connection to a port, and whether anything listens there. None stands for not known."""
    is_news = not is_heard or (host, port, False) in _reported.get("dial", ())
    if is_news and _is_new("dial", (host, port, is_heard)):
        emit("dial", host=host, port=port, is_heard=is_heard, stack=_stack())


def _new_error(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    try:
        message = text(args[-1]) if len(args) > 1 else ""
        if message and _is_new("driver-error", message):
            emit("driver-error", text="%s: %s" % (qualified(type(args[0])), message), stack=_stack())
    except Exception:
        pass  # the script must get its own error
    return original(*args, **kwargs)


def install():
    # type: () -> None
    for module, kind in DRIVERS_ERRORS:
        hooks.wrap_method(module, kind, "__init__", _new_error)
