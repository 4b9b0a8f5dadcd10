"""Finds where a cure newly lets other tasks run: in its diff, and at the calls that blocked."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

from tlslab.analysis.faults import is_minor, place_of, waits_of
from tlslab.analysis.findings.blocking import Blocking
from tlslab.fixes.cautions.evidence.green_calls import GreenCalls
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import blocking_code, call_sites, monkey_patches
from tlslab.fixes.edits.faulty_run import package_of
from tlslab.fixes.source import line_changes, names
from tlslab.fixes.source.codebase import Codebase, Located, Position
from tlslab.fixes.source.source_file import Function, SourceFile, Wait
from tlslab.fixes.state import calls, tasks, threads
from tlslab.fixes.state.step_log import Switches, is_green_wait

Site = Located[ast.AST]


class NewSwitches:
    """All nodes are those of the changed files, so that a lock which the cure adds is seen too."""

    def __init__(self, cure: Cure) -> None:
        self._cure, self._old, self._new = cure, cure.before.project, cure.after
        left = waits_of(cure.result)
        self._removed = [
            found
            for found in cure.before.findings(Blocking)
            if place_of(found) not in left or is_minor(left[place_of(found)], found)
        ]
        self._on_hubs = [found for found in self._removed if found.scheduler in monkey_patches.GREEN]
        self._stacks = [self._old.positions(found.stack) for found in self._removed]
        self._hunks = {
            name: line_changes.hunks(self._old.sources.get(name), source)
            for name, source in self._new.sources.items()
            if name in cure.edited
        }

    @cached_property
    def threaded(self) -> list[Site]:
        """The calls that newly hand work to a thread, and the handlers that lost their `async`."""
        handing = (Located(s, node) for s, node in self._written if isinstance(node, ast.Call))
        return [*(site for site in handing if threads.handover(self._new, *site)), *self._plain_handlers()]

    @cached_property
    def points(self) -> list[Site]:
        blocked = [Located(source, node) for source, node in self._blocked if isinstance(node, ast.Call)]
        widened = self._green.switching_now(blocked) if self._on_hubs else []
        return [*self._written, *self._blocked, *widened]

    @cached_property
    def functions(self) -> list[calls.Defined]:
        """The functions in which a task may start and then come to a new switch."""
        own = [Located(s, node) for s, node in self.threaded if isinstance(node, Function)]
        own += [Located(s, function) for s, node in self.points if (function := s.function(node))]
        callers = [
            Located(s, function) for (s, node), _ in self._seen_calls if (function := s.function(node))
        ]
        return calls.leading_to(self._new, [*own, *callers]) if own else []

    @property
    def switches(self) -> Switches:
        points = {node for _, node in self.points}
        waited = {call for _, call in self._green.switching_before()} if self._on_hubs else set()
        on_stacks = (self._function_of(position) for stack in self._stacks for position in stack)
        blocked = {function.node for function in on_stacks if function}
        return Switches(
            points=points,
            threaded={node for _, node in self.threaded},
            old_points=waited - points,
            seen_calls={call.node: function for call, function in self._seen_calls},
            blocked=blocked,
            leading=blocked | {function.node for function in self.functions},
            has_green_threads=bool(self._on_hubs) and self._green.has_green_threads,
            made_unpatched={call for _, call in self._green.made_before_patch()} if self._on_hubs else (),
        )

    @property
    def has_green_queries(self) -> bool:
        """True if a wait for another transaction now lets that one go on."""
        others = any(map(self._cure.before.uses, ("MySQLdb", "pyodbc"))) or self._new.mentions_of("sqlite3")
        return self._green.has_new_wait_callback and not others

    def with_old_lines(self, text: str) -> str:
        """Return the text with each file:line as it is without the change, which is what the user has."""
        for name, hunks in self._hunks.items():
            if name in self._old.sources:
                place = re.compile(rf"(?<= {re.escape(name)}:)\d+|(?<=^{re.escape(name)}:)\d+")
                text = place.sub(partial(_old_line, hunks), text)
        return text

    @cached_property
    def _green(self) -> GreenCalls:
        return GreenCalls(self._cure)

    @cached_property
    def _written(self) -> list[Site]:
        """The switches that the diff adds. One that replaces another, where nothing blocked, is not new."""
        blocked = {(one.source.name, one.line) for stack in self._stacks for one in stack}
        found: list[Site] = []
        for name, hunks in self._hunks.items():
            old, new = self._old.sources.get(name), self._new.sources[name]
            for hunk in (one for one in hunks if one.is_changed):
                were = [_head(node) for node in _switches_in(self._old, old, hunk.old)] if old else []
                if not were or any((name, line) in blocked for line in hunk.old):
                    now = _switches_in(self._new, new, hunk.new)
                    found += [Located(new, node) for node in now if _head(node) not in were]
        return found

    def _plain_handlers(self) -> Iterator[Site]:
        for name in self._hunks:
            old, new = self._old.sources.get(name), self._new.sources[name]
            gone = {node.name for node in (old.find(ast.AsyncFunctionDef) if old else [])}
            gone -= {node.name for node in new.find(ast.AsyncFunctionDef)}
            for function in (node for node in new.find(ast.FunctionDef) if node.name in gone):
                if function.decorator_list or tasks.may_be_a_task(self._new, Located(new, function)):
                    yield Located(new, function)

    def _now(self, position: Position) -> Position | None:
        """Return where a frame's line is after the change, or None if the change rewrote it."""
        name = position.source.name
        if name not in self._hunks:
            return position if name not in self._cure.edited else None
        hunk = next((one for one in self._hunks[name] if position.line in one.old), None)
        if hunk is None or hunk.is_changed:
            return None
        return position._replace(source=self._new.sources[name], line=hunk.new[hunk.old.index(position.line)])

    @cached_property
    def _blocked(self) -> list[Site]:
        """The calls that blocked and now switch as they stand, for a patch, an option or another release."""
        found: list[Site] = []
        for finding, stack in zip(self._removed, self._stacks, strict=True):
            if not stack:
                continue
            is_green, now = finding in self._on_hubs, self._now(stack[0])
            node = now and (call_sites.running(now) or now.statement)
            if now and node and not is_green:
                parent = now.source.parent(node)
                found += [Located(now.source, parent)] if isinstance(parent, ast.Await) else []
            elif now and node and not blocking_code.only_waits(self._new, now, node):
                found.append(Located(now.source, node))
            elif is_green and not now:
                found += self._in_place_of(stack[0])
        return found

    def _in_place_of(self, position: Position) -> list[Site]:
        """Return the calls that stand where a rewritten line was, unless a known switch is among them."""
        source = self._new.sources.get(position.source.name)
        hunks = self._hunks.get(position.source.name, [])
        lines = next((one.new for one in hunks if position.line in one.old), range(0))
        if not source or _switches_in(self._new, source, lines):
            return []
        return [Located(source, call) for call in source.find(ast.Call) if call.lineno in lines]

    @cached_property
    def _seen_calls(self) -> list[tuple[Site, calls.Defined]]:
        """Each call on a stack that the source does not resolve, with the user's function that it ran."""
        found: list[tuple[Site, calls.Defined]] = []
        for inner, outer in (pair for stack in self._stacks for pair in pairwise(stack)):
            caller, function = self._now(outer), self._function_of(inner)
            if caller and function and not _is_another_task(inner, outer):
                call = call_sites.running(caller)
                if isinstance(call, ast.Call) and self._calls_directly(caller, call, function):
                    found.append((Located(caller.source, call), function))
        return found

    def _calls_directly(self, caller: Position, call: ast.Call, function: calls.Defined) -> bool:
        """Rule out the wait of the main code, which heads a task's stack, and calls that are known anyway."""
        if blocking_code.only_waits(self._new, caller, call) or calls.callees(
            self._new, caller.source, call.func
        ):
            return False
        if calls.is_coroutine(*function):
            return isinstance(caller.source.parent(call), Wait)
        return names.last_name(call.func) not in ("join", "get", "wait", "waitall", "serve_forever", "run")

    def _function_of(self, position: Position) -> calls.Defined | None:
        """Return the frame's function after the change. Of several with its name, the nearest."""
        source = self._new.sources.get(position.source.name)
        nodes = source.find(ast.stmt) if source else []
        named = [
            node for node in nodes if isinstance(node, Function) and node.name == position.frame.function
        ]
        nearest = min(named, key=lambda node: abs(node.lineno - position.line), default=None)
        return Located(source, nearest) if source and nearest else None


