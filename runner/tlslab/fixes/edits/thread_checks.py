"""Refuses to move code into a thread, or to make a function a coroutine, where that would do harm."""

import ast

from tlslab.fixes.edits import locks
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.monkey_patches import GREEN
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Position
from tlslab.fixes.source.source_file import SourceFile, Unsuitable, is_generator, own_nodes
from tlslab.fixes.state import calls, threads

_TORNADOS_WRAPPERS = ("tornado.web.authenticated", "tornado.web.addslash", "tornado.web.removeslash")
# An older gevent loses the exception of a thread's function, and an older trio the caller's context.
_FIRST_RELEASES = {
    "gevent": ("gevent", (1, 1)),
    "trio": ("trio", (0, 20)),
    "gen.coroutine": ("tornado", (4, 1)),
}


def check_releases(run: FaultyRun, scheduler: str, needs_thread: bool) -> None:
    package, first = _FIRST_RELEASES.get(scheduler, ("", ()))
    if package and (needs_thread or package == "tornado") and () < run.version(package) < first:
        raise Unsuitable(f"the edit needs {package} {'.'.join(map(str, first))} or later")
    lacks_futures = run.python < (3,) and run.result.packages and not run.version("futures")
    if needs_thread and scheduler not in GREEN and lacks_futures:
        raise Unsuitable("on Python 2, a thread pool needs the package futures, which is not installed")


def check_thread_can_run(run: FaultyRun, source: SourceFile, node: ast.AST, whole: bool) -> None:
    is_call = isinstance(node, ast.Call)
    if isinstance(node, ast.Call) and names.last_name(node.func) == "next" and len(node.args) == 1:
        raise Unsuitable(f"the StopIteration of next() at {source.place(node)} cannot leave a thread")
    code = getattr(node, "func", node) if is_call and not whole else node
    if reason := threads.obstacle(run.project, source, code, keeps_context=run.python >= (3, 7)):
        raise Unsuitable(reason)


def check_can_await(run: FaultyRun, source: SourceFile, node: ast.AST) -> None:
    """Refuse if the node's function would have to become a coroutine, and not only Tornado calls it."""
    if any(isinstance(outer, ast.Lambda) for outer in source.ancestors(node)):
        raise Unsuitable(f"{source.place(node)} blocks in a lambda, which cannot await")
    function = source.function(node)
    if not isinstance(function, ast.FunctionDef) or calls.is_coroutine(source, function):
        return
    reason = f"{function.name}() at {source.place(function)} would have to become a coroutine, and"
    if caller := next(iter(calls.mentions(run.project, source, function)), None):
        raise Unsuitable(f"{reason} {caller} calls it")
    if set(calls.decorators(source, function)) - set(_TORNADOS_WRAPPERS) or is_generator(function):
        raise Unsuitable(f"{reason} its decorator may not await one")
    if run.python < (3, 3) and any(isinstance(one, ast.Return) and one.value for one in own_nodes(function)):
        raise Unsuitable(f"{reason} on this Python that cannot return a value")


def check_client_is_local(project: Codebase, source: SourceFile, node: ast.expr) -> None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        for origin in project.origins(source, node.func.value):
            if origin.source.function(origin.node) is not source.function(node):
                reason = f"the patched client made at {origin} is shared, and cannot be used from threads"
                raise Unsuitable(reason)


def check_no_lock(project: Codebase, positions: list[Position], node: ast.AST) -> None:
    for position in positions:
        source, at = position.source, node if position is positions[0] else position.statement
        lock = at and locks.held_around(project, source, at)
        if lock and not any(name.startswith(GREEN) for name in project.origin_names(source, lock)):
            raise Unsuitable(
                f"your lock {source.cite(lock)} is held around the call: "
                "once the call lets others run, the next to want the lock would stop them all for good"
            )
