"""Finds a timeout that is set, and cannot fire because a blocking call holds its hub or its event loop."""

import gc
import sys

from tlslab_probe import frames
from tlslab_probe.events import emit, loaded, qualified, running_loop
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.waiting import sleeps
from tlslab_probe.watch import heap

_HUBS = ("gevent/hub.py", "eventlet/hubs/")


def _of_a_hub(frame):
    # type: (Any) -> dict[str, Any] | None
    current = loaded("greenlet", "getcurrent")
    if not current or frames.file_name(frames.callers(frame)[0].f_code).startswith(_HUBS):
        return None
    for timeout in heap.instances(loaded("gevent.timeout", "Timeout"), loaded("eventlet.timeout", "Timeout")):
        if timeout.pending and sleeps.number(timeout.seconds):
            library = qualified(type(timeout)) or ""
            return {"seconds": timeout.seconds, "timer": "%s.Timeout" % library.partition(".")[0]}
    for wait in heap.instances(loaded("gevent._hub_primitives", "_WaitIterator")):  # as joinall has
        lengths = [getattr(wait, "_timeout", None)] + gc.get_referents(wait)
        for seconds in filter(None, map(sleeps.number, lengths)):
            return {"seconds": seconds, "timer": "gevent.joinall"}
    return None


def _of_a_loop(frame):
    # type: (Any) -> dict[str, Any] | None
    loop = running_loop()
    if loop is None or not any(one.f_code.co_flags & frames.COROUTINE for one in frames.callers(frame)):
        return None
    for handle in getattr(loop, "_scheduled", ()):
        name = getattr(handle._callback, "__name__", "")
        if name in ("_on_timeout", "_release_waiter", "_timeout", "_cancel_task") and not handle._cancelled:
            return {"overdue": loop.time() - handle._when, "timer": "asyncio"}
    return None


def report():
    # type: () -> None
    """Send such a timeout, if the calling thread has one."""
    frame = sys._getframe()
    found = _of_a_hub(frame) or _of_a_loop(frame)
    if found:
        emit("unfired", **found)
