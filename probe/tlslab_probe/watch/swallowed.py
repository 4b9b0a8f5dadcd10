"""Notes the exceptions that libraries catch, and tells which of them belongs to a later failure.

Most are routine. One counts only if a handler for any exception caught it, if it came from a call's
signature or from another package, and if that happened inside the library call that then failed. One that
a successful request also had never counts. Frames are known by their addresses, so that none is kept
alive, and those tell threads, greenlets and tasks apart.
"""

import re
import sys

from tlslab_probe import chains, failures, frames, handlers, other_side
from tlslab_probe.events import qualified, text
from tlslab_probe.type_names import Any  # noqa: F401

MOST_KEPT = 500
MOST_KINDS = 200
_BUGS = (TypeError, AttributeError, NameError)
# Bytecode of every bare `except`: POP_TOP three times, or on Python 3.11 PUSH_EXC_INFO and POP_TOP.
_BARE_EXCEPTS = [((3, 6), b"\1\1\1"), ((3, 11), b"\1\0\1\0\1"), ((3, 12), b"\x23\0\1")]
_BARE_EXCEPT = next((code for before, code in _BARE_EXCEPTS if sys.version_info < before), b"")


def may_swallow(code):
    # type: (Any) -> bool
    """Check whether a library's function may have a handler for any exception. Only such are traced."""
    is_function = code.co_name != "<module>"
    is_broad = not handlers.BROAD.isdisjoint(code.co_names) or _BARE_EXCEPT in code.co_code
    return is_function and is_broad and frames.owner(code) == "package"


def _package(file):
    # type: (str) -> str
    return file.partition("/")[0]


def _address(frame):
    # type: (Any) -> tuple[int, int]
    return id(frame), id(frame.f_code)


class Kind(object):
    """One class of exception, raised at one line and caught at another."""

    def __init__(self, error, path):
        # type: (Any, list[tuple[Any, int]]) -> None
        self.is_bug = isinstance(error, _BUGS)
        side = other_side.of(error, *path[-1])
        files = [
            frames.file_name(frame.f_code) for frame, _ in path if frames.owner(frame.f_code) != "stdlib"
        ]
        files += [side["place"]["file"]] if side and side.get("place") else []
        is_of_signature = isinstance(error, TypeError) and bool(re.match(other_side.SIGNATURE, text(error)))
        self.is_routine = not (is_of_signature or len(set(map(_package, files))) > 1)
        # The message of any other may quote data that the script never shows.
        summary = chains.summary(type(error), error) if self.is_bug else qualified(type(error))
        self.event = {"text": summary, "stack": chains.described(path), "other_side": side}


class Swallowed(object):
    def __init__(self):
        # type: () -> None
        self.sites = {}  # type: dict[Any, tuple[bool, Any]]
        self.kinds = {}  # type: dict[Any, Kind]
        self.caught = []  # type: list[tuple[Kind, list[tuple[int, int]]]]

    def on_exception(self, error, traceback):
        # type: (Any, Any) -> None
        """Note an exception that has reached the first frame of its traceback."""
        try:
            is_notable = isinstance(error, Exception) and not chains.is_signal(error)
            if is_notable and self._is_swallowed_at(traceback, type(error)):
                self._note(error, traceback)
        except Exception:
            pass  # near the recursion limit, or as Python shuts down

    def _is_swallowed_at(self, traceback, kind):
        # type: (Any, Any) -> bool
        code = traceback.tb_frame.f_code
        key = id(code), traceback.tb_lineno, id(kind)
        if key not in self.sites:  # the code is kept, so that its address is not used again
            handler = handlers.catching(code, traceback.tb_lineno, kind) if may_swallow(code) else None
            self.sites[key] = bool(handler and handler.is_broad and not handler.may_reraise), code
        return self.sites[key][0]

    def _note(self, error, traceback):
        # type: (Any, Any) -> None
        path = chains.visible(frames.steps(traceback))
        key = id(type(error)), frames.identity([(frame.f_code, line) for frame, line in (path[0], path[-1])])
        if key not in self.kinds and len(self.kinds) < MOST_KINDS:
            self.kinds[key] = Kind(error, path)
        kind = self.kinds.get(key)
        if kind and not kind.is_routine:
            self.caught.append((kind, _library_call(traceback.tb_frame)))
            del self.caught[:-MOST_KEPT]

    def request_began(self, frame):
        # type: (Any) -> None
        """Forget what was caught under an earlier frame at this address."""
        address = _address(frame)
        for each in [each for each in self.caught if address in each[1]]:
            del each[1][:]

    def request_succeeded(self, frame):
        # type: (Any) -> None
        address = _address(frame)
        for kind, call in list(self.caught):
            if address in call:
                kind.is_routine = True

    def before(self, path, errors):
        # type: (list[tuple[Any, int]], list[Any]) -> dict[str, Any] | None
        """Describe the last one that was caught in the call that failed with this chain of errors."""
        paths = [path] + [frames.steps(getattr(error, "__traceback__", None)) for error in errors]
        failed = set(address for each in paths for address in _below_the_user(each))
        shown = set(qualified(type(error)) for error in errors)
        for kind, call in self.caught[::-1]:
            # A bug counts anywhere under the failed call, and another only if its catcher failed.
            is_related = failed.intersection(call if kind.is_bug else call[:1])
            if is_related and not kind.is_routine and str(kind.event["text"]).partition(":")[0] not in shown:
                return kind.event
        return None


def _below_the_user(path):
    # type: (list[tuple[Any, int]]) -> list[tuple[int, int]]
    own = [index for index, (frame, _) in enumerate(path) if frames.owner(frame.f_code) == "script"]
    return [_address(frame) for frame, _ in path[own[-1] + 1 if own else 0 :]]


def _library_call(frame):
    # type: (Any) -> list[tuple[int, int]]
    """Return the addresses of a frame and of its callers, as far as the user's code or an import."""
    found = []
    while frame is not None and frames.owner(frame.f_code) != "script" and frame.f_code.co_name != "<module>":
        if frames.owner(frame.f_code) != "stdlib":  # an event loop's frames are above every task
            found.append(_address(frame))
        if _begins_a_task(frame):
            break
        frame = frame.f_back
    return found


def _begins_a_task(frame):
    # type: (Any) -> bool
    caller = frame.f_back
    resumable = frames.COROUTINE | 0x20  # or a generator, which __await__ may be
    return bool(
        frame.f_code.co_flags & frames.COROUTINE and caller and not caller.f_code.co_flags & resumable
    )


def install():
    # type: () -> Any
    """Return the function to which a hook passes each exception that reaches a library's frame."""
    failures.swallowed = Swallowed()
    return failures.swallowed.on_exception
