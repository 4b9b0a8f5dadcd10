"""The part of `clients` that needs Python 3.5. Imported only once an async client is."""

from typing import Any

from tlslab_probe import attempts, clients


def watcher(layer: "tuple[str, str]") -> Any:
    async def watched_async_request(original: Any, args: Any, kwargs: Any) -> Any:
        clients.starting_request(layer, args, kwargs)
        try:
            return await original(*args, **kwargs)
        except BaseException:
            clients.request_failed()
            raise

    return watched_async_request


async def may_be_retried(original: Any, args: Any, kwargs: Any) -> Any:
    try:
        return await original(*args, **kwargs)
    except BaseException:
        attempts.failed()
        raise
