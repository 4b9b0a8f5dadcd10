"""Wraps a library's methods, so that the probe hears how each call begins and ends.

`begin(args, kwargs)` returns None, or a function that is given the call's result and None, or None and
`sys.exc_info()`. An error in either is dropped: the script must get its own.
"""

import sys

from tlslab_probe import frames, hooks
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units


def quietly(function, *args):
    # type: (Any, *Any) -> Any
    try:
        return function(*args) if function else None
    except Exception:
        return None  # an object of an unforeseen shape, or a stack that is nearly full


def around(begin):
    # type: (Any) -> Any
    def follow(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        end = quietly(begin, args, kwargs)
        try:
            result = original(*args, **kwargs)
        except BaseException:
            quietly(end, None, sys.exc_info())
            raise
        quietly(end, result, None)
        return result

    return follow


def watch_async(module, holder, name, begin):
    # type: (str, str, str, Any) -> None
    def wrap(imported):
        # type: (Any) -> None
        from tlslab_probe import async_clients

        hooks.wrap(getattr(imported, holder, None), name, async_clients.following(begin, quietly))

    hooks.after_import(module, wrap)


def stack_here(is_exact=False):
    # type: (bool) -> list[Any]
    """Return the caller's stack, with the user's line that started its task, greenlet or thread.

    Tasks that have no line of the user's look alike, and only `is_exact` seeks each one's own parent.
    """
    live = frames.callers(sys._getframe(1))
    with_parent = units.with_parent(live, may_infer=False) if is_exact else live
    stack = units.stack_here() if len(with_parent) == len(live) else frames.exact(with_parent)
    return stack if frames.own(stack) else frames.with_origin(stack)
