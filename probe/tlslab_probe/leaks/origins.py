"""Remembers the lines that send requests, open descriptors and start threads, tasks and greenlets.

Nothing is wrapped until a count has been seen to rise.
"""

import os
import sys

from tlslab_probe import frames, hooks
from tlslab_probe.events import loaded
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units  # noqa: F401

MOST_REMEMBERED = 5000

_descriptors = {}  # type: dict[Any, list[Any]]
_units = {}  # type: dict[Any, list[Any]]  # by id
_stacks = {}  # type: dict[Any, list[Any]]  # each is kept once
_installed = set()  # type: set[str]


def here():
    # type: () -> list[Any]
    """Return the caller's stack."""
    stack = frames.exact(frames.callers(sys._getframe(1)))
    return _stacks.setdefault(frames.identity(stack), stack) if len(_stacks) < MOST_REMEMBERED else stack


def _noting(known, keys_of):
    # type: (dict[Any, list[Any]], Any) -> Any
    def note(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        result = original(*args, **kwargs)
        try:
            if len(known) > MOST_REMEMBERED:
                known.clear()
            known.update(dict.fromkeys(keys_of(args, result), here()))
        except Exception:
            pass  # a file with no descriptor, or a stack that is nearly full
        return result

    return note


def _watch_descriptors():
    # type: () -> None
    of_a_file = _noting(_descriptors, lambda _, made: [made.fileno()])
    for module in ("builtins", "__builtin__", "io"):
        hooks.wrap(sys.modules.get(module), "open", of_a_file)
    for name in ("open", "dup"):
        hooks.wrap(os, name, _noting(_descriptors, lambda _, made: [made]))
    hooks.wrap(os, "pipe", _noting(_descriptors, lambda _, made: made))
    of_a_socket = _noting(_descriptors, lambda args, _: [args[0].fileno()])
    hooks.wrap(loaded("socket", "socket"), "__init__", of_a_socket)


def _watch_units():
    # type: () -> None
    of_self = _noting(_units, lambda args, _: [id(args[0])])
    hooks.wrap(loaded("threading", "Thread"), "start", of_self)
    hooks.wrap(loaded("eventlet.greenthread", "GreenThread"), "__init__", of_self)
    for loop in (loaded("asyncio.base_events", "BaseEventLoop"), loaded("uvloop", "Loop")):
        hooks.wrap(loop, "create_task", _noting(_units, lambda _, made: [id(made)]))


def watch(resource):
    # type: (str) -> None
    what = "descriptors" if resource in ("descriptor", "slot") else "units"
    if what not in _installed:
        _installed.add(what)
        (_watch_descriptors if what == "descriptors" else _watch_units)()


def object_of(unit):
    # type: (units.Unit) -> Any
    """Return the task, the greenlet or the Thread. None is for a thread that `threading` did not start."""
    return (loaded("threading", "_active") or {}).get(unit.thing) if unit.kind == "thread" else unit.thing


def of_descriptor(number):
    # type: (int) -> list[Any]
    return _descriptors.get(number, [])


def of_unit(unit):
    # type: (units.Unit) -> list[Any]
    thing = object_of(unit)
    spawning = getattr(thing, "spawning_stack", None) if unit.kind == "greenlet" else None  # gevent's
    stack = frames.positions(spawning) if spawning else _units.get(id(thing), [])
    is_stale = spawning and all(
        line == code.co_firstlineno for code, line in stack
    )  # as gevent 1.4's lines are
    return [] if is_stale else stack


def commonest(stacks):
    # type: (list[list[Any]]) -> list[Any]
    """Return a stack with the line of the user's that most have. One without any is taken last."""
    alike = {}  # type: dict[Any, list[Any]]
    for stack in filter(None, stacks):
        alike.setdefault(frames.identity(frames.own(stack)[-1:]), []).append(stack)
    ranked = sorted(alike.items(), key=lambda pair: (bool(pair[0]), len(pair[1])))
    return ranked[-1][1][-1] if ranked else []
