"""Edits of the user's source. Every module here is one rule, is found without a list, and defines:

propose  a pure function from a FaultyRun to Candidates; the search runs what it writes
ORDER    optional: decides between the rules' candidates of equal priority, the lowest first

An edit that names no observation gets the finding that its rule read, or else the run's fault. One of the
tier UNLIKELY gets none.
"""

import importlib
import math
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

from tlslab.analysis.typed_finding import TypedFinding
from tlslab.fixes import observations
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.edits.faulty_run import FaultyRun, Kind
from tlslab.fixes.priority import Priority, Tier

BEST = Priority(Tier.TLS_SETTING)


class _NotingRun(FaultyRun):
    """Notes the findings that a rule reads."""

    def __init__(self, context: FaultContext) -> None:
        self.read: list[TypedFinding] = []
        super().__init__(context)

    def findings(self, kind: type[Kind]) -> list[Kind]:
        found = super().findings(kind)
        self.read += found
        return found


def modules() -> list[ModuleType]:
    found = (importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__))
    return sorted(found, key=lambda rule: getattr(rule, "ORDER", math.inf))


def propose(context: FaultContext) -> Iterator[Candidate]:
    """Yield every edit that the run suggests, the likeliest first, and each only once."""
    run = _NotingRun(context)
    found = [candidate for rule in modules() for candidate in _of_rule(rule, run)]
    seen = set()
    for candidate in sorted(found, key=lambda candidate: candidate.priority.key):
        key = candidate.refused or tuple(getattr(change, "after", None) for change in candidate.changes)
        if key not in seen:
            seen.add(key)
            yield candidate


def _of_rule(rule: ModuleType, run: _NotingRun) -> Iterator[Candidate]:
    run.read.clear()
    for candidate in rule.propose(run):
        if candidate.observation or candidate.priority.tier == Tier.UNLIKELY:
            yield candidate
        else:
            yield replace(candidate, observation=observations.of_fault(run.result, run.read))
