"""Cautions against a change that reads in full a body which the user left unread, or read in pieces."""

import ast
from collections import Counter
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import responses
from tlslab.fixes.source import counterparts
from tlslab.fixes.source.codebase import CallSite, Located


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    before, after = (list(responses.on_demand(project)) for project in (cure.before.project, cure.after))
    was, now = (_reads_by_home(requests) for requests in (before, after))
    for site, usage in before:
        home = counterparts.home(*site)
        if now[home] > was[home] and not any(map(_is_certain, usage.whole_reads)):
            yield f"It reads the whole body that {site} left unread, which may be large or endless"


def _reads_by_home(requests: list[tuple[CallSite, responses.Usage]]) -> Counter[counterparts.ScopeName]:
    return Counter(counterparts.home(*site) for site, usage in requests for _ in usage.whole_reads)


def _is_certain(read: Located[ast.Attribute]) -> bool:
    """Check that no test comes before the read in its function, which might have left the body unread."""
    source, node = read
    scope = source.function(node) or source.tree
    tests = (one for one in ast.walk(scope) if isinstance(one, ast.If | ast.IfExp | ast.BoolOp | ast.Match))
    is_filtered = any(
        one.ifs for one in ast.walk(source.statement(node)) if isinstance(one, ast.comprehension)
    )
    return not is_filtered and not any(source.start(test) <= source.start(node) for test in tests)
