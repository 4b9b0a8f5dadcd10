"""Finds the code that a `blocking` finding is about, and checks that a thread could run it."""

import ast
import re
from dataclasses import dataclass

from tlslab.analysis.findings.blocking import Blocking
from tlslab.fixes.edits import call_sites, monkey_patches, nested_function, thread_checks
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.monkey_patches import GREEN
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Position
from tlslab.fixes.source.source_file import (
    Comprehension,
    Function,
    SourceFile,
    Unsuitable,
    is_generator,
)

_HANDLER_METHODS = ("get", "post", "put", "patch", "delete", "head", "prepare")
_CONSUMERS = re.compile(r"list|tuple|set|dict|sorted|sum|min|max|any|all|join|extend|next")
_SPAWNS = re.compile(r"spawn(_n)?|i?map(_unordered)?")
_SOCKET_MODULES = ("socket", "ssl", "http", "httplib", "urllib3")
_OF_A_STATEMENT = ("__enter__", "__exit__", "__next__", "__iter__")
_DOUBTFUL = Priority(Tier.UNLIKELY, 25)


@dataclass(frozen=True)
class BlockingCode:
    """The code to move. `scheduler` also tells the two kinds of generator-based coroutine apart."""

    source: SourceFile
    node: ast.expr | ast.stmt
    scheduler: str
    priority: Priority
    whole: bool = False  # its arguments block too
    spawned: bool = False  # the node spawns a library's function, which is what blocks
    in_future: bool = False  # the stack shows it waiting for a future of `concurrent.futures`

    @property
    def sleeps(self) -> bool:
        call = self.node
        return isinstance(call, ast.Call) and names.qualified(self.source, call.func) == "time.sleep"

    @property
    def future(self) -> ast.expr | None:
        """The future, if the node only waits for one."""
        match self.scheduler, self.node:
            case "asyncio", ast.Call(func=ast.Attribute(value=future, attr="result"), args=[], keywords=[]):
                return future if self.in_future else None
        return None

    @property
    def name(self) -> str:
        if self.sleeps:
            return f"sleep without blocking at {self.source.place(self.node)}"
        if self.future:
            return f"await the future at {self.source.place(self.node)}"
        node = self.node
        if isinstance(node, ast.Call):
            node = node.args[0] if self.spawned else node.func
        label = self.source.of(node)
        short = len(label) <= 30 and all(part.isidentifier() for part in label.split("."))
        return f"run {label if short else self.source.place(node)} in a thread"


def find(run: FaultyRun, finding: Blocking) -> BlockingCode | None:
    """Return the code to move, if there is any. Raise Unsuitable if moving it would do harm."""
    scheduler = finding.scheduler or "asyncio"
    positions = run.project.positions(finding.stack)
    code = None
    if scheduler in GREEN:
        code = _on_a_hub(run, finding, positions, scheduler) if positions else None
    else:
        for index, position in enumerate(positions):
            if style := _coroutine_style(run, position, scheduler):
                code = _in_coroutine(run, positions[index:], style, finding.waiting)
                break
    if code:
        needs_thread = not (code.sleeps or code.future)
        thread_checks.check_releases(run, code.scheduler, needs_thread)
        if needs_thread and not code.spawned:
            thread_checks.check_thread_can_run(run, code.source, code.node, code.whole)
    return code


def _in_coroutine(run: FaultyRun, positions: list[Position], style: str, waits: bool) -> BlockingCode | None:
    position = positions[0]
    source, node = position.source, call_sites.running(position)
    # A library's coroutine that blocks inside belongs to this loop, so no thread can take it.
    if (node and isinstance(source.parent(node), ast.Await)) or not (node or position.below):
        return None
    moved, whole = _extended(run, position, node, style)
    thread_checks.check_no_lock(run.project, positions, moved)
    thread_checks.check_can_await(run, source, moved)
    in_future = any(frame.file.endswith("concurrent/futures/_base.py") for frame in position.below[:1])
    priority = Priority(Tier.LIKELY, 3) if waits else _DOUBTFUL
    return BlockingCode(source, moved, style, priority, whole, in_future=in_future)


def _on_a_hub(
    run: FaultyRun, finding: Blocking, positions: list[Position], scheduler: str
) -> BlockingCode | None:
    project, position = run.project, positions[0]
    source, node = position.source, call_sites.running(position)
    # Where Python's own sockets block, a patch is the cure, and patched ones must stay in their thread.
    in_sockets = any(package_of(frame) in _SOCKET_MODULES for frame in position.below)
    priority = _priority_on_a_hub(finding, in_sockets)
    if node is None or only_waits(project, position, node):
        spawn = None if in_sockets else _spawn_of(run, position)
        return BlockingCode(source, spawn, scheduler, priority, spawned=True) if spawn else None
    if in_sockets and run.result.timeline:
        thread_checks.check_client_is_local(project, source, node)
    moved, whole = _extended(run, position, node, scheduler)
    if "thread" not in monkey_patches.patched_by(project):
        thread_checks.check_no_lock(project, positions, moved)
    return BlockingCode(source, moved, scheduler, priority, whole)


