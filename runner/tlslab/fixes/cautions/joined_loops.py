"""Cautions against a change that joins event loops, if anything that ended with its loop would live on."""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites
from tlslab.fixes.source import arguments, imports, names, reach
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, is_generator

_RUNS = ("asyncio.run", "anyio.run", "uvloop.run")
_STARTS = (*_RUNS, "asyncio.new_event_loop", "asyncio.Runner")
_GIVES_THE_LOOP = ("asyncio.get_event_loop", "asyncio.get_running_loop", "asyncio.new_event_loop")
# These end with the `await` that waits for them, unless an error cuts that short.
_RUN_BESIDE = ("create_task", "ensure_future", "gather", "to_thread", "run_in_executor")
_LEAVE_NOTHING = re.compile(
    r"run|sleep|wait_for|timeout(_at)?|(get|set|new)_(event|running)_loop|current_task|is\w+|[A-Z]\w+"
    r"|run_until_complete|close|time|shutdown_\w+|create_future|getaddrinfo|set_event_loop_policy"
)
_ONLY_OF_A_LOOP = re.compile(
    r"call_(later|at|soon\w*)|add_(reader|writer|signal_handler)"
    r"|set_(exception_handler|default_executor|task_factory)"
)
_CLIENTS = ("httpx", "httpcore", "aiohttp")
_NAMED_FOR_A_LOOP = re.compile(r"(?i)(^|\.)aio|async|tornado")


def find(cure: Cure) -> Iterator[str]:
    if not (cure.edited and _joins(cure.before.project, cure.after)):
        return
    ran = cure.before.project
    project = cure.fault.files.mentioning("async", "loop").overlaid_with(ran)
    for source in project.sources.values():
        if source.name in ran.sources or any(project.importers(source)):
            for node, what in _left_behind(project, source):
                yield f"It joins event loops, so {what} at {source.place(node)} no longer ends with its loop"
                return


def _joins(before: Codebase, after: Codebase) -> bool:
    return _loops(after, _RUNS) < _loops(before, _RUNS) or _loops(after, _STARTS) < _loops(before, _STARTS)


def _loops(project: Codebase, kinds: tuple[str, ...]) -> int:
    """Count the calls that start a loop, and twice those that may run again."""
    starts = (site for site in project.calls() if call_sites.kind(project, site) in kinds)
    return sum(1 + call_sites.is_repeated(project, *site) for site in starts)


def _left_behind(project: Codebase, source: SourceFile) -> Iterator[tuple[ast.AST, str]]:
    for node in filter(names.is_read, source.find(ast.expr)):
        if not isinstance(source.parent(node), ast.Attribute) and _may_leave(project, source, node):
            yield node, f"what `{names.last_name(node)}` starts"
    for function in source.find(ast.AsyncFunctionDef):
        is_entered = any("contextmanager" in source.of(one) for one in function.decorator_list)
        if is_generator(function) and not is_entered:
            yield function, f"the generator `{function.name}`"


def _may_leave(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    dotted, call = names.qualified(source, node), names.call_of(source, node)
    name = names.member(dotted) or names.last_name(node)
    owners = project.origin_names(source, node.value) if call and isinstance(node, ast.Attribute) else []
    if name in _RUN_BESIDE and (dotted or isinstance(node, ast.Attribute)):
        return "asyncio.TaskGroup" not in owners and not (call and _is_waited_for(project, source, call))
    if names.package(dotted) == "asyncio" or any(one in _GIVES_THE_LOOP for one in owners):
        return dotted != "asyncio" and not _LEAVE_NOTHING.fullmatch(name)
    if _ONLY_OF_A_LOOP.fullmatch(name):
        return True
    if not call:
        return False
    is_awaited = isinstance(source.parent(call), ast.Await)
    is_awaited |= isinstance(source.statement(call), ast.AsyncWith) and isinstance(
        source.parent(call), ast.withitem
    )
    foreign = (one for one in (dotted, *owners) if _is_of_another_library(project, source, one))
    return any(is_awaited or _NAMED_FOR_A_LOOP.search(one) for one in foreign)


def _is_of_another_library(project: Codebase, source: SourceFile, dotted: str) -> bool:
    """Check for a library that may have tasks and timers of its own, of which the source shows nothing."""
    package = names.package(dotted)
    if not package or package in _CLIENTS or imports.is_standard(package):
        return False
    modules = (dotted.rsplit(".", cut)[0] for cut in range(dotted.count(".") + 1))
    return not any(project.module(module, source) for module in modules)


def _is_waited_for(project: Codebase, source: SourceFile, call: ast.Call) -> bool:
    """Check that the work is awaited, and that the program does not go on after an error around it."""
    statement = source.statement(call)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    uses = [call, *(use for one in targets if isinstance(one, ast.Name) for use in names.uses(source, one))]
    if not any(isinstance(outer, ast.Await) for use in uses for outer in source.ancestors(use)):
        return False
    waits_for_all = any(
        source.of(one.value) == "True" for one in arguments.keywords(call, "return_exceptions")
    )
    return waits_for_all or not any(_is_under_a_handler(project, Located(source, use)) for use in uses)


def _is_under_a_handler(project: Codebase, use: Located[ast.expr]) -> bool:
    read = getattr(use.node, "func", use.node)
    for source, node in project.find(ast.stmt):
        is_quiet = isinstance(node, ast.With) and "suppress" in source.of(node.items[0].context_expr)
        guarded = getattr(node, "body", []) if is_quiet or getattr(node, "handlers", None) else []
        if Located(use.source, read) in reach.mentions(project, source, guarded):
            return True
    return False
