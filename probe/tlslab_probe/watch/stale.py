"""Reports the names that still hold what a patch has replaced, with the lines that read them."""

import re
import sys

from tlslab_probe import frames
from tlslab_probe.events import emit, text
from tlslab_probe.type_names import Any  # noqa: F401

KEEPS_ORIGINALS = ("gevent", "eventlet", "tlslab_probe", "__original_module", "_")
DEFINITION = re.compile(r"\s*(?:async\s+)?def\s+(\w+)")
CALLABLES = (type(len), type(lambda: None), type)
MAX_USES = 50

_files = {}  # type: dict[str, str]
_reported = set()  # type: set[str]


def _namespace(module):
    # type: (Any) -> dict[str, Any]
    """Return a module's names, without waking one that loads itself lazily."""
    is_module = issubclass(type(module), type(sys))
    return object.__getattribute__(module, "__dict__") if is_module else {}


def remember_script():
    # type: () -> None
    """Keep the main module's `__file__`, which Python deletes before it exits."""
    path = _namespace(sys.modules.get("__main__")).get("__file__")
    if path:
        _files["__main__"] = path


def importing_lines(stack):
    # type: (list[Any]) -> list[Any]
    """Return the user's lines on an import's stack. Under a launcher, return its first line and its last."""
    own = frames.own(stack)
    if own:
        return own
    named = [(frames.file_name(at[0]).split("/")[0], at) for at in stack if frames.owner(at[0]) == "package"]
    named = [(folder, at) for folder, at in named if folder != "bin"] or named
    launchers = [at for folder, at in named if folder == named[0][0]]
    return launchers[:1] + launchers[1:][-1:]


def _source_path(namespace):
    # type: (dict[str, Any]) -> str
    path = namespace.get("__file__") or _files.get(namespace.get("__name__", ""))
    return re.sub(r"\.py[co]$", ".py", path) if isinstance(path, str) else "<unknown>"


def _replaced_name(value, namespaces):
    # type: (Any, dict[str, dict[str, Any]]) -> str | None
    """Return the dotted name of a function or class, if another library has since rebound that name."""
    try:
        home, name = value.__module__, value.__name__
        current = namespaces.get(home, {}).get(name, value)
        if current is value or home.startswith(KEEPS_ORIGINALS) or not issubclass(type(current), CALLABLES):
            return None
        patcher = (current.__module__ or home).split(".")[0]
    except Exception:  # a metaclass may make anything of these attributes
        return None
    return None if patcher in (home.split(".")[0], "tlslab_probe") else "%s.%s" % (home, name)


def _uses(path, attribute):
    # type: (str, str) -> list[dict[str, Any]]
    """Return the lines of a file that read this name, each with the function that it is in."""
    lines = frames.source(path)
    name = re.compile(r"(?<![\w.])%s\b" % re.escape(attribute))
    found = []
    inside = [(-1, {"function": "<module>", "function_end": len(lines)})]  # type: list[tuple[int, Any]]
    for index, raw in enumerate(lines):
        line = raw.decode("ascii", "replace")
        words = line.lstrip()
        if not words or words.startswith(("#", ")", "import ", "from ")):
            continue
        margin = len(line) - len(words)
        while inside[-1][0] >= margin:
            inside.pop()[1]["function_end"] = index
        definition = DEFINITION.match(line)
        if definition:
            inside.append((margin, {"function": definition.group(1), "function_end": len(lines)}))
        elif name.search(line):
            found.append((index + 1, inside[-1][1]))
    return [dict(function, line=at, code=frames.source_line(path, at)) for at, function in found[:MAX_USES]]


def _binding_lines(path, attribute, imports):
    # type: (str, str, list[Any]) -> list[dict[str, Any]]
    """Return the user's imports that led to the holder. In the user's file, its own binding comes last."""
    stack = frames.describe(imports)
    owner, name = frames.place(path) or ("", "")
    if owner == "script":
        binds = re.compile(r"^(from|import)\s.*(\b%(n)s\b|\*)|^%(n)s\s*(=|,|$)" % {"n": re.escape(attribute)})
        for number in range(1, len(frames.source(path)) + 1):
            code = frames.source_line(path, number)
            if binds.search(code):
                return stack + [dict(file=name, line=number, function="<module>", code=code, owner=owner)]
    return stack


def report(replaced, imported_by):
    # type: (dict[int, Any], dict[str, list[Any]]) -> None
    """Report each stale name. `replaced` has the namespace and name of each watched original, by id."""
    namespaces = dict((name, _namespace(module)) for name, module in list(sys.modules.items()))
    for name, namespace in namespaces.items():
        if name.startswith(KEEPS_ORIGINALS) and name != "__main__":
            continue
        for attribute, value in list(namespace.items()):
            known = replaced and (replaced.get(id(value)) or replaced.get(id(type(value))))
            if known:
                original = namespace is not known[0] and known[1]
            else:
                original = issubclass(type(value), CALLABLES) and _replaced_name(value, namespaces)
            if not original or attribute.startswith("orig_"):
                continue
            holder = text("%s.%s" % (namespace.get("__name__", name), attribute))
            if holder not in _reported:
                _reported.add(holder)
                path = _source_path(namespace)
                emit(
                    "stale",
                    holder=holder,
                    name=original,
                    is_watched=bool(known),
                    is_instance=bool(known) and id(value) not in replaced,
                    file=(frames.place(path) or ("", ""))[1],
                    uses=_uses(path, attribute),
                    stack=_binding_lines(path, attribute, imported_by.get(name, [])),
                )
