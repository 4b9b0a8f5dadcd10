"""Tells threads, tasks and greenlets that stay from a backlog of work, which ends by itself."""

import re
import weakref

from tlslab_probe import frames
from tlslab_probe.events import emit, running_loop
from tlslab_probe.leaks import origins, syntax
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.waiting import kinds, lines, sleeps
from tlslab_probe.watch import background, units  # noqa: F401

MOST_FOLLOWED = 50
_TIMES_A_BLOCK = re.compile(r"with [\w.]*(timeout(_at)?|move_on_after|fail_after)\((?!None)", re.I)
_TIMES_A_CALL = re.compile(r"\.(acquire|get|join|wait)\(.*\btimeout=(?!None)|\.wait\((?!None)[\w.]+\)")


def _is_a_primitive(frame):
    # type: (Any) -> bool
    return bool(kinds.PRIMITIVES.match(frames.file_name(frame.f_code)))


def _ending(stack):
    # type: (list[Any]) -> str
    """Return "timeout" or "loop", for whichever of them is the outermost around a wait, or else ""."""
    for frame, line in stack:
        path = frame.f_code.co_filename
        if _is_a_primitive(frame):
            if sleeps.number(frame.f_locals.get("timeout")):
                return "timeout"
            continue
        for outer in syntax.around_line(path, line):
            if syntax.kind_of(outer) in syntax.LOOPS:
                return "loop"
            is_a_block = syntax.kind_of(outer) in ("With", "AsyncWith")
            if is_a_block and _TIMES_A_BLOCK.search(frames.source_line(path, outer.lineno)):
                return "timeout"
    is_in_c = stack and not _is_a_primitive(stack[-1][0])
    return "timeout" if is_in_c and _TIMES_A_CALL.search(lines.running(*stack[-1])) else ""


def wait_of(unit):
    # type: (units.Unit) -> dict[str, Any]
    """Return the kind of a unit's wait, its seconds if it is a sleep or a timer, and whether it repeats."""
    stack = [(frame, frame.f_lineno) for frame in unit.live]
    wait = kinds.of(stack)
    timers = [frames.receiver(frame) for frame, _ in stack if frame.f_code.co_name == "run"]
    intervals = [sleeps.number(one.interval) for one in timers if type(one).__name__ in ("Timer", "_Timer")]
    own = [
        (frame.f_code.co_filename, line) for frame, line in stack if frames.owner(frame.f_code) == "script"
    ]
    ending = _ending(stack)
    return {
        "has_a_timeout": ending == "timeout",
        "is_once": ending != "loop",
        "kind": wait.kind,
        "seconds": intervals[0] if intervals else wait.figures.get("seconds"),
        "is_in_a_loop": any(syntax.is_in_a_loop(*place) for place in own),
    }


class Survivors(object):
    """Follows some units of one kind to the end of the process. A task that is cancelled has not ended."""

    def __init__(self, suspects):
        # type: (list[units.Unit]) -> None
        self.kind, self.ended = suspects[0].kind, 0
        self.followed = []  # type: list[tuple[Any, Any]]
        for unit in suspects[:: 1 + len(suspects) // MOST_FOLLOWED]:
            thing = origins.object_of(unit)
            self.followed.append(
                (unit.thing if self.kind == "thread" else None, thing and weakref.ref(thing))
            )
            if self.kind == "task" and getattr(thing, "_loop", thing) is running_loop():
                thing.add_done_callback(self._task_is_done)

    def _task_is_done(self, task):
        # type: (Any) -> None
        self.ended += not task.cancelled()

    def _has_ended(self, ident, reference):
        # type: (Any, Any) -> bool
        thing = reference and reference()
        if self.kind == "greenlet":
            return thing is None or bool(thing.dead)
        if self.kind == "thread":
            return ident not in background.top_frames() or bool(
                reference and not (thing and thing.is_alive())
            )
        return False

    def report(self):
        # type: () -> None
        ended = self.ended + len([one for one in self.followed if self._has_ended(*one)])
        emit("survivors", resource=self.kind, share=1 - float(ended) / len(self.followed))
