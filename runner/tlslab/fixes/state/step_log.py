"""Notes what one expression, assignment or library call does to shared state, as a task's steps."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, Wait
from tlslab.fixes.state import addresses, blocking_holds, calls, effects, process_settings, remote, threads
from tlslab.fixes.state.places import ANY_ITEM, Activation, Place, Places, SharedPlaces, starts_with
from tlslab.fixes.state.steps import Action, Scope, Step

_GREEN_WAITS = re.compile(r"(gevent|eventlet)\.(sleep|joinall|wait)|grequests\.map")


@dataclass(frozen=True)
class Switches:
    """What a change does to the scheduling of the code."""

    points: Collection[ast.AST]
    """The awaits, calls and statements at which other tasks may now run."""
    threaded: Collection[ast.AST] = ()
    """The calls that now hand work to a thread, and the functions that a framework now runs in one."""
    old_points: Collection[ast.AST] = ()
    """The calls that let other greenlets run already, beside gevent's and eventlet's own."""
    seen_calls: Mapping[ast.AST, calls.Defined] = field(default_factory=dict)
    """The function that a stack showed a call to run, for those that the source does not tell."""
    blocked: Collection[ast.AST] = ()
    """The functions on the stacks that blocked."""
    leading: Collection[ast.AST] = ()
    """The functions that may come to a new switch, with those that blocked."""
    has_green_threads: bool = False
    """True if the locks and locals of `threading` are patched to work by greenlet."""
    made_unpatched: Collection[ast.AST] = ()
    """The calls that make a lock before that patch."""


class At(NamedTuple):
    """Where a task is."""

    source: SourceFile
    task: Activation
    scope: Scope


def is_green_wait(source: SourceFile, function: ast.AST) -> bool:
    return bool(_GREEN_WAITS.fullmatch(names.qualified(source, function)))


class StepLog:
    def __init__(self, project: Codebase, switches: Switches) -> None:
        self._project, self._switches = project, switches
        self.places = SharedPlaces(project)
        self.steps: list[Step] = []
        self._patched = blocking_holds.Patched(switches.has_green_threads, switches.made_unpatched)
        makers = (*map(names.member, threads.LOCALS), "scoped_session", "SQLAlchemy")
        self._makes_locals = any(map(project.mentions_of, makers))

    def add(self, found: Iterable[effects.Effect], node: ast.AST, at: At) -> None:
        site = Located(at.source, node)
        self.steps += [Step(action, site, at.scope, place, label) for action, place, label in found]

    def switch(self, node: ast.AST, at: At) -> None:
        is_new = node in self._switches.points or node in self._switches.threaded
        self.steps.append(
            Step(Action.NEW_SWITCH if is_new else Action.OLD_SWITCH, Located(at.source, node), at.scope)
        )

    def has_switched(self, since: int) -> bool:
        return any(step.action is Action.NEW_SWITCH for step in self.steps[since:])

    def _shared(self, node: ast.AST, at: At) -> Places:
        places = self.places.of(at.source, node, at.task)
        has_own_locals = self._makes_locals and (at.scope.thread or self._switches.has_green_threads)
        if places and has_own_locals and effects.is_local_to_threads(self._project, at.source, node):
            return frozenset()
        return places

    def _note(self, action: Action, node: ast.AST, at: At) -> None:
        label = effects.label_of(node)
        self.add((effects.Effect(action, place, label) for place in sorted(self._shared(node, at))), node, at)

    def read(self, node: ast.expr, at: At) -> None:
        only_refers = isinstance(at.source.parent(node), ast.Assign | ast.AnnAssign | ast.Return)
        is_a_copy = isinstance(node, ast.Name) and not self.places.variable(at.source, node, at.task)
        if not at.scope.is_logged and not (is_a_copy and only_refers):
            self._note(
                Action.CONTENTS if is_a_copy else Action.REFER if only_refers else Action.READ, node, at
            )

    def write(self, target: ast.expr, since: int, at: At) -> None:
        """Note an assignment whose value made the steps from `since` on. Its own reads become part of it."""
        is_whole = not self.has_switched(since)
        has_key = any(isinstance(one, ast.Subscript) for one in ast.walk(target))
        value = names.assigned(at.source, target)
        is_same_for_all = isinstance(value, ast.Constant) and isinstance(value.value, str)
        is_deleted = isinstance(at.source.parent(target), ast.Delete)
        for place in sorted(self._shared(target, at)):
            own = [step for step in self.steps[since:] if is_whole and _reads_for(step, place)]
            self.steps[since:] = [step for step in self.steps[since:] if step not in own]
            spoils_nothing = is_deleted or is_same_for_all or (has_key and ANY_ITEM in place)
            action = Action.UPDATE if own else Action.ADD if spoils_nothing else Action.SET
            self.add([effects.Effect(action, place, effects.label_of(target))], target, at)
            self.add(process_settings.of_assignment(self._project, at.source, target, place), target, at)

    def enter(self, manager: ast.expr, at: At) -> list[effects.Effect]:
        """Note what a library's `with` or decorator takes, and return what its end releases."""
        taken = blocking_holds.entered(self._project, at.source, manager, self._patched)
        taken += process_settings.entered(at.source, manager)
        self.add(taken, manager, at)
        released = [one._replace(action=Action.RELEASE) for one in taken]
        return released + blocking_holds.left(self._project, at.source, manager)

    def test(self, node: ast.expr, at: At) -> None:
        if any(step.action is Action.FETCH for step in self.steps):
            inputs = self._inputs([node], at)
            self.steps.append(Step(Action.TEST, Located(at.source, node), at.scope, inputs=inputs))

    def _inputs(self, values: Iterable[ast.expr], at: At) -> frozenset[ast.AST]:
        sites = (Located(at.source, one) for one in values)
        return frozenset(
            node for site in sites for _, node in addresses.inputs(self._project, site, at.task.arguments)
        )

    def fill(self, test: int, body: int) -> None:
        """Mark the writes from `body` on that only set what the steps from `test` on found to be absent."""
        tested = [step.place for step in self.steps[test:body] if step.place]
        for index, step in enumerate(self.steps[body:], body):
            if step.action is Action.SET and any(starts_with(step.place, place) for place in tested):
                self.steps[index] = replace(step, action=Action.ADD)
            elif step.action is Action.TAKE and any(starts_with(step.place[1:], place) for place in tested):
                self.steps[index] = replace(step, action=Action.BORROW)

    def iterate(self, items: ast.expr, since: int, at: At) -> None:
        """Note that a loop, which made the steps from `since` on, fails if its dict or set changes size."""
        if not self.has_switched(since):
            return
        is_a_view = isinstance(items, ast.Call) and names.last_name(items.func) in ("keys", "values", "items")
        container = getattr(getattr(items, "func", None), "value", items) if is_a_view else items
        if self._shared(container, at) and (writer := effects.resizing(self._project, at.source, container)):
            place, label = ("loop", at.source.place(items)), effects.label_of(container)
            self.steps.insert(since, Step(Action.READ, Located(at.source, items), at.scope, place, label))
            self.steps.append(Step(Action.ADD, writer, at.scope, place, label))

    def library_call(
        self,
        function: ast.expr,
        args: Sequence[ast.expr],
        keywords: Sequence[ast.keyword],
        at: At,
        point: ast.AST | None,
    ) -> None:
        """Note a call of what is not the user's. `point` is the new switch that it makes, if any."""
        site, values = Located(at.source, function), [*args, *(one.value for one in keywords)]
        self.add(process_settings.of_call(self._project, *site, values), function, at)
        held = list(blocking_holds.of_call(self._project, *site, args, self._patched))
        is_awaited = isinstance(at.source.parent(at.source.parent(function) or function), Wait)
        self.add(
            (one for one in held if one.action is Action.RELEASE or not (point or is_awaited)), function, at
        )
        sent = remote.of_call(self._project, site, args, keywords, at.task.arguments)
        if sent and sent.action is Action.FETCH:
            self.add([sent], function, at)
        self._on_objects(function, args, keywords, at, point)
        if sent and sent.action is Action.STORE:  # it takes effect only once others have run
            self.steps.append(
                Step(sent.action, site, at.scope, sent.place, sent.label, self._inputs(values, at))
            )

    def _on_objects(
        self,
        function: ast.expr,
        args: Sequence[ast.expr],
        keywords: Sequence[ast.keyword],
        at: At,
        point: ast.AST | None,
    ) -> None:
        project, source = self._project, at.source
        call = source.parent(function)
        found = list(effects.on_storage(project, source, function, list(args)))
        receiver = [function.value] if isinstance(function, ast.Attribute) else []
        if isinstance(function, ast.Attribute):
            places = self._shared(function.value, at)
            found += effects.on_a_cursor(function, places)
            if not (point or found):
                is_asked = not (at.scope.is_logged or isinstance(source.parent(call or function), ast.Expr))
                found += effects.of_method(project, source, function, places, is_asked)
            if point and isinstance(call, ast.Call):
                found += effects.on_an_orm(function, places, self._shared(call, at))
        self.add(found, function, at)
        if receiver and args and names.last_name(function).startswith("execute"):
            queries = effects.query_texts(project, source, args[0])
            for one in effects.connections(project, source, receiver[0]):
                self.add(
                    effects.on_a_session(queries, self._shared(one, at), effects.label_of(one)), function, at
                )
        if point:
            self.switch(point, at)
        elif is_green_wait(source, function) or call in self._switches.old_points:
            self.switch(function, at)
        if point or (at.scope.thread and not (found or effects.only_logs(project, source, function))):
            for used in (*receiver, *args, *(one.value for one in keywords)):
                self._note(Action.USE, used, at)
        if point or at.scope.thread:
            owners = (*receiver, *args, *(one.value for one in keywords)) if point else receiver
            for connection in (one for each in owners for one in effects.connections(project, source, each)):
                self._note(Action.OCCUPY, connection, at)
        if point:  # a library reads its own settings, and the environment
            settings = [(names.package(names.qualified(source, function)),), ("os", "environ")]
            self.add((effects.Effect(Action.USE, place, "") for place in settings), function, at)


def _reads_for(step: Step, place: Place) -> bool:
    """Check that the step reads the place, or the container that it is an item of."""
    is_read = step.action in (Action.READ, Action.REFER, Action.CONTENTS)
    is_container = place[-1][:1] == "[" and step.place == place[:-1]
    return is_read and (is_container or starts_with(step.place, place))