def _priority_on_a_hub(finding: Blocking, in_sockets: bool) -> Priority:
    if not finding.waiting:
        return _DOUBTFUL
    if in_sockets:
        return Priority(Tier.UNLIKELY, 20)
    return Priority(Tier.PLAUSIBLE, 2) if finding.stack[-1].owner == "script" else Priority(Tier.LIKELY, 7)


def _spawn_of(run: FaultyRun, position: Position) -> ast.Call | None:
    """Return the call that hands a library's function to greenlets: the only one, or that of the stack."""
    project, source, entered = run.project, position.source, {frame.function for frame in position.below}
    spawns = [call for call in source.find(ast.Call) if _SPAWNS.fullmatch(names.last_name(call.func))]
    spawns = [
        call for call in spawns if call.args and names.last_name(call.args[0]) and run.has_run(source, call)
    ]
    spawns = [call for call in spawns if not project.functions(source, call.args[0])]
    spawns = [call for call in spawns if only_waits(project, position._replace(below=()), call)]
    seen = [call for call in spawns if names.last_name(call.args[0]) in entered]
    return next(iter(seen or (spawns if len(spawns) == 1 else [])), None)


def only_waits(project: Codebase, position: Position, node: ast.AST) -> bool:
    """Check for the main code's wait for its greenlets, which stands in for a greenlet with no user frame."""
    if not isinstance(node, ast.Call):
        return False
    made = [names.qualified(position.source, node.func), *map(package_of, position.below[:1])]
    if isinstance(node.func, ast.Attribute):
        made += project.origin_names(position.source, node.func.value)
    return any(names.package(name) in monkey_patches.PATCHERS for name in made)


def _coroutine_style(run: FaultyRun, position: Position, scheduler: str) -> str | None:
    """Return how the frame's function awaits, or None if it cannot."""
    source, statement = position.source, position.statement
    function = statement and (source.function(statement) or statement)
    if not isinstance(function, Function) or position.frame.function not in (function.name, ""):
        return None
    if isinstance(function, ast.AsyncFunctionDef):
        return "trio" if scheduler == "trio" else "asyncio"
    for decorator in function.decorator_list:
        if names.last_name(decorator) == "coroutine":
            from_asyncio = names.qualified(source, decorator).startswith("asyncio")
            return "asyncio.coroutine" if from_asyncio else "gen.coroutine"
    if _is_tornado_handler(source, function):  # Tornado takes a coroutine here too
        return "asyncio" if run.version("tornado") >= (5,) and run.python >= (3, 5) else "gen.coroutine"
    return None


def _is_tornado_handler(source: SourceFile, function: Function) -> bool:
    bases = (names.qualified(source, base) for base in getattr(source.parent(function), "bases", []))
    return function.name in _HANDLER_METHODS and any(base.startswith("tornado.") for base in bases)


def _extended(
    run: FaultyRun, position: Position, node: ast.expr | None, style: str
) -> tuple[ast.expr | ast.stmt, bool]:
    """Return the code to move, and whether all of it must run in the thread."""
    source, statement = position.source, position.statement
    called = position.below[0].function if position.below else ""
    if called.endswith("comp>") and statement:
        inner = (one for one in run.project.positions(position.below) if one.frame.function.endswith("comp>"))
        node = next(map(call_sites.running, inner), node)
    is_lazy = called == "<genexpr>" or _names_a_generator(run.project, called)
    is_consumed = isinstance(node, ast.Call) and _CONSUMERS.fullmatch(names.last_name(node.func))
    if node is None or called in _OF_A_STATEMENT or (is_lazy and not is_consumed):
        if statement is None or run.python < (3,):
            raise Unsuitable(f"{source.name}:{position.line} blocks in a `with` or a loop, not in a call")
        return nested_function.movable(source, statement), True
    moved = _awaitable(source, _with_its_reads(source, node), style, run.python)
    return moved, is_lazy or moved is not node


def _with_its_reads(source: SourceFile, node: ast.expr) -> ast.expr:
    """Return the call with any `.read()` or `.fetchall()` that follows it, which blocks too."""
    while isinstance(step := source.parent(node), ast.Attribute) and step.attr.startswith(("read", "fetch")):
        if not isinstance(call := source.parent(step), ast.Call):
            break
        node = call
    return node


def _awaitable(source: SourceFile, node: ast.expr, style: str, python: tuple[int, ...]) -> ast.expr:
    """Return the node or, if nothing can be awaited where it stands, the comprehension around it."""
    loops = [outer for outer in source.ancestors(node) if isinstance(outer, Comprehension)]
    takes_await = style in ("asyncio", "trio") and python >= (3, 6) and len(loops) == 1
    lazy = loops[-1] if loops and style not in GREEN else None
    if isinstance(lazy, ast.GeneratorExp) and not source.within(node, lazy.generators[0].iter):
        raise Unsuitable(f"{source.place(lazy)} blocks in a lazy generator")
    return node if not loops or style in GREEN or takes_await else loops[-1]


def _names_a_generator(project: Codebase, name: str) -> bool:
    functions = (n for _, n in project.find(ast.stmt) if isinstance(n, Function) and n.name == name)
    return any(map(is_generator, functions))
