"""Finds the client that a run's error shows on another event loop than its own."""

from dataclasses import dataclass

from tlslab.analysis.error_identity import steady_text
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Frame, Verdict, own_frame


@dataclass(frozen=True)
class ForeignLoop:
    error: str
    used: list[Frame]
    state: str
    """That of the client's own loop."""
    thing: str
    """The client's class, or that of a part, such as a connector, that the user made on another line."""
    made: list[Frame]
    """The stack at which the user's code called that class. Empty unless just one call made such objects."""


def foreign_loop_in(run: Judgement) -> ForeignLoop | None:
    if run.verdict != Verdict.ERROR or not run.failure:
        return None
    named = run.failure.named(run.error)
    texts = set(map(steady_text, named.texts if named else [run.error]))
    for error in run.failure.errors:
        if (client := error.other_loop) and steady_text(error.text) in texts:
            made = {kind: _made_at(run, kind) for kind in (*client.parts, client.thing)}
            line = str(own_frame(made[client.thing]))
            apart = (kind for kind, stack in made.items() if stack and str(own_frame(stack)) != line)
            thing = next(apart, client.thing)
            # A task that is resumed by an error hides its outer frames, until that error has left them.
            last = [one for one in run.failure.errors if steady_text(one.text) in texts][-1]
            return ForeignLoop(error.text, last.origin or last.stack, client.state, thing, made[thing])
    return None


def _made_at(run: Judgement, kind: str) -> list[Frame]:
    """Return the stack of the only call that made such objects, if it called their class itself."""
    makers = [one for one in run.makings if any(kind in part.classes for part in one.built)]
    return makers[0].stacks[0] if len(makers) == 1 and kind in makers[0].classes and makers[0].stacks else []
