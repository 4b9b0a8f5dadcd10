"""Reads whose code a stack was in, below the user's innermost frame."""

import re
from collections.abc import Sequence

from tlslab.results.model import Frame

_SCHEDULERS = re.compile(
    r"(src/)?(threading|[Qq]ueue|selectors|contextlib|concurrent|multiprocessing|asyncio|uvloop|gevent|eventlet"
    r"|trio|anyio|runpy|<frozen runpy)\b"
)
_INPUT_AND_OUTPUT = re.compile(r"sock|ssl|tls|stream|resolver|dns|greenio|subprocess", re.IGNORECASE)


def below_own(stack: Sequence[Frame]) -> Sequence[Frame]:
    """Return the frames that the user's innermost one called, or all of them if none is the user's."""
    own = [at for at, frame in enumerate(stack) if frame.owner == "script"]
    return stack[own[-1] + 1 :] if own else stack


def only_schedules(frame: Frame) -> bool:
    """Check for a frame of the code behind threads, greenlets and tasks, or of their locks and queues."""
    return bool(_SCHEDULERS.match(frame.file)) and not _INPUT_AND_OUTPUT.search(frame.file + frame.function)


def is_in_a_library(stack: Sequence[Frame]) -> bool:
    """Check that more than a scheduler lies below the user's code. The standard library counts."""
    return not all(map(only_schedules, below_own(stack)))


def is_in_a_package(stack: Sequence[Frame]) -> bool:
    return any(frame.owner == "package" for frame in below_own(stack))
