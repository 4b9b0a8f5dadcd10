"""The kinds of finding. Each module here defines one subclass of TypedFinding, and no list names them."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache

from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.injection_effects import fails_requests
from tlslab.analysis.obstacle import Obstacle, without_symptoms
from tlslab.analysis.typed_finding import CostFinding, Evidence, OverlapFinding, TypedFinding
from tlslab.results.model import BROKEN, Finding

TIMELINE = "timeline"
_COSTS_OF_CONNECTING = ("connections", "ca-loads")


@cache
def kinds() -> dict[str, type[TypedFinding]]:
    """Return each kind's class by its name, the worst first."""
    modules = [importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__)]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    found = [kind for kind in classes if issubclass(kind, TypedFinding) and kind.KIND]
    return {kind.KIND: kind for kind in sorted(found, key=lambda kind: kind.RANK)}


def typed(findings: Iterable[Finding]) -> list[TypedFinding]:
    """Return each finding as an instance of its kind's class, or else of the base class."""
    converted = []
    for found in findings:
        known = kinds().get(found.kind, TypedFinding).among([found])
        converted += known or [TypedFinding.model_validate(dict(found))]
    return converted


def watchers() -> tuple[str, ...]:
    """Return the watchers that share the one watched run."""
    return tuple(sorted({name for kind in kinds().values() for name in kind.WATCHERS} - {TIMELINE}))


def costs(findings: Iterable[Finding]) -> list[CostFinding]:
    """Return the costs that are faults."""
    return [found for found in typed(findings) if isinstance(found, CostFinding) and found.needs_fix]


def find(evidence: Evidence, is_watched: bool) -> list[TypedFinding]:
    chosen = (kind for kind in kinds().values() if is_watched or not kind.WATCHERS)
    if evidence.seen.has_moved_clock or fails_requests(evidence.cell, evidence.seen):
        chosen = (kind for kind in list(chosen) if not issubclass(kind, OverlapFinding))
    if fails_requests(evidence.cell, evidence.seen):  # each failed request costs a new connection
        chosen = (kind for kind in list(chosen) if kind.KIND not in _COSTS_OF_CONNECTING)
    return worst_first(without_symptoms(finding for kind in chosen for finding in kind.find(evidence)))


def obstacle_of(verdict: str, findings: Iterable[Finding]) -> Obstacle | None:
    """Return what is in the way. In a run that did not fail, what blocks, queues or leaks comes before it."""
    faults = [found for found in typed(findings) if not found.remark]
    if verdict not in BROKEN and any(one.needs_fix and not _only_takes_time(one) for one in faults):
        return None
    return next((found for found in faults if isinstance(found, Obstacle) and found.advice), None)


def _only_takes_time(found: TypedFinding) -> bool:
    return isinstance(found, CostFinding) and not isinstance(found, Leak)


def worst_first(findings: Iterable[TypedFinding]) -> list[TypedFinding]:
    """Sort faults before remarks, and each by the rank of its kind. Costs go by the time that they took."""
    first_cost = min(kind.RANK for kind in kinds().values() if issubclass(kind, CostFinding))

    def place(found: TypedFinding) -> tuple[float, ...]:
        if _only_takes_time(found):
            return found.remark, first_cost, -(found.seconds or 0), found.RANK
        return found.remark, found.RANK

    return sorted(findings, key=place)
