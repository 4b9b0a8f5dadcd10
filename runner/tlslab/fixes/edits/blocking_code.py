"""Finds the code that a `blocking` finding is about, and checks that a thread could run it."""

import ast
import re
from dataclasses import dataclass

from tlslab.fixes.edits import call_sites, locks, nested_function
from tlslab.fixes.edits.faulty_run import FaultyRun, figure, package_of
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Position
from tlslab.fixes.source.source_file import Comprehension, Function, SourceFile, Unsuitable, own_nodes
from tlslab.results.model import Finding

GREEN = ("gevent", "eventlet")
HANDLER_METHODS = ("get", "post", "put", "patch", "delete", "head", "prepare")
_CONSUMERS = re.compile(r"list|tuple|set|dict|sorted|sum|min|max|any|all|join|extend|next")
_SPAWNS = re.compile(r"spawn(_n)?|i?map(_unordered)?")
_STEPS_THAT_READ = ("read", "fetch")


@dataclass(frozen=True)
class BlockingCode:
    """The code to move. `scheduler` also tells the two kinds of generator-based coroutine apart."""

    source: SourceFile
    node: ast.expr | ast.stmt
    scheduler: str
    promise: float
    whole: bool = False  # its arguments block too
    spawned: bool = False  # the node spawns a library's function, which is what blocks
    awaited: bool = False  # the node is a library's coroutine, which blocks inside

    @property
    def sleeps(self) -> bool:
        call = self.node
        return isinstance(call, ast.Call) and names.qualified(self.source, call.func) == "time.sleep"

    @property
    def future(self) -> ast.expr | None:
        """The future, if the node only waits for one."""
        call = self.node
        if self.scheduler == "asyncio" and isinstance(call, ast.Call) and not (call.args or call.keywords):
            return (
                call.func.value
                if isinstance(call.func, ast.Attribute) and call.func.attr == "result"
                else None
            )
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


def find(run: FaultyRun, finding: Finding) -> BlockingCode | None:
    project = run.project
    scheduler = str(figure(finding, "scheduler") or "asyncio")
    positions = project.positions(finding.stack)
    promise = 0.3 if figure(finding, "waiting") is False else 0.88
    if scheduler in GREEN:
        return _on_a_hub(run, finding, positions, scheduler, promise) if positions else None
    for position in positions:
        style = _coroutine_style(position, scheduler, run.version("tornado") >= (5,) and run.python >= (3, 5))
        node = call_sites.running(position) if style else None
        if style and node and isinstance(position.source.parent(node), ast.Await):
            waits = names.package(names.qualified(position.source, getattr(node, "func", node))) == "asyncio"
            return (
                None
                if waits or style != "asyncio"
                else BlockingCode(position.source, node, style, 0.3, awaited=True)
            )
        if style and (node or position.below):
            moved, whole = _extended(run, position, node, style)
            _check(run, positions[positions.index(position) :], moved)
            return BlockingCode(position.source, moved, style, promise, whole)
        if style:
            break
    return None


def _on_a_hub(
    run: FaultyRun, finding: Finding, positions: list[Position], scheduler: str, promise: float
) -> BlockingCode | None:
    position, innermost = positions[0], finding.stack[-1]
    source, node = position.source, call_sites.running(position)
    # Where Python's own sockets block, a patch is the cure, and patched ones must stay in their thread.
    sockets = any(
        package_of(frame) in ("socket", "ssl", "http", "httplib", "urllib3") for frame in position.below
    )
    promise = min(promise, 0.35 if sockets else 0.78 if innermost.owner == "script" else 0.84)
    if node is None or _only_waits(run, position, node):
        spawn = None if sockets else _spawn_of(run, position)
        return BlockingCode(source, spawn, scheduler, promise, spawned=True) if spawn else None
    if sockets and isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        for origin in run.project.origins(source, node.func.value):
            if run.result.timeline and origin.source.function(origin.node) is not source.function(node):
                raise Unsuitable(
                    f"the patched client made at {origin} is shared, and cannot be used from threads"
                )
    moved, whole = _extended(run, position, node, scheduler)
    _check(run, positions, moved, green=True)
    return BlockingCode(source, moved, scheduler, promise, whole)


def _spawn_of(run: FaultyRun, position: Position) -> ast.Call | None:
    """The call that hands a library's function to greenlets. One that the stack is in comes first."""
    source, entered = position.source, {frame.function for frame in position.below}
    spawns = [
        call
        for call in source.find(ast.Call)
        if _SPAWNS.fullmatch(names.last_name(call.func))
        and call.args
        and names.last_name(call.args[0])
        and not any(isinstance(site.node, Function) for site in run.project.binders(source, call.args[0]))
    ]
    return max(spawns, key=lambda call: names.last_name(call.args[0]) in entered, default=None)


