"""Reports the classes that a live connection's socket is made of, from the outermost in."""

from tlslab_probe import classes
from tlslab_probe.events import emit, qualified
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import heap

MAX_DEPTH = 5
MAX_REPORTED = 3
_INNERMOST = ("socket", "_socket", "ssl", "gevent", "eventlet")

_reported = set()  # type: set[Any]


def _is_like_a_socket(thing):
    # type: (Any) -> bool
    return any("recv" in vars(base) for base in type(thing).__mro__)


def layers(sock, depth=MAX_DEPTH):
    # type: (Any, int) -> list[str]
    """Return the longest series of classes in which each object holds the next."""
    name = qualified(type(sock)) or ""
    if not depth or name.partition(".")[0] in _INNERMOST:
        return [name]
    inner = [layers(value, depth - 1) for _, value in heap.attributes(sock) if _is_like_a_socket(value)]
    return [name] + max(inner + [[]], key=len)


def _saw(sock, context):
    # type: (Any, Any) -> None
    key = (type(sock), type(context))
    if key not in _reported and len(_reported) < MAX_REPORTED:
        _reported.add(key)
        try:
            emit("socket-layers", layers=layers(sock), context=context and qualified(type(context)))
        except Exception:
            pass  # an object of an unforeseen shape must still connect


def install():
    # type: () -> None
    classes.on_socket[:] = [_saw]
