"""Moves the making of an object to where it happens once: the module, `__init__`, or the main coroutine."""

import ast
from collections.abc import Sequence
from contextlib import suppress

from tlslab.fixes.edits import call_sites, instances, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, blocks, definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.draft import Draft, dedented
from tlslab.fixes.source.source_file import Function, Unsuitable, own_nodes


def share(run: FaultyRun, site: Located[ast.Call], kind: str, drafts: Drafts, depth: int = 0) -> None:
    """If a function returns the object, or an instance owns it, their callers share instead."""
    project, (source, call) = run.project, site
    made, function = instances.to_share(source, call), source.function(call)
    results = [node.value for node in own_nodes(function) if isinstance(node, ast.Return)] if function else []
    is_returned = any(value is call or value in made.uses for value in results)
    is_owned = function and function.name == "__init__" and isinstance(made.target, ast.Attribute)
    if function and (is_returned or (is_owned and not _stands_alone(made, kind))):
        calls = call_sites.calls(project, source, function)
        if any(source.function(step) is not function for step in made.setup):
            raise Unsuitable(f"the client of {site} is changed after {function.name}() has made it")
        if is_returned and _can_be_cached(run, made, function, calls):
            cache = imports.refer(drafts[source], "functools", "lru_cache", function, bare=True)
            drafts[source].insert_lines(function.lineno, f"@{cache}(maxsize=None)")
            return
        for other in calls if depth < 3 else []:
            if call_sites.is_repeated(project, *other):
                share(run, other, kind, drafts, depth + 1)
        return
    if depth and made.is_entered and _enters_with_work(project, site):
        raise Unsuitable(f"the `with` at {site} runs code of yours, which would be lost")
    alike = _alike(project, made) if not depth else [made]
    size = 0 if depth or any(".mount(" in source.of(s) for s in made.setup) else run.connections_to_keep
    is_async = instances.ASYNC_CLIENT.search(kind) or isinstance(source.statement(call), ast.AsyncWith)
    if is_async and _pass_as_argument(project, alike, kind, size, drafts[source]):
        return
    if is_async and kind.startswith(("aio", "asyncio")):
        _make_on_first_use(alike, kind, size, drafts[source])
    else:
        _hoist(alike, kind, size, drafts[source])


def _stands_alone(made: Instance, kind: str) -> bool:
    """True if an instance's client depends on nothing of that instance, which never closes it."""
    with suppress(Unsuitable):
        instances.setup_steps(made)
        return not made.closes and not kind.startswith("aio")
    return False


def _can_be_cached(
    run: FaultyRun, made: Instance, function: Function, calls: list[Located[ast.Call]]
) -> bool:
    """True for a plain function whose callers neither change nor close what it returns."""
    theirs = [instances.instance(*call) for call in calls]
    is_plain = (
        isinstance(function, ast.FunctionDef) and function in made.source.body and not function.decorator_list
    )
    if (
        run.python < (3, 2)
        or not is_plain
        or any(one.setup or one.closes or one.is_entered for one in theirs)
    ):
        return False
    instances.setup_steps(made, allowed=made.source.find(ast.arg, function))
    return True


def _enters_with_work(project: Codebase, site: Located[ast.Call]) -> bool:
    return any(
        isinstance(method, Function) and method.name in ("__enter__", "__aenter__") and len(method.body) > 1
        for _, binder in project.binders(site.source, site.node.func)
        for method in getattr(binder, "body", [])
    )


def _alike(project: Codebase, made: Instance) -> list[Instance]:
    """The object, and the others in its file that are made again and again in just the same way."""
    source = made.source

    def making(one: Instance) -> str:
        own = _own_instance(one) if source.top(one.call) is source.top(made.call) else []
        return instances.making(one, instances.setup_steps(one, allowed=own), "_")

    found = [made]
    for call in source.find(ast.Call):
        if call is made.call or source.of(call.func) != source.of(made.call.func):
            continue
        other = instances.to_share(source, call)
        stays = isinstance(other.target, ast.Name) and not any(
            isinstance(source.parent(use), ast.Return) for use in other.uses
        )
        with suppress(Unsuitable):
            if stays and making(other) == making(made) and call_sites.is_repeated(project, source, call):
                found.append(other)
    return found


def _name(alike: Sequence[Instance], kind: str, draft: Draft) -> str:
    """The name that the code has for the object, unless that is a mere letter or has another meaning."""
    own = [node for made in alike for node in (*made.uses, *filter(None, [made.target]))]
    target = alike[0].target
    wish = [target.id] if isinstance(target, ast.Name) and len(target.id) > 1 else []
    parameters = [
        node for arg in draft.source.find(ast.arg) for node in (arg, *names.uses(draft.source, arg))
    ]
    visible = [arg for arg in draft.source.find(ast.arg) if any(_sees(made, arg) for made in alike)]
    return draft.fresh(*wish, *instances.usual_names(kind), besides=[*own, *set(parameters) - set(visible)])


