"""Names that were bound before a monkey-patch, and that a fault's stack goes through."""

import re
from collections.abc import Iterator

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.patch_authors import asking_line
from tlslab.analysis.patches import Rebind, StaleName
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.execution.events import Error
from tlslab.results.model import BROKEN, Frame

OVERFLOW_FRAMES = 8

_ASSIGNED = re.compile(r"^([\w.]+)\s*(?::[^=]+)?=[^=]|\bas (\w+)")


class StaleReference(TypedFinding):
    KIND = "stale-reference"
    RANK = 35
    WATCHERS = ("timeline",)
    QUOTES_ONLY_CODE = True

    holder: str = ""
    """The name that still holds the original."""
    name: str = ""
    """What was patched."""
    is_instance: bool = False
    """It holds an instance of the original class."""
    met_replacement: bool = False
    """A failure is at a line of the original that uses the patched name."""
    used_stack: list[Frame] = Field([], title="where it was used")
    patch_stack: list[Frame] = Field([], title="where the patch was made")

    @classmethod
    def find(cls, evidence: Evidence) -> list["StaleReference"]:
        if evidence.patching is None:
            return []
        names, rebinds = evidence.patching.of(StaleName), evidence.patching.of(Rebind)
        found: dict[str, StaleReference] = {}
        for stack, what in _fault_stacks(evidence):
            if name := _on_the_stack(names, stack, what == "failure") or _behind_recursion(names, stack):
                patch = next((each.stack for each in rebinds if each.name == name.name), [])
                found.setdefault(name.holder, _finding(name, stack, what, patch))
        return list(found.values())


def _fault_stacks(evidence: Evidence) -> Iterator[tuple[list[Frame], str]]:
    if evidence.result.verdict in BROKEN:
        yield _to_recursion(evidence.result.error_stack), "failure"
    for error in evidence.seen.of(Error):  # a worker's own error is often behind the one that is reported
        yield _to_recursion(error.stack), "failure"
    for found in Blocking.find(evidence):
        if found.waiting:
            yield found.stack, "blocked call"


def _to_recursion(stack: list[Frame]) -> list[Frame]:
    """Drop what follows the frame that repeats, since a stack overflows at an arbitrary line."""
    ends = [end for end in range(3, len(stack) + 1) if len(set(map(str, stack[end - 3 : end]))) == 1]
    return stack[: ends[-1]] if ends and len(stack) - ends[-1] < OVERFLOW_FRAMES else stack


def _is_original(frame: Frame, name: StaleName) -> bool:
    """Check for a frame in the module that defined what was replaced."""
    module_path = name.name.rpartition(".")[0].replace(".", "/")
    return frame.file.removesuffix(".py").removesuffix("/__init__") == module_path


def _on_the_stack(names: list[StaleName], stack: list[Frame], is_failure: bool) -> StaleName | None:
    """Return the name by which the innermost possible frame reached the original."""
    for depth in reversed(range(len(stack))):
        frame, called = stack[depth], stack[depth + 1 :]
        for name in names:
            if name.file != frame.file or not _is_used_at(frame, name):
                continue
            if is_failure:
                # An original may fail for reasons of its own. The patch is involved only where the
                # original's code meets its own name, which now means the replacement.
                if called and _is_original(called[-1], name) and _mentions(called[-1].code, name.attribute):
                    return name
            elif not called or _is_original(called[0], name):
                return name
    return None


def _mentions(code: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(word)}\b", code))


def _is_used_at(frame: Frame, name: StaleName) -> bool:
    """Check whether the line reads the name, or a variable that its function had made from the name."""
    for use in name.uses:
        if use.line == frame.line:
            return True
        assigned = _ASSIGNED.search(use.code)
        is_earlier = use.function == frame.function and use.line < frame.line <= use.function_end
        if is_earlier and assigned and _mentions(frame.code, assigned[1] or assigned[2]):
            return True
    return False


def _behind_recursion(names: list[StaleName], stack: list[Frame]) -> StaleName | None:
    """Return the name of a class that recursed through its patched name. Another stack may have made it."""
    if len(stack) < 3 or len({str(frame) for frame in stack[-3:]}) > 1:
        return None
    packages = {frame.file.partition("/")[0] for frame in stack}
    fitting = [
        name
        for name in names
        if _is_original(stack[-1], name)
        and _mentions(stack[-1].code, name.attribute)
        and name.file.partition("/")[0] in packages
    ]
    made = [name for name in fitting if name.is_instance] or fitting
    return made[0] if len(made) == 1 else None


def _finding(name: StaleName, used: list[Frame], what: str, patch: list[Frame]) -> StaleReference:
    original = f"an instance of the original {name.name}" if name.is_instance else f"the original {name.name}"
    holder = name.holder.removeprefix("__main__.")
    importer = f", imported from {name.stack[0]}" if len(name.stack) > 1 else ""
    by = f" by {sites.quoted(name.stack)}{importer}," if name.stack else ""
    at = f" at {line}" if (line := asking_line(patch)) else ""
    text = f"`{holder}` still holds {original}, and the {what} goes through it."
    text += f" It was bound{by} before the patch{at}."
    return StaleReference(
        text=text,
        stack=name.stack or used,
        holder=name.holder,
        name=name.name,
        is_instance=name.is_instance,
        met_replacement=what == "failure",
        used_stack=used,
        patch_stack=patch,
    )
