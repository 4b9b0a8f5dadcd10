"""Reads what the probe saw of a run's errors beyond their text and stack."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from tlslab.analysis import tracebacks
from tlslab.analysis.error_identity import error_type, steady_text
from tlslab.execution.events import Error, Event, Link, Swallowed, typed
from tlslab.execution.observation import Observation
from tlslab.execution.service import EarlyError, LoggedError


class Distributions(Event):
    KIND = "distributions"
    owners: dict[str, str]


@dataclass(frozen=True)
class Failure:
    """The exceptions that led to the run's error, and what is needed to name the packages in them."""

    errors: Sequence[Error] = ()
    """The first of each kind, in the order of their reports."""
    printed: Sequence[Error] = ()
    """Those that the output shows."""
    watched: Sequence[Error] = ()
    """Those of the closely observed run before which a library swallowed another."""
    crash: tracebacks.Crash | None = None
    distributions: dict[str, str] = field(default_factory=dict)
    """By the folder or module that each installed, where the two names differ."""

    def named(self, text: str | None) -> Error | None:
        """Return the fullest report of the error that has this text."""
        for errors in (self.errors, self.printed):
            if alike := [error for error in errors if steady_text(error.text) == steady_text(text)]:
                return max(alike, key=lambda error: (len(error.chain), bool(error.other_side)))
        return None

    def leading_to(self, text: str | None) -> list[Link | Swallowed]:
        """Return the exceptions in this error's chain, and one that a library swallowed before it."""
        error = self.named(text)
        return [*error.chain, *filter(None, [self.swallowed_before(error)])] if error else []

    def behind(self, text: str | None) -> list[Error]:
        """Return the failed requests that are in this error's chain."""
        error = self.named(text)
        types = {error_type(link.text) for link in error.chain} if error else set()
        return [each for each in self.errors if each.source == "request" and error_type(each.text) in types]

    def before(self, error: Error) -> list[Error]:
        """Return the errors that were reported before this one, and are no part of it."""
        own = set(map(error_type, error.texts))
        place = next((index for index, each in enumerate(self.errors) if each is error), 0)
        # An unread future's error is reported only when the future is dropped.
        late = [each for each in self.errors[place:] if each.source == "future" and error.source == "script"]
        early = [each for each in self.errors[:place] if not isinstance(each, EarlyError)]
        return [each for each in (*early, *late) if each.stack and error_type(each.text) not in own]

    def swallowed_before(self, error: Error) -> Swallowed | None:
        texts = set(map(steady_text, error.texts))
        return next((each.swallowed for each in self.watched if steady_text(each.text) in texts), None)


def failure_in(seen: Observation, patching: Observation | None) -> Failure | None:
    """Return None for a run that shows nothing of the kind. `patching` had the timeline watcher."""
    runs = [seen, patching] if patching and patching is not seen else [seen]
    failure = Failure(
        errors=[_with_remote_chain(seen, error) for error in _distinct(_reported(seen))],
        printed=_distinct(tracebacks.printed_errors(seen)),
        watched=[error for error in _reported(patching) if error.swallowed] if patching else [],
        crash=tracebacks.crash(seen),
        distributions={
            path: name
            for run in runs
            for event in run.of(Distributions)
            for path, name in event.owners.items()
        },
    )
    return failure if any(vars(failure).values()) else None


def joined(timed: Failure | None, look: Failure | None) -> Failure | None:
    """Add what a watched run saw to the timed run's failure."""
    if not look:
        return timed
    timed = timed or Failure()
    return replace(timed, watched=look.watched, distributions=look.distributions | timed.distributions)


def _reported(seen: Observation) -> list[Error]:
    kinds = {kind.KIND: kind for kind in (Error, LoggedError, EarlyError)}
    return [
        error for raw in seen.events if raw["kind"] in kinds for error in typed(kinds[raw["kind"]], [raw])
    ]


def _distinct(errors: Iterable[Error]) -> list[Error]:
    """Keep the first of each. Of two threads that fail alike, the later may bring the details."""
    kept: dict[tuple[str, str], Error] = {}
    for error in errors:
        key = error.source, steady_text(error.text)
        first = kept.setdefault(key, error)
        if error.has_details and not first.has_details and error.stack[-1:] == first.stack[-1:]:
            kept[key] = error
    return list(kept.values())


def _with_remote_chain(seen: Observation, error: Error) -> Error:
    """Replace the text that a pool's worker sent with the chain that it shows."""
    if not error.chain or error.chain[-1].relation != "remote":
        return error
    *local, remote = error.chain
    sent = tracebacks.printed_errors(replace(seen, output=remote.text, stopped_at=None))
    if not sent:
        return error.model_copy(update={"chain": local, "origin": None})
    there = sent[-1]
    return error.model_copy(update={"chain": [*local, *there.chain], "origin": there.origin or there.stack})
