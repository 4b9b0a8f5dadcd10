"""Finds objects on the heap, without running any of their code."""

import gc
import itertools
import sys

from tlslab_probe import pausing
from tlslab_probe.type_names import Any  # noqa: F401


def _with_subclasses(kinds):
    # type: (Any) -> frozenset[Any]
    found = set()  # type: set[Any]
    pending = [kind for kind in kinds if isinstance(kind, type)]
    while pending:
        kind = pending.pop()
        if kind not in found:
            found.add(kind)
            pending.extend(type.__subclasses__(kind))
    return frozenset(found)


def instances(*kinds):
    # type: (*Any) -> list[Any]
    """Return every object of these classes. A None among them is ignored.

    No other thread may run while the list of all objects exists: a second reference to a tuple
    that is still being built makes its builder fail.
    """
    wanted = _with_subclasses(kinds)
    if not wanted:
        return []
    if sys.version_info[0] > 2:  # one call into C, which keeps the GIL throughout
        things = []  # type: list[Any]
        everything = itertools.chain.from_iterable(itertools.starmap(gc.get_objects, [()]))
        fill = filter(None, map(things.extend, [everything]))  # type: Any
        address = object.__hash__  # a metaclass's own hash, or id()'s audit hook, would run Python code
        is_wanted = map(frozenset(map(address, wanted)).__contains__, map(address, map(type, things)))
        # The list comes to hold itself, and would keep every object alive until the next collection.
        empty = filter(None, itertools.starmap(things.clear, [()]))  # type: Any
        return list(itertools.chain(fill, itertools.compress(things, is_wanted), empty))
    with pausing.alone():
        return [thing for thing in gc.get_objects() if type(thing) in wanted]


def attributes(thing):
    # type: (Any) -> list[tuple[str, Any]]
    """Return what an instance stores, in its __dict__, its slots or its C fields. No property is called."""
    kind = type(thing)
    if issubclass(kind, (type, type(sys))):
        return []
    found = []
    for base in kind.__mro__[:-1]:
        for name, member in list(base.__dict__.items()):
            if type(member).__name__ in ("member_descriptor", "getset_descriptor"):
                try:
                    if name == "__dict__":
                        found.extend(list(member.__get__(thing).items()))
                    elif not name.startswith("__"):
                        found.append((name, member.__get__(thing)))
                except Exception:
                    pass  # an empty slot, or a field that only its own thread may read
    return found
