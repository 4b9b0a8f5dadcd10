"""Finds the side of a failure that is not on its stack: a function never entered, or what lacks a name."""

import re
import sys

from tlslab_probe import frames, lookups
from tlslab_probe.events import qualified, text
from tlslab_probe.lookups import MISSING
from tlslab_probe.type_names import Any, Iterator  # noqa: F401

SIGNATURE = r"([\w.<>]+)\(\) (takes |got an unexpected keyword|got multiple values|got some pos|missing \d)"
LINES_OF_A_CALL = 25  # before Python 3.8, a traceback names a call's last line
_ANY_KEYWORDS = 0x08  # of co_flags


def of(error, frame, line):
    # type: (Any, Any, int) -> dict[str, Any] | None
    """Describe the other side of an exception that was raised at this line."""
    message, source = text(error), frames.source_line(frame.f_code.co_filename, line)
    if re.match(r"(raise|assert)\b", source):
        return None
    if isinstance(error, TypeError) and re.match(SIGNATURE, message):
        return _callee(message, frame, line)
    if isinstance(error, ImportError):
        return _import_target(error, message, frame, line)
    if isinstance(error, AttributeError):
        return _attribute_holder(error, message, frame, source)
    return _base_that_is_no_class(frame, source) if isinstance(error, TypeError) else None


def _side(relation, name, thing, **more):
    # type: (str, Any, Any, **Any) -> dict[str, Any] | None
    place = lookups.definition(thing)
    return dict(more, relation=relation, name=text(name), place=place) if place else None


def _lines_up_to(frame, line):
    # type: (Any, int) -> list[str]
    """Return a line and those before it, the nearest first."""
    first = max(line - LINES_OF_A_CALL, frame.f_code.co_firstlineno - 1, 0)
    return [frames.source_line(frame.f_code.co_filename, number) for number in range(line, first, -1)]


def _callables(frame, source):
    # type: (Any, str) -> Iterator[tuple[Any, str, Any]]
    """Yield the holder, name and value of all that a line may call."""
    for dotted in lookups.dotted_names(source):
        holder, value = lookups.resolve(frame, dotted)
        yield holder, dotted.rpartition(".")[2], value
        for name in ("__new__", "__init__") if lookups.is_class(value) else ("__call__",):
            holder, method = lookups.attribute(value, name)
            yield holder, name, method
    code = frame.f_code
    for name in re.findall(r"\bsuper\(.*?\)\.(\w+)", source) if code.co_argcount else ():
        inherited = lookups.bases(lookups.class_of(frame.f_locals.get(code.co_varnames[0])))
        own = [index for index, base in enumerate(inherited) if _holds_code(base, code)]
        later = [base for base in inherited[own[0] + 1 :] if name in vars(base)] if own else []
        if later:
            yield later[0], name, vars(later[0])[name]


def _holds_code(kind, code):
    # type: (Any, Any) -> bool
    return getattr(lookups.function_in(vars(kind).get(code.co_name)), "__code__", None) is code


def _fits(function, message):
    # type: (Any, str) -> bool
    """Check whether a call of this function could have given the message."""
    code, named = function.__code__, message.partition("(")[0]
    if named not in (code.co_name, getattr(function, "__qualname__", None)):
        return False
    keyword = re.search(r"unexpected keyword argument '(\w+)'", message)
    return not (keyword and (code.co_flags & _ANY_KEYWORDS or keyword.group(1) in _parameters(function)))


def _parameters(function):
    # type: (Any) -> list[str]
    code = function.__code__
    return list(code.co_varnames[: code.co_argcount + getattr(code, "co_kwonlyargcount", 0)])


def _callee(message, frame, line):
    # type: (str, Any, int) -> dict[str, Any] | None
    for source in _lines_up_to(frame, line):
        fitting = {}
        for holder, name, value in _callables(frame, source):
            function = lookups.function_in(value)
            if function and _fits(function, message):
                fitting[function] = holder, name
        if len(fitting) > 1:
            return None
        for function, (holder, name) in fitting.items():
            called = getattr(function, "__qualname__", function.__name__).rpartition(">.")[2]
            replaces = _replaced(holder, name, function)
            return _side("called", called, function, replaces=replaces, parameters=_parameters(function))
    return None


