"""Edits of the user's source. Every module here is one rule, is found without a list, and defines:

propose  a pure function from a FaultyRun to Candidates; the search runs what it writes
ORDER    optional: decides between the rules' candidates of equal priority, the lowest first
"""

import importlib
import math
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.priority import Priority, Tier

BEST = Priority(Tier.TLS_SETTING)


def modules() -> list[ModuleType]:
    found = (importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__))
    return sorted(found, key=lambda rule: getattr(rule, "ORDER", math.inf))


def propose(context: FaultContext) -> Iterator[Candidate]:
    """Yield every edit that the run suggests, the likeliest first, and each only once."""
    run = FaultyRun(context)
    found = [candidate for rule in modules() for candidate in rule.propose(run)]
    seen = set()
    for candidate in sorted(found, key=lambda candidate: candidate.priority.key):
        key = candidate.refused or tuple(getattr(change, "after", None) for change in candidate.changes)
        if key not in seen:
            seen.add(key)
            yield candidate