def _is_another_task(inner: Position, outer: Position) -> bool:
    """Check for a scheduler's frame between two of the user's."""
    between = outer.below[: len(outer.below) - len(inner.below) - 1]
    return any(package_of(frame) in (*threads.SCHEDULERS, "threading") for frame in between)


def _old_line(hunks: list[line_changes.Hunk], number: re.Match[str]) -> str:
    line = int(number[0])
    for old, new, _ in (one for one in hunks if line in one.new):
        return str(old.start + min(new.index(line), max(len(old) - 1, 0)))
    return number[0]


def _switches_in(project: Codebase, source: SourceFile, lines: range) -> list[ast.AST]:
    nodes: list[ast.stmt | ast.expr] = [*source.find(ast.stmt), *source.find(ast.expr)]
    return [node for node in nodes if node.lineno in lines and _is_a_switch(project, source, node)]


def _is_a_switch(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return is_green_wait(source, node.func) or threads.handover(project, source, node) is not None
    if isinstance(node, ast.Yield | ast.YieldFrom):
        function = source.function(node)
        return function is not None and calls.is_coroutine(source, function)
    return isinstance(node, ast.Await | ast.AsyncWith | ast.AsyncFor)


def _head(node: ast.AST) -> str:
    """Return a switch in a form that leaves out its position and its block."""
    if isinstance(node, ast.AsyncWith):
        return ast.dump(node.items[0])
    return ast.dump(node.iter if isinstance(node, ast.AsyncFor) else node)
