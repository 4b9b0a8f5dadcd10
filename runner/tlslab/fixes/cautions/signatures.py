"""Cautions for a change to a function's signature or kind, where other code still uses it as it was."""

import ast
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import arguments, callees, counterparts, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile, is_generator

# They look at what kind of function they are given.
_TAKE_EITHER_KIND = ("fastapi", "starlette")


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    old, new = counterparts.functions(cure.before.project), counterparts.functions(cure.after)
    for name, function in new.items():
        if name in old and name[0] in cure.edited and not _is_compatible(old[name].node, function.node):
            yield from _old_uses(cure, name, old[name].node)


def _kind(function: Function) -> tuple[bool, bool]:
    return isinstance(function, ast.AsyncFunctionDef), is_generator(function)


def _positional(function: Function) -> list[str]:
    return [one.arg for one in (*function.args.posonlyargs, *function.args.args)]


def _by_name(function: Function) -> set[str]:
    return {one.arg for one in (*function.args.args, *function.args.kwonlyargs)}


def _required(function: Function) -> set[str]:
    ordered, given = _positional(function), function.args
    keywords = (
        one.arg for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    )
    return {*ordered[: len(ordered) - len(given.defaults)], *keywords}


def _is_compatible(old: Function, new: Function) -> bool:
    """Check that every call of the old function means the same to the new one."""
    was, now = _positional(old), _positional(new)
    keeps_the_rest = not (old.args.vararg and (now != was or not new.args.vararg))
    keeps_keywords = _by_name(old) <= _by_name(new) and bool(new.args.kwarg or not old.args.kwarg)
    keeps_order = now[: len(was)] == was and _required(new) <= _required(old)
    return _kind(old) == _kind(new) and keeps_order and keeps_the_rest and keeps_keywords


def _fits(call: ast.Call, old: Function, new: Function, skipped: int) -> bool:
    """Check that one call's arguments reach the same parameters. `skipped` is 1 for a method's `self`."""
    if not arguments.are_written_out(call):
        return False
    count, keywords = len(call.args) + skipped, {one.arg for one in call.keywords}
    was, now = _positional(old)[:count], _positional(new)[:count]
    is_moved = any(
        a != b and (a in _by_name(new) or b in _by_name(old)) for a, b in zip(was, now, strict=False)
    )
    has_room = (len(now) == count or new.args.vararg) and (keywords <= _by_name(new) or new.args.kwarg)
    return bool(has_room) and not is_moved and _required(new) <= {*now, *keywords}


def _old_uses(cure: Cure, name: counterparts.ScopeName, old: Function) -> Iterator[str]:
    word = name[-2] if name[-1] == "__init__" and name[2:] else name[-1]
    before = cure.fault.files.mentioning(word).overlaid_with(cure.before.project)
    after = cure.files.mentioning(word).overlaid_with(cure.after)
    function = counterparts.functions(after)[name]
    was = {(site.source.name, _usage(*site)) for site in before.mentions_of(word)}
    what = "signature" if _kind(old) == _kind(function.node) else "kind"
    change = f"It changes the {what} of {word}() at {function}"
    for site in _references(after, function):
        if (site.source.name, _usage(*site)) in was and _is_broken(after, site, old, function):
            yield f"{change}, which {site} still uses in the old way"
            return
    if override := _unchanged_override(after, function, old):
        yield f"{change}, but not that of the same method at {override}"
    elif not (cure.files.is_whole or function.source.function(function.node)):
        yield f"{change}, and not all files could be searched for its uses"


def _usage(source: SourceFile, reference: ast.AST) -> str:
    """Return the text that shows how a function is used: its call, and what is done with the result."""
    outer = source.parent(reference)
    if not isinstance(outer, ast.Call):
        return type(outer).__name__
    if outer.func is not reference:
        return ast.dump(outer)
    around = source.parent(outer)
    receiver = ast.dump(around.func) if isinstance(around, ast.Call) else type(around).__name__
    return f"{receiver} {len(outer.args)} {[one.arg for one in outer.keywords]}"


def _references(project: Codebase, function: Located[Function]) -> list[Located[ast.expr]]:
    source, node = function
    if node.name == "__init__" and isinstance(owner := source.parent(node), ast.ClassDef):
        calls = [(site, names.call_of(*site)) for site in project.mentions_of(owner.name)]
        made = Located(source, owner)
        return [
            site for site, call in calls if call and made in callees.own_classes(project, site.source, call)
        ]
    return [
        site for site in project.mentions_of(node.name) if function in callees.own_functions(project, *site)
    ]


def _is_broken(project: Codebase, site: Located[ast.expr], old: Function, new: Located[Function]) -> bool:
    source, reference = site
    outer, call = source.parent(reference), names.call_of(*site)
    if _kind(old) != _kind(new.node) and not call and isinstance(outer, ast.Call):
        receivers = [
            names.qualified(source, outer.func),
            *project.origin_names(source, names.root(outer.func)),
        ]
        return not any(names.package(one) in _TAKE_EITHER_KIND for one in receivers)
    if not call:
        return True
    is_method = isinstance(new.source.parent(new.node), ast.ClassDef)
    skipped = int(is_method and "staticmethod" not in map(names.last_name, new.node.decorator_list))
    if is_method and arguments.are_written_out(call) and not _fits(call, old, old, skipped):
        return False  # it is another class's method of this name
    return _kind(old) != _kind(new.node) or not _fits(call, old, new.node, skipped)


def _unchanged_override(
    project: Codebase, method: Located[Function], old: Function
) -> Located[Function] | None:
    """Return a method of the same name, in a class that derives from this one's, that is still as it was."""
    owner = Located(method.source, method.source.parent(method.node) or method.node)
    for source, child in project.find(ast.ClassDef):
        if any(owner in project.binders(source, base) for base in child.bases):
            for node in child.body:
                is_same = isinstance(node, Function) and node.name == old.name != "__init__"
                if is_same and isinstance(node, Function) and not _is_compatible(method.node, node):
                    return Located(source, node)
    return None
