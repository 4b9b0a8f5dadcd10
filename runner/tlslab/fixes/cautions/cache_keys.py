"""Cautions for a new cache, or a value made on first use, that gives one caller what was made for another."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import counterparts, dependencies, lifetimes, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile


class _Cache(NamedTuple):
    site: Located[ast.AST]
    missing: frozenset[str]
    """What the value depends on, and the key does not."""


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    old, new = (list(_caches(project, cure.edited)) for project in (cure.before.project, cure.after))
    for site, missing in counterparts.missing_from(old, new, lambda one: one.missing):
        yield (
            f"What {site} keeps for later calls depends on `{min(missing)}`, which is no part of its key, "
            "so a caller may get what was made for another"
        )


def _caches(project: Codebase, files: Sequence[str]) -> Iterator[_Cache]:
    for source in project.named(files):
        for node in source.find(ast.stmt):
            found = (
                _decorated(project, source, node)
                if isinstance(node, Function)
                else _stored(project, source, node)
            )
            yield from (cache for cache in found if cache.missing)


def _decorated(project: Codebase, source: SourceFile, function: Function) -> Iterator[_Cache]:
    """Yield a function under a caching decorator, whose key is its arguments unless it is given another."""
    if not (decorator := lifetimes.cache_of(function)):
        return
    missing = dependencies.on_surroundings(project, source, function.body)
    missing |= _changing(project, source, function)
    for key in (one.value for one in source.find(ast.keyword, decorator) if one.arg == "key"):
        if isinstance(key, ast.Lambda):
            used = {name.id for name in source.find(ast.Name, key.body)}
            pairs = zip(function.args.args, key.args.args, strict=False)
            left_out = {own.arg for own, given in pairs if given.arg not in used} - {"self", "cls"}
            missing |= left_out & set(
                map(names.package, dependencies.on_parameters(project, source, function.body))
            )
    yield _Cache(Located(source, function), frozenset(missing))


def _changing(project: Codebase, source: SourceFile, function: Function) -> set[str]:
    """Return the globals and attributes that the function reads, and that other functions set again."""
    found = set()
    for node in filter(names.is_read, source.find(ast.expr, function)):
        if isinstance(node, ast.Name) or names.last_name(names.root(node)) in ("self", "cls"):
            for file, binder in project.binders(source, node):
                setter = file.function(binder)
                is_kept = isinstance(binder, ast.Attribute) or _is_global(file, binder)
                if is_kept and setter and setter is not function and setter.name != "__init__":
                    found.add(source.of(node))
    return found


def _is_global(source: SourceFile, binder: ast.AST) -> bool:
    return isinstance(binder, ast.Name) and binder in names.bindings(source, binder.id, source.tree)


def _stored(project: Codebase, source: SourceFile, statement: ast.stmt) -> Iterator[_Cache]:
    """Yield each value that a function keeps beyond its call, where it looks first on the next one."""
    if not (function := source.function(statement)) or function.name == "__init__":
        return
    for place, key, value in _stores(source, statement):
        if _outlives_the_call(source, place) and _is_looked_up(source, function, place):
            set_up = dependencies.sources_of(source, place) if isinstance(place, ast.Name) and not key else ()
            parts = [value, *set_up, *_changes_after(source, statement, place)]
            missing = dependencies.on_caller(project, source, parts)
            covered = {*dependencies.on_caller(project, source, key), *_owner(source, place)}
            left = (one for one in missing if not names.is_under(one, covered))
            yield _Cache(Located(source, statement), frozenset(left))


def _stores(source: SourceFile, statement: ast.stmt) -> Iterator[tuple[ast.expr, list[ast.expr], ast.expr]]:
    """Yield where the statement keeps something, under which key, and what."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            if isinstance(target, ast.Subscript):
                yield target.value, [target.slice], statement.value
            elif isinstance(target, ast.Name | ast.Attribute):
                yield target, [], statement.value
    for call in source.find(ast.Call, statement) if not hasattr(statement, "body") else []:
        match call:
            case ast.Call(func=ast.Attribute(value=place, attr="setdefault"), args=[key, value]):
                yield place, [key], value


def _outlives_the_call(source: SourceFile, place: ast.expr) -> bool:
    root = names.root(place)
    binders = names.resolve(source, root) if isinstance(root, ast.Name) else []
    if root is not place and names.last_name(root) in ("self", "cls"):
        return True
    return any(
        source.function(binder) is not source.function(place) and not isinstance(binder, ast.arg)
        for binder in binders
    )


def _is_looked_up(source: SourceFile, function: Function, place: ast.expr) -> bool:
    """Check that the function tests for an earlier value, as a cache does and a counter or a log does not."""
    tests: list[ast.AST] = [one.test for one in source.find(ast.If, function)]
    tests += [
        *source.find(ast.BoolOp, function),
        *(s for one in source.find(ast.Try, function) for s in one.body),
    ]
    for call in source.find(ast.Call, function):
        tests += [call] if names.last_name(call.func) in ("get", "setdefault", "getattr", "hasattr") else []
    name = names.last_name(place)
    for node in (node for test in tests for node in source.find(ast.expr, test)):
        is_by_text = isinstance(node, ast.Constant) and node.value == name
        is_stored = not isinstance(getattr(source.parent(node), "ctx", ast.Load()), ast.Load)
        if is_by_text or (names.is_read(node) and names.last_name(node) == name and not is_stored):
            return True
    return False


def _changes_after(source: SourceFile, statement: ast.stmt, place: ast.expr) -> list[ast.stmt]:
    """Return the statements in the same block that go on to set the kept value up."""
    later = source.following(statement)
    return [
        one for one in later if source.of(one).startswith((f"{source.of(place)}.", f"{source.of(place)}["))
    ]


def _owner(source: SourceFile, place: ast.expr) -> list[str]:
    """Return the object whose attribute keeps the value, since each such object keeps its own."""
    root = names.root(place)
    return [source.of(root)] if root is not place else []
