"""Moves a call that holds the hub or the event loop into a thread, or makes its sleep cooperative."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.rules import locks, nested, offloading
from tlslab.fixes.rules.blocking_code import GREEN, HANDLER_METHODS, BlockingCode, find
from tlslab.fixes.rules.subject import Drafts, Subject, offer
from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Function, SourceFile, Unsuitable, own_nodes

_MOST_THREADS = 256
_SLEEPS = {"gen.coroutine": ("yield ", "tornado.gen"), "asyncio.coroutine": ("yield from ", "asyncio")}


def propose(subject: Subject) -> Iterator[Candidate]:
    holdups: list[BlockingCode] = []
    for finding in subject.findings("blocking"):
        if refusal := locks.refusal(subject.project, finding):
            yield refusal
            continue
        try:
            holdup = find(subject, finding)
        except Unsuitable as reason:
            yield Candidate(
                name="run the blocking call in a thread", changes=(), promise=0.9, refused=str(reason)
            )
        else:
            if holdup and not any(holdup.node is other.node for other in holdups):
                holdups.append(holdup)
    if len(holdups) > 1:
        yield from _variants(subject, holdups, "move every blocking call off the " + _held(holdups[0]), 0.01)
    for rank, holdup in enumerate(holdups):
        yield from _variants(subject, [holdup], holdup.name, -0.15 * (len(holdups) > 1) - 0.02 * rank)
    yield from _plain_handlers(subject, holdups)


def _held(holdup: BlockingCode) -> str:
    return "hub" if holdup.scheduler in GREEN else "event loop"


def _variants(subject: Subject, holdups: list[BlockingCode], name: str, bonus: float) -> Iterator[Candidate]:
    """The edit with the scheduler's own threads, and with a pool of its own where those may be too few."""
    promise = max(holdup.promise for holdup in holdups) + bonus
    scheduler = holdups[0].scheduler
    own = offloading.OWN.get(scheduler, offloading.OWN["asyncio"])
    wanted = min(subject.declared or subject.result.server.delayed, _MOST_THREADS)
    if all(holdup.sleeps or holdup.future for holdup in holdups):
        yield from offer(name, promise, partial(_move, subject, holdups, None))
        return
    if scheduler == "gen.coroutine":  # old Tornado has no pool of its own
        yield from offer(name, promise, partial(_move, subject, holdups, max(wanted, 10)))
        return
    short = subject.declared > own
    yield from offer(name, promise - 0.1 * short, partial(_move, subject, holdups, None))
    if wanted > own:
        write = partial(_move, subject, holdups, wanted)
        yield from offer(f"{name}, with {wanted} threads", promise - 0.1 * (not short), write)


def _move(subject: Subject, holdups: list[BlockingCode], size: int | None, drafts: Drafts) -> None:
    replaced: dict[SourceFile, list[ast.expr]] = {}
    converted: set[ast.AST] = set()
    for holdup in sorted(holdups, key=lambda holdup: holdup.source.start(holdup.node)):
        source, node, draft = holdup.source, holdup.node, drafts[holdup.source]
        others = [other.node for other in holdups if other is not holdup and other.source is source]
        if any(source.within(node, other) for other in others):
            continue
        function = source.function(node)
        if isinstance(function, ast.FunctionDef) and function not in converted:
            converted.add(function)
            _make_coroutine(draft, function, holdup.scheduler)
        if holdup.future and isinstance(node, ast.Call):
            waiter = offloading.Runner(imports.refer(draft, "asyncio", "wrap_future", node), "await ")
            offloading.replace(draft, node, waiter, [source.of(holdup.future)])
            continue
        if holdup.sleeps and isinstance(node, ast.Call):
            prefix, module = _SLEEPS.get(holdup.scheduler, ("await ", holdup.scheduler))
            sleep = imports.refer(draft, module, "sleep", node)
            draft.replace(node.func, sleep if holdup.scheduler in GREEN else prefix + sleep)
            replaced.setdefault(source, []).append(node.func)
            continue
        how = offloading.runner(draft, node, holdup.scheduler, subject.python, size)
        if isinstance(node, ast.stmt):
            nested.hand_over(draft, node, how)
        elif holdup.awaited:
            parts = [*how.leading, imports.refer(draft, "asyncio", "run", node), source.of(node)]
            draft.replace(node, f"{how.function}({', '.join(parts)})")
        elif holdup.spawned and isinstance(node, ast.Call):
            _spawn_in_thread(draft, node, how)
        else:
            offloading.hand_over(
                draft, node, how, holdup.whole or any(source.within(n, node) for n in others)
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


def _spawn_in_thread(draft: Draft, call: ast.Call, how: offloading.Runner) -> None:
    spawns = names.last_name(call.func).startswith("spawn")
    if spawns and not how.suffix:
        arguments.prepend(draft, call, how.function)
    else:
        given = "*args, **kwargs" if spawns and call.keywords else "*args"
        function = draft.source.of(call.args[0])
        draft.replace(call.args[0], f"lambda {given}: {how.function}({function}, {given}){how.suffix}")


def _plain_handlers(subject: Subject, holdups: list[BlockingCode]) -> Iterator[Candidate]:
    """FastAPI runs a handler that is not `async` in a thread, which is its own advice for blocking code."""
    handlers = {
        (holdup.source, function)
        for holdup in holdups
        if isinstance(function := holdup.source.function(holdup.node), ast.AsyncFunctionDef)
        and not names.uses(holdup.source, function)
        and not any(isinstance(n, ast.Await | ast.AsyncWith | ast.AsyncFor) for n in own_nodes(function))
        and any(_is_route(subject, holdup.source, decorator) for decorator in function.decorator_list)
    }

    def write(drafts: Drafts) -> None:
        for source, function in handlers:
            start = source.offset(function.lineno, function.col_offset)
            drafts[source].splice(start, source.code.index("def", start), "")

    if handlers and not all(holdup.sleeps for holdup in holdups):
        listed = ", ".join(sorted(f"{function.name}()" for _, function in handlers))
        yield from offer(f"make {listed} a plain def", 0.92, write, "FastAPI then runs it in a thread")


def _is_route(subject: Subject, source: SourceFile, decorator: ast.expr) -> bool:
    if not (isinstance(decorator, ast.Call) and isinstance(decorator.func, ast.Attribute)):
        return False
    apps = subject.project.origins(source, decorator.func.value)
    routes = decorator.func.attr in (*HANDLER_METHODS, "api_route", "route")
    return routes and any(subject.project.callee(*app).startswith(("fastapi.", "starlette.")) for app in apps)
