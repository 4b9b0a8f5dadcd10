"""Moves a call that holds the hub or the event loop into a thread, or makes its sleep cooperative."""

import ast
from functools import partial

from tlslab.analysis.findings.blocking import Blocking
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import locks, nested_function, offloading
from tlslab.fixes.edits.blocking_code import BlockingCode, find
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.monkey_patches import GREEN
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Function, Unsuitable

ORDER = 5
_MOST_THREADS = 256
_SLEEPING_MODULES = {"gen.coroutine": "tornado.gen", "asyncio.coroutine": "asyncio"}


def propose(run: FaultyRun) -> Candidates:
    found: dict[ast.AST, BlockingCode] = {}
    for finding in run.findings(Blocking):
        try:
            if refusal := locks.refusal(run.project, finding):
                yield refusal
            elif code := find(run, finding):
                found.setdefault(code.node, code)
        except Unsuitable as reason:
            name = "run the blocking call in a thread"
            yield Candidate(name, (), Priority(Tier.LIKELY, 1), refused=str(reason))
    blockers = list(found.values())
    if len(blockers) > 1:
        held = "hub" if blockers[0].scheduler in GREEN else "event loop"
        best = min((code.priority for code in blockers), key=lambda priority: priority.key)
        yield from _variants(run, blockers, f"move every blocking call off the {held}", best.after(-1))
    for rank, code in enumerate(blockers):
        priority = code.priority.lower().after(rank) if len(blockers) > 1 else code.priority
        yield from _variants(run, [code], code.name, priority)


def _variants(run: FaultyRun, blockers: list[BlockingCode], name: str, best: Priority) -> Candidates:
    """Offer the edit with the scheduler's threads, and with a pool of its own where those may be too few."""
    scheduler, move = blockers[0].scheduler, partial(_move, run, blockers)
    own = offloading.DEFAULT_THREADS.get(scheduler, offloading.DEFAULT_THREADS["asyncio"])
    wanted = min(run.declared or run.result.server.delayed, _MOST_THREADS)
    if all(code.sleeps or code.future for code in blockers):
        yield from offer(name, best, partial(move, None))
    elif scheduler == "gen.coroutine":  # old Tornado has no pool of its own
        yield from offer(name, best, partial(move, max(wanted, 10)))
    else:
        with_own, with_more = (best.lower(), best) if run.declared > own else (best, best.lower())
        yield from offer(name, with_own, partial(move, None))
        if wanted > own:
            yield from offer(f"{name}, with {wanted} threads", with_more, partial(move, wanted))


def _move(run: FaultyRun, blockers: list[BlockingCode], size: int | None, drafts: Drafts) -> None:
    converted: set[ast.AST] = set()
    for code in sorted(blockers, key=lambda code: code.source.start(code.node)):
        source, node, draft = code.source, code.node, drafts[code.source]
        others = [other.node for other in blockers if other is not code]
        if any(source.within(node, other) for other in others):
            continue
        function = source.function(node)
        if isinstance(function, ast.FunctionDef) and function not in converted:
            converted.add(function)
            _make_coroutine(draft, function, code.scheduler)
        if code.sleeps and isinstance(node, ast.Call):
            sleep = imports.refer(draft, _SLEEPING_MODULES.get(code.scheduler, code.scheduler), "sleep", node)
            draft.replace(node.func, offloading.AWAITS.get(code.scheduler, "") + sleep)
            draft.superseded.append(node.func)
        else:
            holds_another = any(source.within(other, node) for other in others)
            _offload(run, draft, code, size, code.whole or holds_another)


def _offload(run: FaultyRun, draft: Draft, code: BlockingCode, size: int | None, whole: bool) -> None:
    source, node = code.source, code.node
    if code.future and isinstance(node, ast.Call):
        waiter = offloading.ThreadCall(imports.refer(draft, "asyncio", "wrap_future", node), "await ")
        offloading.replace(draft, node, waiter, [source.of(code.future)])
        return
    if code.spawned and isinstance(node, ast.Call):  # a new greenlet has no context to keep
        _spawn_in_thread(
            draft, node, offloading.bare_thread_call(draft, node, code.scheduler, run.python, size)
        )
        return
    how = offloading.thread_call(draft, node, code.scheduler, run.python, size)
    if isinstance(node, ast.stmt):
        nested_function.run_in_thread(draft, node, how, run.python)
    else:
        offloading.run_in_thread(draft, node, how, whole)


def _make_coroutine(draft: Draft, function: Function, style: str) -> None:
    is_one = any(names.last_name(decorator) == "coroutine" for decorator in function.decorator_list)
    if style == "asyncio" and not is_one:
        draft.insert(draft.source.offset(function.lineno, function.col_offset), "async ")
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
