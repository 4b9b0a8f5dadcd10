"""Walks a task's code in the order of its evaluation, through the user's functions that it calls."""

import ast
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import (
    Comprehension,
    Exit,
    Function,
    Loop,
    SourceFile,
    Wait,
    With,
    is_generator,
)
from tlslab.fixes.state import addresses, calls, effects, held_locks, threads
from tlslab.fixes.state.places import Activation
from tlslab.fixes.state.step_log import At, StepLog, Switches
from tlslab.fixes.state.steps import Action, Scope, Step

_MOST_DEPTH = 4
"""Of calls that do not lead to a new switch. Those that do are followed to any depth."""
_MOST_CALLS = 200
_MOST_CALLS_IN_ALL = 2000
_MOST_CALLEES = 3
_Inner = Callable[[Scope], None]


class TooMuchCode(Exception):
    """Tracing it all would take too long."""


class Tracer:
    def __init__(self, project: Codebase, switches: Switches) -> None:
        self._project, self._switches = project, switches
        self._log = StepLog(project, switches)
        self._numbers = itertools.count()
        self._calls_left = 0
        self._calls_in_all = itertools.count()
        self._wrapped: dict[ast.AST, _Inner | None] = {}
        """For each running function, what it wraps as a decorator, or the block of its `with`."""

    def steps_of(self, function: calls.Defined) -> list[Step]:
        """Return the steps of a task that starts in the function."""
        self._log.steps, self._calls_left = [], _MOST_CALLS
        for dependency in calls.dependencies(self._project, function.source, function.node.args):
            self._enter(dependency, Activation(), Scope())
        self._enter(
            function,
            Activation(),
            Scope(thread=function if function.node in self._switches.threaded else None),
        )
        return self._log.steps

    def _enter(
        self, function: calls.Defined, task: Activation, scope: Scope, block: _Inner | None = None
    ) -> None:
        """Run a function of the user's, inside the wrappers of its decorators."""
        depth = sum(one not in self._switches.leading for one in task.functions)
        is_out_of_reach = depth >= _MOST_DEPTH or self._calls_left <= 0
        if function.node in task.functions or (
            is_out_of_reach and function.node not in self._switches.leading
        ):
            return
        self._calls_left -= 1
        if next(self._calls_in_all) > _MOST_CALLS_IN_ALL:
            raise TooMuchCode
        layers, first = [*calls.wrappers(self._project, *function), function], len(self._log.steps)

        def run(layer: int, inner: Scope) -> None:
            source, node = layers[layer]
            running = replace(task, functions=(*task.functions, *(one.node for one in layers[: layer + 1])))
            outer = self._wrapped.get(node)
            self._wrapped[node] = block if layer == len(layers) - 1 else lambda now: run(layer + 1, now)
            at, around = (
                At(source, running, inner),
                [] if calls.is_coroutine(source, node) else node.decorator_list,
            )
            released = [effect for one in around for effect in self._log.enter(one, at)]
            self._block(node.body, at)
            self._log.add(released, node, at)
            self._wrapped[node] = outer

        run(0, replace(scope, is_logged=False))
        has_waited = self._log.has_switched(first) or (
            scope.thread and function.node in self._switches.blocked
        )
        if has_waited and calls.is_cached(*function):
            place, label = ("cache", str(function)), f"the cache of {function.node.name}()"
            self._log.steps.insert(first, Step(Action.READ, function, scope, place, label))
            self._log.steps.append(Step(Action.ADD, function, scope, place, label))

    def _inner(self, at: At) -> _Inner | None:
        return self._wrapped.get(at.task.functions[-1])

    def _block(self, body: Iterable[ast.stmt], at: At) -> None:
        for statement in body:
            if isinstance(statement, ast.If):
                at = self._if(statement, at)
            else:
                self._visit(statement, at)
                at = at._replace(scope=held_locks.after(self._project, at.source, statement, at.scope))

    def _if(self, node: ast.If, at: At) -> At:
        """Visit both arms, and return where the task is after them."""
        test, number = len(self._log.steps), next(self._numbers)
        self._visit(node.test, at)
        self._log.test(node.test, at)
        body = len(self._log.steps)
        self._block(node.body, _branch(at, number, True))
        self._block(node.orelse, _branch(at, number, False))
        if not any(isinstance(one, ast.Eq | ast.NotEq) for one in ast.walk(node.test)):
            self._log.fill(test, body)
        return _branch(at, number, False) if isinstance(node.body[-1], Exit) else at

    def _visit(self, node: ast.AST, at: At) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, [value], at)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], [value], at)
            case ast.AugAssign(target=target, value=value):
                self._assign([target], [target, value], at)
            case ast.Delete(targets=targets):
                self._assign(targets, [], at)
            case ast.With() | ast.AsyncWith():
                self._with(node, node.items, at)
            case ast.Call():
                self._call(node, at)
            case ast.Await() | ast.Yield() | ast.YieldFrom():
                self._await(node, at)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                self._inside(node, at)
                self._log.read(node, at)
            case _ if not isinstance(node, Function | ast.ClassDef | ast.Lambda):
                self._parts(node, at)
        if node in self._switches.points and not isinstance(node, ast.Call | Wait | With | Loop):
            self._log.switch(node, at)

    def _parts(self, node: ast.AST, at: At) -> None:
        """Visit a node's children. What may be skipped is in a branch of its own."""
        optional, first = _branch(at, next(self._numbers), True), len(self._log.steps)
        fields = [value if isinstance(value, list) else [value] for _, value in ast.iter_fields(node)]
        for children in fields[::-1] if isinstance(node, Comprehension) else fields:
            if children and isinstance(children[0], ast.stmt):
                if isinstance(node, ast.AsyncFor) or (
                    isinstance(node, Loop) and node in self._switches.points
                ):
                    self._log.switch(node, at)
                self._block(children, at if isinstance(node, ast.Try) else optional)
                continue
            for index, child in enumerate(children):
                is_optional = isinstance(node, ast.IfExp) or (isinstance(node, ast.BoolOp) and index > 0)
                if isinstance(child, ast.AST) and not isinstance(getattr(child, "ctx", None), ast.Store):
                    self._visit(child, optional if is_optional else at)
        if isinstance(node, ast.For):
            self._log.iterate(node.iter, first, optional)

    def _inside(self, node: ast.expr, at: At) -> None:
        """Visit what a chain of attributes and items evaluates on its way: keys, calls and properties."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Subscript):
                self._visit(node.slice, at)
            elif (found := calls.callees(self._project, at.source, node)) and calls.is_property(*found[0]):
                self._run(found[0], node, [], [], at)
            node = node.value
        if not isinstance(node, ast.Name):
            self._visit(node, at)

    def _assign(self, targets: Sequence[ast.expr], values: list[ast.expr], at: At) -> None:
        first = len(self._log.steps)
        for value in values:
            self._visit(value, at)
        for target in (one for outer in targets for one in getattr(outer, "elts", [outer])):
            self._inside(target, at)
            self._log.write(target, first, at)

    def _await(self, node: Wait, at: At) -> None:
        """Visit an await or a yield. Awaiting the user's coroutine switches only where that does."""
        value, function = node.value, at.source.function(node)
        if value:
            self._visit(value, at)
        if (call := _made_earlier(at.source, node)) and (functions := self._callees(call, at)):
            self._run(functions[0], call.func, call.args, call.keywords, at)
        elif isinstance(node, ast.Await) or (function and calls.is_coroutine(at.source, function)):
            if not (
                isinstance(value, ast.Call) and (self._callees(value, at) or self._calls_inner(value, at))
            ):
                self._log.switch(node, at)
        elif block := self._inner(at):
            block(at.scope)

    def _with(self, node: With, items: list[ast.withitem], at: At) -> None:
        if not items:
            self._block(node.body, at)
            return
        manager, is_awaited = items[0].context_expr, isinstance(node, ast.AsyncWith)
        entered: list[Scope] = []

        def block(scope: Scope) -> None:
            if all(map(scope.excludes, entered)):  # once on each way through a generator
                entered.append(scope)
                self._with(node, items[1:], at._replace(scope=scope))

        if (
            isinstance(manager, ast.Call)
            and (found := self._callees(manager, at))
            and is_generator(found[0].node)
        ):
            self._run(found[0], manager.func, manager.args, manager.keywords, at, block)
            block(at.scope)
            return
        if isinstance(manager, ast.Call | ast.Await):
            self._visit(manager, at)
        owners = calls.classes_of(self._project, at.source, manager)
        entering = calls.methods(owners, "__aenter__" if is_awaited else "__enter__")
        if entering:
            self._run(entering[0], manager, [], [], at)
        elif is_awaited or node in self._switches.points:
            self._log.switch(node, at)
        released = [] if is_awaited or entering else self._log.enter(manager, at)
        block(held_locks.holding(self._project, Located(at.source, manager), next(self._numbers), at.scope))
        self._log.add(released, manager, at)
        for leaving in calls.methods(owners, "__aexit__" if is_awaited else "__exit__")[:1]:
            self._run(leaving, manager, [], [], at)

    def _callees(self, call: ast.Call, at: At) -> list[calls.Defined]:
        seen = self._switches.seen_calls.get(call)
        return calls.callees(self._project, at.source, call.func)[:_MOST_CALLEES] or ([seen] if seen else [])

    def _calls_inner(self, call: ast.Call, at: At) -> _Inner | None:
        return self._inner(at) if calls.calls_wrapped(at.source, call) else None

    def _call(self, call: ast.Call, at: At) -> None:
        project, source = self._project, at.source
        functions, handed = self._callees(call, at), threads.handover(project, source, call)
        is_logged = at.scope.is_logged or (not functions and effects.only_logs(project, source, call.func))
        called, args, keywords = handed[:3] if handed else (call.func, call.args, call.keywords)
        self._inside(called.value if isinstance(called, ast.Attribute) else called, at)
        for value in (*args, *(one.value for one in keywords)):
            self._visit(value, at._replace(scope=replace(at.scope, is_logged=is_logged)))
        waits = [parent] if isinstance(parent := source.parent(call), Wait) else []
        if handed:
            self._hand_over(call, handed, at)
        elif inner := self._calls_inner(call, at):
            inner(at.scope)
        elif functions:
            for function in (one for one in functions if waits or not calls.is_coroutine(*one)):
                self._run(function, called, args, keywords, at)
        else:
            point = next((one for one in (call, *waits) if one in self._switches.points), None)
            self._log.library_call(called, args, keywords, at, point)

    def _hand_over(self, call: ast.Call, handed: threads.Handover, at: At) -> None:
        self._log.switch(call, at)
        if call not in self._switches.threaded:
            return
        function, args, keywords, _ = handed
        in_thread = at._replace(scope=replace(at.scope, thread=Located(at.source, call)))
        if isinstance(function, ast.Lambda):
            self._visit(function.body, in_thread)
        elif functions := calls.callees(self._project, at.source, function):
            for one in functions[:_MOST_CALLEES]:
                self._run(one, function, args, keywords, in_thread)
        else:
            self._log.library_call(function, args, keywords, at, call)
        self._log.switch(call, at)

    def _run(
        self,
        function: calls.Defined,
        called: ast.expr,
        args: Sequence[ast.expr],
        keywords: Sequence[ast.keyword],
        at: At,
        block: _Inner | None = None,
    ) -> None:
        given = self._log.places.given(at.source, called, args, keywords, function, at.task)
        arguments = addresses.arguments_of(Located(at.source, called), args, keywords, function)
        task = Activation(at.task.functions, {**at.task.given, **given}, {**at.task.arguments, **arguments})
        self._enter(function, task, at.scope, block)


def _made_earlier(source: SourceFile, node: Wait) -> ast.Call | None:
    """Return the call whose coroutine is awaited through a variable or `wait_for`, which starts no task."""
    value = node.value if isinstance(node, ast.Await) else None
    if isinstance(value, ast.Name):
        value = next((names.assigned(source, binder) for binder in names.resolve(source, value)), None)
    elif isinstance(value, ast.Call) and names.qualified(source, value.func) == "asyncio.wait_for":
        value = next(iter(value.args), None)
    else:
        return None
    return value if isinstance(value, ast.Call) else None


def _branch(at: At, number: int, holds: bool) -> At:
    return at._replace(scope=replace(at.scope, branches=at.scope.branches | {(number, holds)}))
