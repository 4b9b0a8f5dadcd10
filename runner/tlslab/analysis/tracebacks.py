"""Reads the tracebacks in a script's output: those that it printed, and faulthandler's after a crash."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tlslab.analysis.error_identity import error_type
from tlslab.execution.events import Error, Link, Start
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame

_PRINTED = re.compile(
    r"(?P<ignored>^Exception ignored .*\n)?Traceback \(most recent call last\):\n(?P<body>(?:  .*\n)+)"
    r"(?P<error>[\w.]+(?::.*)?)$"
    r"(?P<chained>(?:\n(?!Traceback ).*){0,20}?\n(?:During handling of t|T)he above exception)?",
    re.MULTILINE,
)
_PRINTED_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)(?:\n    (.*))?', re.MULTILINE)
_CRASHED_THREAD = re.compile(r"^Current thread 0x.*\n((?:  .*\n?)+)", re.MULTILINE)
_OTHER_THREAD = re.compile(r"^Thread 0x.*\n(  .*)", re.MULTILINE)
_BINARY = re.compile(r'^  Binary file "(.*/(?:site|dist)-packages/.*)"', re.MULTILINE)
_CRASHED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)()', re.MULTILINE)
_FATAL = "Fatal Python error"
_LABS_OWN = re.compile(r"/tlslab_probe/|/probe/(launch|sitecustomize)\.py$|^<frozen importlib")
_MAY_BE_ROUTINE = re.compile(
    r"(Key|Index|Type|Attribute|Value|Import|NotFound|BlockingIO)Error$|Want|Empty|Stop"
)
"""Working code catches these, and a printed chain does not say whether it did so on purpose."""
_LAST_WORDS = 6
_WAYS_TO_STOP = ("KeyboardInterrupt", "SystemExit", "GeneratorExit", "GreenletExit", "CancelledError")


@dataclass(frozen=True)
class Crash:
    """What faulthandler's report shows beside the stack of the thread that took the signal."""

    is_loading: bool = False
    """That thread was inside the import of a C extension."""
    extensions: Sequence[Frame] = ()
    """The packages' binaries on the C stack, the innermost first. Python prints that from 3.14 on."""
    other_threads: Sequence[Frame] = ()
    """The innermost frame of each."""


def printed_errors(seen: Observation) -> list[Error]:
    """Return each printed exception with its chain, and none that a finalizer raised."""
    errors = []
    inner: list[Link] = []
    for found in _PRINTED.finditer(seen.output[: seen.stopped_at]):
        text, stack = found["error"], _frames(seen, _PRINTED_FRAME.findall(found["body"]))
        is_a_stop = error_type(text).endswith(_WAYS_TO_STOP)
        if found["chained"]:
            relation = "context" if "During handling" in found["chained"] else "cause"
            is_routine = is_a_stop or (relation == "context" and _MAY_BE_ROUTINE.search(error_type(text)))
            inner = [] if is_routine else [Link(relation=relation, text=text, stack=stack), *inner]
            continue
        if not (found["ignored"] or is_a_stop):
            origin = inner[-1].stack if inner else None
            errors.append(Error(source="output", text=text, stack=stack, chain=inner, origin=origin))
        inner = []
    return errors


def printed(seen: Observation) -> list[tuple[str, list[Frame]]]:
    """Return the text and the stack of each printed exception: of a chain, the last."""
    return [(error.text, error.stack) for error in printed_errors(seen)]


def crash(seen: Observation) -> Crash | None:
    _, fatal, report = seen.output.rpartition(_FATAL)
    bodies = _CRASHED_THREAD.findall(report) if fatal else []
    if not bodies:
        return None
    tops = [frame for line in _OTHER_THREAD.findall(report) for frame in _CRASHED_FRAME.findall(line)]
    return Crash(
        is_loading=bodies[0].startswith('  File "<frozen importlib'),
        extensions=_frames(seen, [(path, "0", "", "") for path in _BINARY.findall(report)]),
        other_threads=_frames(seen, tops),
    )


def crashed_thread(seen: Observation) -> list[Frame]:
    """Return the stack of the thread that took the signal. Python 2 prints none."""
    bodies = _CRASHED_THREAD.findall(seen.output)
    return _frames(seen, reversed(_CRASHED_FRAME.findall(bodies[-1]))) if bodies else []


def last_words(seen: Observation) -> list[str]:
    """Return the last lines before faulthandler's report, where a C library says why it aborts."""
    before, fatal, rest = seen.output.rpartition(_FATAL)
    said = before + fatal + rest.partition("\n")[0] if fatal else seen.output
    return [line[:300] for line in said.splitlines() if line.strip()][-_LAST_WORDS:]


def _frames(seen: Observation, found: Iterable[tuple[str, str, str, str]]) -> list[Frame]:
    start = seen.first(Start)
    frames = []
    for path, line, function, code in found:
        if not _LABS_OWN.search(path):
            owner, name = _owner(path, start.folder if start else "")
            frames.append(Frame(file=name, line=int(line), function=function, code=code, owner=owner))
    return frames


def _owner(path: str, folder: str) -> tuple[str, str]:
    if package := re.match(r".*/(?:site|dist)-packages/(.*)", path):
        return "package", package[1]
    if stdlib := re.match(r".*/lib(?:64)?/python\d\.\d+t?/(.*)|(<frozen .*)", path):
        return "stdlib", stdlib[1] or stdlib[2]
    return "script" if path.startswith(("/", "./")) else "package", path.removeprefix(f"{folder}/")
