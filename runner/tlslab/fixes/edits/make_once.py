"""Moves the making of an object to where it happens once: the module, `__init__`, or the main coroutine."""

import ast
import itertools
from contextlib import suppress
from dataclasses import dataclass, field

from tlslab.fixes.edits import call_sites, instances, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, blocks, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.draft import Draft, dedented
from tlslab.fixes.source.source_file import Function, SourceFile, Unsuitable, own_nodes

_MOST_WRAPPERS = 3


def share(run: FaultyRun, site: CallSite, kind: str, drafts: Drafts, depth: int = 0) -> None:
    """Make the object once. If a function returns it, or an instance owns it, their callers share instead."""
    project, (source, call) = run.project, site
    made, function = instances.to_share(source, call), source.function(call)
    if not function or not (_is_returned(made, function) or _needs_its_owner(made, function, kind)):
        _share_here(run, made, kind, drafts[source], is_wrapper=depth > 0)
        return
    if any(source.function(step) is not function for step in made.setup):
        raise Unsuitable(f"the client of {site} is changed after {function.name}() has made it")
    calls = call_sites.calls(project, source, function)
    if _is_returned(made, function) and _can_be_cached(run, made, function, calls):
        cache = imports.refer(drafts[source], "functools", "lru_cache", function, bare=True)
        drafts[source].insert_lines(function.lineno, f"@{cache}(maxsize=None)")
    elif depth < _MOST_WRAPPERS:
        for other in calls:
            if call_sites.is_repeated(project, *other):
                share(run, other, kind, drafts, depth + 1)


def _share_here(run: FaultyRun, made: Instance, kind: str, draft: Draft, is_wrapper: bool) -> None:
    """Move the call itself. With `is_wrapper`, it calls code of the user's that makes the client."""
    project, source = run.project, made.source
    if is_wrapper and made.is_entered and _enters_with_work(project, made):
        raise Unsuitable(f"the `with` at {source.place(made.call)} runs code of yours, which would be lost")
    alike = [made] if is_wrapper else _alike(project, made)
    has_own_pool = is_wrapper or any(".mount(" in source.of(step) for step in made.setup)
    size = 0 if has_own_pool else run.connections_to_keep
    is_async = kind in ("aiohttp.ClientSession", "httpx.AsyncClient") or isinstance(
        made.statement, ast.AsyncWith
    )
    if is_async and _pass_as_argument(project, alike, kind, size, draft):
        return
    if is_async and kind.startswith(("aio", "asyncio")):
        _make_on_first_use(alike, kind, size, draft)
    else:
        _hoist(alike, kind, size, draft)


def _is_returned(made: Instance, function: Function) -> bool:
    results = (node.value for node in own_nodes(function) if isinstance(node, ast.Return))
    return any(value is made.call or value in made.uses for value in results)


def _needs_its_owner(made: Instance, function: Function, kind: str) -> bool:
    """Check for an instance's client that depends on that instance, or that the instance closes."""
    if function.name != "__init__" or not isinstance(made.target, ast.Attribute):
        return False
    with suppress(Unsuitable):
        instances.setup_steps(made)
        return bool(made.closes) or kind.startswith("aio")
    return True


def _can_be_cached(run: FaultyRun, made: Instance, function: Function, calls: list[CallSite]) -> bool:
    """Check for a plain function whose callers neither change nor close what it returns."""
    theirs = [instances.instance(*call) for call in calls]
    if run.python < (3, 2) or any(one.setup or one.closes or one.is_entered for one in theirs):
        return False
    is_plain = isinstance(function, ast.FunctionDef) and not function.decorator_list
    if not is_plain or function not in made.source.body:
        return False
    instances.setup_steps(made, allowed=made.source.find(ast.arg, function))
    return True


def _enters_with_work(project: Codebase, made: Instance) -> bool:
    binders = project.binders(made.source, made.call.func)
    methods = (n for _, binder in binders for n in getattr(binder, "body", []) if isinstance(n, Function))
    return any(method.name in ("__enter__", "__aenter__") and len(method.body) > 1 for method in methods)


def _alike(project: Codebase, made: Instance) -> list[Instance]:
    """Return the object, and the others in its file that are made again and again in just the same way."""
    source = made.source

    def text_of(one: Instance) -> str:
        own = _own_instance(one) if source.top(one.call) is source.top(made.call) else []
        return instances.construction(one, instances.setup_steps(one, allowed=own), "_")

    found = [made]
    for call in source.find(ast.Call):
        if call is made.call or source.of(call.func) != source.of(made.call.func):
            continue
        other = instances.to_share(source, call)
        is_returned = any(isinstance(source.parent(use), ast.Return) for use in other.uses)
        stays = isinstance(other.target, ast.Name) and not is_returned
        with suppress(Unsuitable):
            if stays and text_of(other) == text_of(made) and call_sites.is_repeated(project, source, call):
                found.append(other)
    return found


def _name(alike: list[Instance], kind: str, draft: Draft) -> str:
    """Return the name that the code has for the object, unless it is a mere letter or has another meaning."""
    source, target = draft.source, alike[0].target
    wish = [target.id] if isinstance(target, ast.Name) and len(target.id) > 1 else []
    harmless: list[ast.AST] = [node for made in alike for node in (*made.uses, *made.targets)]
    for parameter in source.find(ast.arg):
        harmless += names.uses(source, parameter)
        if not any(source.within(made.call, names.scope(source, parameter)) for made in alike):
            harmless.append(parameter)
    return draft.fresh(*wish, *instances.usual_names(kind), besides=harmless)


