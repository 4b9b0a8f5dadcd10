"""PROFILE=1: the calls that took longest, by cProfile."""

import os

from tlslab_probe import failures, frames, hooks
from tlslab_probe.events import emit, text
from tlslab_probe.type_names import Any  # noqa: F401


def _label(code):
    # type: (Any) -> str | None
    if isinstance(code, str):
        return text(code)
    place = frames.place(code.co_filename)
    return place and "%s:%d %s" % (place[1], code.co_firstlineno, text(code.co_name))


def install():
    # type: () -> Any
    profiler = __import__("_lsprof").Profiler()  # cProfile's engine, without cProfile's imports
    pid = os.getpid()
    finished = []  # type: list[bool]

    def restart():
        # type: () -> None
        profiler.disable()
        profiler.clear()  # imports are not the subject
        profiler.enable()

    def switched(*_):
        # type: (*Any) -> None
        """Restart at each switch, or cProfile's one stack charges a greenlet for the others' time."""
        if not finished:
            profiler.disable()
            profiler.enable()

    def finish():
        # type: () -> None
        finished.append(True)
        profiler.disable()
        if os.getpid() != pid:  # a fork has only a copy of its parent's figures
            return
        entries = [entry for entry in profiler.getstats() if _label(entry.code)]
        entries.sort(key=lambda entry: -entry.inlinetime)
        lines = ["%8s %9s  %s" % ("calls", "own time", "function")]
        for entry in entries[: int(os.environ["TLSLAB_PROFILE_COUNT"])]:
            lines.append("%8d %7.3f s  %s" % (entry.callcount, entry.inlinetime, _label(entry.code)))
        for line in lines:
            emit("line", section="profile", text=line)

    hooks.after_import("greenlet", lambda greenlet: greenlet.settrace(switched))
    failures.before_first_request.append(restart)
    profiler.enable()
    return finish
