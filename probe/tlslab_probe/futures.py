"""Reports exceptions that nobody read: in a Future, a multiprocessing pool's result, or a task.

A library's own futures are ignored. Only those count that the script made, or whose exception
came through the script's code or out of a request.
"""

import os
import sys

from tlslab_probe import failures, frames, shared
from tlslab_probe.clients import WATCHERS
from tlslab_probe.events import loaded
from tlslab_probe.hooks import after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

_unread = {}  # type: dict[int, _Unread]
_read_kinds = set()  # type: set[Any]
_finished = []  # type: list[bool]


class _Unread(object):
    """What is kept of an exception. The exception itself would keep its frames' connections open."""

    def __init__(self, future, error, stack):
        # type: (Any, BaseException, list[Any]) -> None
        from _weakref import ref

        key = id(future)
        self.pid = os.getpid()
        self.kind = (type(error), frames.identity(stack))
        self.text = failures.summary(type(error), error)
        self.stack = stack
        self.details = failures.details("future", error, _traceback_of(error))
        self.future = ref(future, lambda _: _report(key))


def _report(key):
    # type: (int) -> None
    unread = _unread.pop(key, None)
    # A script that read one such error, as from map(), has seen what went wrong.
    if unread and unread.pid == os.getpid() and unread.kind not in _read_kinds:
        failures.send("future", unread.text, unread.stack, unread.details)


def _concerns_the_script(stack):
    # type: (list[Any]) -> bool
    return any(frames.owner(at[0]) == "script" or at[0].co_name in WATCHERS for at in stack)


def _traceback_of(error):
    # type: (BaseException) -> Any
    current = sys.exc_info()
    return getattr(error, "__traceback__", current[2] if current[1] is error else None)


def _made(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    frame = sys._getframe(2)  # type: Any
    while frame is not None and frames.owner(frame.f_code) in (None, "stdlib"):
        frame = frame.f_back
    args[0]._tlslab_own = frame is not None and frames.owner(frame.f_code) == "script"
    return original(*args, **kwargs)


def _failed(future, error):
    # type: (Any, Any) -> None
    if not isinstance(error, Exception) or type(error).__name__ in failures.WAYS_TO_STOP:
        return
    shared.failed(error)
    stack = frames.of_traceback(_traceback_of(error))
    if getattr(future, "_tlslab_own", False) or _concerns_the_script(stack):
        _unread.setdefault(id(future), _Unread(future, error, stack))
        if hasattr(future, "_tlslab_asked"):
            _mark_read(future)


def _mark_read(future):
    # type: (Any) -> None
    future._tlslab_asked = True
    unread = _unread.pop(id(future), None)
    if unread:
        _read_kinds.add(unread.kind)


def _set_exception(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _failed(args[0], args[1] if len(args) > 1 else kwargs.get("exception"))
    return original(*args, **kwargs)


def _set_pool_result(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    succeeded, value = args[2]
    if not succeeded and not getattr(args[0], "_error_callback", None):
        _failed(args[0], value)
    return original(*args, **kwargs)


def _read(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _mark_read(args[0])
    return original(*args, **kwargs)


def _read_exception(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if sys._getframe(2).f_globals.get("__name__") != "concurrent.futures._base":  # wait() only looks
        _mark_read(args[0])
    return original(*args, **kwargs)


def _watch_futures(module):
    # type: (Any) -> None
    wrap(module.Future, "__init__", _made)
    wrap(module.Future, "result", _read)
    for name in ("set_exception", "set_exception_info"):  # the second of each is Python 2's backport
        wrap(module.Future, name, _set_exception)
    for name in ("exception", "exception_info"):
        wrap(module.Future, name, _read_exception)


def _watch_pools(module):
    # type: (Any) -> None
    arounds = {"__init__": _made, "_set": _set_pool_result, "get": _read, "next": _read, "__next__": _read}
    for holder in ("ApplyResult", "MapResult", "IMapIterator", "IMapUnorderedIterator"):
        for name in set(arounds) & set(vars(getattr(module, holder))):
            wrap(getattr(module, holder), name, arounds[name])


def _report_task(error):
    # type: (Any) -> None
    stack = frames.of_traceback(_traceback_of(error))
    if type(error).__name__ not in failures.WAYS_TO_STOP and _concerns_the_script(stack):
        details = failures.details("future", error, _traceback_of(error))
        failures.send("future", failures.summary(type(error), error), stack, details)


def _loop_error(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    context = args[1] if len(args) > 1 else {}
    if not _finished and "exception was never retrieved" in context.get("message", ""):
        _report_task(context.get("exception"))
    return original(*args, **kwargs)


def finish():
    # type: () -> None
    """Report what is still unread. asyncio itself would say so only as the interpreter is torn down."""
    for key in list(_unread):
        _report(key)
    kinds = [loaded("asyncio.futures", name) for name in ("Future", "_PyFuture")]
    if any(kinds):
        from tlslab_probe.watch import heap

        for future in heap.instances(*kinds):
            if getattr(future, "_log_traceback", False):
                _report_task(future._exception)
    _finished.append(True)


def install():
    # type: () -> None
    after_import("concurrent.futures._base", _watch_futures)
    after_import("multiprocessing.pool", _watch_pools)
    wrap_method("asyncio.base_events", "BaseEventLoop", "call_exception_handler", _loop_error)
    wrap_method("uvloop", "Loop", "call_exception_handler", _loop_error)
