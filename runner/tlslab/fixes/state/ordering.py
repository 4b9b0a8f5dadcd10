"""Lists a function's requests, writes and checks, and tells which of them end before another starts."""

import ast
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Comprehension, Function, SourceFile, Wait, With
from tlslab.fixes.state import calls, effects, http_methods, remote, tasks, threads
from tlslab.fixes.state.steps import WRITES

Moment = tuple[int, ...]
"""An offset in the function, then one in the function that is called there, and so on."""

_NEVER: Moment = (sys.maxsize,)
_STARTS = re.compile(
    r"gather|create_task|ensure_future|start_soon|spawn(_\w+)?|submit|apply_async|add_task|add_callback"
    r"|call_(soon|later)|Thread|Timer|Process|Greenlet|(i|star)?map(_\w+)?|as_completed|wait"
)
_JOINS = re.compile(r"get|result|join(all)?|wait(all)?|run|run_until_complete|(i|star)?map(_unordered)?")
_WAITS_FOR_ITS_THREAD = ("apply", "execute")
_CHANGES = re.compile(
    r"(post|put|patch|delete|create|send|publish|upload|insert|update)_(?!task)\w+"
    r"|post|put|patch|delete|create|send(mail)?|publish|modify|commit|save|unlink|rmtree"
)
_MOST_DEPTH = 6
_MOST_FUNCTIONS = 200


class Lane(NamedTuple):
    """Code that runs beside its caller, until that waits for it."""

    start: Moment
    end: Moment
    overlaps_itself: bool


class Event(NamedTuple):
    site: Located[ast.AST]
    verb: str
    subject: str
    has_effects: bool
    moment: Moment
    lanes: tuple[Lane, ...]
    is_repeated: bool

    @property
    def is_detached(self) -> bool:
        return any(lane.end == _NEVER for lane in self.lanes)

    @property
    def overlaps_itself(self) -> bool:
        return any(lane.overlaps_itself for lane in self.lanes)

    def precedes(self, other: "Event") -> bool:
        ended = (lane in other.lanes or lane.end < other.moment for lane in self.lanes)
        return self.moment < other.moment and all(ended)


class _Caller(NamedTuple):
    functions: tuple[ast.AST, ...] = ()
    moment: Moment = ()
    lanes: tuple[Lane, ...] = ()
    is_repeated: bool = False


def events(project: Codebase, source: SourceFile, code: Function | ast.Module) -> list[Event]:
    """Return what the code does, itself and through the user's functions, in the order of starting."""
    found: list[Event] = []
    reached: list[tuple[SourceFile, Function | ast.Module, _Caller]] = [(source, code, _Caller((code,)))]
    for file, function, caller in reached:
        for node in _nodes(function.body):
            inner = calls.callees(project, file, node) if names.is_read(node) else []
            is_used = names.call_of(file, node) or calls.is_argument(file, node)
            kind = None if inner else _kind(project, file, node)
            if not (kind or (inner and is_used)):
                continue
            moment = (*caller.moment, file.end(names.call_of(file, node) or node))
            lanes = (*caller.lanes, *_lanes(project, file, node, caller.moment))
            is_repeated = caller.is_repeated or bool(_loops(file, node))
            if kind:
                found.append(Event(Located(file, node), *kind, moment, lanes, is_repeated))
            elif len(caller.functions) < _MOST_DEPTH and len(reached) < _MOST_FUNCTIONS:
                reached += [
                    (other, one, _Caller((*caller.functions, one), moment, lanes, is_repeated))
                    for other, one in inner[:1]
                    if one not in caller.functions
                ]
    return sorted(found, key=lambda event: event.moment)


def _nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    waiting: list[ast.AST] = [*body]
    for node in waiting:
        if not isinstance(node, Function | ast.ClassDef):
            yield node
            waiting += ast.iter_child_nodes(node)


