"""Reports which lines of the user's files ran. Its hooks also pass on the exceptions that libraries catch.

A process's last event says whether its report is complete. It is not if the process was killed, or if the
lines could not be followed to the end.
"""

import os
import sys

from tlslab_probe import frames, hooks
from tlslab_probe.events import emit, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import schedulers, swallowed

TOOL, NAME = 3, "tlslab lines"  # the other id that sys.monitoring reserves for nobody
MOST_LINES = 1000000  # traced, after which the script gets its speed back
MOST_CALLS = 3000000  # the same for calls, in any code. These add a few seconds
MOST_LIBRARY_STEPS = 300000  # traced for exceptions, after which libraries get their speed back
LONGEST_TURN = 20000  # in calls and lines, some 10 ms: far less than the sampler makes a finding of
ROOM = 200  # below the recursion limit. Nearer, the script's RecursionError would be raised in the tracer
ROOM_EVERY = 16  # calls

_monitoring = getattr(sys, "monitoring", None)  # type: Any


class Report(object):
    def __init__(self):
        # type: () -> None
        self.seen = set()  # type: set[tuple[str, int]]
        self.unsent = []  # type: list[tuple[str, int]]
        self.pid = os.getpid()
        self.is_lost = self.is_over = False

    def add(self, path, line):
        # type: (str, int) -> None
        if (path, line) in self.seen or self.is_lost:
            return
        self.seen.add((path, line))
        self.unsent.append((path, line))
        # A pool ends its workers with a signal, so they keep nothing back.
        may_be_worker = os.getpid() != self.pid or "__mp_main__" in sys.modules
        if may_be_worker or self.is_over:
            self.send(True)
        elif len(self.seen) == 1:
            self.send(False)

    def send(self, is_complete):
        # type: (bool) -> None
        unsent, self.unsent = self.unsent, []
        lines = {}  # type: dict[str, list[int]]
        for path, line in unsent:
            lines.setdefault((frames.place(path) or ("", ""))[1], []).append(line)
        emit("ran", lines=lines, is_complete=is_complete)

    def lose(self):
        # type: () -> None
        if not self.is_lost:
            self.is_lost, self.unsent = True, []
            self.send(False)

    def finish(self):
        # type: () -> None
        self.is_over = True
        if self.seen and not self.is_lost:
            self.send(True)


