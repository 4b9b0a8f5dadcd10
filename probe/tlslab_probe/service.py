"""What the probe does differently in a service that the lab loads: only the load counts.

`load.py` marks each phase with a file beside the events, so that no signal disturbs the service.
"""

import os

from tlslab_probe import failures, frames, shared
from tlslab_probe.events import PATH, emit
from tlslab_probe.hooks import wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

LOADED, STOPPING = ".loaded", ".stopping"
IS_SERVICE = bool(PATH and os.environ.get("TLSLAB_SERVICE"))
ERROR = 40  # logging's level

_logged = [0]


def mark(phase):
    # type: (str) -> None
    open("%s%s" % (PATH, phase), "w").close()


def has_reached(phase):
    # type: (str) -> bool
    return IS_SERVICE and os.path.exists("%s%s" % (PATH, phase))


def is_starting():
    # type: () -> bool
    return IS_SERVICE and not has_reached(LOADED)


def _handle(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Report a logged exception. A framework turns it into a 500, and often logs it out of sight."""
    try:
        kind, value, traceback = args[1].exc_info
        is_wanted = args[1].levelno >= ERROR and kind.__name__ not in failures.WAYS_TO_STOP
        if is_wanted and _logged[0] < 5 * failures.MAX_REPORTED:
            _logged[0] += 1
            shared.failed(value, traceback)
            stack = frames.describe(frames.of_traceback(traceback))
            more = failures.details("service", value, traceback)
            emit("logged-error", source="service", text=failures.summary(kind, value), stack=stack, **more)
    except Exception:
        pass  # most records have no exception
    return original(*args, **kwargs)


def install():
    # type: () -> None
    if IS_SERVICE:
        # Not `handle` or above: logging finds the caller's line by counting frames before that.
        wrap_method("logging", "Logger", "callHandlers", _handle)
