"""Keeps a client within one event loop, where a second loop used what the first had opened."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun, figure, other_stack
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import arguments, blocks, definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import dedented
from tlslab.fixes.source.source_file import Import, SourceFile, after_docstring

ORDER = 11
_WRONG_LOOP = re.compile(r"Event loop is closed|different (event )?loop|inside a task|no running event loop")
_LOOPS_AT_ONCE = 64
_THREADED = ("threading.", "concurrent.", "flask.", "django.", "asgiref.", "multiprocessing.")


def propose(run: FaultyRun) -> Iterator[Candidate]:
    project, result = run.project, run.result
    findings = [one for one in run.findings("shared-connection") if figure(one, "across") == "loop"]
    errors = [result.error or "", *(one.text for one in run.findings("handled-error"))]
    if not findings and not any(map(_WRONG_LOOP.search, errors)):
        return
    stacks = [stack for one in findings for stack in (one.stack, other_stack(one, "opened_stack"))]
    clients = [pair for pair in instances.clients(project, stacks or run.stacks) if not pair[0].is_entered]
    is_single_threaded = not any(project.callee(*site).startswith(_THREADED) for site in project.calls())
    for rank, (made, kind) in enumerate(clients[:2]):
        name, promise = made.source.of(made.target or made.call), 0.9 - 0.3 * rank
        yield from offer(f"open {name} in each event loop", promise, partial(_open_in_each_loop, run, made))
        yield from offer(
            f"keep one {name} for each event loop", promise - 0.1, partial(_one_for_each, run, made, kind)
        )
        if is_single_threaded:
            write = partial(_set_in_each_loop, run, made)
            yield from offer(f"set {name} inside the event loop", promise - 0.03, write)
        if kind == "httpx.AsyncClient" and not arguments.keyword(made.call, "limits"):
            hint = "Each request then opens a connection of its own"
            yield from offer(
                f"keep no connection of {name} open", promise - 0.3, partial(_keep_none, made), hint
            )
    if is_single_threaded:
        yield from offer("run everything in one event loop", 0.85, partial(_one_loop, run))


def _open_in_each_loop(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """For a global that only main coroutines use: each opens and closes its own."""
    source, draft, project = made.source, drafts[made.source], run.project
    statement = source.statement(made.call)
    if not isinstance(made.target, ast.Name) or statement not in source.body or made.setup:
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
    draft.remove(statement)


def _set_in_each_loop(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """For a global that other functions use too: each main coroutine gives it a new value."""
    source, draft, project, target = made.source, drafts[made.source], run.project, made.target
    if not isinstance(target, ast.Name) or source.statement(made.call) not in source.body or made.setup:
        return
    roots = [f for f in source.find(ast.AsyncFunctionDef) if call_sites.starts_a_loop(project, source, f)]
    references = project.references(source, target)
    if not roots or any(other is not source or not source.function(use) for other, use in references):
        return
    value = dedented(source, made.call)
    for root in roots:
        body = after_docstring(root.body)
        if any(source.within(close, root) for close in made.closes):
            draft.insert_before(body[0], f"global {target.id}\n{target.id} = {value}")
        else:
            blocks.wrap(draft, body, f"global {target.id}\nasync with {value} as {target.id}:")
    draft.replace(made.call, "None")


def _one_for_each(run: FaultyRun, made: Instance, kind: str, drafts: Drafts) -> None:
    """Replaces the variable by a function that makes a client the first time that each loop asks."""
    source, draft, target = made.source, drafts[made.source], made.target
    statement = source.statement(made.call)
    if not isinstance(target, ast.Name) or statement not in source.body[:-1] or made.setup or made.closes:
        return
    references = run.project.references(source, target)
    if any(other is not source or not source.function(use) for other, use in references):
        return
    getter = draft.fresh(f"{instances.usual_names(kind)[0]}_for")
    cache = imports.refer(draft, "functools", "lru_cache", statement, bare=True)
    maker = definitions.function(source, getter, f"return {dedented(source, made.call)}", "loop")
    before = source.body[source.body.index(statement) + 1]
    definitions.define(draft, before, f"@{cache}(maxsize={_LOOPS_AT_ONCE})\n{maker}")
    draft.remove(statement)
    running = "get_running_loop" if run.python >= (3, 7) else "get_event_loop"
    for _, use in references:
        draft.replace(use, f"{getter}({imports.refer(draft, 'asyncio', running, use)}())")


def _keep_none(made: Instance, drafts: Drafts) -> None:
    draft = drafts[made.source]
    limits = imports.refer(draft, "httpx", "Limits", made.call)
    arguments.append(draft, made.call, f"limits={limits}(max_connections=100, max_keepalive_connections=0)")


def _one_loop(run: FaultyRun, drafts: Drafts) -> None:
    project = run.project
    for source in project.sources.values():
        kinds = {call: call_sites.kind(project, Located(source, call)) for call in source.find(ast.Call)}
        runs = [call for call, kind in kinds.items() if kind == "asyncio.run"]
        loops = [
            instances.instance(source, call)
            for call, kind in kinds.items()
            if kind == "asyncio.new_event_loop"
        ]
        if not runs and not loops:
            continue
        draft, before = drafts[source], _first_work(source)
        own = [node for made in loops for node in (*made.uses, *filter(None, [made.target]))]
        name = draft.fresh("loop", "event_loop", besides=own)
        new, install = (
            imports.refer(draft, "asyncio", member, before) for member in ("new_event_loop", "set_event_loop")
        )
        definitions.define(draft, before, f"{name} = {new}()\n{install}({name})")
        for call in runs:
            draft.replace(call.func, f"{name}.run_until_complete")
            arguments.remove(draft, call, call.keywords)
        for made in loops:
            installs = [
                source.statement(call) for call, kind in kinds.items() if kind == "asyncio.set_event_loop"
            ]
            instances.replace(
                draft,
                made,
                [node for node in installs if node in source.block(source.statement(made.call))],
                name,
            )
        imports.remove_if_unused(draft, [call.func for call in runs])


def _first_work(source: SourceFile) -> ast.stmt:
    """The first statement after the imports. What it makes may already look for the loop."""
    leading = next((index for index, node in enumerate(source.body) if not isinstance(node, Import)), -1)
    imported = [
        index + 1
        for index, node in enumerate(source.body[:-1])
        if isinstance(node, Import) and "asyncio" in map(names.package, imports.modules_of(node))
    ]
    return source.body[max([leading, *imported[:1]])]