def _only_waits(run: FaultyRun, position: Position, node: ast.expr) -> bool:
    """True for the main code's wait for its greenlets, which stands in for a greenlet with no user frame."""
    if not isinstance(node, ast.Call):
        return False
    made = [names.qualified(position.source, node.func)]
    if isinstance(node.func, ast.Attribute):
        made += [run.project.callee(*site) for site in run.project.origins(position.source, node.func.value)]
    below = [package_of(frame) for frame in position.below[:1]]
    return any(names.package(name) in (*GREEN, "grequests") for name in made + below)


def _coroutine_style(position: Position, scheduler: str, is_modern: bool) -> str | None:
    """How the frame's function awaits, or None if it cannot."""
    statement = position.statement
    source = position.source
    function = statement and (source.function(statement) or statement)
    if not isinstance(function, Function) or position.frame.function not in (function.name, ""):
        return None
    if isinstance(function, ast.AsyncFunctionDef):
        return "trio" if scheduler == "trio" else "asyncio"
    for decorator in function.decorator_list:
        if names.last_name(decorator) == "coroutine":
            from_asyncio = names.qualified(source, decorator).startswith("asyncio")
            return "asyncio.coroutine" if from_asyncio else "gen.coroutine"
    owner = source.parent(function)
    bases = [names.qualified(source, base) for base in owner.bases] if isinstance(owner, ast.ClassDef) else []
    if function.name in HANDLER_METHODS and any(base.startswith("tornado.") for base in bases):
        return "asyncio" if is_modern else "gen.coroutine"  # Tornado takes a coroutine here too
    return None


def _extended(
    run: FaultyRun, position: Position, node: ast.expr | None, style: str
) -> tuple[ast.expr | ast.stmt, bool]:
    """The code to move, and whether all of it must run in the thread."""
    source, statement = position.source, position.statement
    called = position.below[0].function if position.below else ""
    if called.endswith("comp>") and statement:
        inner = run.project.positions(position.below)
        innermost = next((one for one in inner if one.frame.function.endswith("comp>")), None)
        node = call_sites.running(innermost) if innermost else node
    consumes = isinstance(node, ast.Call) and _CONSUMERS.fullmatch(names.last_name(node.func))
    lazy = called == "<genexpr>" or any(
        isinstance(function, Function) and function.name == called and _yields(function)
        for other in run.project.sources.values()
        for function in other.find(ast.stmt)
    )
    if node is None or called in ("__enter__", "__exit__", "__next__", "__iter__") or (lazy and not consumes):
        if statement is None or run.python < (3,):
            raise Unsuitable(f"{source.name}:{position.line} blocks in a `with` or a loop, not in a call")
        return nested_function.movable(source, statement), True
    whole = lazy
    while (
        isinstance(step := source.parent(node), ast.Attribute)
        and isinstance(call := source.parent(step), ast.Call)
        and step.attr.startswith(_STEPS_THAT_READ)
    ):
        node, whole = call, True
    loops = [outer for outer in source.ancestors(node) if isinstance(outer, Comprehension)]
    awaitable = style in ("asyncio", "trio") and run.python >= (3, 6) and len(loops) == 1
    if loops and style not in GREEN and not awaitable:
        node, whole = loops[-1], True
    return node, whole


def _yields(function: Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


def _check(run: FaultyRun, positions: list[Position], node: ast.AST, green: bool = False) -> None:
    project = run.project
    threads_patched = green and any(
        not arguments.keyword(call, "thread")
        for source in project.sources.values()
        for call in names.patch_calls(source)
    )
    for position in positions:
        source, at = position.source, node if position is positions[0] else position.statement
        lock = at and locks.held_around(project, source, at)
        made = [project.callee(*site) for site in project.origins(source, lock)] if lock else []
        if lock and not threads_patched and not any(name.startswith(GREEN) for name in made):
            raise Unsuitable(
                f"your lock `{source.of(lock)}` at {source.place(lock)} is held around the call: "
                "once the call lets others run, the next to want the lock would stop them all for good"
            )
    source = positions[0].source
    helpers = [(source, node), *project.binders(source, getattr(node, "func", node))]
    for other, code in helpers:
        for receiver in other.find(ast.Attribute, code):
            for origin in project.origins(other, receiver.value):
                connects = project.callee(*origin) == "sqlite3.connect" and not other.within(
                    origin.node, code
                )
                if connects and not arguments.keyword(origin.node, "check_same_thread"):
                    raise Unsuitable(f"the SQLite connection made at {origin} works only in its own thread")
