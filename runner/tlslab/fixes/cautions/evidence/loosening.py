"""Tells whether a limit, a wait or a timeout became looser, and words the caution."""

from tlslab.fixes.cautions.evidence.flow_controls import Kind
from tlslab.fixes.source.amounts import Amount

_VERBS = {Kind.LIMIT: "raises", Kind.WAIT: "shortens", Kind.TIMEOUT: "lengthens"}
RISKS = {
    Kind.LIMIT: "which may keep to a quota, a capacity or an order",
    Kind.WAIT: "which may keep to a rate limit",
    Kind.TIMEOUT: "which something may rely on",
}


def is_looser(kind: Kind, old: Amount, new: Amount) -> bool:
    """Check that some number of a limit or a timeout rose, or that one of a wait fell."""
    sign = -1 if kind is Kind.WAIT else 1
    was, now = (sorted(sign * number for number in one.numbers) for one in (old, new))
    if not (was and now):
        return False
    pairs = zip(was, now, strict=True) if len(was) == len(now) else [(was[0], now[0]), (was[-1], now[-1])]
    return any(later > earlier for earlier, later in pairs)


def caution(kind: Kind, name: str, place: str, figures: str = "") -> str:
    return f"It {_VERBS[kind]} your {kind} `{name}` at {place}{figures}, {RISKS[kind]}"
