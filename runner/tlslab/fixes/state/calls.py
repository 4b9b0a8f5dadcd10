"""Finds the user's functions that a call runs, and those that may lead to a function."""

import ast
import io
from collections.abc import Iterable
from functools import lru_cache

from tlslab.fixes.source import names
from tlslab.fixes.source.callees import imported_from
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Comprehension, Function, SourceFile, is_generator

Defined = Located[Function]
_remembered = lru_cache(maxsize=50_000)
_LITERAL = ast.Dict | ast.List | ast.Set | ast.Constant | Comprehension
_OF_BUILT_IN_TYPES = {name for kind in (dict, list, set, str, io.StringIO) for name in dir(kind)}
_CACHES = ("functools.lru_cache", "functools.cache", "cachetools.", "async_lru.", "aiocache.")


@_remembered
def origins(project: Codebase, source: SourceFile, value: ast.AST) -> list[Located[ast.Call]]:
    """Return `project.origins`. A trace asks about the same expression many times."""
    return project.origins(source, value)


def origin_names(project: Codebase, source: SourceFile, value: ast.AST) -> list[str]:
    return [project.callee(*site) for site in origins(project, source, value)]


@_remembered
def definitions(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[ast.AST]]:
    """Return what binds a name or an attribute, also where a package only imports it from its modules."""
    found, reached = [], list(project.binders(source, node))
    for binder in reached:
        if isinstance(binder.node, ast.alias):
            reached += [one for one in imported_from(project, binder) if one not in reached]
        else:
            found.append(binder)
    return found


@_remembered
def classes(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[ast.ClassDef]]:
    """Return the user's classes that an expression names, each followed by its bases."""
    found: list[Located[ast.ClassDef]] = []
    reached = list(definitions(project, source, node))
    for other, one in reached:
        if isinstance(one, ast.ClassDef):
            found.append(Located(other, one))
            bases = [base for name in one.bases for base in definitions(project, other, name)]
            reached += [base for base in bases if base not in reached]
    return found


@_remembered
def classes_of(project: Codebase, source: SourceFile, value: ast.AST) -> list[Located[ast.ClassDef]]:
    """Return the user's classes that a value may be an instance of."""
    made = origins(project, source, value)
    return [one for other, call in made for one in classes(project, other, call.func)]


def library_bases(project: Codebase, source: SourceFile, node: ast.AST) -> list[str]:
    """Return the dotted names of the imported classes that a class of the user's derives from."""
    bases = ((other, base) for other, owner in classes(project, source, node) for base in owner.bases)
    return [name for other, base in bases if (name := names.qualified(other, base))]


def methods(owners: Iterable[Located[ast.ClassDef]], name: str) -> list[Defined]:
    members = (Located(source, node) for source, owner in owners for node in owner.body)
    return [Located(s, node) for s, node in members if isinstance(node, Function) and node.name == name]


@_remembered
def callees(project: Codebase, source: SourceFile, function: ast.AST) -> list[Defined]:
    """Return the user's functions that calling this expression may run."""
    if made := classes(project, source, function):
        return methods(made, "__init__")[:1]
    found = [
        Located(s, one) for s, one in definitions(project, source, function) if isinstance(one, Function)
    ]
    if not found:
        return methods(classes_of(project, source, function), "__call__")[:1]
    if not isinstance(function, ast.Attribute) or not is_method(*found[0]):
        return found
    receiver = function.value
    if owners := classes(project, source, receiver) or classes_of(project, source, receiver):
        return methods(owners, function.attr)[:1] or found
    if isinstance(receiver, ast.Call) and names.last_name(receiver.func) == "super":
        return [one for one in found if not source.within(function, one.node)]
    is_literal = any(isinstance(value.node, _LITERAL) for value in project.values(source, receiver))
    is_unknown = names.last_name(receiver) not in ("self", "cls") and function.attr in _OF_BUILT_IN_TYPES
    return [] if is_literal or is_unknown or origins(project, source, receiver) else found