def _replaced(holder, name, function):
    # type: (Any, str, Any) -> dict[str, Any] | None
    """Describe the name, if its module or class has a definition of its own and yet holds another file's."""
    if not (lookups.is_module(holder) or lookups.is_class(holder)):
        return None
    module = lookups.module_of(holder)
    home, defined = lookups.definition(module), lookups.definition(function)
    if not home or not defined or home["file"] == defined["file"]:
        return None
    source = b"\n".join(frames.source(lookups.path_of(module))).decode("utf-8", "replace")
    indent = "" if holder is module else "[ \t]+"
    # A decorator, too, puts another file's function under the name.
    own = re.search(r"(?m)^(?![ \t]*[@)]).*\n%s(async )?def %s\(" % (indent, name), "\n" + source)
    if not own and lookups.path_of(module).endswith(".py"):
        return None
    prefix = lookups.namespace(module).get("__name__") if holder is module else qualified(holder)
    return {"name": text("%s.%s" % (prefix, name)), "place": home}


def _import_target(error, message, frame, line):
    # type: (Any, str, Any, int) -> dict[str, Any] | None
    statements = (re.match(r"(?:from|import) ([\w.]+)", each) for each in _lines_up_to(frame, line))
    written = next((found.group(1) for found in statements if found), "")
    lacked = re.match(r"cannot import name '?(\w+)", message)
    if lacked:
        name = getattr(error, "name", None) or written
        if getattr(error, "path", None):  # a module whose own import failed is no longer loaded
            place = frames.place(error.path) or ("", "")
            at = {"owner": place[0], "file": place[1], "line": 0}
            return {"relation": "lacks", "name": lacked.group(1), "holder": text(name), "place": at}
        module = sys.modules.get(name)
        return _side("lacks", lacked.group(1), module, holder=text(name)) if module else None
    missing = re.match(r"No module named '?([\w.]+)", message)
    if not missing:
        return None
    name = missing.group(1)
    if not hasattr(error, "name") and written.endswith("." + name):  # Python 2 gives only what was not found
        name = written[: -len(name)] + name.partition(".")[0]
    parent, _, child = name.rpartition(".")
    if sys.modules.get(parent) is not None:
        return _side("lacks", child, sys.modules[parent], holder=parent)
    return {"relation": "missing", "name": name}


def _attribute_holder(error, message, frame, source):
    # type: (Any, str, Any, str) -> dict[str, Any] | None
    lacked = re.search(r"has no attribute '(\w+)'", message)
    if not lacked:
        return None
    name, thing = lacked.group(1), getattr(error, "obj", None)  # Python 3.10 began to give it
    for dotted in lookups.dotted_names(source) if thing is None else ():
        before, found, _ = (dotted + ".").partition(".%s." % name)
        value = lookups.resolve(frame, before)[1] if found else MISSING
        if value is not MISSING and _is_named_in(message, value):
            thing = value
    if not lookups.is_module(thing):
        kind = lookups.class_of(thing)
        is_built_in = kind.__module__ in ("builtins", "__builtin__")
        if is_built_in or ("for setting" not in message and _may_set(kind, name)):
            return None
        return _side("lacks", name, kind, holder=qualified(kind))
    holder = text(lookups.namespace(thing).get("__name__"))
    return _side("lacks", name, thing if lookups.definition(thing) else _maker(thing), holder=holder)


def _may_set(kind, name):
    # type: (Any, str) -> bool
    """Check whether a class's code assigns the attribute, which then only one instance lacks."""
    assignment = re.compile((r"\bself\.%s\b *(:[^=]+)?=[^=]" % name).encode("utf-8"))
    paths = set(lookups.path_of(lookups.module_of(base)) for base in lookups.bases(kind))
    return any(
        assignment.search(line) for path in paths if path.endswith(".py") for line in frames.source(path)
    )


def _is_named_in(message, thing):
    # type: (str, Any) -> bool
    if lookups.is_module(thing):
        return "module" in message
    return lookups.class_of(thing).__name__ in message.partition(" has no ")[0]


def _maker(module):
    # type: (Any) -> Any
    """Return the module whose class holds a module without a file, as a binding to C holds its functions."""
    for loaded in list(sys.modules.values()):
        for value in list(lookups.namespace(loaded).values()):
            is_own_class = lookups.is_class(value) and lookups.module_of(value) is loaded
            if is_own_class and any(each is module for each in list(vars(value).values())):
                return loaded
    return module


def _base_that_is_no_class(frame, source):
    # type: (Any, str) -> dict[str, Any] | None
    for dotted in lookups.dotted_names(source.partition("(")[2]) if source.startswith("class ") else ():
        value = lookups.resolve(frame, dotted)[1]
        is_called = dotted + "(" in source
        if not is_called and (lookups.function_in(value) or lookups.is_module(value)):
            return _side("inherited", dotted, value)
    return None
