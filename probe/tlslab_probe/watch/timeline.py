"""Reports each line that rebinds a watched name, and each module that still holds the original."""

import os
import sys

from tlslab_probe import failures, frames, hooks
from tlslab_probe.events import emit, get_ident, qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import stale

WATCHED = {
    "socket": ("socket",),
    "ssl": ("SSLContext", "SSLSocket"),
    "select": ("select", "poll", "epoll"),
    "selectors": ("DefaultSelector",),
    "time": ("sleep",),
    "urllib3.util.ssl_": ("SSLContext",),
    "requests.packages.urllib3.util.ssl_": ("SSLContext",),
    "OpenSSL.SSL": ("Connection",),
}
# Only code that mentions one of these names can rebind a watched one, so no other is examined.
SUSPECT = frozenset(sum(WATCHED.values(), ("setattr", "delattr", "__dict__", "globals", "vars")))
# These modules rebind nothing that is watched, and make nine in ten of the calls of an import.
HARMLESS = frozenset(
    ["importlib._bootstrap", "importlib._bootstrap_external"]
    + ["_frozen_importlib", "_frozen_importlib_external"]
    + ["re", "re._parser", "re._compiler", "sre_parse", "sre_compile", "enum", "typing"]
)
PATCHERS = {"patch_all": "gevent/", "monkey_patch": "eventlet/"}
# Beside the sampler, the script must keep its speed. A patch comes soon after its library's import, so
# calls are then followed only for this many after each new import.
CALLS_AFTER_IMPORT = 20000

_bindings = []  # type: list[list[Any]]  # [namespace, attribute, dotted name, original, current]
_codes = {}  # type: dict[int, tuple[bool, Any]]
_imported_by = {}  # type: dict[str, list[tuple[Any, int]]]
_calls_left = [0]
_address = object.__hash__


def _watch(module):
    # type: (Any) -> None
    if any(binding[0] is module.__dict__ for binding in _bindings):
        return
    for attribute in WATCHED.get(module.__name__, ()):
        value = module.__dict__.get(attribute)
        name = "%s.%s" % (module.__name__, attribute)
        _bindings.append([module.__dict__, attribute, name, value, value])
        emit("binding", name=name, value=qualified(value))


def _assignment_line(frame, attribute):
    # type: (Any, str) -> int
    """Look back for the line of an assignment, which is noticed only at the next call or return."""
    code = frame.f_code
    for line in range(frame.f_lineno, code.co_firstlineno - 1, -1):
        source = frames.source_line(code.co_filename, line)
        if "setattr" in source or "delattr" in source or attribute + "=" in source.replace(" ", ""):
            return line
    return int(frame.f_lineno)


def _check(frame):
    # type: (Any) -> None
    """Report each name that was rebound. With no frame, no call was being followed, so no line is known."""
    for binding in _bindings:
        if binding[0].get(binding[1]) is not binding[4]:
            namespace, attribute, name, _, known = binding
            value = binding[4] = namespace.get(attribute)
            stack = []  # type: list[Any]
            if frame:
                stack = frames.positions(frame.f_back) + [(frame.f_code, _assignment_line(frame, attribute))]
                stack = frames.describe(stack)
            emit("rebind", name=name, old=qualified(known), new=qualified(value), stack=stack)


def _patcher_called(frame):
    # type: (Any) -> None
    if PATCHERS[frame.f_code.co_name] in frame.f_code.co_filename:
        options = dict(frame.f_locals, **frame.f_locals.get("on", {}))  # eventlet takes **on
        emit(
            "patcher",
            function=frame.f_code.co_name,
            switched_off=sorted(text(name) for name, value in options.items() if value is False),
            stack=frames.describe(frames.positions(frame.f_back)),
        )


def _profile(frame, event, function):
    # type: (Any, str, Any) -> None
    """Check the bindings whenever suspect code has run. This is called some 400,000 times for one import.

    Reading `f_code` and calling `id` each run the probe's audit hook, so both are avoided where they can be.
    """
    if event == "call":
        if frame.f_globals.get("__name__") not in HARMLESS and frame.f_code.co_name in PATCHERS:
            _patcher_called(frame)
        frame = frame.f_back
        if frame is None:
            return
    elif event != "return" and not (event == "c_return" and (function is setattr or function is delattr)):
        return
    if frame.f_globals.get("__name__") in HARMLESS:
        return
    code = frame.f_code
    known = _codes.get(_address(code))
    if known is None:  # the code is kept, so that its address is not used again
        known = _codes[_address(code)] = (not SUSPECT.isdisjoint(code.co_names), code)
    if known[0]:
        _check(frame)


def _profile_briefly(frame, event, function):
    # type: (Any, str, Any) -> None
    if event == "call" or (event != "c_call" and frame.f_globals.get("__name__") not in HARMLESS):
        _profile(frame, event, function)
    _calls_left[0] -= 1
    if _calls_left[0] <= 0:
        _calls_left[0] = -1
        sys.setprofile(None)


def _follow_calls():
    # type: () -> None
    if "sampler" not in os.environ.get("TLSLAB_WATCH", "").split():
        sys.setprofile(_profile)
    elif sys.getprofile() in (None, _profile_briefly):
        _calls_left[0] = CALLS_AFTER_IMPORT
        sys.setprofile(_profile_briefly)


def _importing(name):
    # type: (str) -> None
    if name not in _imported_by:
        stale.remember_script()
        _imported_by[name] = frames.own(frames.positions(sys._getframe()))
        if _calls_left[0] and get_ident() == frames.main_thread[0]:
            if _calls_left[0] < 0:
                _check(None)
            _follow_calls()


def _report_stale():
    # type: () -> None
    # One name's original may be another's patch.
    patches = set(id(b[4]) for b in _bindings if b[4] is not b[3])
    replaced = [
        b for b in _bindings[::-1] if b[3] is not None and b[4] is not b[3] and id(b[3]) not in patches
    ]
    stale.report(dict((id(b[3]), (b[0], b[2])) for b in replaced), _imported_by)
    emit("modules", names=sorted(text(name) for name, module in list(sys.modules.items()) if module))


def _finish():
    # type: () -> None
    if sys.getprofile() in (_profile, _profile_briefly):
        sys.setprofile(None)
    _calls_left[0] = 0  # or a later import would have calls followed while Python shuts down
    _check(None)
    _report_stale()


def install():
    # type: () -> Any
    __import__("time")
    for module in WATCHED:
        hooks.after_import(module, _watch)
    hooks.on_any_import.append(_importing)
    failures.before_first_request.append(_report_stale)  # in case the process never gets to exit
    _follow_calls()
    return _finish
