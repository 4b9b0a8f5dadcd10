"""Call stacks as data, outermost frame first, without the probe's or the import system's frames."""

import itertools
import os
import sys

from tlslab_probe import open_calls, pausing
from tlslab_probe.events import get_ident, loaded, text
from tlslab_probe.type_names import Any  # noqa: F401

PROBE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
STDLIB = os.path.dirname(os.__file__) + os.sep
PROGRAMS = os.path.dirname(sys.executable or PROBE)
KEPT_AT_EACH_END = 20
COROUTINE = 0x80 | 0x100 | 0x200  # of co_flags: async def, types.coroutine and async generators


def _working_folder():
    # type: () -> str
    """Return the folder in which the run began. `gunicorn --chdir` starts its workers in another."""
    try:
        return os.path.realpath(os.environ.get("TLSLAB_FOLDER") or os.getcwd())
    except OSError:  # it was removed
        return os.sep


FOLDER = _working_folder()
main_thread = [get_ident()]
_places = {}  # type: dict[str, tuple[str, str] | None]
_sources = {}  # type: dict[str, list[bytes]]
_open_calls = {}  # type: dict[str, dict[int, str]]


def place(path):
    # type: (str) -> tuple[str, str] | None
    """Return a file's owner (script, package or stdlib) and short name, or None for one to hide."""
    if path not in _places:
        _places[path] = _classify(path)
    return _places[path]


def _classify(path):
    # type: (str) -> tuple[str, str] | None
    if path.startswith((PROBE, "<frozen importlib")):
        return None
    for marker in ("/site-packages/", "/dist-packages/"):
        if marker in path:
            return "package", text(path.rsplit(marker, 1)[1])
    if path.startswith(STDLIB):
        return "stdlib", text(path[len(STDLIB) :])
    if os.path.dirname(path) == PROGRAMS:  # a package's command, such as gunicorn or pytest
        return "package", text("bin/" + os.path.basename(path))
    with pausing.doing_io():
        if not os.path.exists(path):  # frozen, generated, or compiled by Cython
            return "stdlib" if path.startswith("<frozen") else "package", text(path)
        inside = os.path.relpath(path, FOLDER)
    return "script", text(path if inside.startswith("..") else inside)


def owner(code):
    # type: (Any) -> str | None
    return (place(code.co_filename) or (None, None))[0]


def file_name(code):
    # type: (Any) -> str
    return (place(code.co_filename) or ("", ""))[1]


def source(path):
    # type: (str) -> list[bytes]
    if path not in _sources:
        try:
            with open(path, "rb") as opened:
                _sources[path] = opened.read().splitlines()
        except EnvironmentError:
            _sources[path] = []
    return _sources[path]


def source_line(path, number):
    # type: (str, int) -> str
    return text(b"".join(source(path)[number - 1 : number])).strip()[:200]


def _open_call(path, number):
    # type: (str, int) -> str
    if path not in _open_calls:
        _open_calls[path] = open_calls.by_line(b"\n".join(source(path)).decode("utf-8", "replace"))
    return _open_calls[path].get(number, "")


def positions(frame):
    # type: (Any) -> list[tuple[Any, int]]
    """Return the (code, line) of a frame and of its callers: cheap to take, and described later."""
    return [(each.f_code, each.f_lineno or 0) for each in callers(frame)]


def callers(frame):
    # type: (Any) -> list[Any]
    """Return a frame and its callers, outermost first."""
    found = []
    while frame is not None:
        found.append(frame)
        frame = frame.f_back
    return found[::-1]


class FrameCopy(object):
    """A copy of a frame's position. A frame that is kept past its return keeps its variables alive."""

    __slots__ = ("f_code", "f_lasti", "f_lineno", "frame_id")

    def __init__(self, frame):
        # type: (Any) -> None
        self.f_code, self.f_lineno, self.f_lasti = frame.f_code, frame.f_lineno, frame.f_lasti
        self.frame_id = id(frame)


def frame_id(frame):
    # type: (Any) -> int
    return frame.frame_id if isinstance(frame, FrameCopy) else id(frame)


def exact(live):
    # type: (list[Any]) -> list[Any]
    """Return the (code, line, instruction) of each frame. They serve wherever positions do."""
    return [(frame.f_code, frame.f_lineno or 0, frame.f_lasti) for frame in live]


def identity(stack):
    # type: (list[Any]) -> Any
    """Return a key for the stack. A code object's own hash reads all of its constants."""
    return tuple([(id(position[0]), position[1]) for position in stack])


def steps(traceback):
    # type: (Any) -> list[tuple[Any, int]]
    """Return the (frame, line) of each entry of a traceback."""
    found = []
    while traceback is not None:
        found.append((traceback.tb_frame, traceback.tb_lineno or 0))
        traceback = traceback.tb_next
    return found


def of_traceback(traceback):
    # type: (Any) -> list[tuple[Any, int]]
    return [(frame.f_code, line) for frame, line in steps(traceback)]


def receiver(frame):
    # type: (Any) -> Any
    """Return a method's `self`, else None."""
    code = frame.f_code
    return frame.f_locals.get("self") if code.co_argcount and code.co_varnames[0] == "self" else None


def main_greenlet():
    # type: () -> Any
    """Return this thread's root greenlet, or None if the script has not imported greenlet."""
    getcurrent = loaded("greenlet", "getcurrent")
    found = getcurrent() if getcurrent else None
    while found is not None and found.parent is not None:
        found = found.parent
    return found


def with_origin(stack):
    # type: (list[tuple[Any, int]]) -> list[tuple[Any, int]]
    """Put the waiting main code before a greenlet's or a thread's stack, which starts in a library."""
    origin = getattr(main_greenlet(), "gr_frame", None)
    if origin is None and get_ident() != main_thread[0]:
        origin = sys._current_frames().get(main_thread[0])
    return positions(origin) + stack


def visible(stack):
    # type: (list[Any]) -> list[Any]
    return [position for position in stack if place(position[0].co_filename)]


def own(stack):
    # type: (list[Any]) -> list[Any]
    """Return the positions in the user's own files."""
    return [position for position in stack if owner(position[0]) == "script"]


def _columns(code, instruction):
    # type: (Any, int) -> list[int] | None
    """Return the running expression's column, last line and last column, from Python 3.11 on."""
    if not hasattr(code, "co_positions") or instruction < 0:
        return None
    for _, last_line, column, last_column in itertools.islice(code.co_positions(), instruction // 2, None):
        return None if column is None else [column, last_line, last_column]
    return None


def _describe_one(position):
    # type: (Any) -> dict[str, Any]
    code, line = position[:2]
    described = {
        "file": file_name(code),
        "line": line,
        "function": text(code.co_name),
        "code": source_line(code.co_filename, line),
        "owner": owner(code),
    }  # type: dict[str, Any]
    if code.co_flags & COROUTINE:
        described["coroutine"] = True
    columns = len(position) > 2 and owner(code) == "script" and _columns(code, position[2])
    if columns:
        described["columns"] = columns
    within = sys.version_info < (3, 8) and owner(code) == "script" and _open_call(code.co_filename, line)
    if within:
        described["within"] = within
    return described


def describe(stack):
    # type: (list[Any]) -> list[dict[str, Any]]
    """Return a stack as data. A deep one keeps its ends, and the user's innermost frames between them."""
    stack = visible(stack)
    kept = KEPT_AT_EACH_END
    if len(stack) > 2 * kept:
        stack = stack[:kept] + own(stack[kept:-kept])[-kept // 2 :] + stack[-kept:]
    return [_describe_one(position) for position in stack]