def is_method(source: SourceFile, function: Function) -> bool:
    return isinstance(source.parent(function), ast.ClassDef)


def decorators(source: SourceFile, function: Function) -> list[str]:
    """Return the dotted name of each decorator, or its bare name if it is not imported."""
    heads = (one.func if isinstance(one, ast.Call) else one for one in function.decorator_list)
    return [names.qualified(source, head) or names.last_name(head) for head in heads]


def is_cached(source: SourceFile, function: Function) -> bool:
    return any(name.startswith(_CACHES) for name in decorators(source, function))


def is_property(source: SourceFile, function: Function) -> bool:
    return any(name.endswith("property") for name in decorators(source, function))


def is_coroutine(source: SourceFile, function: Function) -> bool:
    by_decorator = any(names.member(name) == "coroutine" for name in decorators(source, function))
    return by_decorator or (isinstance(function, ast.AsyncFunctionDef) and not is_generator(function))


@_remembered
def wrappers(project: Codebase, source: SourceFile, function: Function) -> list[Defined]:
    """Return the functions that the user's own decorators put around this one, the outermost first."""
    found = []
    for decorator in function.decorator_list:
        head = decorator.func if isinstance(decorator, ast.Call) else decorator
        outers = [*callees(project, source, head), *methods(classes(project, source, head), "__call__")]
        for other, outer in outers:
            inner = (
                other.function(call) for call in other.find(ast.Call, outer) if calls_wrapped(other, call)
            )
            found += [Located(other, one) for one in dict.fromkeys(inner) if one and one is not outer]
    return found


def calls_wrapped(source: SourceFile, call: ast.Call) -> bool:
    """Check for a wrapper's call of a parameter of the function around it."""
    binders = names.resolve(source, call.func) if isinstance(call.func, ast.Name) else []
    own = source.function(call)
    return any(isinstance(one, ast.arg) and names.scope(source, one) is not own for one in binders)


def dependencies(project: Codebase, source: SourceFile, node: ast.AST) -> list[Defined]:
    """Return the functions that FastAPI runs for the `Depends` in a signature, or in a part of one."""
    aliases = [
        value for name in ast.walk(node) if names.is_read(name) for value in project.values(source, name)
    ]
    return [
        function
        for other, part in [(source, node), *aliases]
        for call in ast.walk(part)
        if isinstance(call, ast.Call) and names.qualified(other, call.func).endswith(".Depends") and call.args
        for function in callees(project, other, call.args[0])
    ]


@_remembered
def mentions(project: Codebase, source: SourceFile, function: Function) -> list[Located[ast.expr]]:
    """Return the expressions that may mean the function. For a constructor, those that name its class."""
    owner = source.parent(function)
    meant = owner if function.name == "__init__" and isinstance(owner, ast.ClassDef) else function
    named = project.mentions_of(meant.name)
    return [site for site in named if Located(source, function) in callees(project, *site)]


def leading_to(project: Codebase, functions: Iterable[Defined]) -> list[Defined]:
    """Return the functions, and then all that mention one of them, however indirectly."""
    found = list(dict.fromkeys(functions))
    for source, function in found:
        for other, mention in mentions(project, source, function):
            if (caller := other.function(mention)) and Located(other, caller) not in found:
                found.append(Located(other, caller))
    return found


def reached_from(project: Codebase, source: SourceFile, code: ast.AST) -> list[Located[ast.AST]]:
    """Return the code, and every function of the user's that it may run."""
    found: list[Located[ast.AST]] = [Located(source, code)]
    for other, part in found:
        for node in filter(names.is_read, ast.walk(part)):
            is_called = node is code or names.call_of(other, node)
            for one in callees(project, other, node):
                if one not in found and (is_called or is_property(*one) or is_argument(other, node)):
                    found += [one, *(outer for outer in wrappers(project, *one) if outer not in found)]
    return found


def is_argument(source: SourceFile, node: ast.AST) -> bool:
    parent = source.parent(node)
    return isinstance(parent, ast.keyword) or (isinstance(parent, ast.Call) and node in parent.args)
