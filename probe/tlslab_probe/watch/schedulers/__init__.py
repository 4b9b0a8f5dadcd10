"""The hubs and event loops that run in this process, behind one interface.

Each is registered from its own thread when it starts, and is then asked from the background thread.
"""

import sys

from tlslab_probe import hooks
from tlslab_probe.events import get_ident
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, kernel
from tlslab_probe.watch.schedulers.base import Scheduler
from tlslab_probe.watch.schedulers.hubs import Hub
from tlslab_probe.watch.schedulers.loops import AsyncioLoop, TornadoLoop, TrioLoop, Uvloop

__all__ = ["Hub", "Scheduler"]

running = []  # type: list[Scheduler]
on_loop_start = []  # type: list[Any]


def _running_as(kind):
    # type: (Any) -> Any
    def run_loop(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        scheduler = kind(args[0] if args else None, sys._getframe())
        running.append(scheduler)
        for callback in on_loop_start:
            callback(scheduler.loop)
        try:
            return original(*args, **kwargs)
        finally:
            if scheduler in running:
                running.remove(scheduler)
            scheduler.base = None

    return run_loop


def alive():
    # type: () -> list[Scheduler]
    """Return the schedulers whose threads still run. A hub is not told when its thread ends."""
    threads = set(sys._current_frames()) if len(running) > 1 else None
    return [each for each in list(running) if threads is None or each.thread.ident in threads]


def kinds_held_up():
    # type: () -> set[str]
    """Return a set with "greenlet" if a hub is in some unit's turn, and "task" if an event loop is."""
    tops = background.top_frames()
    busy = [each for each in alive() if each.turn(tops.get(each.thread.ident)) and each.is_inside_a_unit()]
    tops.clear()
    return set("greenlet" if isinstance(each, Hub) else "task" for each in busy)


def hub_of_this_thread():
    # type: () -> Hub | None
    own = (each for each in running if isinstance(each, Hub) and each.thread.ident == get_ident())
    return next(own, None)


def _new_hub(name):
    # type: (str) -> Any
    def make_hub(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        original(*args, **kwargs)
        known = hub_of_this_thread()
        if known and known.thread.id == kernel.Thread().id:
            known.name, known.hub = name, args[0]
        else:
            if known:  # of a thread that has ended, whose ident is in use again
                running.remove(known)
            running.append(Hub(name, args[0]))

    return make_hub


def _forked():
    # type: () -> None
    """Keep only the hub of the thread that forked. An event loop does not survive a fork."""
    hub = hub_of_this_thread()
    running[:] = [hub] if hub else []
    if hub:
        hub.thread, hub.is_server = kernel.Thread(), False


def install():
    # type: () -> None
    if _forked in background.after_fork:
        return
    background.follow_forks(_forked)
    hooks.wrap_method("gevent.hub", "Hub", "__init__", _new_hub("gevent"))
    hooks.wrap_method("eventlet.hubs.hub", "BaseHub", "__init__", _new_hub("eventlet"))
    hooks.wrap_method("asyncio.base_events", "BaseEventLoop", "run_forever", _running_as(AsyncioLoop))
    hooks.wrap_method("uvloop", "Loop", "run_forever", _running_as(Uvloop))
    hooks.wrap_method("tornado.ioloop", "PollIOLoop", "start", _running_as(TornadoLoop))
    run_trio = _running_as(TrioLoop)
    hooks.after_import("trio", lambda trio: hooks.wrap(trio, "run", run_trio))
