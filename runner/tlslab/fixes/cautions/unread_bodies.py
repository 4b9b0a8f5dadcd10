"""Cautions against a change that reads in full a body which the user left unread, or read in pieces."""

import ast
from collections import Counter
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import responses
from tlslab.fixes.source import counterparts, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    before, after = (list(_requests(project)) for project in (cure.before.project, cure.after))
    was, now = (_reads_by_home(requests) for requests in (before, after))
    for site, usage in before:
        home = counterparts.home(*site)
        if now[home] > was[home] and not any(map(_is_certain, usage.whole_reads)):
            yield f"It reads the whole body that {site} left unread, which may be large or endless"


def _requests(project: Codebase) -> Iterator[tuple[CallSite, responses.Usage]]:
    """Yield the requests whose body is fetched only on demand, with what becomes of their answers."""
    for site in project.calls():
        is_lazy = names.last_name(site.node.func) in ("urlopen", "getresponse", "stream")
        if is_lazy or responses.streaming_keywords(project, site) or responses.is_of_aiohttp(project, site):
            yield site, responses.usage(project, site)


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
