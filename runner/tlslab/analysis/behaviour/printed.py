"""Parts a run's output into the program's own lines, and the warnings, tracebacks and logs around them."""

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
            r"^  \+ Exception Group Traceback .*\n(?: +[+|].*\n?)*",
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
_DISTINCT = 20
# A log in columns, as rich's, wraps a message within its own, and gives a time only when it is new.
_WRAPPED = re.compile(r" {8,}+(?!(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) )\S")
_TIME_COLUMN = re.compile(r"^\[[\d/ -]{0,11}\d\d:\d\d:\d\d\] ")
_PROGRESS_BAR = re.compile(r"\[\d\d:\d\d[^]]{0,40}(?:/s|s/\w+)|━{4}")


class Printed:
    """Reads the output of runs in which libraries logged these messages."""

    def __init__(self, logs: Iterable[LibraryLog]) -> None:
        self._messages = {parts for log in logs for parts in _messages(log)}
        longest = sorted({re.escape(max(parts, key=len)) for parts in self._messages})
        self._may_be_logged = re.compile("|".join(longest)) if longest else None

    def own_lines(self, output: str) -> list[str]:
        own, is_logged = [], False
        for line in _OTHERS.sub("", _TRACEBACK.sub("", output)).splitlines():
            is_logged = (is_logged and bool(_WRAPPED.match(line))) or self._is_logged(line)
            if line.strip() and not (is_logged or _PROGRESS_BAR.search(line)):
                own.append(_TIME_COLUMN.sub("", line))
        return own

    def _is_logged(self, line: str) -> bool:
        is_likely = self._may_be_logged and self._may_be_logged.search(line)
        return bool(is_likely) and any(_holds(line, parts) for parts in self._messages)


def _messages(log: LibraryLog) -> list[tuple[str, ...]]:
    """Return each line of the message that has enough letters, as the parts between its values."""
    lines = (_PLACEHOLDER.split(line) if log.is_format else [line] for line in log.text.splitlines())
    return [tuple(parts) for parts in lines if sum(map(str.isalpha, "".join(parts))) >= _FEWEST_LETTERS]


def _holds(line: str, parts: tuple[str, ...]) -> bool:
    """Check that the line has the parts in turn. A message of a few letters must also end the line."""
    position = 0
    for part in parts:
        if (found := line.find(part, position)) < 0:
            return False
        position = found + len(part)
    return len("".join(parts)) >= _DISTINCT or not parts[-1] or line.rstrip().endswith(parts[-1].rstrip())


def errors(output: str, logs: Iterable[LibraryLog]) -> set[str]:
    """Name each kind of error that was printed or logged. One that a finalizer raised is left out."""
    raised = (found["error"] for found in _TRACEBACK.finditer(output) if not found["ignored"])
    has_logged_one = any(log.is_error and _is_in(log, output) for log in logs)
    return {f"a traceback of {name.rpartition('.')[2]}" for name in raised} | (
        {"an error that a library logged"} if has_logged_one else set()
    )


def _is_in(log: LibraryLog, output: str) -> bool:
    return any(_holds(line, parts) for parts in _messages(log)[:1] for line in output.splitlines())
