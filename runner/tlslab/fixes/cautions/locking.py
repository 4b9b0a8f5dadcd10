"""Cautions against a change that takes code out from under a lock, a rate limiter or a throttle."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tlslab.fixes.cautions.evidence import flow_controls
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import callees, counterparts, names, reach
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.lock_classes import LOCKS
from tlslab.fixes.source.source_file import Function, SourceFile, With

_CLASS = re.compile(f"({'|'.join(LOCKS)}|Limiter|RateLimit|Throttler?|Bucket)$")
_NAME = re.compile(r"(^|_)(r?lock|mutex|sem|semaphore|limiter|throttler?|rate_?limit)$", re.IGNORECASE)
_DECORATOR = re.compile(r"limit|throttl|sleep_and|backoff\.|synchroni[sz]ed|locked", re.IGNORECASE)
_TAKES_A_TURN = re.compile(r"(try_)?acquire(_async)?|wait|consume|take|hit|throttle|limit")
_RISK = "which may guard shared state or keep to a rate limit"


class _Lock(NamedTuple):
    """One use of a lock, or of anything else that makes callers take turns."""

    name: str
    site: Located[ast.AST]
    covers: Sequence[ast.stmt] = ()

    @property
    def home(self) -> counterparts.ScopeName:
        return counterparts.home(*self.site)


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    before, after = (_locks(project, cure.edited) for project in (cure.before.project, cure.after))
    lost = len(before) - len(after)
    spare = Counter((one.name, one.home) for one in after)
    for lock in before:
        spare[lock.name, lock.home] -= 1
        if spare[lock.name, lock.home] < 0 < lost:
            yield f"It removes your `{lock.name}` at {lock.site}, {_RISK}"
        elif escaped := _escaped(cure, lock, after):
            yield f"It moves `{escaped}` out from under your `{lock.name}` at {lock.site}, {_RISK}"


def _locks(project: Codebase, files: Sequence[str]) -> list[_Lock]:
    sources = project.named(files)
    return [lock for source in sources for lock in (*_held(project, source), *_passed(project, source))]


def _held(project: Codebase, source: SourceFile) -> Iterator[_Lock]:
    """Yield the locks that a `with` or a decorator puts around statements."""
    for statement in source.find(ast.stmt):
        if isinstance(statement, With):
            for entered in (item.context_expr for item in statement.items):
                if _is_a_lock(project, source, entered):
                    yield _Lock(_name(entered), Located(source, statement), statement.body)
        elif isinstance(statement, Function):
            for decorator in statement.decorator_list:
                called = getattr(decorator, "func", decorator)
                is_named_so = _DECORATOR.search(names.qualified(source, called) or _name(called))
                if is_named_so or _is_a_lock(project, source, called) or _only_waits(project, source, called):
                    yield _Lock(f"@{_name(called)}", Located(source, decorator))


def _passed(project: Codebase, source: SourceFile) -> Iterator[_Lock]:
    """Yield each use of a lock's method, and of a function of the user's that only waits."""
    for read in filter(names.is_read, source.find(ast.expr)):
        takes_a_turn = _TAKES_A_TURN.fullmatch(names.last_name(read))
        if takes_a_turn and isinstance(read, ast.Attribute) and _is_a_lock(project, source, read.value):
            yield _Lock(_name(read.value), Located(source, read), _until_release(source, read))
        elif _only_waits(project, source, read) and not isinstance(source.statement(read), Function):
            yield _Lock(f"{_name(read)}()", Located(source, read))


def _until_release(source: SourceFile, method: ast.Attribute) -> list[ast.stmt]:
    statement = source.statement(method)
    later = source.following(statement)
    releases = [one for one in later if any(n.attr == "release" for n in source.find(ast.Attribute, one))]
    return later[: later.index(releases[0]) + 1] if releases else later


def _is_a_lock(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Judge an object by what made it, or by its name where that is not in the user's files."""
    made = callees.maker_names(project, source, node)
    return any(map(_CLASS.search, made)) or (not made and bool(_NAME.search(_name(node))))


def _only_waits(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Check for a function of the user's that sleeps, and sends nothing."""
    waiting = _waiting_functions(project)
    may_be_one = names.last_name(node) in waiting.values()
    return may_be_one and any(function in waiting for function in project.functions(source, node))


@lru_cache(maxsize=4)
def _waiting_functions(project: Codebase) -> dict[Located[ast.AST], str]:
    """Return the functions that sleep and send nothing, and the decorators that sleep, with their names."""
    found: dict[Located[ast.AST], str] = {}
    for source, sleep in (one.site for one in flow_controls.sleeps(project)):
        inner, outer = source.function(sleep), source.outermost_function(sleep)
        if outer and inner is not outer and _is_a_decorator(project, source, outer):
            found[Located(source, outer)] = outer.name
        elif inner and not reach.outward_calls(project, source, [inner]):
            found[Located(source, inner)] = inner.name
    return found


def _is_a_decorator(project: Codebase, source: SourceFile, function: Function) -> bool:
    uses = project.references(source, function)
    return any(isinstance(other.statement(use), Function) for other, use in uses)


def _escaped(cure: Cure, lock: _Lock, after: list[_Lock]) -> str:
    """Return the name of a call that the lock covered, and that its function now makes without it."""
    successors = [one for one in after if one.home == lock.home and one.covers]
    if not (lock.covers and successors):
        return ""
    source, node = successors[0].site
    covered = reach.mentions(cure.after, source, [part for one in successors for part in one.covers])
    around = reach.mentions(cure.after, source, [source.outermost_function(node) or source.tree])
    outside = {names.last_name(one.node) for one in around} - {names.last_name(one.node) for one in covered}
    calls = reach.outward_calls(cure.before.project, lock.site.source, lock.covers)
    return next((name for name in calls if name in outside), "")


def _name(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Subscript | ast.Await):
        node = node.func if isinstance(node, ast.Call) else node.value
    return names.last_name(node)
