"""Renames a keyword in the user's calls, where the last release that took it names its successor."""

from collections.abc import Iterator, Sequence
from functools import partial

from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.versions.missing_names import Holder, missing_in, nearest_holder
from tlslab.fixes.versions.suspects import suspects_of
from tlslab.results.model import Frame

BEST = Priority(Tier.EVIDENT)

_NEARBY = r"[^()]{0,200}?"
_DEPRECATION = rf"\b%s\b{_NEARBY}deprecated{_NEARBY}(?i:use|favou?r of|renamed to|replaced by)\W{{1,6}}%s\b"


def propose(context: FaultContext) -> Iterator[Candidate]:
    result, catalog = context.result, context.catalog
    missing, error = missing_in(result), result.failure.named(result.error) if result.failure else None
    if not (catalog and missing and missing.function and missing.name and error and error.other_side):
        return
    old, calls = missing.name, _calls_like(Codebase(context.sources), result.error_stack, missing.name)
    holder = calls and nearest_holder(
        catalog, suspects_of(context, catalog.installed(result.packages)), missing
    )
    if not holder:
        return
    passed = {keyword.arg for _, call in calls for keyword in call.keywords}
    if new := _successor(
        catalog, holder, [name for name in error.other_side.parameters if name not in passed]
    ):
        seen = f"{holder.name} {holder.version} deprecates `{old}` for `{new}`"
        yield from offer(
            f"pass {new} in place of {old}", BEST, partial(_rename, calls, old, new), observation=seen
        )


def _calls_like(project: Codebase, stack: Sequence[Frame], keyword: str) -> list[CallSite]:
    """Return the user's call that ends the stack, and others that pass the keyword to the same callee."""
    passing = [site for site in project.calls() if any(one.arg == keyword for one in site.node.keywords)]
    ends = [(position.source, position.statement) for position in project.positions(stack[-1:])]
    failed = [site for site in passing if (site.source, site.source.statement(site.node)) in ends]
    if len(failed) != 1:
        return []
    callee = project.callee(*failed[0])
    return [site for site in passing if project.callee(*site) == callee] if callee else failed


def _successor(catalog: IndexCatalog, holder: Holder, parameters: Sequence[str]) -> str | None:
    """Return the one parameter that the release's own deprecation offers in place of the missing one."""
    patterns = {name: _DEPRECATION % (holder.missing.name, name) for name in parameters}
    named = [
        name
        for name, one in patterns.items()
        if catalog.contains(holder.name, holder.version, r"\.py$", [one])
    ]
    return named[0] if len(named) == 1 else None


def _rename(calls: Sequence[CallSite], old: str, new: str, drafts: Drafts) -> None:
    for source, call in calls:
        keyword = next(one for one in call.keywords if one.arg == old)
        start = source.start(keyword)
        drafts[source].splice(start, start + len(old), new)
