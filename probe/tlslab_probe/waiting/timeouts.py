"""Follows a timeout's chain of exceptions back to the wait that it ended."""

import opcode
import re

from tlslab_probe import frames
from tlslab_probe.events import emit, qualified
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.waiting import report, sleeps
from tlslab_probe.watch import heap

MAX_WAITS = 6
MAX_ERRORS = 30
MAX_CHAIN = 8
NEAR_THE_RAISE = 5  # frames, in which the timeout's length is sought

_keys = {}  # type: dict[Any, int]  # by the place of a wait, and by the last exception that came from one
_errors = set()  # type: set[Any]
_is_busy = []  # type: list[bool]


def _entries(traceback):
    # type: (Any) -> list[Any]
    found = []
    while traceback is not None:
        if frames.owner(traceback.tb_frame.f_code):
            found.append(traceback)
        traceback = traceback.tb_next
    return found


def _is_a_librarys_raise(entry):
    # type: (Any) -> bool
    code = entry.tb_frame.f_code
    instruction = bytearray(code.co_code[entry.tb_lasti : entry.tb_lasti + 1])
    return frames.owner(code) != "script" and any("RAISE" in opcode.opname[each] for each in instruction)


def _chain(error, traceback):
    # type: (Any, Any) -> list[tuple[Any, list[Any]]]
    """Return the exception and those that libraries turned into it, each with its traceback's entries."""
    found = [(error, _entries(traceback))]
    while len(found) < MAX_CHAIN and found[-1][1] and _is_a_librarys_raise(found[-1][1][-1]):
        error = getattr(error, "__cause__", None) or getattr(error, "__context__", None)
        entries = _entries(getattr(error, "__traceback__", None))
        if not entries:
            break
        found.append((error, entries))
    return found


def _stack_of(chain, callers):
    # type: (list[tuple[Any, list[Any]]], list[Any]) -> list[Any]
    """Join the tracebacks where they share a frame, which gives the stack as it was during the wait."""
    stack = [(frame, frame.f_lineno or 0) for frame in callers if frames.owner(frame.f_code)]
    for _, entries in chain:
        inner = [(entry.tb_frame, entry.tb_lineno or 0) for entry in entries]
        outer = [frame for frame, _ in stack]
        shared = [depth for depth, (frame, _) in enumerate(inner) if frame in outer]
        if shared:
            stack, inner = stack[: outer.index(inner[shared[-1]][0])], inner[shared[-1] :]
        stack += inner
    return stack


def _length(chain):
    # type: (list[tuple[Any, list[Any]]]) -> tuple[float | None, str]
    """Return the seconds that ran out, where the raising library has only one such number, and its name."""
    if type(chain[0][0]).__name__ == "Timeout" and sleeps.number(getattr(chain[0][0], "seconds", None)):
        return sleeps.number(chain[0][0].seconds), ""  # gevent's and eventlet's
    timeouts = [entries for error, entries in chain if "Cancelled" not in type(error).__name__]
    for entry in timeouts[-1][: -NEAR_THE_RAISE - 1 : -1] if timeouts else []:
        if frames.owner(entry.tb_frame.f_code) == "script":
            break
        for name, value in sorted(entry.tb_frame.f_locals.items(), key=lambda pair: pair[0]):
            if name == "timeout" and sleeps.number(value):
                return sleeps.number(value), ""
            if name.endswith("timeout") and type(value).__name__.endswith("Timeout"):
                parts = [(sleeps.number(part), field) for field, part in heap.attributes(value)]
                parts = [part for part in parts if part[0] and not re.search("^_|threshold", part[1])]
                return parts[0] if len(parts) == 1 else (None, "")
    return None, ""


def _note(error, traceback, callers):
    # type: (Any, Any, list[Any]) -> None
    chain = _chain(error, traceback)
    stack = _stack_of(chain, callers)
    positions = [(frame.f_code, line) for frame, line in stack]
    innermost = frames.identity(positions[-1:])
    place, root = (frames.identity(frames.own(positions)[-1:]), innermost), (id(chain[-1][0]), innermost)
    key = _keys.get(root) or _keys.get(place)
    if not key and len(set(_keys.values())) < MAX_WAITS:
        key = _keys[root] = _keys[place] = len(_keys) + 1
        report.at_a_timeout(key, stack)
    if key and (key, type(error)) not in _errors and len(_errors) < MAX_ERRORS:
        _errors.add((key, type(error)))
        seconds, setting = _length(chain)
        emit("timed-out", key=key, error=qualified(error.__class__), seconds=seconds, setting=setting)


def note(error, traceback, callers):
    # type: (Any, Any, list[Any]) -> None
    """Report the wait behind a timeout or a cancellation, once for each place."""
    if not _is_busy:
        _is_busy.append(True)
        try:
            _note(error, traceback, callers)
        finally:
            _is_busy.pop()
