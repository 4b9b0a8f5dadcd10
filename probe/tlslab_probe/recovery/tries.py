"""Remembers when each line's latest requests failed, which shows a client that is stuck without a pool."""

import os
import sys
import time

from tlslab_probe import attempts, frames, hooks
from tlslab_probe.classes import HTTP_CLIENTS
from tlslab_probe.events import emit, qualified
from tlslab_probe.recovery import steps
from tlslab_probe.type_names import Any  # noqa: F401

MOST_LINES = 20
MOST_TIMES = 100

_time = time.time
_lines = {}  # type: dict[Any, dict[str, Any]]  # by process and line
_has_begun = [False]


def _begun():
    # type: () -> None
    _has_begun[0] = True


def _failed(failure):
    # type: (Any) -> None
    """Note a request's failure. Each layer of a client reports it, and the first counts."""
    kind, _, traceback = failure
    if not (kind and _has_begun[0]):
        return
    _has_begun[0] = False
    stack = steps.stack_here()
    key = os.getpid(), frames.identity(frames.own(stack)[-1:])
    if key not in _lines and len(_lines) >= MOST_LINES:
        return
    line = _lines.setdefault(key, {"times": [], "first": (qualified(kind), stack), "first_at": _time()})
    line["times"] = line["times"][1 - MOST_TIMES :] + [_time()]
    line["last"] = qualified(kind), frames.visible(frames.of_traceback(traceback))[-1:]


def _putting(*_):
    # type: (*Any) -> Any
    return lambda _, failure: _failed(failure) if failure else None


def report():
    # type: () -> None
    for (pid, _), line in list(_lines.items()):
        if pid == os.getpid():
            (first_error, stack), (error, raised) = line["first"], line["last"]
            first = {
                "first_error": first_error,
                "first_at": line["first_at"],
                "stack": frames.describe(stack),
            }
            emit("failed-tries", times=line["times"], error=error, raised=frames.describe(raised), **first)


def install():
    # type: () -> None
    attempts.on_request.append(_begun)
    attempts.on_failure.append(lambda: steps.quietly(_failed, sys.exc_info()))
    for name in HTTP_CLIENTS:
        hooks.wrap_method(name, "HTTPConnection", "putrequest", steps.around(_putting))
