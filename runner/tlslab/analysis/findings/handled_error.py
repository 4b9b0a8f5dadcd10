"""Errors that were caught, after which the script went on."""

from collections import Counter

from tlslab.analysis import tracebacks
from tlslab.analysis.evidence import Evidence
from tlslab.analysis.failures import error_type
from tlslab.base.text import plural
from tlslab.execution.events import Error
from tlslab.results.model import Finding, Frame, own_frame

KIND = "handled-error"
RANK = 20
WATCHERS = ()

_MOST = 3


def find(evidence: Evidence) -> list[Finding]:
    errors = evidence.seen.of(Error)
    uncaught = [error for error in errors if error.source != "request"]
    failed_processes = {error.pid for error in uncaught}
    known = {error_type(error.text) for error in uncaught}
    caught = [
        error for error in errors if error.pid not in failed_processes and error_type(error.text) not in known
    ]
    counts = Counter(_place(error.text, error.stack) for error in caught)
    firsts = {_place(error.text, error.stack): error for error in reversed(caught)}
    found = [
        _finding(f"{plural(count, 'request')} raised", firsts[place].text, firsts[place].stack, count)
        for place, count in counts.most_common(_MOST)
    ]
    if not errors and not evidence.result.error:  # else the output's tracebacks are of those errors
        printed = {_place(*logged): logged for logged in tracebacks.printed(evidence.seen)}
        found = [_finding("The output shows", *logged, count=None) for logged in printed.values()][:_MOST]
    return found


def _place(text: str, stack: list[Frame]) -> tuple[str, str]:
    return error_type(text), str(own_frame(stack))


def _finding(subject: str, error: str, stack: list[Frame], count: int | None) -> Finding:
    own = own_frame(stack)
    text = f"{subject} {error_type(error)}{f' at {own}' if own else ''}, which was caught."
    return Finding(kind=KIND, text=text, stack=stack, count=count, error=error)
