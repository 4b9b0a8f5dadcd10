"""Divides the process's use of the CPU between the calling thread and the script."""

import os
import sys
import time

from tlslab_probe.events import cpu_clock, thread_clock
from tlslab_probe.type_names import Any  # noqa: F401

_THIS_THREAD = 1  # RUSAGE_THREAD, which Python 2 does not name
_resource = None  # type: Any
if sys.platform.startswith("linux") and os.environ.get("TLSLAB_WATCH"):  # only the watchers need it
    __import__("resource")
    _resource = sys.modules.pop("resource")  # the user's project may have a module of this name


def own_cpu():
    # type: () -> float
    """Return the calling thread's CPU seconds, or 0 where they cannot be had."""
    if hasattr(time, "thread_time"):
        return float(thread_clock())
    return float(sum(_resource.getrusage(_THIS_THREAD)[:2])) if _resource else 0.0


def script_cpu():
    # type: () -> float
    """Return the CPU seconds of every thread but the calling one."""
    return float(cpu_clock()) - own_cpu()


def own_sleeps():
    # type: () -> int
    """Return how often the calling thread has slept and been woken, or 0 where that cannot be had."""
    return int(_resource.getrusage(_THIS_THREAD).ru_nvcsw) if _resource else 0


def script_sleeps():
    # type: () -> int | None
    """Return how often the other threads have gone to sleep, or None where that cannot be had."""
    return int(_resource.getrusage(_resource.RUSAGE_SELF).ru_nvcsw) - own_sleeps() if _resource else None
