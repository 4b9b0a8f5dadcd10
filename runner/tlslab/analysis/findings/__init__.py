"""Findings: one observed thing each. Every module here is a kind, and defines:

    KIND      its name in the result file
    RANK      where it is listed; lower is worse
    WATCHERS  the probe's watchers that it needs; with none, it is read from the timed run itself
    find      a function from Evidence to findings, the worst first

A kind that a fix can remove also defines FAULT: "waiting" if it must go, or "cost" if its count must fall.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from types import ModuleType

from tlslab.analysis.evidence import Evidence
from tlslab.results.model import BlockedAt, CellResult, Cost, Finding

TIMELINE = "timeline"
_COST_KINDS = {"ca-loads": "ca-loads", "connections": "discarded-connections"}


@cache
def kinds() -> dict[str, ModuleType]:
    modules = [
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return {module.KIND: module for module in sorted(modules, key=lambda module: module.RANK)}


def watchers() -> tuple[str, ...]:
    """Return the watchers that share the one watched run."""
    return tuple(sorted({name for kind in kinds().values() for name in kind.WATCHERS} - {TIMELINE}))


def fault_class(finding: Finding) -> str | None:
    """Return "waiting" or "cost" for a finding that a fix should remove. Computing is nobody's to remove."""
    is_fault = not finding.remark and getattr(finding, "waiting", True)
    return getattr(kinds().get(finding.kind), "FAULT", None) if is_fault else None


def remedy_fault(kind: str) -> str:
    """Return the name that a remedy's `faults`, and a result's `costs`, have for a kind."""
    return _COST_KINDS.get(kind, kind)


def find(evidence: Evidence, is_watched: bool) -> list[Finding]:
    chosen = (kind for kind in kinds().values() if is_watched or not kind.WATCHERS)
    return [finding for kind in chosen for finding in kind.find(evidence)]


def of_watchers(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if kinds()[finding.kind].WATCHERS]


def attach(result: CellResult, findings: Iterable[Finding]) -> None:
    """Give a result its findings, the worst first, and the `blocked_at` and `costs` that agree with them."""
    result.findings = sorted(findings, key=lambda finding: (finding.remark, kinds()[finding.kind].RANK))
    faults = [finding for finding in result.findings if not finding.remark]
    result.costs = [
        Cost(kind=remedy_fault(found.kind), count=found.count or 0, cpu_share=found.share, stack=found.stack)
        for found in faults
        if found.kind in _COST_KINDS
    ]
    result.blocked_at = None
    for found in [found for found in faults if found.kind == "blocking" and found.stack][:1]:
        figures = {"seconds": found.seconds or 0, "share": found.share or 0, "stack": found.stack}
        waiting = getattr(found, "waiting", True)
        result.blocked_at = BlockedAt.model_validate(dict(found.stack[-1]) | figures | {"waiting": waiting})
