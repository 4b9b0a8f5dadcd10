"""Errors that were caught, after which the script went on."""

from collections import Counter

from tlslab.analysis import service_load, tracebacks
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.injection_effects import explains
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.base.text import plural
from tlslab.execution.events import Error
from tlslab.results.model import CellResult, Frame, own_frame

_MOST = 3
_PROBES_LIMIT = 20
"""The probe reports no more caught errors than this from one process."""


class HandledError(TypedFinding):
    KIND = "handled-error"
    RANK = 20

    error: str = ""

    def adds_to_failure(self, failed: CellResult) -> bool:
        return self.stack != failed.error_stack

    @classmethod
    def find(cls, evidence: Evidence) -> list["HandledError"]:
        errors = evidence.seen.of(Error)
        if evidence.result.error_source == service_load.SOURCE:  # it failed its client, so it did not go on
            return []
        failure = evidence.result.failure
        behind = failure.behind(evidence.result.error) if failure else []
        found = _from_requests(errors, {error_type(error.text) for error in behind})
        # After any other error, the output's tracebacks may be of that one.
        if evidence.result.error is None or evidence.result.error_source == "request":
            found += _from_output(evidence, known={_short_name(error.text) for error in errors})
        return found[:_MOST]


def _from_requests(errors: list[Error], behind: set[str]) -> list[HandledError]:
    """Return the errors that are no part of an uncaught one. `behind` has types from the run's own chain."""
    ends = [error for error in errors if error.source != "request"]
    uncaught = {error_type(text) for error in ends for text in error.texts}
    uncaught |= behind if ends else set()
    caught = [error for error in errors if error_type(error.text) not in uncaught]
    is_cut_short = _PROBES_LIMIT in Counter(e.pid for e in errors if e.source == "request").values()
    firsts = {_place(error.text, error.stack): error for error in reversed(caught)}
    found = []
    for place, count in Counter(_place(error.text, error.stack) for error in caught).most_common():
        error = firsts[place]
        requests = f"{'At least ' if is_cut_short else ''}{plural(count, 'request')}"
        named = _named(error.text, error.stack)
        # Beside an uncaught error, this one may not have been caught, but replaced on its way up.
        raised = f"also raised {named}" if uncaught else f"raised {named}, which was caught"
        text = f"{requests} {raised}."
        found.append(HandledError(text=text, stack=error.stack, count=count, error=error.text))
    return found


def _from_output(evidence: Evidence, known: set[str]) -> list[HandledError]:
    printed = {_place(*logged): logged for logged in tracebacks.printed(evidence.seen)}
    return [
        HandledError(
            text=f"The output shows a traceback of {_named(error, stack)}, which did not end the script.",
            stack=stack,
            error=error,
        )
        for error, stack in printed.values()
        if _short_name(error) not in known and not explains(evidence.cell, evidence.seen, [error])
    ]


def _short_name(error: str) -> str:
    return error_type(error).rpartition(".")[2]


def _place(error: str, stack: list[Frame]) -> tuple[str, str]:
    return error_type(error), str(own_frame(stack))


def _named(error: str, stack: list[Frame]) -> str:
    own = own_frame(stack)
    return f"{error_type(error)}{f' at {own}' if own else ''}"
