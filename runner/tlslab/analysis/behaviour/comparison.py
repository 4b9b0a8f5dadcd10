"""Says how runs with a change behave differently from those without it, apart from the fault."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tlslab.analysis.behaviour import differences, printed, wording
from tlslab.analysis.behaviour.differences import Difference, Order
from tlslab.analysis.behaviour.incidental import Incidental
from tlslab.analysis.behaviour.items import IDEMPOTENT, Item, Reader, credentials_in
from tlslab.analysis.behaviour.times import TIME
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.faults import waits_of
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.execution.behaviour import Behaviour
from tlslab.results.model import BROKEN

_FEWEST_WHOLE_RUNS = 3
"""With fewer, too little of the noise is seen."""
_DECIMAL = re.compile(r"(?<![\w.])\d+\.\d+(?!\w|\.\d)")
_TELLS_OF_AN_ERROR = re.compile(r"(?i)traceback|error|exception|fail")
_HANDLES_ERRORS = re.compile(r"\b(except|finally|atexit|__exit__|__aexit__|excepthook)\b")

Read = Callable[[Behaviour], list[Item]]


def difference(
    before: Sequence[Judgement], after: Sequence[Judgement], source: str = "", is_trusted: bool = False
) -> str | None:
    """Describe the first difference, in a clause. None if there is none, or no run can be compared.

    `source` is the user's code. `is_trusted` is for a change that is known to pair no result with another
    request, so that a word which moves to another line shows only an order.
    """
    before, after = ([run for run in runs if run.behaviour] for runs in (before, after))
    if not (before and after):
        return None
    remaining = set.intersection(*map(failures, after))
    whole = [run for run in before if failures(run) <= remaining]
    if len(whole) >= min(_FEWEST_WHOLE_RUNS, len(before)):
        return next(_Runs.of(whole, after, source).in_all(is_trusted), None)
    return next(_Runs.of(before, after, source).in_what_succeeded(), None)


def failures(run: Judgement) -> set[str]:
    """Name what kept a run from doing all of its work."""
    found = {error_type(one.error) for one in HandledError.among(run.findings)}
    if run.verdict in BROKEN or not (run.load or run.exit_status is not None):
        found.add(f"{run.verdict} {error_type(run.error)}")
    if run.server.answered < run.server.requests:
        found.add("a request")
    return found


@dataclass(frozen=True)
class _Runs:
    before: Sequence[Judgement]
    after: Sequence[Judgement]
    source: str
    reader: Reader

    @classmethod
    def of(cls, before: Sequence[Judgement], after: Sequence[Judgement], source: str) -> "_Runs":
        return cls(before, after, source, Reader(Incidental(before, after, source), _of([*before, *after])))

    def _read(self, read: Read) -> tuple[list[list[Item]], list[list[Item]]]:
        return [*map(read, _of(self.before))], [*map(read, _of(self.after))]

    def _of_output(self, found: Difference) -> str:
        return wording.of_output(credentials_in(_of([*self.before, *self.after])), found)

    @property
    def _sees_files(self) -> bool:
        return all(run.files is not None for run in _of([*self.before, *self.after]))

    def in_all(self, is_trusted: bool) -> Iterator[str]:
        """Yield the differences from runs that the fault only slowed, or spared."""
        overlaps = any(run.server.peak_in_flight > 1 or waits_of(run) for run in (*self.before, *self.after))
        strict = Order.OF_ELEMENTS if overlaps else Order.FIXED
        loose = Order.OF_WORDS if overlaps and is_trusted else strict
        reader = self.reader
        parts: list[tuple[Read, Order, Callable[[Difference], str]]] = [
            (reader.requests, strict, wording.of_requests),
            (reader.answers, Order.OF_WORDS if is_trusted else strict, wording.of_answers),
            (reader.output, loose, self._of_output),
            *([(reader.files, loose, wording.of_files)] if self._sees_files else []),
        ]
        for read, order, describe in parts:
            if found := self._between(*self._read(read), order):
                yield describe(found)
        was, now = ({*_errors(runs)} for runs in (self.before, self.after))
        yield from (f"it also prints {error}" for error in sorted(now - was))

    def _between(self, before: list[list[Item]], after: list[list[Item]], order: Order) -> Difference | None:
        """Compare the items. If the run got faster, a bare number that was its length is taken for a time."""
        found = differences.between(before, after, order)
        was, now = (min(run.server.seconds or 0 for run in runs) for runs in (self.before, self.after))
        if not found or now > 0.8 * was:
            return found
        longest = 1.2 * max(max(run.seconds or 0, run.server.seconds or 0) for run in self.before)
        spans = ((found.missing, 0.8 * was), (found.extra, 0.5 * now))
        if not all(any(least <= number <= longest for number in _decimals(items)) for items, least in spans):
            return found
        hide = partial(_without_times, longest)
        before, after = ([[*map(hide, run)] for run in runs] for runs in (before, after))
        return differences.between(before, after, order)

    def in_what_succeeded(self) -> Iterator[str]:
        """Yield the differences from runs that the fault cut short, or made fail in part."""
        reader = self.reader
        requests = self._read(partial(reader.requests, only_answered=True))
        if found := differences.lost(*requests, may_repeat=lambda item: item.group.startswith(IDEMPOTENT)):
            yield wording.of_requests(found)
        has_fallbacks = any(HandledError.among(run.findings) for run in self.before)
        answers = self._read(partial(reader.answers, only_served=True))
        if not has_fallbacks and (found := differences.lost(*answers)):
            yield wording.of_answers(found)
        if all(map(self._stopped_unawares, self.before)):
            first = [reader.output(_until_its_error(run)) for run in _of(self.before)]
            if found := differences.lost(first, [*map(reader.output, _of(self.after))]):
                yield self._of_output(found)

    def _stopped_unawares(self, run: Judgement) -> bool:
        """Check that a script ended at its first error with no way to tell of it, so its output holds."""
        innermost = run.error_stack[-1] if run.error_stack else None
        has_noticed = (
            not innermost or innermost.owner == "script" or bool(_HANDLES_ERRORS.search(self.source))
        )
        return run.error_source == "script" and not (has_noticed or run.server.errors or run.load)


def _of(runs: Sequence[Judgement]) -> list[Behaviour]:
    return [run.behaviour for run in runs if run.behaviour]


def _until_its_error(run: Behaviour) -> Behaviour:
    """Cut the output at the first line that tells of an error. What follows may be its doing."""
    sign = _TELLS_OF_AN_ERROR.search(run.output)
    return replace(run, output=run.output[: run.output.rfind("\n", 0, sign.start()) + 1]) if sign else run


def _errors(runs: Sequence[Judgement]) -> Iterator[str]:
    for run in _of(runs):
        yield from printed.errors(run.output, run.library_logs)


def _decimals(items: Iterable[Item]) -> list[float]:
    return [float(text) for item in items for _, value in item.fields for text in _DECIMAL.findall(value)]


def _without_times(longest: float, item: Item) -> Item:
    def hidden(found: re.Match[str]) -> str:
        return TIME if float(found[0]) <= longest else found[0]

    return replace(item, fields=tuple((name, _DECIMAL.sub(hidden, value)) for name, value in item.fields))
