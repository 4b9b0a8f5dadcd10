"""The part of `clients` that needs Python 3.5. Imported only once an async client is."""

import sys
from typing import Any

from tlslab_probe import attempts


def _named_as_original(around: Any) -> Any:
    """Give the coroutine the original's name, which a task's repr and "never awaited" show."""

    def start(original: Any, args: Any, kwargs: Any) -> Any:
        coroutine = around(original, args, kwargs)
        for name in ("__name__", "__qualname__"):
            setattr(coroutine, name, getattr(original, name, getattr(coroutine, name)))
        return coroutine

    return start


def _note_if_cancelled(response: Any = None) -> None:
    kind, _, traceback = sys.exc_info()
    if kind and kind.__name__ in ("Cancelled", "CancelledError"):
        try:
            from tlslab_probe import cancellations

            cancellations.note(traceback, sys._getframe(1), response)
        except Exception:
            pass  # the script must get its own error, not this one


def watcher(layer: "tuple[str, str]", on_start: Any, on_success: Any, on_failure: Any) -> Any:
    async def watched_async_request(original: Any, args: Any, kwargs: Any) -> Any:
        on_start(layer, args, kwargs)
        try:
            response = await original(*args, **kwargs)
        except BaseException:
            _note_if_cancelled()
            on_failure()
            raise
        on_success()
        return response

    return _named_as_original(watched_async_request)


@_named_as_original
async def may_be_retried(original: Any, args: Any, kwargs: Any) -> Any:
    try:
        return await original(*args, **kwargs)
    except BaseException:
        attempts.failed()
        raise


@_named_as_original
async def closing(original: Any, args: Any, kwargs: Any) -> Any:
    """Watch the closing of a response, which is the last step of a stream that was cancelled."""
    try:
        return await original(*args, **kwargs)
    finally:
        _note_if_cancelled(args[0])


def following(begin: Any, quietly: Any) -> Any:
    """Do for a coroutine method what `recovery.steps.around` does for a plain one."""

    async def follow(original: Any, args: Any, kwargs: Any) -> Any:
        end = quietly(begin, args, kwargs)
        try:
            result = await original(*args, **kwargs)
        except BaseException:
            quietly(end, None, sys.exc_info())
            raise
        quietly(end, result, None)
        return result

    return _named_as_original(follow)
