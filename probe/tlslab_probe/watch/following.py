"""Follows the main thread, and checks the bindings whenever code has run that could rebind one."""

import sys

from tlslab_probe import frames, hooks
from tlslab_probe.events import get_ident
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import bindings

# Only code that mentions one of these names can rebind a watched one, so no other is examined.
SUSPECT = frozenset(sum(bindings.WATCHED.values(), ("setattr", "delattr", "__dict__", "globals", "vars")))
# These modules rebind nothing that is watched, and make nine in ten of the calls of an import.
HARMLESS = frozenset(
    ["importlib._bootstrap", "importlib._bootstrap_external"]
    + ["_frozen_importlib", "_frozen_importlib_external"]
    + ["re", "re._parser", "re._compiler", "sre_parse", "sre_compile", "enum", "typing"]
)
TOOL, NAME = 4, "tlslab"  # one of the two ids that sys.monitoring reserves for nobody
MOST_VISITS = 500  # after these a line runs at full speed, and the check waits for another line or a return

_monitoring = getattr(sys, "monitoring", None)  # type: Any
_address = object.__hash__  # reading `f_code` and calling `id` each run the probe's audit hook


class ByCalls(object):
    """Uses the profile hook, which Python calls some 400,000 times for one import of requests."""

    def __init__(self):
        # type: () -> None
        self.steps_left = 0.0
        self.codes = {}  # type: dict[int, tuple[bool, Any]]
        self.hook = self.on_event

    def follow(self, steps):
        # type: (float) -> None
        if sys.getprofile() in (None, self.hook):
            self.steps_left = steps
            sys.setprofile(self.hook)

    def stop(self):
        # type: () -> None
        if sys.getprofile() is self.hook:
            sys.setprofile(None)

    def on_event(self, frame, event, function):
        # type: (Any, str, Any) -> None
        self.steps_left -= 1
        if self.steps_left <= 0:
            sys.setprofile(None)
        if event == "call":
            if frame.f_globals.get("__name__") not in HARMLESS and frame.f_code.co_name in bindings.PATCHERS:
                bindings.report_patcher(frame)
            frame = frame.f_back
        elif event != "return" and not (event == "c_return" and (function is setattr or function is delattr)):
            return
        if frame is None or frame.f_globals.get("__name__") in HARMLESS:
            return
        code = frame.f_code
        known = self.codes.get(_address(code))
        if known is None:  # the code is kept, so that its address is not used again
            known = self.codes[_address(code)] = (not SUSPECT.isdisjoint(code.co_names), code)
        if known[0] and bindings.have_changed():
            bindings.report_changes(frame, frame.f_lineno)


class ByLines(object):
    """Uses `sys.monitoring`, under which only suspect code is slowed. A callback's DISABLE ends its calls."""

    def __init__(self):
        # type: () -> None
        self.steps_left = 0.0
        self.codes = []  # type: list[Any]
        self.last_lines = {}  # type: dict[int, int]  # by the code's address
        self.visits = {}  # type: dict[tuple[int, int], int]
        self.steps = (_monitoring.events.LINE, _monitoring.events.PY_RETURN, _monitoring.events.PY_YIELD)
        _monitoring.use_tool_id(TOOL, NAME)
        _monitoring.register_callback(TOOL, _monitoring.events.PY_START, self.on_start)
        for event in self.steps:
            _monitoring.register_callback(TOOL, event, self.on_step)
        _monitoring.set_events(TOOL, _monitoring.events.PY_START)
        hooks.wrap(_monitoring, "use_tool_id", self.on_claim)

    def follow(self, steps):
        # type: (float) -> None
        if self.steps_left < 0:
            _monitoring.restart_events()
        self.steps_left = steps

    def stop(self):
        # type: () -> None
        if _monitoring.get_tool(TOOL) == NAME:
            _monitoring.set_events(TOOL, 0)
            for code in self.codes:
                _monitoring.set_local_events(TOOL, code, 0)
            for event in self.steps + (_monitoring.events.PY_START,):
                _monitoring.register_callback(TOOL, event, None)
            _monitoring.free_tool_id(TOOL)

    def on_claim(self, original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        """Give the id up to a script that wants it. Later patches then have no line."""
        if args[:1] == (TOOL,):
            self.stop()
            _monitoring.restart_events()  # or what was disabled here would stay so for the script
        return original(*args, **kwargs)

    def on_start(self, code, _):
        # type: (Any, int) -> Any
        is_suspect = not SUSPECT.isdisjoint(code.co_names)
        if is_suspect and sys._getframe(1).f_globals.get("__name__") not in HARMLESS:
            self.codes.append(code)
            _monitoring.set_local_events(TOOL, code, sum(self.steps))
        if code.co_name not in bindings.PATCHERS:
            return _monitoring.DISABLE
        bindings.report_patcher(sys._getframe(1))
        return None

    def on_step(self, code, line, *value):
        # type: (Any, int, *Any) -> Any
        """Check before a line, or with a `value` to return or yield. `line` is then no line's number."""
        self.steps_left -= 1
        if self.steps_left < 0:
            return _monitoring.DISABLE
        address = _address(code)
        if bindings.have_changed() and get_ident() == frames.main_thread[0]:
            frame = sys._getframe(1)
            bindings.report_changes(frame, self.last_lines.get(address) or frame.f_lineno)
        if value:
            return None
        visits = self.visits[address, line] = self.visits.get((address, line), 0) + 1
        self.last_lines[address] = line if visits < MOST_VISITS else 0  # what ran last is then unknown
        return None if visits < MOST_VISITS else _monitoring.DISABLE


def follower():
    # type: () -> ByCalls | ByLines
    return ByLines() if _monitoring and _monitoring.get_tool(TOOL) is None else ByCalls()
