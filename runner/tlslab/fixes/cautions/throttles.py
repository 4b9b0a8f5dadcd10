"""Cautions against a change that keeps a sleep or a blocking call, but ends its pacing of the requests.

A sleep that holds the scheduler paces the whole process. One that gives way paces only its own task.
"""

import ast
import bisect
import itertools
import re
from collections.abc import Iterator
from statistics import median

from tlslab.analysis.findings.blocking import Blocking
from tlslab.fixes.cautions.evidence import flow_controls
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import reach
from tlslab.fixes.source.codebase import Position
from tlslab.fixes.source.source_file import Loop
from tlslab.results.model import Ledger, Span

_MEANT = re.compile(
    r"throttl|rate.?limit|quota|polite|(requests?|calls?) (per|a|each) (sec|min)"
    r"|(allows|accepts|permits|at most|more than).{0,40}(at a time|at once|concurrent|second|minute)",
    re.IGNORECASE,
)
_TRIES_AGAIN = re.compile(r"retry|backoff|tenacity", re.IGNORECASE)
_MUCH_LESS = 0.6
"""A time that falls below this share of another has not done so by chance."""
_NEARLY_ALL = 0.8


def find(cure: Cure) -> Iterator[str]:
    run, was, now = cure.before, cure.fault.result.server, cure.result.server
    if len(was.spans) < 2 or len(now.spans) < 2:
        return
    blockers = run.findings(Blocking)
    for finding in blockers:
        positions = run.project.positions(finding.stack)
        if positions and _paced(run, finding, positions, now):
            what = "sleep" if _sleeps(run, finding, positions[0]) else "blocking call"
            yield _caution(what, f"{positions[0].source.name}:{positions[0].line}")
    for sleep in () if blockers else flow_controls.sleeps(run.project):
        length = sleep.amount.number
        if length and run.has_run(*sleep.site) and _paused_for(was, length) and _outruns(now, length):
            yield _caution("sleep", str(sleep.site))


def _caution(what: str, place: str) -> str:
    return f"The requests go out faster than the {what} at {place} let them, which may keep to a rate limit"


def _paced(run: FaultyRun, finding: Blocking, positions: list[Position], now: Ledger) -> bool:
    """Check that the line which blocked was a throttle, and is one no longer."""
    was, is_meant = run.result.server, _is_meant(positions[0])
    if not _sleeps(run, finding, positions[0]):
        return is_meant and now.peak_in_flight > was.peak_in_flight
    slept = finding.seconds or 0
    is_too_soon = _spread(now) < _MUCH_LESS * slept
    if is_meant:
        return is_too_soon or now.peak_in_flight > was.peak_in_flight
    if _is_a_backoff(positions[0]) or not _is_beside_requests(run, positions):
        return False
    was_spread_out = _spread(was) >= _MUCH_LESS * slept / 2 and _spread(now) < _MUCH_LESS * _spread(was)
    length = min(finding.longest or slept, slept / max(1, finding.count or 1))
    return (was_spread_out and is_too_soon) or _burst(now, length) > 2 * _burst(was, length)


def _sleeps(run: FaultyRun, finding: Blocking, position: Position) -> bool:
    sites = (one.site for one in flow_controls.sleeps(run.project))
    is_own = any(source is position.source and position.line in source.lines(node) for source, node in sites)
    return is_own or "sleep(" in _without_strings(finding.stack[-1].code)


def _is_meant(position: Position) -> bool:
    """Check whether the line, its comment, or its function's name or docstring speaks of a rate."""
    source, statement = position.source, position.statement
    if statement is None:
        return False
    texts = [_without_strings(source.line(line)) for line in source.lines_with_comments(statement)]
    if function := source.function(statement):
        texts += [function.name, ast.get_docstring(function) or ""]
    return any(map(_MEANT.search, texts))


def _without_strings(line: str) -> str:
    return re.sub(r"""(["'])[^#]*?\1""", "", line)


def _is_a_backoff(position: Position) -> bool:
    """Check for a wait before one request is tried or polled again, which is no pace for the others."""
    if any(_TRIES_AGAIN.search(f"{frame.file} {frame.function}") for frame in position.below):
        return True
    source, statement = position.source, position.statement
    for outer in source.ancestors(statement) if statement else ():
        if isinstance(outer, ast.ExceptHandler):
            return True
        if isinstance(outer, Loop):
            return any(isinstance(node, ast.Return | ast.Break) for node in ast.walk(outer))
    return False


def _is_beside_requests(run: FaultyRun, positions: list[Position]) -> bool:
    """Check that the task which slept may also send requests."""
    functions = [(one.source, one.source.function(one.statement)) for one in positions if one.statement]
    if coroutines := [at for at, (_, one) in enumerate(functions) if isinstance(one, ast.AsyncFunctionDef)]:
        functions = functions[: coroutines[-1] + 1]  # those further out only run the loop
    return any(reach.outward_calls(run.project, source, [one]) for source, one in functions if one)


def _in_order(ledger: Ledger) -> list[Span]:
    return sorted(ledger.spans, key=lambda span: span.start)


def _spread(ledger: Ledger) -> float:
    spans = _in_order(ledger)
    return spans[-1].start - spans[0].start


def _burst(ledger: Ledger, seconds: float) -> int:
    """Return the most requests that began within so many seconds."""
    starts = [span.start for span in _in_order(ledger)]
    return max(bisect.bisect_right(starts, start + seconds) - at for at, start in enumerate(starts))


def _paused_for(ledger: Ledger, seconds: float) -> bool:
    """Check that the server was usually idle for about that long between two requests."""
    idle = median(later.start - one.end for one, later in itertools.pairwise(_in_order(ledger)))
    return _NEARLY_ALL * seconds <= idle <= 2 * seconds


def _outruns(ledger: Ledger, seconds: float) -> bool:
    return _spread(ledger) < _MUCH_LESS * seconds * (len(ledger.spans) - 1)
