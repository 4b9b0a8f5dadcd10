"""Finds what a frame's names stand for, and where that was defined. It runs none of the script's code."""

import re
import sys
import types

from tlslab_probe import frames, proxies
from tlslab_probe.events import text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import heap

MISSING = object()
_CLASSES = (type, getattr(types, "ClassType", type))  # Python 2 has classic classes too
_CLASSIC_INSTANCE = getattr(types, "InstanceType", None)


def is_a(thing, kinds):
    # type: (Any, Any) -> bool
    """Do what isinstance does, without asking a lazy object for its class."""
    return issubclass(type(thing), kinds)


def is_class(thing):
    # type: (Any) -> bool
    return is_a(thing, _CLASSES)


def is_module(thing):
    # type: (Any) -> bool
    return is_a(thing, types.ModuleType)


def type_of(thing):
    # type: (Any) -> Any
    """Do what type() does, for an instance of a classic class too."""
    return thing.__class__ if type(thing) is _CLASSIC_INSTANCE else type(thing)


def class_of(thing):
    # type: (Any) -> Any
    """Return a class itself, or an instance's class."""
    return thing if is_class(thing) else type_of(thing)


def fields_of(thing):
    # type: (Any) -> dict[str, Any]
    """Return what an instance, a class or a module stores, with its slots and its C fields."""
    is_plain = type(thing) is _CLASSIC_INSTANCE or is_class(thing) or is_module(thing)
    return dict(vars(thing) if is_plain else heap.attributes(thing))


def namespace(thing):
    # type: (Any) -> Any
    if is_class(thing) or type(thing) is _CLASSIC_INSTANCE:
        return thing.__dict__
    try:
        return object.__getattribute__(thing, "__dict__")
    except Exception:
        return {}


def bases(kind):
    # type: (Any) -> list[Any]
    if is_a(kind, type):
        return list(kind.__mro__)
    return [kind] + [each for base in kind.__bases__ for each in bases(base)]


def attribute(thing, name):
    # type: (Any, str) -> tuple[Any, Any]
    """Return the module, class or instance that holds an attribute, and its value or MISSING."""
    for holder in [thing] + bases(class_of(thing)):
        if name in namespace(holder):
            return holder, namespace(holder)[name]
    return None, MISSING


def resolve(frame, dotted):
    # type: (Any, str) -> tuple[Any, Any]
    """Return the holder and the value of a dotted name in a frame. A local variable has no holder."""
    names = dotted.split(".")
    holder, value = None, frame.f_locals.get(names[0], MISSING)
    if value is MISSING or frame.f_locals is frame.f_globals:
        holder = sys.modules.get(frame.f_globals.get("__name__"))
        value = frame.f_globals.get(names[0], MISSING)
    for name in names[1:]:
        if value is not MISSING:
            holder, value = attribute(value, name)
    return holder, value


def value_of(frame, dotted):
    # type: (Any, str) -> Any
    """Return what a name such as `self.lock` stands for in a frame, through slots too, or None."""
    names = dotted.split(".")
    thing = frame.f_locals.get(names[0], frame.f_globals.get(names[0]))
    for name in names[1:]:
        holders = [fields_of(thing)] + [vars(base) for base in bases(type_of(thing))]
        thing = next((holder[name] for holder in holders if name in holder), None)
    return thing


def dotted_names(source):
    # type: (str) -> list[str]
    code = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", source)
    return [str(name) for name in re.findall(r"(?<![\w.])[A-Za-z_][A-Za-z0-9_.]*(?<!\.)", code)]


def function_in(thing):
    # type: (Any) -> Any
    """Return the Python function behind a method, a partial or one of the probe's proxies, or None."""
    for _ in range(5):
        if type(thing) is types.FunctionType:
            return thing
        if is_a(thing, proxies.Proxy):
            thing = object.__getattribute__(thing, "call")[0]
        elif is_a(thing, (types.MethodType, staticmethod, classmethod)):
            thing = getattr(thing, "__func__", None)
        elif type(thing).__name__ == "partial":
            thing = thing.func
    return None


def module_of(thing):
    # type: (Any) -> Any
    """Return a module itself, or the one that defines a class or an instance's class."""
    return thing if is_module(thing) else sys.modules.get(getattr(class_of(thing), "__module__", ""))


def path_of(module):
    # type: (Any) -> str
    return str(re.sub(r"\.py[co]$", ".py", namespace(module).get("__file__") or ""))


def definition(thing):
    # type: (Any) -> dict[str, Any] | None
    """Describe as a frame where a function, a class, a module or an instance's class was defined."""
    function, module = function_in(thing), module_of(thing)
    if function:
        code = function.__code__
        place, line = frames.place(code.co_filename), code.co_firstlineno
    elif path_of(module):
        place, line = frames.place(path_of(module)), 0
    else:
        name = namespace(module).get("__name__")
        place, line = ("stdlib", text(name)) if name in sys.builtin_module_names else None, 0
    return {"owner": place[0], "file": place[1], "line": line} if place else None
