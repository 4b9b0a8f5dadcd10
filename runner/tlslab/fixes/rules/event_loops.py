"""Keeps a client within one event loop, where a second loop used what the first had opened."""

import ast
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.fixes.edits import call_sites, instances, known_pools, offloading
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, blocks, definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import Draft, dedented
from tlslab.fixes.source.source_file import Import, SourceFile, after_docstring

ORDER = 11
_WRONG_LOOP = re.compile(r"Event loop is closed|different (event )?loop|inside a task|no running event loop")
_FIRST_AND_SECOND_CLIENT = (Priority(Tier.LIKELY, 1), Priority(Tier.POSSIBLE, 6))
_LOOPS_AT_ONCE = 64
_NO_REUSE = "Each request then opens a connection of its own"
_THREADED = ("threading.", "concurrent.", "flask.", "django.", "asgiref.", "multiprocessing.")


def propose(run: FaultyRun) -> Candidates:
    shared = [one for one in run.findings(SharedConnection) if one.across == "loop"]
    errors = [run.result.error or "", *(one.text for one in run.findings(HandledError))]
    if not shared and not any(map(_WRONG_LOOP.search, errors)):
        return
    clients = [pair for pair in instances.sharing(run, shared) if not pair[0].is_entered]
    has_threads = any(run.project.callee(*site).startswith(_THREADED) for site in run.project.calls())
    for (made, kind), best in zip(clients, _FIRST_AND_SECOND_CLIENT, strict=False):
        name = made.label
        yield from offer(f"open {name} in each event loop", best, partial(_open_in_each, run, made))
        write = partial(_keep_one_each, run, made, kind)
        yield from offer(f"keep one {name} for each event loop", best.lower(), write)
        if not has_threads:
            write = partial(_set_in_each, run, made)
            yield from offer(f"set {name} inside the event loop", best.after(3), write)
        if kind == "httpx.AsyncClient" and not arguments.keyword(made.call, "limits"):
            write = partial(known_pools.keep_none, run.project, Located(made.source, made.call), kind)
            yield from offer(f"keep no connection of {name} open", best.lower(2).after(5), write, _NO_REUSE)
    if not has_threads:
        write = partial(_one_loop, run)
        yield from offer("run everything in one event loop", Priority(Tier.LIKELY, 6), write)


def _open_in_each(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """Have each main coroutine open and close its own client, if only they use the global."""
    source, draft, project = made.source, drafts[made.source], run.project
    if not isinstance(made.target, ast.Name) or made.statement not in source.body or made.setup:
        return
    users: dict[ast.AsyncFunctionDef, list[ast.stmt]] = {}
    for other, use in project.references(source, made.target):
        outermost = [node for node in other.ancestors(use) if isinstance(node, ast.AsyncFunctionDef)][-1:]
        if other is not source or not outermost or source.statement(use) in made.closes:
            return
        if not (outermost[0].decorator_list or call_sites.starts_a_loop(project, source, outermost[0])):
            return
        users.setdefault(outermost[0], []).append(source.child_holding(outermost[0], use))
    for function, statements in users.items():
        body = after_docstring(function.body)
        header = f"async with {dedented(source, made.call)} as {made.target.id}:"
        blocks.wrap(draft, body[min(map(body.index, statements)) :], header)
    draft.remove(made.statement)


def _set_in_each(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """Have each main coroutine give the global a new value, where other functions use it too."""
    source, draft, project, target = made.source, drafts[made.source], run.project, made.target
    if not isinstance(target, ast.Name) or made.statement not in source.body or made.setup:
        return
    roots = [f for f in source.find(ast.AsyncFunctionDef) if call_sites.starts_a_loop(project, source, f)]
    if not roots or not all(source.function(use) for _, use in project.references(source, target)):
        return
    value = dedented(source, made.call)
    for root in roots:
        body = after_docstring(root.body)
        if any(source.within(close, root) for close in made.closes):
            draft.insert_before(body[0], f"global {target.id}\n{target.id} = {value}")
        else:
            blocks.wrap(draft, body, f"global {target.id}\nasync with {value} as {target.id}:")
    draft.replace(made.call, "None")


def _keep_one_each(run: FaultyRun, made: Instance, kind: str, drafts: Drafts) -> None:
    """Replace the variable by a function that makes a client the first time that each loop asks."""
    source, draft, target, statement = made.source, drafts[made.source], made.target, made.statement
    if not isinstance(target, ast.Name) or statement not in source.body[:-1] or made.setup or made.closes:
        return
    references = run.project.references(source, target)
    if not all(source.function(use) for _, use in references):
        return
    getter = draft.fresh(f"{instances.usual_names(kind)[0]}_for")
    cache = imports.refer(draft, "functools", "lru_cache", statement, bare=True)
    maker = definitions.function(source, getter, f"return {dedented(source, made.call)}", "loop")
    before = source.body[source.body.index(statement) + 1]
    definitions.define(draft, before, f"@{cache}(maxsize={_LOOPS_AT_ONCE})\n{maker}")
    draft.remove(statement)
    for _, use in references:
        running = imports.refer(draft, "asyncio", offloading.loop_getter(run.python), use)
        draft.replace(use, f"{getter}({running}())")


def _one_loop(run: FaultyRun, drafts: Drafts) -> None:
    for source in run.project.sources.values():
        calls = defaultdict[str, list[ast.Call]](list)
        for call in source.find(ast.Call):
            calls[call_sites.kind_at(run.project, source, call)].append(call)
        if calls["asyncio.run"] or calls["asyncio.new_event_loop"]:
            _use_one_loop(drafts[source], calls)


def _use_one_loop(draft: Draft, calls: Mapping[str, list[ast.Call]]) -> None:
    source, before = draft.source, _first_work(draft.source)
    loops = [instances.instance(source, call) for call in calls["asyncio.new_event_loop"]]
    mentions = [node for made in loops for node in (*made.uses, *made.targets)]
    name = draft.fresh("loop", "event_loop", besides=mentions)
    new, install = (imports.refer(draft, "asyncio", f"{verb}_event_loop", before) for verb in ("new", "set"))
    definitions.define(draft, before, f"{name} = {new}()\n{install}({name})")
    for call in calls["asyncio.run"]:
        draft.replace(call.func, f"{name}.run_until_complete")
        draft.superseded.append(call.func)
        arguments.remove(draft, call, call.keywords)
    for made in loops:
        installs = map(source.statement, calls["asyncio.set_event_loop"])
        instances.replace(draft, made, [one for one in installs if one in source.block(made.statement)], name)


def _first_work(source: SourceFile) -> ast.stmt:
    """Return the first statement after the imports. What it makes may already look for the loop."""
    leading = next((index for index, node in enumerate(source.body) if not isinstance(node, Import)), -1)
    for following, node in enumerate(source.body[:-1], 1):
        if isinstance(node, Import) and "asyncio" in map(names.package, imports.modules_of(node)):
            return source.body[max(leading, following)]
    return source.body[leading]
