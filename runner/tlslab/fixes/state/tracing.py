"""Lists the steps of a task in the order of their evaluation, through the user's functions that it calls."""

import ast
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Comprehension, Function, Loop, SourceFile, With
from tlslab.fixes.state import calls, effects, held_locks, threads
from tlslab.fixes.state.places import ANY_ITEM, Activation, Place, Places, SharedPlaces, starts_with
from tlslab.fixes.state.steps import Action, Scope, Step

_MOST_DEPTH = 10
_MOST_CALLS = 400
_GREEN_WAITS = re.compile(r"(gevent|eventlet)\.(sleep|joinall|wait)|grequests\.map")
_Exit = ast.Return | ast.Raise | ast.Continue | ast.Break


@dataclass(frozen=True)
class Switches:
    """What a change does to the scheduling of the code."""

    points: Collection[ast.AST]
    """The awaits, calls and statements at which other tasks may now run."""
    threaded: Collection[ast.AST] = ()
    """The calls that now hand work to a thread, and the functions that a framework now runs in one."""
    seen_calls: Mapping[ast.AST, calls.Defined] = field(default_factory=dict)
    """The function that a stack showed a call to run, for those that the source does not tell."""
    old_points: Collection[ast.AST] = ()
    """The calls that let other greenlets run already, beside gevent's and eventlet's own."""
    is_green: bool = False
    patches_threads: bool = False


@dataclass(frozen=True)
class _Frame:
    source: SourceFile
    task: Activation
    wrapped: Callable[[Scope], None] | None = None
    """Runs what a decorator wraps, or the block that a context manager is around."""


