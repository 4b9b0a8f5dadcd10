"""Reads how a function is started as a task, and whether several tasks are given the same argument."""

import ast
from collections.abc import Sequence

from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Comprehension, Function, Loop, SourceFile, Wait
from tlslab.fixes.state import calls, threads


def starts_a_task(project: Codebase, site: Located[ast.expr], function: calls.Defined) -> bool:
    """Check that the mention leaves the function to run beside the code that mentions it."""
    source, mention = site
    call = source.parent(mention)
    if not isinstance(call, ast.Call):
        return True
    if call.func is not mention:
        return not threads.handover(project, source, call)
    is_awaited = isinstance(source.parent(call), Wait)
    in_lambda = isinstance(names.scope(source, call), ast.Lambda)
    return in_lambda or (calls.is_coroutine(*function) and not is_awaited)


def may_be_a_task(project: Codebase, function: calls.Defined) -> bool:
    """Check that something other than a plain call may run the function."""
    sites = calls.mentions(project, *function)
    return not sites or any(starts_a_task(project, site, function) for site in sites)


def may_run_in_several(project: Codebase, function: calls.Defined) -> bool:
    """Check that the function may be a task, other than the one that the program's loop is run for."""
    sites = calls.mentions(project, *function)
    others = (site for site in sites if not _is_the_main_task(*site))
    return not sites or any(starts_a_task(project, site, function) for site in others)


def _is_the_main_task(source: SourceFile, mention: ast.expr) -> bool:
    runner = source.parent(names.call_of(source, mention) or mention)
    if not isinstance(runner, ast.Call):
        return False
    is_a_schedulers = names.qualified(source, runner.func) in ("asyncio.run", "trio.run", "anyio.run")
    return is_a_schedulers or names.last_name(runner.func) == "run_until_complete"


def passed(
    called: ast.expr, args: Sequence[ast.expr], keywords: Sequence[ast.keyword], function: calls.Defined
) -> dict[ast.arg, ast.expr | None]:
    """Pair parameters with their arguments. A new object, which a constructor is given, is None."""
    signature = function.node.args
    ordered = [*signature.posonlyargs, *signature.args]
    is_bound = calls.is_method(*function) and "staticmethod" not in calls.decorators(*function)
    values = [_receiver(called, function.node.name)] if is_bound else []
    for value in args:
        if isinstance(value, ast.Starred):
            break
        values.append(value)
    by_name = {one.arg: one.value for one in keywords}
    named = {one: by_name[one.arg] for one in (*ordered, *signature.kwonlyargs) if one.arg in by_name}
    found = {**dict(zip(ordered, values, strict=False)), **named}
    return {one: value for one, value in found.items() if one.arg != "cls"}


def _receiver(called: ast.expr, method: str) -> ast.expr | None:
    if isinstance(called, ast.Attribute) and called.attr == method:
        return called.value
    return None if method == "__init__" else called


def argument_at(site: Located[ast.expr], function: calls.Defined, parameter: ast.arg) -> ast.expr | None:
    """Return what a mention gives to a parameter, in `function(a)` and in `spawn(function, a)` alike."""
    call = site.source.parent(site.node)
    if not isinstance(call, ast.Call) or is_mapped(site):
        return passed(site.node, [], [], function).get(parameter)
    return passed(site.node, arguments.following(call, site.node), call.keywords, function).get(parameter)


def default_of(function: Function, parameter: ast.arg) -> ast.expr | None:
    signature = function.args
    ordered = [*signature.posonlyargs, *signature.args]
    pairs = [*zip(ordered[::-1], signature.defaults[::-1], strict=False)]
    return dict([*pairs, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)]).get(parameter)


def is_new_each_time(site: Located[ast.expr], name: ast.Name) -> bool:
    """Check for the variable of the loop that starts the tasks, or one that the loop gives a new object."""
    source, loop = site.source, loop_around(site.source, name)
    if loop is None or is_mapped(site):
        return False
    innermost = loop.generators[-1] if isinstance(loop, Comprehension) else loop
    binders = (one for one in names.resolve(source, name) if source.within(one, innermost))
    values = [names.assigned(source, one) for one in binders]
    is_looked_up = any(isinstance(one, ast.Subscript | ast.Name | ast.Attribute) for one in values)
    return bool(values) and not is_looked_up


def goes_to_several(site: Located[ast.expr], name: ast.Name, function: calls.Defined) -> bool:
    """Check that more than one task, or more than one new object, may be given a local variable."""
    source = site.source
    if is_mapped(site) or loop_around(source, name):
        return True
    if function.node.name == "__init__":
        return False
    uses = {use for binder in names.resolve(source, name) for use in names.uses(source, binder)} - {name}
    around = (one for use in uses for one in source.ancestors(use) if isinstance(one, ast.Call))
    is_registered = isinstance(site.node, ast.Attribute) and calls.is_argument(*site) and name.id == "self"
    return is_registered or any(names.last_name(call.func) != "print" for call in around)


def is_mapped(site: Located[ast.expr]) -> bool:
    call = site.source.parent(site.node)
    return isinstance(call, ast.Call) and call.func is not site.node and "map" in names.last_name(call.func)


def loop_around(source: SourceFile, node: ast.AST) -> ast.AST | None:
    around = (one for one in source.ancestors(node) if isinstance(one, Loop | Comprehension | Function))
    found = next(around, None)
    return None if isinstance(found, Function) else found
