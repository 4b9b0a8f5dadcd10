"""Describes the object that keeps things: its name, the line that adds to it, and whether it has a limit."""

import collections
import re
import sys
import types

from tlslab_probe import frames, lookups
from tlslab_probe.events import qualified, text
from tlslab_probe.leaks import graph, uses
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import pools

MOST_STEPS = 30
MOST_NAMES = 5
_A_LIMIT = re.compile(r"max|limit|capacity|^_?size$")


class Step(object):
    """A name on the way to a holder, with the files of the code that it belongs to."""

    def __init__(self, name, paths, function=None):
        # type: (str, list[str], str | None) -> None
        self.name, self.paths, self.function = text(name), paths, function


def _files_of(kind):
    # type: (Any) -> list[str]
    return [path for path in [graph.file_of(graph.home_of(base)) for base in lookups.bases(kind)] if path]


def _names_in(thing):
    # type: (Any) -> dict[str, Any]
    """Return what an object has under a name. A function has its closure and its defaults."""
    if type(thing) is not types.FunctionType:
        return lookups.fields_of(thing)
    code, defaults = thing.__code__, thing.__defaults__ or ()
    found = dict(zip(code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount], defaults))
    found.update(zip(code.co_freevars, thing.__closure__ or ()))
    return dict(vars(thing), **found)


def _steps(path):
    # type: (list[Any]) -> list[Step]
    root, found = path[0], []
    if type(root) is graph.Variable:
        found.append(Step(root.name, [root.code.co_filename], root.code.co_name))
    for at, thing in enumerate(path[:MOST_STEPS]):
        if at == 0:
            names, paths = ({}, []) if found else (root, [graph.file_of(root)])
        elif type(thing) is types.FunctionType:
            names, paths = _names_in(thing), [thing.__code__.co_filename]
        else:
            names, paths = _names_in(thing), _files_of(lookups.class_of(thing))
        below = list(map(id, path[at + 1 : at + (3 if at else 2)]))  # a __dict__ or a tuple may lie between
        matches = sorted(
            (below.index(id(one)), name) for name, one in list(names.items()) if id(one) in below
        )
        found += [Step(re.sub(r"^_\w+?(?=__\w)", "", name), paths) for _, name in matches[:1]]
    return found


def _own_files():
    # type: () -> list[str]
    modules = [lookups.namespace(one) for one in list(sys.modules.values()) if lookups.is_module(one)]
    return sorted(set(graph.file_of(one) for one in modules if graph.owner_of(one) == "script"))


def _frame(path, line, function):
    # type: (str, int, str) -> dict[str, Any]
    owner, name = frames.place(path) or ("", "")
    code = frames.source_line(path, line)
    return {"file": name, "line": line, "function": text(function), "code": code, "owner": owner}


def _is_a_memo(thing):
    # type: (Any) -> bool
    return type(thing).__name__ == "_lru_cache_wrapper"


def _has_a_limit(path):
    # type: (list[Any]) -> bool
    """Check for a deque, an lru_cache or a library's cache, queue or pool that was given a size."""
    if any(lookups.is_a(one, collections.deque) and one.maxlen is not None for one in path):
        return True
    if any(_is_a_memo(one) and one.cache_info().maxsize is not None for one in path):
        return True
    sized = [kind for kind in pools.SIZED if lookups.is_a(path[-1], kind)]
    length = sized[0].__len__(path[-1]) if sized else 0
    owners = [one for one in path[1:] if _files_of(type(one)) and type(one) is not collections.OrderedDict]
    for owner in owners[-2:]:
        if any(graph.owner_of({"__file__": one}) != "script" for one in _files_of(type(owner))):
            limits = [one["value"] for one in pools.settings(owner) if _A_LIMIT.search(one["setting"])]
            if max([0] + limits) >= max(length, 20):
                return True
    return False


def _raising(traceback):
    # type: (Any) -> list[dict[str, Any]]
    """Return the frames of the latest raise of an exception that is raised again and again."""
    stack = frames.of_traceback(traceback)[:MOST_STEPS]
    for depth, (code, line) in enumerate(stack):
        if re.search(r"\braise\b", frames.source_line(code.co_filename, line)):
            return frames.describe(stack[: depth + 1])
    return frames.describe(stack[:1])


def _keeping(path, steps):
    # type: (list[Any], list[Step]) -> dict[str, Any]
    """Find the lines that add to a holder: the user's own, or else a library's and the user's call of it."""
    if type(path[-1]) is types.TracebackType:
        return {"keeping": _raising(path[-1]), "is_a_traceback": True}
    for memo in [one for one in path if _is_a_memo(one)][-1:]:
        code = getattr(lookups.namespace(memo).get("__wrapped__"), "__code__", None)
        if code:
            return {"keeping": [_frame(code.co_filename, code.co_firstlineno, code.co_name)]}
    own = _own_files()
    for step in steps[::-1]:
        is_local = step.function and step.paths[0] in own
        used = uses.Uses(step.paths if is_local else own, step.name, step.function)
        if used.additions():
            uncalled = used.drop_uncalled(own)
            is_a_ring = step is steps[-1] and used.has_bounded_room(type(path[-1]) is list)
            # What is inside another object may be read through that.
            outer = [uses.Uses(own, one.name, one.function) for one in steps[:1] if one is not step]
            is_read = used.is_read() or step is not steps[-1] or any(one.is_passed() for one in outer)
            keeping = [_frame(*used.additions()[0])]
            found = {"is_read": is_read, "is_counted": used.is_counted()}  # type: dict[str, Any]
            return dict(
                found, keeping=keeping, uncalled=uncalled, is_bounded=is_a_ring or used.is_trimmed(True)
            )
    for step in steps[-1:]:
        is_own = bool(set(step.paths[:1]) & set(own))
        used = uses.Uses(step.paths, step.name, step.function)
        found = {"is_bounded": used.is_trimmed(is_own), "is_read": bool(is_own or step.function)}
        adding = used.additions()
        called = [(call, one) for one in adding if one[2][:1] != "_" for call in uses.calls_of(own, one[2])]
        return dict(found, keeping=[_frame(*one) for one in (called[0] if called else adding[:1])])
    return {}


def name_of(path):
    # type: (list[Any]) -> str
    """Return a holder's dotted name. It has no key of a dict, since that may be a secret."""
    names = [step.name for step in _steps(path)]
    if type(path[0]) is not graph.Variable and graph.owner_of(path[0]) != "script":
        names.insert(0, text(path[0].get("__name__")))
    return ".".join(names) if len(names) <= MOST_NAMES else "%s...%s" % (names[0], ".".join(names[-2:]))


def describe(path):
    # type: (list[Any]) -> dict[str, Any]
    root = path[0]
    is_local = type(root) is graph.Variable
    found = _keeping(path, _steps(path))
    found.update(
        name=name_of(path),
        type=qualified(lookups.type_of(path[-1])),
        function=text(root.code.co_name) if is_local else "",
        owner=frames.owner(root.code) if is_local else graph.owner_of(root),
        is_bounded=found.get("is_bounded") or _has_a_limit(path),
    )
    return found
