"""Tells whether the arguments of a call are the same each time, without keeping or showing their values."""

import itertools
import weakref
from types import FunctionType

from tlslab_probe.events import qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import heap

DEPTH = 4
MOST_PARTS = 50  # of one container or object
VARARGS, VARKEYWORDS = 4, 8  # of co_flags

_PLAIN = (type(None), bool, int, float, bytes, type(b"".decode("ascii")))
_NO_DEFAULT = object()
_numbers = itertools.count()
_known = {}  # type: dict[int, tuple[Any, int]]  # by id: a weak reference, and a number that is not used again


def fingerprint(value, depth=DEPTH):
    # type: (Any, int) -> int
    """Return a number that is equal for equal values. None of the value's own code runs."""
    kind = type(value)
    if kind in _PLAIN:
        return hash((kind, value))
    parts = _parts(value) if depth else []
    if not parts or len(parts) > MOST_PARTS:
        return hash(kind) if kind in (list, tuple, dict, set) and not value else _identity(value)
    return hash((id(kind), tuple([fingerprint(part, depth - 1) for part in parts])))


def _parts(value):
    # type: (Any) -> list[Any]
    kind = type(value)
    if issubclass(kind, dict):
        return list(itertools.chain(*list(dict.items(value))))
    for container in (list, tuple, set, frozenset):
        if issubclass(kind, container):
            return list(container.__iter__(value))
    if kind is FunctionType or hasattr(kind, "load_verify_locations"):  # a context's state is hidden
        return []
    return [part for _, part in heap.attributes(value)]


def _identity(value):
    # type: (Any) -> int
    key = id(value)
    if key in _known and _known[key][0]() is value:
        return _known[key][1]
    try:
        _known[key] = (weakref.ref(value, lambda _, known=_known: known.pop(key, None)), next(_numbers))  # type: ignore[misc]
    except TypeError:  # its id may come to be another's
        return key if type(value) is object else next(_numbers)
    return _known[key][1]


def shown(value, with_numbers):
    # type: (Any, bool) -> str
    """Return None, a truth value or, if asked, a number as Python writes it. Of all else, its class."""
    is_shown = value is None or type(value) is bool or (with_numbers and type(value) in (int, float))
    kind = value.__class__ if type(value).__name__ == "instance" else type(value)  # Python 2's classic ones
    return repr(value) if is_shown else "<%s>" % text(qualified(kind)).replace("__builtin__.", "")


class Signature(object):
    """The parameters of a Python function."""

    def __init__(self, code, function=None):
        # type: (Any, Any) -> None
        named = code.co_argcount + getattr(code, "co_kwonlyargcount", 0)
        self.positional = code.co_varnames[: code.co_argcount]
        self.names = code.co_varnames[:named]
        rest = list(code.co_varnames[named:])
        self.args = rest.pop(0) if code.co_flags & VARARGS else None
        self.kwargs = rest.pop(0) if code.co_flags & VARKEYWORDS else None
        self.defaults = dict(
            zip(self.positional[::-1], (getattr(function, "__defaults__", None) or ())[::-1])
        )
        self.defaults.update(getattr(function, "__kwdefaults__", None) or {})
        self.function = function

    def of_call(self, args, kwargs):
        # type: (Any, Any) -> dict[str, Any]
        """Return the arguments of a call that is about to be made."""
        return self._given(dict(zip(self.positional, args)), args[len(self.positional) :], kwargs)

    def of_frame(self, frame):
        # type: (Any) -> dict[str, Any]
        """Return the arguments of a running call, as its code has left them so far."""
        values = frame.f_locals
        named = dict((name, values[name]) for name in self.names if name in values)
        return self._given(named, values.get(self.args), values.get(self.kwargs))

    def _given(self, named, args, kwargs):
        # type: (dict[str, Any], Any, Any) -> dict[str, Any]
        """Leave out the receiver, and each argument that is its parameter's default."""
        named.update(kwargs if type(kwargs) is dict else {})
        named.update(("*%d" % index, each) for index, each in enumerate(args if type(args) is tuple else ()))
        return dict(
            (text(name), value)
            for name, value in named.items()
            if name not in ("self", "cls") and value is not self.defaults.get(name, _NO_DEFAULT)
        )

    def annotations(self):
        # type: () -> dict[str, str]
        try:
            return dict((name, text(each)) for name, each in self.function.__annotations__.items())
        except Exception:  # Python 2 has none, and from 3.14 on they are evaluated here
            return {}


class Arguments(object):
    """What the calls at one place were given."""

    def __init__(self, given, with_numbers=False):
        # type: (dict[str, Any], bool) -> None
        self.shown = dict((name, shown(value, with_numbers)) for name, value in given.items())
        self.first = dict((name, fingerprint(value)) for name, value in given.items())
        self.varying = set()  # type: set[str]

    def compare(self, given):
        # type: (dict[str, Any]) -> bool
        """Note the arguments that differ from the first call's. Return whether any is new among them."""
        names = (set(given) | set(self.first)) - self.varying
        new = [
            name for name in names if name not in given or fingerprint(given[name]) != self.first.get(name)
        ]
        self.varying.update(new)
        return bool(new)