def _hoist(alike: list[Instance], kind: str, size: int, draft: Draft) -> None:
    """Make the object in the module, or in `__init__` if it depends on the instance."""
    made, source = alike[0], draft.source
    start, own = _constructor(made), _own_instance(made)
    steps = instances.setup_steps(made, allowed=own)
    parts = [*made.parts, *steps]
    key = instances.construction(made, steps, "_")
    if start and any(binder in own for part in parts for binder in names.needed_by(source, part)):
        members = {names.bound_name(node) or names.last_name(node) for node in ast.walk(source.top(start))}
        wishes = (f"_{name}" for name in instances.usual_names(kind))
        name = f"{own[0].arg}.{next((one for one in wishes if one not in members), '_shared')}"
        value = known_pools.with_pool_size(draft, kind, made.text, name, size, start)
        draft.insert_after(start.body[-1], instances.construction(made, steps, name, value))
    elif not (name := draft.defined.get(key, "")):
        name = draft.defined[key] = _name(alike, kind, draft)
        earliest = min((one.call for one in alike), key=source.start)
        before = definitions.anchor(source, earliest, [*parts, *made.targets])
        value = known_pools.with_pool_size(draft, kind, made.text, name, size, before)
        definitions.define(draft, before, instances.construction(made, steps, name, value))
    for one in alike:
        instances.replace(draft, one, instances.setup_steps(one, allowed=_own_instance(one)), name)


def _own_instance(made: Instance) -> list[ast.arg]:
    """Return the `self` of the method that makes the object, if `__init__` could make it instead."""
    method = made.source.function(made.call)
    return method.args.args[:1] if method and _constructor(made) else []


def _constructor(made: Instance) -> Function | None:
    method = made.source.function(made.call)
    owner = method and made.source.parent(method)
    members = owner.body if isinstance(owner, ast.ClassDef) else []
    others = (node for node in members if isinstance(node, Function) and node is not method)
    return next((node for node in others if node.name == "__init__"), None)


@dataclass
class _CallChain:
    """The way from the main coroutines down to where a client is made."""

    roots: dict[Function, list[ast.stmt]] = field(default_factory=dict)  # with the statements that lead down
    functions: list[Function] = field(default_factory=list)
    calls: list[ast.Call] = field(default_factory=list)


def _call_chain(project: Codebase, source: SourceFile, makers: list[ast.Call]) -> _CallChain | None:
    """Return the chain, or None if a function on it may have a caller that is not on it."""
    chain = _CallChain()
    for call in itertools.chain(makers, chain.calls):  # the latter grows meanwhile
        if (function := source.function(call)) is None:
            return None
        if call_sites.starts_a_loop(project, source, function):
            chain.roots.setdefault(function, []).append(source.child_holding(function, call))
        elif function not in chain.functions:
            calls = call_sites.calls(project, source, function)
            is_open = not calls or len(calls) < len(call_sites.callers(project, source, function))
            if is_open or function.decorator_list or any(one.source is not source for one in calls):
                return None
            chain.functions.append(function)
            chain.calls += [one.node for one in calls]
    return chain


def _pass_as_argument(project: Codebase, alike: list[Instance], kind: str, size: int, draft: Draft) -> bool:
    """Open the client in the main coroutine, and pass it down the calls. Return False if that cannot be."""
    source = draft.source
    chain = _call_chain(project, source, [made.call for made in alike])
    if chain is None or any(made.setup or isinstance(made.target, ast.Attribute) for made in alike):
        return False
    try:
        steps = instances.setup_steps(alike[0])
    except Unsuitable:
        return False
    name = _name(alike, kind, draft)
    for root, statements in chain.roots.items():
        value = known_pools.with_pool_size(draft, kind, alike[0].text, name, size, root)
        header = "\n".join([*(dedented(source, step) for step in steps), f"async with {value} as {name}:"])
        blocks.wrap(draft, root.body[min(map(root.body.index, statements)) :], header)
    for function in chain.functions:
        arguments.prepend_parameter(draft, function, name)
    for call in chain.calls:
        arguments.prepend(draft, call, name)
    for made in alike:
        instances.replace(draft, made, instances.setup_steps(made), name)
    return True


def _make_on_first_use(alike: list[Instance], kind: str, size: int, draft: Draft) -> None:
    """Make the client in a cached function, where a framework calls the code and starts the loop."""
    made, source = alike[0], draft.source
    steps = instances.setup_steps(made)
    earliest = min((one.call for one in alike), key=source.start)
    before = definitions.anchor(source, earliest, [*made.parts, *steps, *made.targets])
    word = instances.usual_names(kind)[0]
    getter = draft.fresh(f"shared_{word}")
    cache = imports.refer(draft, "functools", "lru_cache", before, bare=True)
    value = known_pools.with_pool_size(draft, kind, made.text, word, size, before)
    construction = instances.construction(made, steps, word, value)
    body = f"{construction}\nreturn {word}" if steps else f"return {value}"
    definitions.define(draft, before, f"@{cache}(maxsize=None)\n{definitions.function(source, getter, body)}")
    for one in alike:
        instances.replace(draft, one, instances.setup_steps(one), f"{getter}()")
