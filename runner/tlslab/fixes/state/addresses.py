"""Reads the URL or key that an expression builds, and which other expressions feed a value."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile, results
from tlslab.fixes.state import calls, tasks

Arguments = Mapping[ast.AST, Located[ast.expr]]
"""What a task gave to the parameters of the functions that it is in."""

OWN = "<own>"
"""Stands for a part that no other task has."""
_FIELD = re.compile(r"%(\(\w+\))?[sdr]|\{[^{}]*\}")
_MOST_DEPTH = 12
_MOST_INPUTS = 2000


def arguments_of(
    called: Located[ast.expr],
    args: Sequence[ast.expr],
    keywords: Sequence[ast.keyword],
    function: calls.Defined,
) -> Arguments:
    """Return what a call gives to each parameter. `*args` and `**kwargs` get a tuple of what is left."""
    passed, signature = tasks.passed(called.node, args, keywords, function), function.node.args
    left = [one for one in (*args, *(keyword.value for keyword in keywords)) if one not in passed.values()]
    rest = ast.copy_location(ast.Tuple(left, ast.Load()), called.node)
    passed |= {one: rest for one in (signature.vararg, signature.kwarg) if one}
    return {one: Located(called.source, value) for one, value in passed.items() if value}


def text_of(project: Codebase, site: Located[ast.expr], given: Arguments, depth: int = 0) -> str:
    """Return the string that an expression builds, with each unknown part as `<name>`."""
    source, node = site

    def part(one: ast.expr) -> str:
        return text_of(project, Located(source, one), given, depth + 1)

    match node:
        case _ if depth > _MOST_DEPTH:
            return "<>"
        case ast.Constant(value=value):
            return str(value)
        case ast.List(elts=fields) if source.in_formatted_string(fields[0] if fields else node):
            body = re.sub(r"^\w*[\"']+|[\"']+$|[\"']\s+\w?[\"']", "", source.of(node))
            return _filled(body, list(map(part, fields)))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return part(left) + part(right)
        case ast.BinOp(left=left, op=ast.Mod(), right=right):
            return _filled(part(left), list(map(part, getattr(right, "elts", [right]))))
        case ast.Call(func=ast.Attribute(value=form, attr="format"), args=args, keywords=keywords):
            return _filled(part(form), list(map(part, [*args, *(one.value for one in keywords)])))
        case ast.Call(func=ast.Attribute(value=whole, attr="strip" | "rstrip" | "lstrip")):
            return part(whole)
        case ast.Call(func=function, args=[*args]) if names.last_name(function) in ("urljoin", "join"):
            return "/".join(part(one) for arg in args for one in getattr(arg, "elts", [arg]))
        case ast.Call(func=function, args=[one, *_]) if names.last_name(function) in (
            "str",
            "quote",
            "Request",
        ):
            return part(one)
    return _followed(project, site, given, depth)


def _filled(form: str, parts: list[str]) -> str:
    left = iter(parts)
    return _FIELD.sub(lambda _: next(left, "<>"), form)


def _followed(project: Codebase, site: Located[ast.expr], given: Arguments, depth: int) -> str:
    """Return the text of the one value that a name has, or that a function of the user's returns."""
    source, node = site
    if isinstance(node, ast.Call) and (functions := calls.callees(project, source, node.func)):
        given = {**given, **arguments_of(Located(source, node.func), node.args, node.keywords, functions[0])}
        values = [Located(functions[0].source, one) for one in results(functions[0].node)]
    elif isinstance(node, ast.Name) and (binders := names.resolve(source, node)) and _is_a_parameter(binders):
        if binders[0] not in given:
            return OWN if _differs_by_task(project, source, binders[0]) else f"<{node.id}>"
        values = [given[binders[0]]]
    else:
        values = project.values(source, node)
    if len(values) == 1:
        return text_of(project, values[0], given, depth + 1)
    is_new = any(_makes_an_own_value(project, one) for one in inputs(project, site, given))
    return OWN if is_new else f"<{re.sub(r'[^A-Za-z0-9_]', '', source.of(node))}>"


def _is_a_parameter(binders: list[ast.AST]) -> bool:
    return isinstance(binders[0], ast.arg)


def _makes_an_own_value(project: Codebase, site: Located[ast.AST]) -> bool:
    """Check for a random name, the answer to a POST, or an item of a queue."""
    source, node = site
    if not isinstance(node, ast.Attribute | ast.Name):
        return False
    if names.package(names.qualified(source, node)) in ("uuid", "secrets"):
        return True
    owners = calls.origin_names(project, source, node.value) if isinstance(node, ast.Attribute) else []
    return names.last_name(node) == "post" or any(one.endswith("Queue") for one in owners)


def _differs_by_task(project: Codebase, source: SourceFile, parameter: ast.AST) -> bool:
    """Check that each task is started with its own item of a loop for this parameter."""
    function = names.scope(source, parameter)
    if not (isinstance(function, Function) and isinstance(parameter, ast.arg)):
        return False
    sites = calls.mentions(project, source, function)
    for site in sites:
        value = tasks.argument_at(site, Located(source, function), parameter)
        if not (
            tasks.is_mapped(site) or (isinstance(value, ast.Name) and tasks.is_new_each_time(site, value))
        ):
            return False
    return bool(sites)


def inputs(project: Codebase, site: Located[ast.expr], given: Arguments) -> list[Located[ast.AST]]:
    """Return the code that may have fed an expression: through variables, parameters and calls."""
    found: dict[Located[ast.AST], None] = {}
    waiting: list[Located[ast.AST]] = [site]
    while waiting and len(found) < _MOST_INPUTS:
        source, outer = waiting.pop()
        for one in (Located(source, node) for node in ast.walk(outer)):
            if one not in found:
                found[one] = None
                waiting += _feeding(project, one, given) if names.is_read(one.node) else []
    return list(found)


def _feeding(project: Codebase, site: Located[ast.AST], given: Arguments) -> Iterator[Located[ast.AST]]:
    source, node = site
    for other, function in calls.callees(project, source, node):
        yield from (Located(other, value) for value in results(function))
    if isinstance(node, ast.Attribute) and names.last_name(node.value) == "self":
        yield from project.values(source, node)
    for binder in names.resolve(source, node) if isinstance(node, ast.Name) else []:
        if binder in given:
            yield given[binder]
        elif isinstance(binder, ast.Name) and source.function(binder):
            for use in (binder, *names.uses(source, binder)):
                yield from (Located(source, value) for value in _stored_in(source, use))


def _stored_in(source: SourceFile, variable: ast.AST) -> list[ast.expr]:
    """Return what a statement gives to a variable, or puts into its object."""
    match source.statement(variable):
        case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.AnnAssign(value=ast.expr() as value):
            return [] if source.within(variable, value) and names.is_read(variable) else [value]
        case ast.For(target=target, iter=value) if source.within(variable, target):
            return [value]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner), args=args)) if owner is variable:
            return args
    return list(filter(None, [names.assigned(source, variable)]))
