"""The part of `clients` that needs Python 3.5. Imported only once an async client is."""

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


def watcher(layer: "tuple[str, str]", on_start: Any, on_success: Any, on_failure: Any) -> Any:
    async def watched_async_request(original: Any, args: Any, kwargs: Any) -> Any:
        on_start(layer, args, kwargs)
        try:
            response = await original(*args, **kwargs)
        except BaseException:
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
