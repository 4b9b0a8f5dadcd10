"""Calls back just after the script has imported a module, and wraps what the module defines."""

import sys
from types import MethodType

from tlslab_probe.events import emit, text
from tlslab_probe.proxies import FunctionProxy, Proxy, passes_through
from tlslab_probe.type_names import Any  # noqa: F401

URLLIB3 = ("urllib3", "requests.packages.urllib3")  # requests carried its own copy until 2.16

_callbacks = {}  # type: dict[str, list[Any]]
on_any_import = []  # type: list[Any]


def after_import(name, callback):
    # type: (str, Any) -> None
    _callbacks.setdefault(name, []).append(callback)
    if sys.modules.get(name):
        callback(sys.modules[name])


def _declared(owner, name):
    # type: (Any, str) -> Any
    """Return a class's attribute as the class that defines it holds it. None if `owner` is no class."""
    if not hasattr(owner, "__bases__"):
        return None
    for base in getattr(owner, "__mro__", [owner]):
        if name in vars(base):
            return vars(base)[name]
    # Python 2's classic classes have no __mro__.
    return next((_declared(base, name) for base in owner.__bases__ if hasattr(base, name)), None)


def wrap(owner, name, around):
    # type: (Any, str, Any) -> None
    """Send calls of owner.name to around(original, args, kwargs), if owner has such a thing."""
    original = getattr(owner, name, None)
    if owner is None or original is None:
        return
    declared = _declared(owner, name)
    is_unbound = isinstance(original, MethodType) and original.__self__ is None  # on Python 2
    if is_unbound or isinstance(declared, classmethod):
        original = original.__func__
    if passes_through(original, around):
        return
    binds = is_unbound or (hasattr(type(original), "__get__") and not isinstance(original, MethodType))
    proxy = (FunctionProxy if binds else Proxy)(original, around, owner, name)
    is_decorated = isinstance(declared, (staticmethod, classmethod))
    setattr(owner, name, type(declared)(proxy) if is_decorated else proxy)


def wrap_method(module, holder, name, around):
    # type: (str, str, str, Any) -> None
    """Wrap a method of the module's class `holder`, once the script has imported the module."""
    after_import(module, lambda imported: wrap(getattr(imported, holder, None), name, around))


def _imported(name):
    # type: (str) -> None
    for callback in _callbacks[name]:
        try:
            callback(sys.modules[name])
        except Exception as error:  # a library of an unforeseen shape must still import
            emit("probe-warning", text="could not watch %s: %s" % (name, text(error)))


class _Loader(object):
    """Stands in for a module's loader until the module runs."""

    def __init__(self, real):
        # type: (Any) -> None
        self.real = real

    def __getattr__(self, name):
        # type: (str) -> Any
        return getattr(self.real, name)

    def exec_module(self, module):
        # type: (Any) -> None
        spec = module.__spec__
        spec.loader = module.__loader__ = self.real
        self.real.exec_module(module)
        if spec.name in sys.modules:
            _imported(spec.name)


class _Finder(object):
    """An import hook that leaves the work to the usual finders, and then calls back."""

    def __init__(self):
        # type: () -> None
        self.importing = set()  # type: set[str]

    def _wanted(self, name):
        # type: (str) -> bool
        for callback in on_any_import:
            callback(name)
        return name in _callbacks and name not in self.importing

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if not self._wanted(name):
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)  # type: Any
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec.loader)
                    return spec
        return None

    def find_module(self, name, path=None):  # Python 2's protocol, with load_module
        # type: (str, Any) -> Any
        return self if self._wanted(name) else None

    def load_module(self, name):
        # type: (str) -> Any
        self.importing.add(name)
        try:
            __import__(name)
        finally:
            self.importing.discard(name)
        _imported(name)
        return sys.modules[name]


def install():
    # type: () -> None
    sys.meta_path.insert(0, _Finder())
