"""Parts a run's output into the program's own lines, and the warnings, tracebacks and logs around them."""

import logging
import re
from collections.abc import Iterable

from tlslab.execution.behaviour import LibraryLog

_TRACEBACK = re.compile(
    r"^(?P<ignored>Exception ignored .*\n)?(?:Exception in thread .*\n|Process [\w:-]+:\n)?"
    r"Traceback \(most recent call last\):\n(?:  .*\n)+(?P<error>[\w.]+).*\n?"
    r"(?:(?:(?!Traceback ).*\n){0,20}?(?:During handling of t|T)he above exception.*\n)?",
    re.MULTILINE,
)
_OTHERS = re.compile(
    "|".join(
        [
            r"^  [+|] .*\n?|^ +[+|][-+ ].*\n?",  # the traceback of a group of exceptions
            r"^.*<(?:Greenlet|\w+ at 0x)\b.* failed with .*\n?",
            r"^Fatal Python error(?:.*\n?)*",
            r"^\S+\.py:\d+: [A-Z]\w+: .*\n(?:\S.*\n|\n){0,20}?  \S.*\n?",  # a warning, and the line it is of
            r"^\S+:\d+: \w*Warning: .*\n?|^\w*Warning: Enable tracemalloc.*\n?",
        ]
    ),
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-+ #0-9.]*[a-zA-Z%]")
_FEWEST_LETTERS = 4


class Printed:
    """Reads the output of runs in which libraries logged these messages."""

    def __init__(self, logs: Iterable[LibraryLog]) -> None:
        patterns = {pattern for log in logs for pattern in _patterns(log)}
        self._logged = re.compile("|".join(sorted(patterns))) if patterns else None

    def own_lines(self, output: str) -> list[str]:
        lines = _OTHERS.sub("", _TRACEBACK.sub("", output)).splitlines()
        return [line for line in lines if line.strip() and not (self._logged and self._logged.search(line))]


def _patterns(log: LibraryLog) -> list[str]:
    """Return a pattern for each line of the message that has enough words to be known by."""
    lines = (_PLACEHOLDER.split(line) if log.is_format else [line] for line in log.text.splitlines())
    known = (parts for parts in lines if sum(map(str.isalpha, "".join(parts))) >= _FEWEST_LETTERS)
    return [".*?".join(re.escape(part) for part in parts if part) for parts in known]


def errors(output: str, logs: Iterable[LibraryLog]) -> set[str]:
    """Name each kind of error that was printed or logged. One that a finalizer raised is left out."""
    raised = (found["error"] for found in _TRACEBACK.finditer(output) if not found["ignored"])
    has_logged_one = any(log.level >= logging.ERROR and _is_in(log, output) for log in logs)
    return {f"a traceback of {name.rpartition('.')[2]}" for name in raised} | (
        {"an error that a library logged"} if has_logged_one else set()
    )


def _is_in(log: LibraryLog, output: str) -> bool:
    return any(re.search(pattern, output) for pattern in _patterns(log)[:1])
