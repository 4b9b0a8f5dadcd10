"""Cautions against a change that closes an answer whose body some other code may still want to read."""

import ast
from collections import Counter
from collections.abc import Iterator

from tlslab.fixes.cautions.evidence import answer_holders
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import responses
from tlslab.fixes.source import counterparts
from tlslab.fixes.source.codebase import CallSite


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    before, after = (list(responses.on_demand(project)) for project in (cure.before.project, cure.after))
    was, now = (_releases_by_home(requests) for requests in (before, after))
    for site, _ in before:
        home = counterparts.home(*site)
        if now[home] > was[home] and (holder := answer_holders.first(cure.before, site)):
            yield f"It closes the answer of {site}, which {holder} may keep in order to read it later"


def _releases_by_home(requests: list[tuple[CallSite, responses.Usage]]) -> Counter[counterparts.ScopeName]:
    found = Counter[counterparts.ScopeName]()
    for (source, call), usage in requests:
        is_entered = any(isinstance(outer, ast.withitem) for outer in source.ancestors(call))
        closes = sum(one.node.attr in responses.RELEASES for one in usage.attributes)
        found[counterparts.home(source, call)] += is_entered + closes
    return found
