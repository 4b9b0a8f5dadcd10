"""What is wrong with a cell, and whether a remedy's run cured it."""

import re

from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN, SLOW, CellResult, Fix, Verdict
from tlslab.spec.stage import Remedy

_WHERE = {"start": "before any other import", "first request": "after the imports, before the first request"}


def faults_of(result: CellResult) -> list[str]:
    """The worst kind only: the cost of a script that fails is not the question."""
    if result.verdict in BROKEN:
        return ["failure", "blocking"] if result.verdict == Verdict.HANG else ["failure"]
    if result.verdict in SLOW or (result.blocked_at and result.blocked_at.waiting):
        return ["blocking"]
    return [cost.kind for cost in result.costs]


def is_hidden_blocking(result: CellResult) -> bool:
    """The server cannot see it, so only the sampler can tell whether it is there."""
    return faults_of(result) == ["blocking"] and result.verdict not in SLOW


def fix_of(remedy: Remedy, before: CellResult, after: CellResult) -> Fix:
    worked, detail = _outcome(before, after)
    # A user's script that failed before any handshake may always have run unchecked. It gets only the
    # lab's own remedies, and none of those touches verification.
    if worked and after.unverified and not before.unverified and (before.server.sni or before.stage):
        worked, detail = False, "it turns certificate checks off, so it is no fix"
    change, where = _change(remedy, before, after)
    return Fix(
        name=remedy.name,
        verdict=after.verdict,
        worked=worked,
        seconds=after.seconds,
        change=change,
        where=where,
        detail=detail,
        cell=after.id,
    )


def _outcome(before: CellResult, after: CellResult) -> tuple[bool, str]:
    if before.verdict == Verdict.HANG and re.search("timeout|timed out", after.error or "", re.IGNORECASE):
        return after.verdict == Verdict.ERROR, f"the script's own timeout now ends it: {after.error}"
    if after.verdict in BROKEN + NOT_RUN:
        return False, after.error or ""
    if before.verdict in BROKEN:
        return after.verdict in HEALTHY + SLOW, ""
    if after.server.requests < before.server.requests:
        return False, "it made fewer requests"
    if before.verdict in SLOW:
        return after.verdict == Verdict.CONCURRENT, ""
    if after.verdict != before.verdict:
        return False, ""
    if "blocking" in faults_of(before):
        return (
            not after.blocked_at,
            f"still blocked at {after.blocked_at}" if after.blocked_at else "nothing blocks",
        )
    counts = {
        "ca-loads": ("CA loads", before.ca_loads or 0, after.ca_loads or 0),
        "discarded-connections": ("connections", before.server.connections, after.server.connections),
    }
    changes = [counts[cost.kind] for cost in before.costs]
    worked = any(new <= 0.75 * old and new < old for _, old, new in changes)
    return worked, ", ".join(f"{what} {old} -> {new}" for what, old, new in changes)


def _change(remedy: Remedy, before: CellResult, after: CellResult) -> tuple[str, str]:
    """What to copy, and where it goes. Versions are those that ran, dependencies included."""
    lines = [f"pip uninstall -y {' '.join(remedy.remove)}"] if remedy.remove else []
    if remedy.install:
        pins = [f"{name}=={new}" for name, new in after.packages.items() if before.packages.get(name) != new]
        lines.append("pip install " + " ".join(pins or [f"'{text}'" for text in remedy.install]))
    where = ""
    if remedy.code:
        lines.append(remedy.code.strip())
        where = _WHERE.get(remedy.when, f"after `{remedy.when}`")
    return "\n".join(lines), ". ".join(filter(None, [where, remedy.hint]))
