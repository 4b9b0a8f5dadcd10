"""The script's objects as a tree, in which each is below the nearest variable that leads to it.

The user's variables come first, then those of libraries, and last the event loops and hubs, which
know of every socket and task. The probe's own records are left out.
"""

import gc
import re
import sys
import types
import weakref

from tlslab_probe import frames, lookups
from tlslab_probe.type_names import Any  # noqa: F401

MOST_OBJECTS = 3000000
CONTEXT_BYTES = 10000  # the least that OpenSSL keeps for a context, which Python does not count

_SKIP, _PLAIN, _FUNCTION, _CLASS, _SCHEDULER = range(5)
_SCHEDULERS = re.compile(r"^(AbstractEventLoop|Loop|loop|Hub|BaseHub|IOLoop)$")


def file_of(namespace):
    # type: (Any) -> str
    """Return the source file of a module, given its globals."""
    path = namespace.get("__file__")
    return re.sub(r"\.py[co]$", ".py", path) if isinstance(path, str) else ""


def owner_of(namespace):
    # type: (Any) -> str | None
    """Return whose module has these globals: script, package or stdlib. None is for the probe's."""
    path = file_of(namespace)
    return (frames.place(path) or (None,))[0] if path else "stdlib"


def home_of(kind):
    # type: (Any) -> Any
    """Return the globals of the module that defines a class."""
    name = kind.__dict__.get("__module__")
    return lookups.namespace(sys.modules.get(name)) if isinstance(name, str) else {}


alive = weakref.WeakValueDictionary()  # type: Any  # the graphs, by id


class Variable(object):
    """A function's local variable, with its value in each call that is under way."""

    def __init__(self, code, name):
        # type: (Any, str) -> None
        self.code, self.name = code, name
        self.values = []  # type: list[Any]


def _variables(live):
    # type: (list[Any]) -> list[Variable]
    found = {}  # type: dict[Any, Variable]
    for frame in live:
        code = frame.f_code
        if code.co_flags & 1:  # a function's
            for name, value in list(frame.f_locals.items()):
                if (id(code), name) not in found:
                    found[id(code), name] = Variable(code, name)
                found[id(code), name].values.append(value)
    return sorted(found.values(), key=lambda one: (len(one.values), one.code.co_firstlineno, one.name))


def _role(kind):
    # type: (Any) -> int
    if issubclass(kind, (types.ModuleType, types.CodeType)) or not owner_of(home_of(kind)):
        return _SKIP
    if kind is types.FunctionType:
        return _FUNCTION
    if issubclass(kind, type):
        return _CLASS
    return _SCHEDULER if any(_SCHEDULERS.match(base.__name__) for base in kind.__mro__) else _PLAIN


def _sizer(kind):
    # type: (Any) -> Any
    """Return a function that gives an instance's own bytes, and runs no code of the script's."""
    if any(base.__name__ == "_SSLContext" for base in kind.__mro__):
        return lambda _: CONTEXT_BYTES
    method = next((vars(base)["__sizeof__"] for base in kind.__mro__ if "__sizeof__" in vars(base)), None)
    is_of_c = type(method) is type(vars(object)["__sizeof__"])
    return sys.getsizeof if is_of_c else lambda _: kind.__basicsize__


class Graph(object):
    """`things[n]` is a child of `things[parents[n]]`, or a root if that is -1. Parents come first."""

    def __init__(self, live):
        # type: (list[Any]) -> None
        self.things = []  # type: list[Any]
        self.parents = []  # type: list[int]
        self._roles = {}  # type: dict[int, int]
        self._put_off = {_CLASS: [], _SCHEDULER: []}  # type: dict[int, list[tuple[Any, int]]]
        self._done, alive[id(self)] = 0, self
        modules = [lookups.namespace(one) for one in list(sys.modules.values()) if lookups.is_module(one)]
        modules = list(dict((id(one), one) for one in modules).values())
        self._seen = set(map(id, modules))
        roots = [(one, owner_of(one)) for one in modules]  # type: list[tuple[Any, str | None]]
        roots += [(one, frames.owner(one.code)) for one in _variables(live)]
        self._spread([(root, -1) for root, owner in roots if owner == "script"])
        self._spread([(root, -1) for root, owner in roots if owner in ("package", "stdlib")])
        for role in (_CLASS, _SCHEDULER):
            self._spread(self._put_off.pop(role))

    def _spread(self, starts):
        # type: (list[tuple[Any, int]]) -> None
        things, parents, seen, roles = self.things, self.parents, self._seen, self._roles
        things.extend([thing for thing, _ in starts])
        parents.extend([parent for _, parent in starts])
        at, referents = self._done, gc.get_referents
        while at < len(things) < MOST_OBJECTS:
            thing = things[at]
            for child in thing.values if type(thing) is Variable else referents(thing):
                key = id(child)
                if key not in seen:
                    seen.add(key)
                    if roles.get(id(type(child))) == _PLAIN or self._is_due(child, at):
                        things.append(child)
                        parents.append(at)
            at += 1
        self._done = at

    def _is_due(self, thing, parent):
        # type: (Any, int) -> bool
        """Check whether an object joins the tree now. Otherwise it does later, or never."""
        kind = type(thing)
        if id(kind) not in self._roles:
            self._roles[id(kind)] = _role(kind)
        role = self._roles[id(kind)]
        if role == _FUNCTION:
            return not thing.__code__.co_filename.startswith(frames.PROBE)
        if role in self._put_off and not (role == _CLASS and owner_of(home_of(thing)) == "script"):
            self._put_off[role].append((thing, parent))
            return False
        return role != _SKIP

    def totals(self, weights):
        # type: (list[int]) -> list[int]
        """Add to each object's weight those of all below it."""
        parents = self.parents
        for at in range(len(weights) - 1, -1, -1):
            if parents[at] >= 0:
                weights[parents[at]] += weights[at]
        return weights

    def sizes(self):
        # type: () -> list[int]
        """Return the bytes of each object, with those below it."""
        kinds = list(map(type, self.things))
        ids = list(map(id, kinds))
        sizers = dict((key, _sizer(kind)) for key, kind in dict(zip(ids, kinds)).items())
        return self.totals([sizers[key](thing) for key, thing in zip(ids, self.things)])

    def key(self, at):
        # type: (int) -> Any
        """Return what identifies an object in a later graph."""
        thing = self.things[at]
        return (id(thing.code), thing.name) if type(thing) is Variable else (id(thing), id(type(thing)))

    def path(self, at):
        # type: (int) -> list[Any]
        """Return the objects from a root down to this one."""
        found = []
        while at >= 0:
            found.append(self.things[at])
            at = self.parents[at]
        return found[::-1]

    def children(self, wanted):
        # type: (Any) -> dict[int, list[int]]
        found = dict((at, []) for at in wanted)  # type: dict[int, list[int]]
        for at, parent in enumerate(self.parents):
            if parent in found:
                found[parent].append(at)
        return found

    def holder_of(self, is_wanted, least):
        # type: (Any, float) -> int | None
        """Return the deepest object that has at least so many of the wanted ones below it."""
        counts = self.totals([int(is_wanted(thing)) for thing in self.things])
        holders = [at for at, count in enumerate(counts) if count >= max(2, least)]
        return holders[-1] if holders else None
