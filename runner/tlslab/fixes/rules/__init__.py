"""Candidates that edit the user's source, led by the findings.

Each kind of edit is a module with `propose(subject)`. All are pure: the search runs what they write.
"""

from collections.abc import Iterator

from tlslab.fixes import tls
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.rules import (
    concurrent_use,
    event_loops,
    forks,
    keep_alive,
    locks,
    missing_patch,
    patch_order,
    raise_limit,
    retries,
    reuse,
    ssl_context,
    unblock,
)
from tlslab.fixes.rules.remedy import remedy_edit
from tlslab.fixes.rules.subject import Subject

__all__ = ["propose", "queues_only_at_own_locks", "remedy_edit"]

_KINDS = (
    tls,
    retries,
    patch_order,
    missing_patch,
    unblock,
    raise_limit,
    keep_alive,
    reuse,
    ssl_context,
    forks,
    event_loops,
    concurrent_use,
)


def queues_only_at_own_locks(clues: FaultContext) -> bool:
    subject = Subject(clues)
    queues = subject.findings("queueing")
    return subject.only_queues and all(locks.refusal(subject.project, queue) for queue in queues)


def propose(clues: FaultContext) -> Iterator[Candidate]:
    """Every edit that the clues suggest, the most promising first, and each only once."""
    subject = Subject(clues)
    found = [candidate for kind in _KINDS for candidate in kind.propose(subject)]
    seen = set()
    for candidate in sorted(found, key=lambda candidate: -candidate.promise):
        key = candidate.refused or tuple(getattr(change, "after", None) for change in candidate.changes)
        if key not in seen:
            seen.add(key)
            yield candidate
