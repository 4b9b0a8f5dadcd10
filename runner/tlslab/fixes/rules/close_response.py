"""Closes a streamed response that was seen to keep its connection."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.fixes.edits import closing
from tlslab.fixes.edits.closing import Bound
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Candidates, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Position
from tlslab.results.model import Frame

_REQUESTS = ("get", "post", "put", "patch", "delete", "request", "send", "urlopen")
_NOTE = "A streamed response keeps its connection until it is read to the end or closed"


def propose(run: FaultyRun) -> Candidates:
    for finding in run.findings(NoRecovery):
        yield from closes(run, finding.stack) if finding.unclosed else ()
    for leak in run.findings(Leak):
        yield from closes(run, leak.stack) if leak.resource == "slot" else ()


def closes(run: FaultyRun, stack: Sequence[Frame]) -> Candidates:
    """Offer to close the response of the request on this stack, which goes on into the library."""
    for bound in _assignments(run, stack):
        place = bound.source.place(bound.statement)
        name, write = f"close the response at {place}", partial(closing.after_its_uses, bound)
        offers = list(offer(name, Priority(Tier.EVIDENT), write, note=_NOTE))
        if any(candidate.refused for candidate in offers):
            name, write = (
                f"close the failed response at {place}",
                partial(closing.where_it_is_given_up, bound),
            )
            offers = list(offer(name, Priority(Tier.EVIDENT, 1), write, note=_NOTE)) or offers
        yield from offers


def _assignments(run: FaultyRun, stack: Sequence[Frame]) -> Iterator[Bound]:
    """Yield the statement that names the response, and those of the callers to which it is returned."""
    positions = run.project.positions(stack)
    below = [frame for frame in positions[0].below if frame.owner == "package"] if positions else []
    if not below or (library := package_of(below[0])) not in closing.CLOSE:
        return
    called: Sequence[str] = _REQUESTS
    for position in positions:
        source, statement = position.source, position.statement
        if not isinstance(statement, ast.Assign | ast.Return) or not _gives(statement.value, called):
            return
        if isinstance(statement, ast.Assign):
            if not isinstance(target := names.target_of(source, statement.value), ast.Name):
                return
            yield Bound(run, source, statement, target, library)
            if not _is_returned(position, target):
                return
        if not (function := source.function(statement)) or function.decorator_list:  # it may be a cache
            return
        called = [function.name]


def _gives(value: ast.expr | None, called: Sequence[str]) -> bool:
    """Check that the value is the result of a call of one of these functions."""
    value = value.value if isinstance(value, ast.Await) else value
    if isinstance(value, ast.Call) and names.last_name(value.func) == "wait_for" and value.args:
        value = value.args[0]
    return isinstance(value, ast.Call) and names.last_name(value.func) in called


def _is_returned(position: Position, target: ast.Name) -> bool:
    """Check that the function returns nothing but the response, and hands it to nobody else."""
    source = position.source
    function = source.function(target)
    if not function:
        return False
    returned = [one.value for one in source.find(ast.Return, function)]
    uses = names.uses(source, target)
    is_private = all(use in returned or isinstance(source.parent(use), ast.Attribute) for use in uses)
    return is_private and bool(returned) and all(value in uses for value in returned)