class Tracer:
    def __init__(self, project: Codebase, switches: Switches) -> None:
        self._project, self._switches = project, switches
        self._places = SharedPlaces(project)
        self._numbers = itertools.count()
        self._steps: list[Step] = []
        self._calls_left = 0

    def steps_of(self, function: calls.Defined) -> list[Step]:
        """Return the steps of a task that starts in the function."""
        self._steps, self._calls_left = [], _MOST_CALLS
        for dependency in calls.dependencies(self._project, function.source, function.node.args):
            self._enter(dependency, Activation(), Scope())
        is_threaded = function.node in self._switches.threaded
        self._enter(function, Activation(), Scope(thread=function if is_threaded else None))
        return self._steps

    def _enter(
        self,
        function: calls.Defined,
        task: Activation,
        scope: Scope,
        block: Callable[[Scope], None] | None = None,
    ) -> None:
        """Run a function of the user's, inside the wrappers of its decorators."""
        if function.node in task.functions or len(task.functions) > _MOST_DEPTH or not self._calls_left:
            return
        self._calls_left -= 1
        layers = [*calls.wrappers(self._project, *function), function]

        def run(depth: int, inner: Scope) -> None:
            source, node = layers[depth]
            is_last = depth == len(layers) - 1
            running = Activation((*task.functions, *(one.node for one in layers[: depth + 1])), task.given)
            self._block(
                node.body, _Frame(source, running, block if is_last else lambda s: run(depth + 1, s)), inner
            )

        cache = [(function.source.name, function.node.name, "cache")] * calls.is_cached(*function)
        label, first = f"the cache of {function.node.name}()", len(self._steps)
        self._steps += [Step(Action.READ, function, scope, place, label) for place in cache]
        run(0, replace(scope, is_logged=False))
        if cache and self._has_switched(first):
            self._steps.append(Step(Action.ADD, function, scope, cache[0], label))

    def _has_switched(self, since: int) -> bool:
        return any(step.action is Action.NEW_SWITCH for step in self._steps[since:])

    def _block(self, body: Iterable[ast.stmt], frame: _Frame, scope: Scope) -> None:
        for statement in body:
            if isinstance(statement, ast.If):
                scope = self._if(statement, frame, scope)
            else:
                self._visit(statement, frame, scope)
                scope = held_locks.after(self._project, frame.source, statement, scope, self._is_patched)

    @property
    def _is_patched(self) -> bool:
        return self._switches.is_green and self._switches.patches_threads

    def _if(self, node: ast.If, frame: _Frame, scope: Scope) -> Scope:
        """Visit both arms, and return the scope of what follows them."""
        first, number = len(self._steps), next(self._numbers)
        self._visit(node.test, frame, scope)
        tested, inside = [step.place for step in self._steps[first:] if step.place], len(self._steps)
        arms = {holds: replace(scope, branches=scope.branches | {(number, holds)}) for holds in (True, False)}
        self._block(node.body, frame, arms[True])
        self._block(node.orelse, frame, arms[False])
        if not any(isinstance(one, ast.Eq | ast.NotEq) for one in ast.walk(node.test)):
            self._steps[inside:] = [_as_filling(step, tested) for step in self._steps[inside:]]
        return arms[False] if isinstance(node.body[-1], _Exit) else scope

    def _visit(self, node: ast.AST, frame: _Frame, scope: Scope) -> None:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
                pass
            case ast.Assign(targets=[*targets], value=value) | ast.Delete(targets=[*targets] as value):
                self._assign(targets, [value] if isinstance(value, ast.expr) else [], frame, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], [value], frame, scope)
            case ast.AugAssign(target=target, value=value):
                self._assign([target], [target, value], frame, scope)
            case ast.With() | ast.AsyncWith():
                self._with(node, node.items, frame, scope)
            case ast.Call():
                self._call(node, frame, scope)
            case ast.Await() | ast.Yield() | ast.YieldFrom():
                self._await(node, frame, scope)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                self._read(node, frame, scope)
            case _:
                self._parts(node, frame, scope)
        if node in self._switches.points and not isinstance(
            node, ast.Call | ast.Await | ast.Yield | ast.YieldFrom | With | Loop
        ):
            self._switch(node, frame, scope)

    def _parts(self, node: ast.AST, frame: _Frame, scope: Scope) -> None:
        """Visit a node's children. What may be skipped is in a branch of its own."""
        optional = replace(scope, branches=scope.branches | {(next(self._numbers), True)})
        fields = [value if isinstance(value, list) else [value] for _, value in ast.iter_fields(node)]
        if isinstance(node, Comprehension):
            fields.reverse()
        for children in fields:
            if children and isinstance(children[0], ast.stmt):
                if isinstance(node, ast.AsyncFor) or (
                    isinstance(node, Loop) and node in self._switches.points
                ):
                    self._switch(node, frame, scope)
                self._block(children, frame, scope if isinstance(node, ast.Try) else optional)
                continue
            for index, child in enumerate(children):
                is_optional = isinstance(node, ast.IfExp) or (isinstance(node, ast.BoolOp) and index > 0)
                if isinstance(child, ast.AST) and not isinstance(getattr(child, "ctx", None), ast.Store):
                    self._visit(child, frame, optional if is_optional else scope)

    def _switch(self, node: ast.AST, frame: _Frame, scope: Scope) -> None:
        is_new = node in self._switches.points or node in self._switches.threaded
        self._steps.append(
            Step(Action.NEW_SWITCH if is_new else Action.OLD_SWITCH, Located(frame.source, node), scope)
        )

    def _shared(self, node: ast.AST, frame: _Frame, scope: Scope) -> Places:
        places = self._places.of(frame.source, node, frame.task)
        has_its_own = scope.thread or self._is_patched
        if places and has_its_own and effects.is_local_to_threads(self._project, frame.source, node):
            return frozenset()
        return places

    def _note(self, action: Action, node: ast.AST, frame: _Frame, scope: Scope) -> None:
        site, label = Located(frame.source, node), effects.label_of(node)
        self._steps += [
            Step(action, site, scope, place, label) for place in sorted(self._shared(node, frame, scope))
        ]

    def _read(self, node: ast.expr, frame: _Frame, scope: Scope) -> None:
        self._inside(node, frame, scope)
        parent = frame.source.parent(node)
        only_refers = isinstance(parent, ast.Assign | ast.AnnAssign | ast.Return)
        is_a_copy = isinstance(node, ast.Name) and not self._places.variable(frame.source, node, frame.task)
        if not scope.is_logged and not (is_a_copy and only_refers):
            action = Action.CONTENTS if is_a_copy else Action.REFER if only_refers else Action.READ
            self._note(action, node, frame, scope)

    def _inside(self, node: ast.expr, frame: _Frame, scope: Scope) -> None:
        """Visit what a chain of attributes and items evaluates on its way: keys, calls and properties."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Subscript):
                self._visit(node.slice, frame, scope)
            else:
                for function in calls.callees(self._project, frame.source, node)[:1]:
                    if calls.is_property(*function):
                        self._run(function, node, [], [], frame, scope)
            node = node.value
        if not isinstance(node, ast.Name):
            self._visit(node, frame, scope)

    def _assign(
        self, targets: Sequence[ast.expr], values: list[ast.expr], frame: _Frame, scope: Scope
    ) -> None:
        first = len(self._steps)
        for value in values:
            self._visit(value, frame, scope)
        is_whole = not self._has_switched(first)
        for target in (one for outer in targets for one in getattr(outer, "elts", [outer])):
            self._inside(target, frame, scope)
            site, label = Located(frame.source, target), effects.label_of(target)
            for place in sorted(self._shared(target, frame, scope)):
                own = [step for step in self._steps[first:] if is_whole and _reads_for(step, place)]
                self._steps[first:] = [step for step in self._steps[first:] if step not in own]
                is_keyed = ANY_ITEM in place and any(
                    isinstance(one, ast.Subscript) for one in ast.walk(target)
                )
                action = Action.UPDATE if own else Action.ADD if is_keyed or not values else Action.SET
                self._steps.append(Step(action, site, scope, place, label))

    def _await(self, node: ast.Await | ast.Yield | ast.YieldFrom, frame: _Frame, scope: Scope) -> None:
        source, value = frame.source, node.value
        if value:
            self._visit(value, frame, scope)
        function = source.function(node)
        if isinstance(node, ast.Await) or (function and calls.is_coroutine(source, function)):
            if not (
                isinstance(value, ast.Call)
                and (self._callees(value, frame) or self._is_wrapped(value, frame))
            ):
                self._switch(node, frame, scope)
        elif frame.wrapped:
            frame.wrapped(scope)

    def _with(self, node: With, items: list[ast.withitem], frame: _Frame, scope: Scope) -> None:
        if not items:
            self._block(node.body, frame, scope)
            return
        source, manager = frame.source, items[0].context_expr
        is_called = isinstance(manager, ast.Call)
        functions = (
            calls.callees(self._project, source, manager.func) if isinstance(manager, ast.Call) else []
        )
        if isinstance(manager, ast.Call) and functions and calls.is_generator(functions[0].node):
            entered: list[Scope] = []

            def block(inner: Scope) -> None:
                if not entered:
                    entered.append(inner)
                    self._with(node, items[1:], frame, inner)

            self._run(functions[0], manager.func, manager.args, manager.keywords, frame, scope, block)
            block(scope)
            return
        if is_called or isinstance(manager, ast.Await):
            self._visit(manager, frame, scope)
        owners, prefix = (
            calls.classes_of(self._project, source, manager),
            "a" * isinstance(node, ast.AsyncWith),
        )
        entering, leaving = (calls.methods(owners, f"__{prefix}{name}__")[:1] for name in ("enter", "exit"))
        for function in entering:
            self._run(function, manager, [], [], frame, scope)
        if not entering and (prefix or node in self._switches.points):
            self._switch(node, frame, scope)
        entry = next(self._numbers)
        inner = held_locks.holding(
            self._project, Located(source, manager), entry, scope, self._is_patched, bool(prefix)
        )
        self._with(node, items[1:], frame, inner)
        for function in leaving:
            self._run(function, manager, [], [], frame, scope)

    def _callees(self, call: ast.Call, frame: _Frame) -> list[calls.Defined]:
        seen = self._switches.seen_calls.get(call)
        return calls.callees(self._project, frame.source, call.func) or ([seen] if seen else [])

    def _is_wrapped(self, call: ast.Call, frame: _Frame) -> bool:
        return bool(frame.wrapped) and calls.calls_wrapped(frame.source, call)

    def _call(self, call: ast.Call, frame: _Frame, scope: Scope) -> None:
        project, source = self._project, frame.source
        functions, handed = self._callees(call, frame), threads.handover(project, source, call)
        is_logged = scope.is_logged or (not functions and effects.only_logs(project, source, call.func))
        called, args, keywords = handed[:3] if handed else (call.func, call.args, call.keywords)
        self._inside(called.value if isinstance(called, ast.Attribute) else called, frame, scope)
        for value in (*args, *(one.value for one in keywords)):
            self._visit(value, frame, replace(scope, is_logged=is_logged))
        is_awaited = isinstance(source.parent(call), ast.Await | ast.Yield | ast.YieldFrom)
        if handed:
            self._hand_over(call, handed, frame, scope)
        elif frame.wrapped and self._is_wrapped(call, frame):
            frame.wrapped(scope)
        elif functions:
            for function in functions[:3]:
                if is_awaited or not calls.is_coroutine(*function):
                    self._run(function, call.func, call.args, call.keywords, frame, scope)
        else:
            point = next((one for one in (call, source.parent(call)) if one in self._switches.points), None)
            is_point = point is call or (is_awaited and point is not None)
            self._library_call(call.func, call.args, call.keywords, frame, scope, point if is_point else None)

    def _hand_over(self, call: ast.Call, handed: threads.Handover, frame: _Frame, scope: Scope) -> None:
        if call not in self._switches.threaded:
            self._switch(call, frame, scope)
            return
        function, args, keywords = handed.function, list(handed.args), list(handed.keywords)
        inner = replace(scope, thread=Located(frame.source, call))
        self._switch(call, frame, scope)
        if isinstance(function, ast.Lambda):
            self._visit(function.body, frame, inner)
        elif functions := calls.callees(self._project, frame.source, function):
            for one in functions[:3]:
                self._run(one, function, args, keywords, frame, inner)
        else:
            self._library_call(function, args, keywords, frame, scope, call)
        self._switch(call, frame, scope)

    def _run(
        self,
        function: calls.Defined,
        called: ast.expr,
        args: list[ast.expr],
        keywords: list[ast.keyword],
        frame: _Frame,
        scope: Scope,
        block: Callable[[Scope], None] | None = None,
    ) -> None:
        given = self._places.given(frame.source, called, args, keywords, function, frame.task)
        self._enter(function, Activation(frame.task.functions, {**frame.task.given, **given}), scope, block)

    def _library_call(
        self,
        function: ast.expr,
        args: list[ast.expr],
        keywords: list[ast.keyword],
        frame: _Frame,
        scope: Scope,
        point: ast.AST | None,
    ) -> None:
        project, source = self._project, frame.source
        site, found = Located(source, function), list(effects.on_storage(project, source, function, args))
        if isinstance(function, ast.Attribute) and not (point or found):
            is_asked = not (
                scope.is_logged or isinstance(source.parent(source.parent(function) or function), ast.Expr)
            )
            found += effects.of_method(
                project, source, function, self._shared(function.value, frame, scope), is_asked
            )
        self._steps += [Step(action, site, scope, place, label) for action, place, label in found]
        if point:
            self._switch(point, frame, scope)
        elif is_green_wait(source, function) or source.parent(function) in self._switches.old_points:
            self._switch(function, frame, scope)
        if point or scope.thread:
            receiver = [function.value] if isinstance(function, ast.Attribute) else []
            for used in (*receiver, *args, *(one.value for one in keywords)):
                self._note(Action.USE, used, frame, scope)
        if point:  # a library reads its own settings, and the environment
            settings = [(names.package(names.qualified(source, function)),), ("os", "environ")]
            self._steps += [Step(Action.USE, site, scope, place) for place in settings]


def is_green_wait(source: SourceFile, function: ast.AST) -> bool:
    return bool(_GREEN_WAITS.fullmatch(names.qualified(source, function)))


def _reads_for(step: Step, place: Place) -> bool:
    """Check that the step reads the place, or the container that it is an item of."""
    is_read = step.action in (Action.READ, Action.REFER, Action.CONTENTS)
    is_container = place[-1][:1] == "[" and step.place == place[:-1]
    return is_read and (is_container or starts_with(step.place, place))


def _as_filling(step: Step, tested: list[Place]) -> Step:
    """Return the step, as an ADD if it sets what the test around it has found to be absent."""
    fills = step.action is Action.SET and any(starts_with(step.place, place) for place in tested)
    return replace(step, action=Action.ADD) if fills else step
