"""Callables that stand in for a function, and answer every question about it as the function would.

Mocks, `inspect` and `pickle` ask for a function's class, code, defaults and names. A wrapping `def`
has its own, so an `async def` would get a plain mock, and `autospec` would check no arguments.
"""

from types import MethodType, ModuleType

from tlslab_probe.type_names import Any  # noqa: F401

_OWN = frozenset(["__call__", "__get__", "__reduce__", "__reduce_ex__"])


class Proxy(object):
    """Sends calls to around(original, args, kwargs). Like a built-in, it never becomes a method."""

    __slots__ = ("__weakref__", "call", "home")

    def __init__(self, original, around, owner, name):
        # type: (Any, Any, Any, str) -> None
        object.__setattr__(self, "call", (original, around))
        object.__setattr__(self, "home", (owner, name))

    def __call__(*args, **kwargs):  # the original may have a keyword `self`
        # type: (*Any, **Any) -> Any
        original, around = object.__getattribute__(args[0], "call")
        if len(args) == 1 and "self" in kwargs:  # a watcher expects a method's instance to come first
            return original(**kwargs)
        return around(original, args[1:], kwargs)

    def __getattribute__(self, name, own=_OWN):  # Python 2 clears a module's globals at exit
        # type: (str, frozenset[str]) -> Any
        if name in own and (name != "__get__" or hasattr(type(self), name)):
            return object.__getattribute__(self, name)
        return getattr(object.__getattribute__(self, "call")[0], name)

    def __setattr__(self, name, value):
        # type: (str, Any) -> None
        setattr(_original(self), name, value)

    def __delattr__(self, name):
        # type: (str) -> None
        delattr(_original(self), name)

    def __dir__(self):
        # type: () -> list[str]
        return dir(_original(self))

    def __repr__(self):
        # type: () -> str
        return repr(_original(self))

    def __reduce_ex__(self, _=0):
        # type: (Any) -> Any
        """Pickle it by the place that holds it. A built-in's own module, such as posix, has the original."""
        owner, name = object.__getattribute__(self, "home")
        if not isinstance(owner, ModuleType):
            return getattr, (owner, name)
        return __import__("pickle").loads, (("c%s\n%s\n." % (owner.__name__, name)).encode("ascii"),)

    __reduce__ = __reduce_ex__


class FunctionProxy(Proxy):
    """Becomes a method when a class holds it."""

    __slots__ = ()

    def __get__(self, instance, owner=None, method=MethodType):
        # type: (Any, Any, Any) -> Any
        if str is bytes:  # type: ignore[comparison-overlap]  # Python 2 has unbound methods
            is_of_c = hasattr(self, "__objclass__")
            return self if is_of_c and instance is None else method(self, instance, owner)
        return self if instance is None else method(self, instance)


def _original(proxy):
    # type: (Proxy) -> Any
    return object.__getattribute__(proxy, "call")[0]


def passes_through(function, around):
    # type: (Any, Any) -> bool
    """Check whether calls of the function already go to `around`."""
    while isinstance(function, Proxy):
        function, its_around = object.__getattribute__(function, "call")
        if its_around is around:
            return True
    return False
