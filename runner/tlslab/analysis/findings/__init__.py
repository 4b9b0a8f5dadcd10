"""The kinds of finding. Each module here defines one subclass of TypedFinding, and no list names them."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache

from tlslab.analysis.evidence import Evidence
from tlslab.analysis.typed_finding import CostFinding, FaultClass, TypedFinding
from tlslab.results.model import Finding

TIMELINE = "timeline"


@cache
def kinds() -> dict[str, type[TypedFinding]]:
    """Return each kind's class by its name, the worst first."""
    return {kind.KIND: kind for kind in sorted(_defined_here(), key=lambda kind: kind.RANK)}


def _defined_here() -> Iterator[type[TypedFinding]]:
    for module in pkgutil.iter_modules(__path__):
        for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values():
            if isinstance(value, type) and issubclass(value, TypedFinding) and value.KIND:
                yield value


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


def fault_class(finding: Finding) -> FaultClass | None:
    return typed([finding])[0].fault


def remedy_fault(kind: str) -> str:
    """Return the name that a remedy's `faults` have for a kind."""
    known = kinds()[kind]
    return known.COST_NAME if issubclass(known, CostFinding) else kind


def costs(findings: Iterable[Finding]) -> list[CostFinding]:
    """Return the costs that are faults."""
    return [found for found in typed(findings) if isinstance(found, CostFinding) and found.fault]


def find(evidence: Evidence, is_watched: bool) -> list[TypedFinding]:
    chosen = (kind for kind in kinds().values() if is_watched or not kind.WATCHERS)
    return worst_first(finding for kind in chosen for finding in kind.find(evidence))


def worst_first(findings: Iterable[Finding]) -> list[TypedFinding]:
    return sorted(typed(findings), key=lambda finding: (finding.remark, finding.RANK))
