"""Moves a call that holds the hub or the event loop into a thread, or makes its sleep cooperative."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import locks, nested_function, offloading
from tlslab.fixes.edits.blocking_code import GREEN, HANDLER_METHODS, BlockingCode, find
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Function, SourceFile, Unsuitable, own_nodes

ORDER = 5
_MOST_THREADS = 256
_SLEEPS = {"gen.coroutine": ("yield ", "tornado.gen"), "asyncio.coroutine": ("yield from ", "asyncio")}


def propose(run: FaultyRun) -> Iterator[Candidate]:
    blockers: list[BlockingCode] = []
    for finding in run.findings("blocking"):
        if refusal := locks.refusal(run.project, finding):
            yield refusal
            continue
        try:
            blocker = find(run, finding)
        except Unsuitable as reason:
            yield Candidate(
                name="run the blocking call in a thread", changes=(), promise=0.9, refused=str(reason)
            )
        else:
            if blocker and not any(blocker.node is other.node for other in blockers):
                blockers.append(blocker)
    if len(blockers) > 1:
        yield from _variants(run, blockers, "move every blocking call off the " + _held(blockers[0]), 0.01)
    for rank, blocker in enumerate(blockers):
        yield from _variants(run, [blocker], blocker.name, -0.15 * (len(blockers) > 1) - 0.02 * rank)
    yield from _plain_handlers(run, blockers)


def _held(blocker: BlockingCode) -> str:
    return "hub" if blocker.scheduler in GREEN else "event loop"


def _variants(run: FaultyRun, blockers: list[BlockingCode], name: str, bonus: float) -> Iterator[Candidate]:
    """The edit with the scheduler's own threads, and with a pool of its own where those may be too few."""
    promise = max(blocker.promise for blocker in blockers) + bonus
    scheduler = blockers[0].scheduler
    own = offloading.DEFAULT_THREADS.get(scheduler, offloading.DEFAULT_THREADS["asyncio"])
    wanted = min(run.declared or run.result.server.delayed, _MOST_THREADS)
    if all(blocker.sleeps or blocker.future for blocker in blockers):
        yield from offer(name, promise, partial(_move, run, blockers, None))
        return
    if scheduler == "gen.coroutine":  # old Tornado has no pool of its own
        yield from offer(name, promise, partial(_move, run, blockers, max(wanted, 10)))
        return
    short = run.declared > own
    yield from offer(name, promise - 0.1 * short, partial(_move, run, blockers, None))
    if wanted > own:
        write = partial(_move, run, blockers, wanted)
        yield from offer(f"{name}, with {wanted} threads", promise - 0.1 * (not short), write)


def _move(run: FaultyRun, blockers: list[BlockingCode], size: int | None, drafts: Drafts) -> None:
    replaced: dict[SourceFile, list[ast.expr]] = {}
    converted: set[ast.AST] = set()
    for blocker in sorted(blockers, key=lambda blocker: blocker.source.start(blocker.node)):
        source, node, draft = blocker.source, blocker.node, drafts[blocker.source]
        others = [other.node for other in blockers if other is not blocker and other.source is source]
        if any(source.within(node, other) for other in others):
            continue
        function = source.function(node)
        if isinstance(function, ast.FunctionDef) and function not in converted:
            converted.add(function)
            _make_coroutine(draft, function, blocker.scheduler)
        if blocker.future and isinstance(node, ast.Call):
            waiter = offloading.ThreadCall(imports.refer(draft, "asyncio", "wrap_future", node), "await ")
            offloading.replace(draft, node, waiter, [source.of(blocker.future)])
            continue
        if blocker.sleeps and isinstance(node, ast.Call):
            prefix, module = _SLEEPS.get(blocker.scheduler, ("await ", blocker.scheduler))
            sleep = imports.refer(draft, module, "sleep", node)
            draft.replace(node.func, sleep if blocker.scheduler in GREEN else prefix + sleep)
            replaced.setdefault(source, []).append(node.func)
            continue
        how = offloading.thread_call(draft, node, blocker.scheduler, run.python, size)
        if isinstance(node, ast.stmt):
            nested_function.run_in_thread(draft, node, how)
        elif blocker.awaited:
            parts = [*how.leading, imports.refer(draft, "asyncio", "run", node), source.of(node)]
            draft.replace(node, f"{how.function}({', '.join(parts)})")
        elif blocker.spawned and isinstance(node, ast.Call):
            _spawn_in_thread(draft, node, how)
        else:
            offloading.run_in_thread(
                draft, node, how, blocker.whole or any(source.within(n, node) for n in others)
            )
    for source, nodes in replaced.items():
        imports.remove_if_unused(drafts[source], nodes)


def _make_coroutine(draft: Draft, function: Function, style: str) -> None:
    is_one = any(names.last_name(decorator) == "coroutine" for decorator in function.decorator_list)
    if style == "asyncio":
        start = draft.source.offset(function.lineno, function.col_offset)
        draft.splice(start, start, "async ")
    elif style == "gen.coroutine" and not is_one:
        decorator = imports.refer(draft, "tornado.gen", "coroutine", function)
        draft.insert_lines(function.lineno, f"@{decorator}", draft.source.indent(function))


def _spawn_in_thread(draft: Draft, call: ast.Call, how: offloading.ThreadCall) -> None:
    spawns = names.last_name(call.func).startswith("spawn")
    if spawns and not how.suffix:
        arguments.prepend(draft, call, how.function)
    else:
        given = "*args, **kwargs" if spawns and call.keywords else "*args"
        function = draft.source.of(call.args[0])
        draft.replace(call.args[0], f"lambda {given}: {how.function}({function}, {given}){how.suffix}")


def _plain_handlers(run: FaultyRun, blockers: list[BlockingCode]) -> Iterator[Candidate]:
    """FastAPI runs a handler that is not `async` in a thread, which is its own advice for blocking code."""
    handlers = {
        (blocker.source, function)
        for blocker in blockers
        if isinstance(function := blocker.source.function(blocker.node), ast.AsyncFunctionDef)
        and not names.uses(blocker.source, function)
        and not any(isinstance(n, ast.Await | ast.AsyncWith | ast.AsyncFor) for n in own_nodes(function))
        and any(_is_route(run, blocker.source, decorator) for decorator in function.decorator_list)
    }

    def write(drafts: Drafts) -> None:
        for source, function in handlers:
            start = source.offset(function.lineno, function.col_offset)
            drafts[source].splice(start, source.code.index("def", start), "")

    if handlers and not all(blocker.sleeps for blocker in blockers):
        listed = ", ".join(sorted(f"{function.name}()" for _, function in handlers))
        yield from offer(f"make {listed} a plain def", 0.92, write, "FastAPI then runs it in a thread")


def _is_route(run: FaultyRun, source: SourceFile, decorator: ast.expr) -> bool:
    if not (isinstance(decorator, ast.Call) and isinstance(decorator.func, ast.Attribute)):
        return False
    apps = run.project.origins(source, decorator.func.value)
    routes = decorator.func.attr in (*HANDLER_METHODS, "api_route", "route")
    return routes and any(run.project.callee(*app).startswith(("fastapi.", "starlette.")) for app in apps)
