import functools
import logging

log = logging.getLogger(__name__)


def logged(method):
    @functools.wraps(method)
    async def wrapper(*args, **kwargs):
        log.debug("calling %s", method.__name__)
        return await method(*args, **kwargs)

    return wrapper
