"""The cause of an error: the innermost exception of its chain, and what went wrong just before."""

import re
from collections.abc import Iterator

from tlslab.analysis import service_load
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.error_sentences import ErrorSentences, short_type, swallowing
from tlslab.analysis.failure import Failure
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.parties import Parties
from tlslab.analysis.refusal_sentences import refused
from tlslab.analysis.wait_wording import cancelled_requests
from tlslab.execution.events import Error, Swallowed
from tlslab.results.model import Cause, Frame, Verdict, own_frame

RANK = 50

_ENDED = {
    "thread": "ended a thread",
    "greenlet": "ended a greenlet",
    "process": "ended a child process",
    "future": "was left unread in a future",
}


def explain(run: Judgement) -> Cause | None:
    if run.verdict not in (Verdict.ERROR, Verdict.HANG):
        return None
    failure = run.failure or Failure()
    error = _error_of(run, failure)
    if error is None:
        refusal = run.verdict == Verdict.ERROR and refused(run, [run.error or ""])
        return Cause(text=refusal) if refusal else None
    if run.verdict == Verdict.HANG and error.source not in _ENDED:
        return None
    parties = Parties(run)
    told, swallowed = ErrorSentences(parties, error), failure.swallowed_before(error)
    earlier = _earlier(run, failure, told)
    sides = [*told.sides, *_sides_of(swallowed)]
    if earlier:
        first = ErrorSentences(parties, earlier)
        sentences, stack = [*first, _order(parties, earlier, error)], first.origin or earlier.stack
        sides = first.sides
    elif swallowed:
        sentences, stack = [*swallowing(parties, swallowed), _afterwards(told)], swallowed.stack
    else:
        sentences, stack = [*_alone(run, told), *_also(failure, error)], told.origin or error.stack
    if left := error.cancelled:
        sentences.append(f"That pool still listed {cancelled_requests(left)}, which the client never closed.")
    sentences += filter(None, [parties.conflict_between(sides), _consequence(run, error, failure)])
    return Cause(text=" ".join(map(_as_sentence, sentences)), stack=stack)


def _error_of(run: Judgement, failure: Failure) -> Error | None:
    """Return the run's error. For a bare exit status, that is the traceback that ends the output."""
    error = failure.named(run.error)
    if not error and run.error and run.error_stack:
        error = Error(source=run.error_source or "", text=run.error, stack=run.error_stack)
    if not error and run.exit_status:
        error = next((each for each in failure.printed if run.output.rstrip().endswith(each.text)), None)
    return error if error and error.stack else None


def _alone(run: Judgement, told: ErrorSentences) -> Iterator[str]:
    if refusal := refused(run, told.error.texts):
        yield refusal
    elif told.is_the_users and not told.may_be_a_packages_value:
        yield "The error is in your own code."
    yield from told


def _also(failure: Failure, error: Error) -> Iterator[str]:
    """Mention a worker that had failed before, although nothing shows that this error follows from that."""
    if other := next((each for each in failure.before(error) if each.source in _ENDED), None):
        line = own_frame(other.stack) or other.stack[-1]
        yield f"Another error, {short_type(other.text)} at {line}, {_ENDED[other.source]}."


def _earlier(run: Judgement, failure: Failure, told: ErrorSentences) -> Error | None:
    """Return an error of a worker or of a request that this one may hide."""
    error = told.error
    before = failure.before(error)
    uncaught = [each for each in before if each.source in _ENDED]
    if told.is_the_users:  # it may have missed a result
        went_on = any(span.answered for span in sorted(run.server.spans, key=lambda span: span.start)[-1:])
        return (
            next(iter(uncaught or ([] if went_on else before[::-1])), None) if not error.other_side else None
        )
    is_answer = re.search(r"\b5\d\d\b", error.text)  # of a server that the script started
    return next((each for each in before[::-1] if each.pid != error.pid), None) if is_answer else None


def _order(parties: Parties, earlier: Error, error: Error) -> str:
    became = _ENDED.get(earlier.source, "was caught")
    where = " in another process" if earlier.pid != error.pid and earlier.source != "process" else ""
    line = parties.at(own_frame(error.stack) or error.stack[-1])
    return f"That error {became}{where}, and afterwards {line} failed with {short_type(error.text)}."


def _afterwards(told: ErrorSentences) -> str:
    inner, outer = short_type(told.innermost), short_type(told.error.text)
    call = f"The call at {told.own_line}" if told.own_line else "The call"
    return f"{call} then failed with {inner}" + (f", which became {outer}." if outer != inner else ".")


def _sides_of(swallowed: Swallowed | None) -> list[Frame]:
    if not swallowed:
        return []
    side = swallowed.other_side
    return [*swallowed.stack, side.place] if side and side.place else swallowed.stack


def _consequence(run: Judgement, error: Error, failure: Failure) -> str | None:
    """Say what followed the error, where the verdict's own line does not."""
    if run.error_source == service_load.SOURCE and run.load:
        complaint = service_load.complaint(run.load)
        return f"{complaint[0].upper()}{complaint[1:]}." if complaint else None
    ended = _ENDED.get(run.error_source or "")
    if ended and run.verdict == Verdict.HANG:
        return f"That error {ended}, and the script then hung."
    later = next((each for each in failure.errors if each.source == "script"), None)
    if ended and later and later.pid == error.pid and error_type(later.text) != error_type(error.text):
        return f"That error {ended}, and the script's wait then ended in {short_type(later.text)}."
    return None


def _as_sentence(text: str) -> str:
    """Begin with a capital, unless that would change the name of a package or a file."""
    return re.sub(r"^(your|generated)(?= code)", lambda found: found[0].capitalize(), text)
