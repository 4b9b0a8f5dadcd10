"""Cautions against a change that raises or removes a limit, a wait, a timeout or a switch of the user's."""

import ast
import math
from collections.abc import Hashable, Iterator

from tlslab.fixes.cautions.evidence import flow_controls, loosening
from tlslab.fixes.cautions.evidence.flow_controls import Control, Kind
from tlslab.fixes.cautions.evidence.loosening import RISKS
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import counterparts, names
from tlslab.fixes.source.amounts import Amount
from tlslab.fixes.source.codebase import Codebase

_SWITCH_RISKS = (
    (("stream", "preload"), "so a body of any size is downloaded into memory"),
    (("block",), "so the pool's size no longer limits the requests at once"),
    (("",), "which may be there for a server or a balancer that mishandles reused connections"),
)


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    everything = flow_controls.of(cure.after)
    before, keys = (
        flow_controls.of(cure.before.project),
        (_on_its_line, _in_its_function, _named_alike, _anywhere),
    )
    gone = counterparts.unmatched(before, everything, *keys)
    new = counterparts.unmatched(everything, before, *keys)
    for old in gone:
        if _was_merged(cure, old, everything):
            continue
        if successor := _successor(old, new):
            new.remove(successor)
            yield from _if_looser(cure, old, successor)
        elif not _is_a_lock(old):  # whose removal shows where it was held
            yield _removal(old)
    yield from _mounted_over(before, new)


def _anywhere(one: Control) -> Hashable:
    return one.kind, one.name if one.kind is Kind.SWITCH else "", one.amount.value, one.is_idle


def _named_alike(one: Control) -> Hashable:
    return _anywhere(one), one.name


def _in_its_function(one: Control) -> Hashable:
    return _named_alike(one), _function_of(one)


def _on_its_line(one: Control) -> Hashable:
    source, node = one.place
    return _in_its_function(one), source.line(source.lines(node).start).strip()


def _function_of(one: Control) -> tuple[str, str]:
    source, node = one.place
    return source.name, getattr(source.function(node), "name", "")


def _successor(old: Control, new: list[Control]) -> Control | None:
    """Return what took a control's place: one of its name or in its function, and at best both."""

    def likeness(one: Control) -> tuple[bool, bool]:
        return one.name == old.name, _function_of(one) == _function_of(old)

    found = [one for one in new if one.kind is old.kind is not Kind.SWITCH and any(likeness(one))]
    return max((one for one in found if old.is_idle or not one.is_idle), key=likeness, default=None)


def _was_merged(cure: Cure, old: Control, everything: list[Control]) -> bool:
    """Check that the object which had it is gone too, and that an equal one is left."""
    maker = _maker(old)
    twins = (one for one in everything if _named_alike(one) == _named_alike(old) and _maker(one) == maker)
    if old.kind is Kind.WAIT or not maker or not any(twins):
        return False
    return _count(cure.after, maker) < _count(cure.before.project, maker)


def _maker(one: Control) -> str:
    """Return the name of the outermost call that the control is an argument of."""
    source, node = one.place
    while isinstance(parent := source.parent(node), ast.keyword | ast.Dict):
        node = (source.parent(parent) or parent) if isinstance(parent, ast.keyword) else parent
    return names.last_name(node.func) if isinstance(node, ast.Call) else ""


def _count(project: Codebase, name: str) -> int:
    return sum(names.last_name(node) == name for _, node in project.reads())


def _if_looser(cure: Cure, old: Control, new: Control) -> Iterator[str]:
    changed = _changed_literals(cure, old.amount)
    if old.amount.unknown == new.amount.unknown:
        if loosening.is_looser(old.kind, old.amount, new.amount):
            place = changed[0] if changed and old.text == new.text else str(old.site)
            yield loosening.caution(old.kind, old.name, place, _figures(old.amount, new.amount))
    elif changed or old.text != new.text or new.amount.number is not None:
        yield f"It changes your {old.kind} `{old.name}` at {old.site}, {RISKS[old.kind]}"


def _changed_literals(cure: Cure, amount: Amount) -> list[str]:
    """Return the places of the numbers that go into an amount, and whose lines are no longer there."""
    found = []
    for source, node in amount.literals:
        now = cure.after.sources.get(source.name)
        lines = map(str.strip, now.text.splitlines()) if now else ()
        if source.line(node.lineno).strip() not in lines:
            found.append(source.place(node))
    return sorted(found)


def _figures(old: Amount, new: Amount) -> str:
    if old.number is None or new.number is None:
        return ""
    return f" from {old.number:g} to {'none' if new.number == math.inf else format(new.number, 'g')}"


def _is_a_lock(one: Control) -> bool:
    return one.kind is Kind.LIMIT and one.name.endswith(("Lock", "lock", "Mutex"))


def _removal(old: Control) -> str:
    if old.kind is not Kind.SWITCH:
        return f"It removes your {old.kind} `{old.name}` at {old.place}, {RISKS[old.kind]}"
    risk = next(risk for words, risk in _SWITCH_RISKS if any(word in old.name for word in words))
    return f"It removes your `{old.name}` at {old.place}, {risk}"


def _mounted_over(before: list[Control], new: list[Control]) -> Iterator[str]:
    """Yield a caution for a larger adapter that is mounted on a session which has one of the user's."""
    for added in new:
        for old in before:
            is_same_session = _mounted_on(added) and _mounted_on(added) == _mounted_on(old)
            if (
                is_same_session
                and old.name == added.name
                and loosening.is_looser(old.kind, old.amount, added.amount)
            ):
                yield f"It overrides your {old.kind} `{old.name}` at {old.site}, {RISKS[old.kind]}"


def _mounted_on(one: Control) -> tuple[tuple[str, str], str] | None:
    source, node = one.place
    for call in (node, source.parent(node)):
        match call:
            case ast.Call(func=ast.Attribute(value=session, attr="mount")):
                return _function_of(one), source.of(session)
    return None
