"""Pauses the script's threads, by keeping the GIL.

Python has one interval after which the GIL changes hands, for all threads. If the script got the GIL while
that interval is long, it would compute unobserved for as long. So the interval is the usual one during I/O.
On Python 3 it also stays so if the script may be waiting for the GIL, since that wait has the old timeout.
"""

import itertools
import sys

from tlslab_probe.cpu import own_cpu, script_sleeps
from tlslab_probe.events import get_ident, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401

LONGEST_PAUSE = 2.0  # of the script, after which Python takes the GIL back for it

_python2 = sys if sys.version_info[0] == 2 else None  # type: Any
_NEVER = 2**31 - 1  # as Python 2's check interval


class _State(object):
    keeper = None  # type: int | None  # the thread for which the interval is long
    usual_interval = None  # type: Any
    script_sleeps = None  # type: int | None
    paused_seconds = paused_cpu = 0.0


def note_script_sleeps():
    # type: () -> None
    """Call this before giving up the GIL. A thread that then waits for it adds to the count."""
    _State.script_sleeps = script_sleeps()


def _nobody_waits():
    # type: () -> bool
    return _State.script_sleeps is not None and script_sleeps() == _State.script_sleeps


def _keep_gil():
    # type: () -> None
    if _python2:
        usual = _python2.getcheckinterval()
        _python2.setcheckinterval(_NEVER)
        _State.keeper, _State.usual_interval = get_ident(), usual
        if sys.version_info < (2, 7):
            for _ in itertools.repeat(None, usual):
                pass  # 2.6 starts the new interval only after the old one
    elif _nobody_waits():
        _State.keeper, _State.usual_interval = get_ident(), sys.getswitchinterval()
        sys.setswitchinterval(LONGEST_PAUSE)
        if not _nobody_waits():  # one has just begun to
            _share_gil()


def _share_gil():
    # type: () -> None
    if _State.keeper != get_ident():
        return
    _State.keeper = None
    if _python2:
        _python2.setcheckinterval(_State.usual_interval)
    elif sys.getswitchinterval() == LONGEST_PAUSE:  # or the script has set its own
        sys.setswitchinterval(_State.usual_interval + 1e-7)  # it is rounded down to microseconds


class alone(object):
    """Keeps the GIL for a short block. Python 3 does that by itself, for a few milliseconds."""

    is_needed = bool(_python2)

    def __enter__(self):
        # type: () -> None
        self.is_outermost = self.is_needed and _State.keeper is None
        if self.is_outermost:
            _keep_gil()

    def __exit__(self, *_):
        # type: (*Any) -> None
        if self.is_outermost:
            _share_gil()


class script_paused(alone):
    """Keeps the GIL for a long block, such as a search of the heap.

    No wait of the script's can then begin and end unsampled, however starved this thread is.
    """

    is_needed = True

    def __enter__(self):
        # type: () -> None
        self.wall, self.cpu = wall_clock(), own_cpu()
        alone.__enter__(self)

    def __exit__(self, *_):
        # type: (*Any) -> None
        alone.__exit__(self)
        _State.paused_seconds += wall_clock() - self.wall
        _State.paused_cpu += own_cpu() - self.cpu


class doing_io(object):
    """Interrupts the calling thread's pause, if it has one, for a block that gives up the GIL."""

    def __enter__(self):
        # type: () -> None
        self.was_paused = _State.keeper == get_ident()
        if self.was_paused:
            _share_gil()
            note_script_sleeps()

    def __exit__(self, *_):
        # type: (*Any) -> None
        if self.was_paused:
            _keep_gil()


def paused_seconds():
    # type: () -> float
    return _State.paused_seconds


def paused_cpu():
    # type: () -> float
    """Return the CPU seconds that the probe has used in its pauses."""
    return _State.paused_cpu