class Monitor(object):
    """Uses `sys.monitoring`, under which each line costs one call in all."""

    def __init__(self, report, on_exception):
        # type: (Report, Any) -> None
        self.report, self.on_exception = report, on_exception
        self.codes = []  # type: list[Any]
        _monitoring.use_tool_id(TOOL, NAME)
        _monitoring.register_callback(TOOL, _monitoring.events.PY_START, self.on_start)
        _monitoring.register_callback(TOOL, _monitoring.events.LINE, self.on_line)
        _monitoring.register_callback(TOOL, _monitoring.events.EXCEPTION_HANDLED, self.on_handled)
        _monitoring.set_events(TOOL, _monitoring.events.PY_START | _monitoring.events.EXCEPTION_HANDLED)
        hooks.wrap(_monitoring, "use_tool_id", self.on_claim)

    def on_start(self, code, _):
        # type: (Any, int) -> Any
        if frames.owner(code) == "script":
            self.codes.append(code)
            _monitoring.set_local_events(TOOL, code, _monitoring.events.LINE)
        return _monitoring.DISABLE

    def on_line(self, code, line):
        # type: (Any, int) -> Any
        self.report.add(code.co_filename, line)
        return _monitoring.DISABLE

    def on_handled(self, code, _, error):
        # type: (Any, int, BaseException) -> None
        self.on_exception(error, error.__traceback__)

    def on_claim(self, original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        """Give the id up to a script that wants it."""
        if args[:1] == (TOOL,):
            self.report.lose()
            self.stop()
            _monitoring.restart_events()
        return original(*args, **kwargs)

    def stop(self):
        # type: () -> None
        if _monitoring.get_tool(TOOL) == NAME:
            _monitoring.set_events(TOOL, 0)
            for code in self.codes:
                _monitoring.set_local_events(TOOL, code, 0)
            for event in ("PY_START", "LINE", "EXCEPTION_HANDLED"):
                _monitoring.register_callback(TOOL, getattr(_monitoring.events, event), None)
            _monitoring.free_tool_id(TOOL)


class Tracer(object):
    """Uses the trace hook, which slows all code. It gives up before that could make a finding."""

    def __init__(self, report, on_exception, is_sampled):
        # type: (Report, Any, bool) -> None
        self.report, self.on_exception, self.is_sampled = report, on_exception, is_sampled
        self.libraries = {}  # type: dict[str, dict[int, bool]]  # whether the code at each line may swallow
        self.traced = {}  # type: dict[int, Any]  # the frames that are running, or parked in a greenlet
        self.calls = self.lines = self.library_steps = self.steps_in_turn = 0
        self.nested = ()  # type: Any
        for _ in range(ROOM):
            self.nested = (self.nested,)
        self.hook, self.line_hook, self.library_hook = self.on_call, self.on_line, self.on_library_step
        self.threading = []  # type: list[Any]  # eventlet imports a second copy
        untraced = _seconds_per_call()
        sys.settrace(self.hook)
        self.cost = 2 * max(0.0, _seconds_per_call() - untraced)  # the calls of requests cost twice as much
        hooks.after_import("threading", self.follow_threads)

    def follow_threads(self, threading):
        # type: (Any) -> None
        self.threading.append(threading)
        threading.settrace(self.hook)

    def on_call(self, frame, event, _):
        # type: (Any, str, Any) -> Any
        self.calls += 1
        if not self.calls % ROOM_EVERY:
            self.steps_in_turn += ROOM_EVERY
            self.check_room()
            if self.steps_in_turn > LONGEST_TURN or self.calls > MOST_CALLS:
                self.check_cost(frame)
        path = frame.f_globals.get("__file__")  # reading `f_code` would run the probe's audit hook
        if path in self.libraries:
            may_swallow = self.libraries[path].get(frame.f_lineno)
            return None if may_swallow is False else self.enter_library(frame, self.libraries[path])
        code = frame.f_code
        if frames.owner(code) != "script":
            if path and (frames.place(path) or ("", ""))[0] != "script":
                return self.enter_library(frame, self.libraries.setdefault(path, {}))
            return None
        if code.co_flags & frames.COROUTINE:
            self.steps_in_turn = 0
        if "start_new_thread" in code.co_names:  # such a thread is not traced
            self.report.lose()
        if self.report.is_lost or self.report.is_over:
            self.leave_thread()
            return None
        self.traced[id(frame)] = frame
        return self.line_hook

    def on_line(self, frame, event, _):
        # type: (Any, str, Any) -> None
        """Note a line. Returning nothing leaves the frame's hook as it is."""
        if event == "line":
            self.report.add(frame.f_code.co_filename, frame.f_lineno)
            self.lines += 1
            self.steps_in_turn += 1
            if self.steps_in_turn > LONGEST_TURN:
                self.check_cost(frame)
        elif event == "return":  # or a yield
            self.release(id(frame))

    def enter_library(self, frame, known):
        # type: (Any, dict[int, bool]) -> Any
        """Return the hook for a library's frame, if it may swallow an exception."""
        if frame.f_lineno not in known:
            known[frame.f_lineno] = swallowed.may_swallow(frame.f_code)
        if not known[frame.f_lineno] or self.library_steps > MOST_LIBRARY_STEPS or self.report.is_over:
            return None
        if hasattr(frame, "f_trace_lines"):  # from Python 3.7
            frame.f_trace_lines = False
        self.traced[id(frame)] = frame
        return self.library_hook

    def on_library_step(self, frame, event, raised):
        # type: (Any, str, Any) -> None
        self.library_steps += 1
        if event == "exception":
            self.on_exception(_instance(*raised[:2]), raised[2])
        elif event == "return" or self.library_steps > MOST_LIBRARY_STEPS:
            self.release(id(frame))

    def release(self, key):
        # type: (int) -> None
        """Stop tracing a frame. Before Python 3.10, one that keeps its hook stays at its last line."""
        frame = self.traced.pop(key, None)
        if frame is not None:
            del frame.f_trace
            if hasattr(frame, "f_trace_lines"):
                frame.f_trace_lines = True

    def check_room(self):
        # type: () -> None
        try:
            isinstance(None, self.nested)  # which recurses, in C
        except RuntimeError:
            self.report.lose()
            self.leave_thread()

    def check_cost(self, frame):
        # type: (Any) -> None
        self.steps_in_turn = 0
        is_spent = self.lines > MOST_LINES or self.calls > MOST_CALLS
        if is_spent or (self.is_sampled and schedulers.running and _holds_a_loop(frame)):
            self.report.lose()
        if self.report.is_lost:
            self.leave_thread()

    def leave_thread(self):
        # type: () -> None
        if sys.gettrace() is self.hook:
            sys.settrace(None)
        for key in list(self.traced):
            self.release(key)

    def stop(self):
        # type: () -> None
        if sys.gettrace() is not self.hook:  # replaced by coverage or a debugger, or removed by an error
            self.report.lose()
        self.leave_thread()
        if self.is_sampled and os.getpid() == self.report.pid:
            emit("traced", cpu_seconds=self.cost * (self.calls + self.lines + self.library_steps))
        for threading in self.threading:
            if getattr(threading, "_trace_hook", None) is self.hook:
                threading.settrace(None)


def _instance(kind, value):
    # type: (Any, Any) -> Any
    """Return the exception. Python 2 gives only the message of one that C code has just raised."""
    return kind(value) if type(value) is str and kind in (TypeError, AttributeError, NameError) else value


def _seconds_per_call():
    # type: () -> float
    """Time a small function. The least of several tries is not stretched by a busy machine."""
    tries = []
    for _ in range(5):
        began = wall_clock()
        for _ in range(100):
            frames.file_name(_CODE)
        tries.append((wall_clock() - began) / 200)  # it makes a call of its own
    return float(min(tries))


_CODE = _seconds_per_call.__code__


def _holds_a_loop(frame):
    # type: (Any) -> bool
    """Check that the user's code runs on a scheduler's thread, and not for an import."""
    live = frames.callers(frame)
    if any(each.f_code.co_filename.startswith("<frozen importlib") for each in live):
        return False
    bases = [getattr(scheduler, "base", None) for scheduler in schedulers.running]
    inside = next((live[index:] for index, each in enumerate(live) if each in bases), None)
    if inside is None:
        inside = live if schedulers.hub_of_this_thread() else []
    return any(frames.owner(each.f_code) == "script" for each in inside)


def install():
    # type: () -> Any
    report, on_exception = Report(), swallowed.install()
    if _monitoring and _monitoring.get_tool(TOOL) is None:
        follower = Monitor(report, on_exception)  # type: Monitor | Tracer
    elif sys.gettrace() is None:
        follower = Tracer(report, on_exception, "sampler" in os.environ.get("TLSLAB_WATCH", "").split())
    else:
        report.lose()
        return report.finish

    def finish():
        # type: () -> None
        follower.stop()
        report.finish()

    return finish
