"""Cautions for a change after which an error that used to reach the caller may go unnoticed."""

import ast
import builtins
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tlslab.fixes.cautions.evidence import resending
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import arguments, callees, counterparts, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Import, Loop, SourceFile, With, own_nodes

_EXITS = ("exit", "_exit", "abort", "reraise", "set_exception", "raise_for_status")
_KEEP_THEIR_ERROR = ("submit", "apply_async", "run_in_executor", "create_task", "ensure_future")
_OF_A_LOOKUP = ("KeyError", "AttributeError", "LookupError", "IndexError", "NameError")


class _Catch(NamedTuple):
    site: Located[ast.AST]
    error: str
    guarded: Sequence[ast.AST]


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    before, after = cure.before.project, cure.after
    old, new = (list(_catches(project, cure.edited)) for project in (before, after))
    called = {names.last_name(call.func) for _, call in before.calls()}
    for catch in counterparts.missing_from(old, new, lambda one: one.error):
        if _guards_old_code(after, catch, called):
            yield f"The code at {catch.site} swallows errors that used to reach its caller"
    yield from _moved_in(cure, old, new)
    yield from _dropped_checks(before, after, cure.edited)


def _moved_in(cure: Cure, old: Sequence[_Catch], new: Sequence[_Catch]) -> Iterator[str]:
    """Yield a caution for each call that was outside a handler of its function, and is now inside."""
    added = counterparts.missing_from(old, new, lambda one: one.error)
    for catch in (one for one in new if one not in added):
        was_out, was_in = _split_calls(cure.before.project, old, catch)
        now_out, now_in = _split_calls(cure.after, new, catch)
        gone = set(map(_called, counterparts.unmatched(was_out, now_out, _called)))
        for site in counterparts.unmatched(now_in, was_in, _called):
            if _called(site) in gone and _guards(catch, site):
                yield f"The code at {catch.site} now swallows the errors of the call at {site}"


def _split_calls(
    project: Codebase, catches: Sequence[_Catch], like: _Catch
) -> tuple[list[Located[ast.Call]], list[Located[ast.Call]]]:
    """Return the calls in a catch's function from which its error escapes, and then the others."""
    scope = counterparts.scope_name(*like.site)
    same = [one for one in catches if one.error == like.error]
    calls = [Located(file, call) for file in project.named(scope[:1]) for call in file.find(ast.Call)]
    calls = [one for one in calls if counterparts.scope_name(*one) == scope]
    calls = [one for one in calls if not hasattr(builtins, _called(one))]
    inside = [one for one in calls if any(_guards(catch, one) for catch in same)]
    return [one for one in calls if one not in inside], inside


def _called(site: Located[ast.Call]) -> str:
    return site.source.of(site.node.func)


def _guards(catch: _Catch, site: Located[ast.Call]) -> bool:
    is_in_file = catch.site.source is site.source
    return is_in_file and any(site.source.within(site.node, part) for part in catch.guarded)


def _catches(project: Codebase, files: Sequence[str]) -> Iterator[_Catch]:
    for source in project.named(files):
        for block in source.find(ast.Try):
            yield from _of_a_try(source, block)
        for call in source.find(ast.Call):
            yield from _of_a_call(source, call)


def _of_a_try(source: SourceFile, block: ast.Try) -> Iterator[_Catch]:
    if any(isinstance(one, ast.Return) for one in block.finalbody):
        yield _Catch(Located(source, block.finalbody[-1]), "BaseException", block.body)
    if all(isinstance(one, Import) for one in block.body) or _raises_in_the_end(source, block):
        return
    again = resending.repeated_in_handlers(source, block)
    for handler in block.handlers:
        if not (_passes_on(handler) or any(source.within(call, handler) for call in again)):
            kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            for kind in kinds:
                error = names.last_name(kind) if kind else "BaseException"
                yield _Catch(Located(source, handler), error, block.body)


def _of_a_call(source: SourceFile, call: ast.Call) -> Iterator[_Catch]:
    site, statement = Located[ast.AST](source, call), source.statement(call)
    if names.qualified(source, call.func) == "contextlib.suppress" and isinstance(statement, With):
        yield from (_Catch(site, names.last_name(kind), statement.body) for kind in call.args)
    elif any(source.of(one.value) != "False" for one in arguments.keywords(call, "return_exceptions")):
        yield _Catch(site, "a returned error", [call])
    elif names.last_name(call.func) in _KEEP_THEIR_ERROR and isinstance(source.parent(call), ast.Expr):
        yield _Catch(site, "an unread future's error", [call])


def _passes_on(node: ast.AST) -> bool:
    """Check that the code raises or exits, on some path at least."""
    parts = [node, *own_nodes(node)]
    exits = (names.last_name(one.func) in _EXITS for one in parts if isinstance(one, ast.Call))
    return any(isinstance(one, ast.Raise) for one in parts) or any(exits)


def _raises_in_the_end(source: SourceFile, block: ast.Try) -> bool:
    """Check for a loop of attempts, after which an error is raised."""
    loop = source.parent(block)
    if not isinstance(loop, Loop):
        return False
    return any(isinstance(one, ast.Raise) for one in (*loop.orelse, *source.following(loop)[:1]))


def _guards_old_code(project: Codebase, catch: _Catch, called: set[str]) -> bool:
    """Tell code that could fail before from code that the change brought, such as a look-up in its cache."""
    source = catch.site.source
    calls = [call for part in catch.guarded for call in source.find(ast.Call, part)]
    if catch.error in _OF_A_LOOKUP and not calls:
        return False
    reads = [node for part in catch.guarded for node in source.find(ast.expr, part) if names.is_read(node)]
    return (
        any(names.last_name(node) in called for node in reads)
        or any(callees.own_functions(project, source, node) for node in reads)
        or any(resending.calls_a_parameter(source, part) for part in catch.guarded)
        or any(isinstance(node, ast.Await) for part in catch.guarded for node in ast.walk(part))
    )


def _dropped_checks(before: Codebase, after: Codebase, files: Sequence[str]) -> Iterator[str]:
    """Yield a caution for each `raise` or `raise_for_status()` that is gone, and did not move to new code."""
    old, new = (list(_checks(project, files)) for project in (before, after))
    scopes = {counterparts.scope_name(*site) for site in before.find(ast.stmt)}
    if any(counterparts.scope_name(*site) not in scopes for site in new):
        return
    remaining = {counterparts.scope_name(*site) for site in after.find(ast.stmt)}
    for site in counterparts.unmatched(old, new, lambda one: counterparts.scope_name(*one), lambda _: None):
        if counterparts.scope_name(*site) in remaining:
            yield f"It removes the check at {site}, whose error used to reach the caller"


def _checks(project: Codebase, files: Sequence[str]) -> Iterator[Located[ast.AST]]:
    for source in project.named(files):
        for node in (*source.find(ast.Raise), *source.find(ast.Attribute), *source.find(ast.keyword)):
            name = node.arg if isinstance(node, ast.keyword) else names.last_name(node)
            is_off = isinstance(node, ast.keyword) and source.of(node.value) == "False"
            if isinstance(node, ast.Raise) or (name == "raise_for_status" and not is_off):
                yield Located(source, node)
