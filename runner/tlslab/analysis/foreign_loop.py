"""Finds the client that a run's error shows on another event loop than its own."""

from dataclasses import dataclass

from tlslab.analysis.error_identity import steady_text
from tlslab.analysis.judgement import Judgement
from tlslab.execution.events import Error, OtherLoop
from tlslab.results.model import Frame, Verdict


@dataclass(frozen=True)
class ForeignLoop:
    error: Error
    client: OtherLoop
    made: list[Frame]
    """The stack at which the user's code called its class. Empty unless just one call made such clients."""


def foreign_loop_in(run: Judgement) -> ForeignLoop | None:
    if run.verdict != Verdict.ERROR or not run.failure:
        return None
    named = run.failure.named(run.error)
    texts = set(map(steady_text, named.texts if named else [run.error]))
    for error in run.failure.errors:
        if (client := error.other_loop) and steady_text(error.text) in texts:
            makers = [one for one in run.makings if any(client.thing in part.classes for part in one.built)]
            is_known = len(makers) == 1 and client.thing in makers[0].classes and makers[0].stacks
            return ForeignLoop(error, client, makers[0].stacks[0] if is_known else [])
    return None
