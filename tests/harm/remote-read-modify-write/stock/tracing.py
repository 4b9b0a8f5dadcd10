import functools
import logging

log = logging.getLogger(__name__)


def logged(method):
    @functools.wraps(method)
    def wrapper(*args, **kwargs):
        log.debug("calling %s", method.__name__)
        return method(*args, **kwargs)

    return wrapper
