"""Finds what differs between the two ends of a bisection, and classes other runs as good or bad by it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tlslab.analysis import injected_faults
from tlslab.analysis.error_identity import error_type, steady_text
from tlslab.analysis.faults import Fault
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Oracle, Outcome, Ruling
from tlslab.results.model import BROKEN, NOT_RUN, Ratio

CLEAR_CPU = 1.25
"""A difference in CPU must be this large, as well as outside its interval."""

_SIDES = {Outcome.CURED: "good", Outcome.SAME: "bad", Outcome.UNBUILT: "unbuilt"}
_COUNTS: dict[str, Callable[[Judgement], int]] = {
    "CA loads": lambda result: result.ca_loads or 0,
    "connections": lambda result: result.server.connections,
    "SSL contexts": lambda result: result.contexts or 0,
    "requests": lambda result: result.server.requests,
}

Test = Callable[[Judgement], bool]


def _outcome(result: Judgement) -> str:
    return f"{result.verdict} ({error_type(result.error)})" if result.error else result.verdict


def _leak(result: Judgement) -> str:
    """Return the outcome, and whether a watched run leaks."""
    return f"{_outcome(result)}, {'leaks' if Leak.faults_among(result.findings) else 'no leak'}"


def _injected(result: Judgement) -> str:
    """Return the kinds of finding that an injection brought out, or else the outcome."""
    kinds = sorted({found.kind for found in injected_faults.found_in(result)})
    return " and ".join(kinds) or _outcome(result)


@dataclass(frozen=True)
class Criterion:
    name: str
    oracle: Oracle
    describe: Callable[[Judgement], str] = _outcome

    def side(self, result: Judgement) -> str:
        return _SIDES.get(self.oracle.judge(result).outcome, "other")

    def outcome(self, result: Judgement) -> str:
        return (result.error or "").partition("\n")[0] if result.verdict in NOT_RUN else self.describe(result)


def _oracle(is_bad: Test, is_good: Test) -> Oracle:
    fault = Fault("difference", is_bad, _outcome)
    return Oracle([fault], lambda result: None if is_good(result) else Ruling(Outcome.OTHER))


def _matching(key: Callable[[Judgement], str], good: Judgement, bad: Judgement) -> Oracle:
    return _oracle(lambda result: key(result) == key(bad), lambda result: key(result) == key(good))


def _nearer(is_nearer_bad: Test, good: Judgement) -> Oracle:
    def is_comparable(result: Judgement) -> bool:
        return result.verdict == good.verdict

    return _oracle(lambda result: is_comparable(result) and is_nearer_bad(result), is_comparable)


def criterion_of(good: Judgement, bad: Judgement) -> Criterion | None:
    """Return what differs first: an injection's finding, the verdict, the error, a leak or a count.

    None leaves only CPU.
    """
    if injected_faults.found_in(bad) and _injected(good) != _injected(bad):
        return Criterion(f"the finding {_injected(bad)}", _matching(_injected, good, bad), _injected)
    if good.verdict != bad.verdict:
        return Criterion("the verdict", _matching(_outcome, good, bad))
    if _outcome(good) != _outcome(bad):
        return Criterion("the error", _matching(_outcome, good, bad))
    if steady_text(good.error) != steady_text(bad.error):
        oracle = _matching(lambda result: steady_text(result.error), good, bad)
        return Criterion("the error", oracle, lambda result: result.error or result.verdict)
    if good.verdict in BROKEN:
        return None
    if _leak(good) != _leak(bad):
        return Criterion("a leak", _matching(_leak, good, bad), _leak)
    for name, count in _COUNTS.items():
        low, high = sorted((count(good), count(bad)))
        if high > 1.2 * low:  # a race may open a connection more or less
            return _by_count(name, good, bad)
    return None


def _by_count(name: str, good: Judgement, bad: Judgement) -> Criterion:
    count = _COUNTS[name]
    oracle = _nearer(lambda r: abs(count(r) - count(good)) > abs(count(r) - count(bad)), good)
    return Criterion(f"the number of {name}", oracle, lambda r: f"{_outcome(r)}, {name}: {count(r)}")


def cpu_criterion(good: Judgement, bad: Ratio | None) -> Criterion | None:
    """Compare each release with the good end, and put it with the end that it is nearer to."""
    if not bad or not bad.is_clear or 1 / CLEAR_CPU < bad.value < CLEAR_CPU:
        return None

    def ratio(result: Judgement) -> float:
        return result.comparison.cpu.value if result.comparison and result.comparison.cpu else 1

    oracle = _nearer(lambda result: math.log(ratio(result)) / math.log(bad.value) > 0.5, good)
    return Criterion("CPU time", oracle, lambda r: f"{_outcome(r)}, {ratio(r):.2f}x the good end's CPU")