def _kind(project: Codebase, source: SourceFile, node: ast.AST) -> tuple[str, str, bool] | None:
    """Return the verb and subject of a request, a write or a check, and whether it changes anything."""
    if isinstance(node, ast.Raise | ast.Assert):
        return "raise", ast.dump(node), False
    call = source.parent(node)
    if not (names.is_read(node) and isinstance(node, ast.expr) and isinstance(call, ast.Call)):
        return None
    name, given = names.last_name(node), arguments.following(call, node)
    subject = ast.dump(given[0]) if given else ""
    if isinstance(node, ast.Name) and not names.qualified(source, node) and name != "open":
        return None
    if any(one.action in WRITES for one in effects.on_storage(project, source, node, list(given))):
        return name, subject, True
    if _CHANGES.fullmatch(name) or http_methods.is_unrepeatable(project, source, node):
        made = effects.makers(project, source, getattr(node, "value", node))
        is_local = any(names.package(one) in (*threads.SCHEDULERS, "queue") for one in made)
        return None if is_local else (name, subject, True)
    is_a_read = name in ("get", "head", "request", "urlopen") and remote.is_a_request(project, source, node)
    return (name, subject, False) if is_a_read or name == "raise_for_status" else None


def _lanes(project: Codebase, source: SourceFile, node: ast.AST, prefix: Moment) -> Iterator[Lane]:
    """Yield a lane for each call around the node that leaves it to run beside the caller."""
    inner = node
    for outer in source.ancestors(node):
        if isinstance(outer, ast.stmt):
            return
        if isinstance(outer, ast.Call) and _starts(project, source, outer, inner, node):
            end = _joined_at(source, outer)
            is_mapped = inner is not outer.func and "map" in names.last_name(outer.func)
            outlasts = any(end is None or end > source.end(loop) for loop in _loops(source, outer))
            is_spread = isinstance(inner, ast.Starred | Comprehension)
            start = (*prefix, source.start(inner))
            yield Lane(start, (*prefix, end, *_NEVER) if end else _NEVER, is_mapped or outlasts or is_spread)
        inner = outer


def _starts(project: Codebase, source: SourceFile, call: ast.Call, part: ast.AST, node: ast.AST) -> bool:
    name = names.last_name(call.func)
    if part is call.func:
        return part is node and any(calls.is_coroutine(*one) for one in calls.callees(project, source, node))
    if threads.handover(project, source, call):
        is_run_here = names.call_of(source, node) and not isinstance(names.scope(source, node), ast.Lambda)
        return name not in _WAITS_FOR_ITS_THREAD and not is_run_here
    is_built_in = isinstance(call.func, ast.Name) and not names.qualified(source, call.func)
    is_a_value = isinstance(source.parent(names.call_of(source, node) or node), Wait)
    return bool(_STARTS.fullmatch(name)) and not (is_built_in or is_a_value)


def _joined_at(source: SourceFile, node: ast.AST, depth: int = 0) -> int | None:
    """Return the offset at which the function has waited for what an expression started."""
    for outer in (node, *source.ancestors(node)):
        is_a_join = isinstance(outer, ast.Call) and _JOINS.fullmatch(names.last_name(outer.func))
        if is_a_join or isinstance(outer, Wait | ast.Return):
            loops = (
                [one for one in source.ancestors(outer) if isinstance(one, Comprehension)] if depth else []
            )
            return source.end(loops[-1] if loops else outer)
        if isinstance(outer, ast.stmt):
            break
    statement = source.statement(node)
    if depth and isinstance(statement, ast.For):
        return source.end(statement)
    later = (
        use
        for holder in _holders(source, statement)
        for use in source.find(ast.Name, source.function(node))
        if use.id == holder and source.start(use) > source.end(statement) and depth < 2
    )
    ends = [end for use in later if (end := _joined_at(source, use, depth + 1))]
    groups = (
        one
        for one in source.ancestors(node)
        if isinstance(one, With)
        and any(names.last_name(item.optional_vars or one) == _receiver(node) != "" for item in one.items)
    )
    return min([*ends, *map(source.end, groups)], default=None)


def _receiver(node: ast.AST) -> str:
    return names.last_name(names.root(node.func)) if isinstance(node, ast.Call) else ""


def _holders(source: SourceFile, statement: ast.stmt) -> list[str]:
    """Return the variables that a statement assigns, or whose method it calls."""
    if isinstance(statement, ast.Assign):
        return [one.id for target in statement.targets for one in source.find(ast.Name, target)]
    return [_receiver(statement.value)] if isinstance(statement, ast.Expr) else []


def _loops(source: SourceFile, node: ast.AST) -> list[ast.AST]:
    loop = tasks.loop_around(source, node)
    return [loop, *_loops(source, loop)] if loop else []