def _sees(made: Instance, parameter: ast.arg) -> bool:
    return made.source.within(made.call, names.scope(made.source, parameter))


def _hoist(alike: Sequence[Instance], kind: str, size: int, draft: Draft) -> None:
    """Makes the object in the module, or in `__init__` if it depends on the instance."""
    made, source = alike[0], draft.source
    start, own = _constructor(made), _own_instance(made)
    steps = instances.setup_steps(made, allowed=own)
    parts = [*made.parts, *steps]
    key = instances.making(made, steps, "_")
    if start and any(
        source.within(use, part) for arg in own for use in names.uses(source, arg) for part in parts
    ):
        members = {names.bound_name(node) or names.last_name(node) for node in ast.walk(source.top(start))}
        wishes = (f"_{name}" for name in instances.usual_names(kind))
        name = f"{own[0].arg}.{next((one for one in wishes if one not in members), '_shared')}"
        value = known_pools.with_pool_size(draft, kind, made.text, name, size, start)
        draft.insert_after(start.body[-1], instances.making(made, steps, name, value))
    elif not (name := draft.defined.get(key, "")):
        name = draft.defined[key] = _name(alike, kind, draft)
        earliest = min((one.call for one in alike), key=source.start)
        before = definitions.anchor(source, earliest, [*parts, *filter(None, [made.target])])
        value = known_pools.with_pool_size(draft, kind, made.text, name, size, before)
        definitions.define(draft, before, instances.making(made, steps, name, value))
    for one in alike:
        instances.replace(draft, one, instances.setup_steps(one, allowed=_own_instance(one)), name)


def _own_instance(made: Instance) -> list[ast.arg]:
    """The `self` of the method that makes the object, if `__init__` could make it instead."""
    method = made.source.function(made.call)
    return method.args.args[:1] if method and _constructor(made) else []


def _constructor(made: Instance) -> Function | None:
    method = made.source.function(made.call)
    owner = method and made.source.parent(method)
    members = owner.body if isinstance(owner, ast.ClassDef) else []
    return next(
        (n for n in members if isinstance(n, Function) and n.name == "__init__" and n is not method), None
    )


def _pass_as_argument(
    project: Codebase, alike: Sequence[Instance], kind: str, size: int, draft: Draft
) -> bool:
    """Opens the client in the main coroutine, and passes it down the calls. False if it cannot."""
    source = draft.source
    users: list[ast.Call] = [made.call for made in alike]
    passing: list[Function] = []
    roots: dict[Function, list[ast.stmt]] = {}
    for user in users:
        function = source.function(user)
        if function is None:
            return False
        if call_sites.starts_a_loop(project, source, function):
            roots.setdefault(function, []).append(source.child_holding(function, user))
        elif function not in passing:
            calls = call_sites.calls(project, source, function)
            is_open = not calls or len(calls) < len(call_sites.callers(project, source, function))
            if is_open or function.decorator_list or any(call.source is not source for call in calls):
                return False
            passing.append(function)
            users += [call.node for call in calls]
    if any(made.setup or isinstance(made.target, ast.Attribute) for made in alike):
        return False
    try:
        steps = instances.setup_steps(alike[0])
    except Unsuitable:
        return False

    name = _name(alike, kind, draft)
    for root, statements in roots.items():
        value = known_pools.with_pool_size(draft, kind, alike[0].text, name, size, root)
        header = "\n".join([*(dedented(source, step) for step in steps), f"async with {value} as {name}:"])
        blocks.wrap(draft, root.body[min(map(root.body.index, statements)) :], header)
    for function in passing:
        arguments.prepend_parameter(draft, function, name)
    for call in users[len(alike) :]:
        arguments.prepend(draft, call, name)
    for made in alike:
        instances.replace(draft, made, instances.setup_steps(made), name)
    return True


def _make_on_first_use(alike: Sequence[Instance], kind: str, size: int, draft: Draft) -> None:
    """For a client that must be made inside the loop, by code that a framework calls."""
    made, source = alike[0], draft.source
    steps = instances.setup_steps(made)
    earliest = min((one.call for one in alike), key=source.start)
    before = definitions.anchor(source, earliest, [*made.parts, *steps, *filter(None, [made.target])])
    word = instances.usual_names(kind)[0]
    getter, cache = (
        draft.fresh(f"shared_{word}"),
        imports.refer(draft, "functools", "lru_cache", before, bare=True),
    )
    value = known_pools.with_pool_size(draft, kind, made.text, word, size, before)
    body = f"{instances.making(made, steps, word, value)}\nreturn {word}" if steps else f"return {value}"
    definitions.define(draft, before, f"@{cache}(maxsize=None)\n{definitions.function(source, getter, body)}")
    for one in alike:
        instances.replace(draft, one, instances.setup_steps(one), f"{getter}()")
