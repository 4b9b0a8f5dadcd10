"""Other interpreters, ahead of the unlikely packages, where the fault points at Python or OpenSSL."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tlslab.analysis.judgement import Judgement
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.versions import interpreters
from tlslab.fixes.versions.missing_names import missing_in

_PRIORITIES = [Priority(Tier.UNLIKELY, share=share) for share in (0.75, 0.65, 0.55)]
BEST = _PRIORITIES[0]
_FROM_OPENSSL = re.compile(r"\[SSL[:\]]|\bOpenSSL \d")


def propose(context: FaultContext) -> Iterator[Candidate]:
    if _points_at_it(context.result):
        for priority, candidate in zip(_PRIORITIES, interpreters.propose(context), strict=False):
            yield replace(candidate, priority=priority)


def _points_at_it(result: Judgement) -> bool:
    """Check for an error of OpenSSL's, or one in the standard library that no package led to."""
    missing = missing_in(result)
    owners = [frame.owner for frame in result.error_stack]
    is_in_stdlib = owners[-1:] == ["stdlib"] or (missing is not None and missing.is_in_stdlib)
    return bool(_FROM_OPENSSL.search(result.error or "")) or (is_in_stdlib and "package" not in owners)
