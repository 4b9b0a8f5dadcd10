"""Checks the open files that a load needs against the system's limit."""

import math
import resource

from tlslab.base.errors import UsageError
from tlslab.spec.cell import Load

_LOWEST_LIMIT = 1024
_SPARE = 128
"""For a process's own files."""


def at_once(load: Load) -> int:
    """Return how many requests the load should have in flight."""
    return (load.count or 0) if load.overlap else 0


def allowed_here() -> float:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return math.inf if hard == resource.RLIM_INFINITY else hard


def wanted(load: Load) -> int:
    """Return a limit with room for each request to have files and look-ups of its own."""
    return 4 * at_once(load) + _SPARE


def is_modest(load: Load) -> bool:
    """Check whether the load fits the lowest limit that systems have, so that none need be asked."""
    return _needed(load) <= _LOWEST_LIMIT


def _each(load: Load) -> int:
    """Count the sockets of one request. A service has two."""
    return 2 if load.is_service else 1


def _needed(load: Load) -> int:
    return _each(load) * at_once(load) + _SPARE


def check(load: Load, allowed: float, in_docker: bool = False) -> None:
    """Refuse a count that would end in "Too many open files"."""
    each, needed = _each(load), _needed(load)
    if at_once(load) and needed > allowed:
        limit = "the Docker engine's default-ulimits" if in_docker else "`ulimit -Hn`"
        raise UsageError(
            f"a count of {load.count} needs {needed} open files in one process, and this system allows "
            f"{allowed}. Give --count {max(1, int(allowed - _SPARE) // each)} or less, or raise {limit}."
        )
