"""Reads the tracebacks in a script's output: those that it printed, and faulthandler's after a crash."""

import re
from collections.abc import Iterable

from tlslab.analysis.error_identity import error_type
from tlslab.execution.events import Start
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
_CRASHED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)()', re.MULTILINE)
_FATAL = "Fatal Python error"
_LABS_OWN = re.compile(r"/tlslab_probe/|/probe/(launch|sitecustomize)\.py$|^<frozen importlib")
_LAST_WORDS = 6
_WAYS_TO_STOP = ("KeyboardInterrupt", "SystemExit", "GeneratorExit", "GreenletExit", "CancelledError")


def printed(seen: Observation) -> list[tuple[str, list[Frame]]]:
    """Return each printed exception with its stack: of a chain the last, and none that a finalizer raised."""
    return [
        (found["error"], _frames(seen, _PRINTED_FRAME.findall(found["body"])))
        for found in _PRINTED.finditer(seen.output[: seen.stopped_at])
        if not (found["ignored"] or found["chained"] or error_type(found["error"]).endswith(_WAYS_TO_STOP))
    ]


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
