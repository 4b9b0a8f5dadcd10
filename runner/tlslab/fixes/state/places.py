"""Says which shared state an expression stands for. What a task made, or alone was given, is none."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile, own_nodes, results
from tlslab.fixes.state import calls, tasks

Place = tuple[str, ...]
"""A root, such as a module, and then attributes and items, as in ("app.py", "balances", "[]")."""
Places = frozenset[Place]

ANY_ITEM = "[]"
HTTP_CLIENTS = ("requests", "httpx", "aiohttp", "urllib3", "urllib", "urllib2", "curl_cffi", "niquests")
_NONE: Places = frozenset()
_OF_ONE_REQUEST = ("flask.g", "flask.request", "flask.session", "quart.g", "quart.request", "quart.session")
_GIVE_ITEMS = ("get", "setdefault", "values", "items", "first", "one", "get_or_404", "scalar_one")
_GIVE_A_VIEW = (
    "select_for_update",
    "with_for_update",
    "filter",
    "filter_by",
    "where",
    "order_by",
    "all",
    "select_related",
    "options",
)
_MOST_VISITED = 80
"""Of expressions, for one question. In a large project, nearly every value leads to every other."""


@dataclass(frozen=True)
class Activation:
    """The functions that a task is in, and what it gave to their parameters."""

    functions: tuple[ast.AST, ...] = ()
    given: Mapping[ast.AST, Places] = field(default_factory=dict)
    arguments: Mapping[ast.AST, Located[ast.expr]] = field(default_factory=dict)


def starts_with(place: Place, head: Place) -> bool:
    return len(head) <= len(place) and all(map(_may_be_equal, place, head))


def _may_be_equal(one: str, other: str) -> bool:
    return one == other or (ANY_ITEM in (one, other) and one[:1] == other[:1] == "[")


def extended(places: Places, step: str) -> Places:
    return frozenset((*place, step) for place in places)


def _is_a_workers_task(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Check for the `self` of a Celery task. A process has one such object for all the task's jobs."""
    for binder in names.resolve(source, node) if isinstance(node, ast.Name) else []:
        function = names.scope(source, binder)
        if not (isinstance(function, Function) and function.args.args[:1] == [binder]):
            continue
        if isinstance(owner := source.parent(function), ast.ClassDef):
            inherited = (name for base in owner.bases for name in calls.library_bases(project, source, base))
            return any(name.endswith("Task") for name in (*map(names.last_name, owner.bases), *inherited))
        options = (one for one in function.decorator_list if isinstance(one, ast.Call))
        return any(arguments.keywords(one, "bind") for one in options)
    return False


class SharedPlaces:
    def __init__(self, project: Codebase) -> None:
        self._project = project
        self._open: list[ast.AST] = []
        self._visited = 0
        self._parameters: dict[ast.arg, Places] = {}

    def of(self, source: SourceFile, node: ast.AST, task: Activation) -> Places:
        self._visited = self._visited + 1 if self._open else 0
        if node in self._open or self._visited > _MOST_VISITED:
            return _NONE
        self._open.append(node)
        try:
            return frozenset(self._of(source, node, task))
        finally:
            self._open.pop()

    def _of(self, source: SourceFile, node: ast.AST, task: Activation) -> Iterator[Place]:
        match node:
            case ast.Name():
                yield from self._of_name(source, node, task)
            case ast.Attribute(value=owner, attr=attribute):
                yield from extended(self.of(source, owner, task), attribute) or self._held(source, node)
            case ast.Subscript(value=owner, slice=key):
                step = f"[{key.value!r}]" if isinstance(key, ast.Constant) else ANY_ITEM
                is_apps = names.last_name(owner) == "app"
                yield from extended(self.of(source, owner, task), step) or [("app", step)] * is_apps
            case ast.Call():
                yield from self._of_call(source, node, task)
            case ast.Await(value=value) | ast.NamedExpr(value=value):
                yield from self.of(source, value, task)
            case ast.BoolOp(values=[*options]) | ast.Tuple(elts=[*options]):
                yield from (place for one in options for place in self.of(source, one, task))
            case ast.IfExp(body=one, orelse=other):
                yield from self.of(source, one, task) | self.of(source, other, task)

    def _of_name(self, source: SourceFile, node: ast.Name, task: Activation) -> Iterator[Place]:
        if place := self.variable(source, node, task):
            yield place
        elif isinstance(node.ctx, ast.Load):
            yield from (
                one for binder in names.resolve(source, node) for one in self._bound(source, binder, task)
            )

    def variable(self, source: SourceFile, node: ast.Name, task: Activation) -> Place | None:
        """Return the place of a name that is itself shared: a global, an import, or a closure's variable."""
        if dotted := names.qualified(source, node):
            if module := self._project.module(dotted, source):
                return (module.name,)
            if found := calls.definitions(self._project, source, node):
                return found[0].source.name, names.bound_name(found[0].node) or node.id
            return None if dotted in _OF_ONE_REQUEST else tuple(dotted.split("."))
        binders = names.resolve(source, node)
        if binders and binders == names.bindings(source, node.id, source.tree):
            return source.name, node.id
        owner = self._shared_closure(source, node, task) if binders else None
        return (source.place(owner), node.id) if owner else None

    def _shared_closure(self, source: SourceFile, node: ast.Name, task: Activation) -> Function | None:
        """Return the outer function whose variable this is, if several tasks may run the inner one."""
        inner = source.function(node)
        while inner and (outer := source.function(inner)):
            binders = names.bindings(source, node.id, inner.body[0])
            is_declared = any(
                node.id in one.names for one in own_nodes(inner) if isinstance(one, ast.Nonlocal)
            )
            if not is_declared and any(source.within(binder, inner) for binder in binders):
                return None
            if outer not in task.functions and tasks.may_be_a_task(self._project, Located(source, inner)):
                return outer
            inner = outer
        return None

    def _bound(self, source: SourceFile, binder: ast.AST, task: Activation) -> Places:
        """Return what a local variable may stand for."""
        if isinstance(binder, ast.arg):
            if binder in task.given:
                return task.given[binder]
            if binder not in self._parameters:
                self._parameters[binder] = _NONE
                self._parameters[binder] = frozenset(self._of_parameter(source, binder))
            return self._parameters[binder]
        while isinstance(parent := source.parent(binder), ast.Tuple):
            binder = parent
        if isinstance(parent, ast.For | ast.comprehension):
            items = self.of(source, parent.iter, task)
            return items if isinstance(parent.iter, ast.Call) else extended(items, ANY_ITEM)
        value = names.assigned(source, binder)
        return self.of(source, value, task) if value else _NONE

    def _held(self, source: SourceFile, node: ast.Attribute) -> Iterator[Place]:
        """Yield the shared state that an object of the task's own refers to."""
        if node.attr in ("app", "application"):  # which a web framework gives to every request
            yield ("app",)
        elif node.attr == "__class__":
            yield from self._class_around(source, node)
        elif _is_a_workers_task(self._project, source, node.value) and self._project.binders(source, node):
            yield "task", node.attr
        if not isinstance(node.ctx, ast.Load):
            return
        is_known = names.last_name(node.value) == "self" or calls.classes_of(
            self._project, source, node.value
        )
        binders = self._project.binders(source, node) if is_known else []
        for other, value in self._project.values(source, node) if binders else []:
            yield from self.of(other, value, Activation())
        if binders and all(
            isinstance(binder.node, ast.Name) and names.assigned(*binder) for binder in binders
        ):
            yield from ((*place, node.attr) for place in self._class_around(*binders[0]))

    def _class_around(self, source: SourceFile, node: ast.AST) -> list[Place]:
        owners = [one for one in source.ancestors(node) if isinstance(one, ast.ClassDef)]
        return [(source.name, owner.name) for owner in owners[:1]]

    def _of_call(self, source: SourceFile, call: ast.Call, task: Activation) -> Iterator[Place]:
        project, name = self._project, names.last_name(call.func)
        if functions := calls.callees(project, source, call.func):
            for function in (one for one in functions[:3] if results(one.node)):
                given = self.given(source, call.func, call.args, call.keywords, function, task)
                yield from self._returned(function, Activation(task.functions, {**task.given, **given}))
        elif name == "type" and call.args:
            yield from self._class_around(source, call)
        elif (
            name in ("get", "query", "select") and call.args and calls.classes(project, source, call.args[0])
        ):
            rows = extended(self.of(source, call.args[0], task), "objects")  # those of an ORM's model
            yield from extended(rows, ANY_ITEM) if name == "get" else rows
        elif isinstance(call.func, ast.Attribute) and name in (*_GIVE_ITEMS, *_GIVE_A_VIEW):
            owner = call.func.value
            made = [names.qualified(source, owner), *calls.origin_names(project, source, owner)]
            if not any(names.package(one) in (*HTTP_CLIENTS, "contextvars", "queue") for one in made):
                places = self.of(source, owner, task)
                key = call.args[0] if call.args else None
                step = f"[{key.value!r}]" if isinstance(key, ast.Constant) else ANY_ITEM
                yield from places if name in _GIVE_A_VIEW else extended(places, step)

    def _returned(self, function: calls.Defined, task: Activation) -> Iterator[Place]:
        source, node = function
        if calls.is_cached(source, node):
            yield source.name, node.name, "()"
        for value in results(node):
            yield from self.of(source, value, task)

    def given(
        self,
        source: SourceFile,
        called: ast.expr,
        args: Sequence[ast.expr],
        keywords: Sequence[ast.keyword],
        function: calls.Defined,
        task: Activation,
    ) -> dict[ast.AST, Places]:
        """Return what a call gives to each of the function's parameters."""
        passed = tasks.passed(called, args, keywords, function)
        return {one: self.of(source, value, task) if value else _NONE for one, value in passed.items()}

    def _of_parameter(self, source: SourceFile, parameter: ast.arg) -> Iterator[Place]:
        """Yield what a parameter may stand for, going by every mention of its function."""
        project, function = self._project, names.scope(source, parameter)
        if not isinstance(function, Function):
            return
        defined, default = Located(source, function), tasks.default_of(function, parameter)
        for part in filter(None, (parameter, default)):
            for dependency in calls.dependencies(project, source, part):
                yield from self._returned(dependency, Activation())
        is_connected = isinstance(default, ast.Call) and names.last_name(default.func) == "connect"
        if is_connected or isinstance(default, ast.Dict | ast.List | ast.Set):
            yield source.place(function), parameter.arg
        elif default:
            yield from self.of(source, default, Activation())
        sites = calls.mentions(project, source, function)
        if parameter.arg == "cls":
            yield from self._class_around(source, function)
        elif not sites and self._comes_from_set_up(defined, parameter):
            yield source.place(function), parameter.arg
        for site in sites:
            yield from self._from_site(site, defined, parameter)

    def _comes_from_set_up(self, function: calls.Defined, parameter: ast.arg) -> bool:
        """Check that what a framework passes to a method outlives one request."""
        owner = function.source.parent(function.node)
        if not isinstance(owner, ast.ClassDef):
            return False
        if parameter.arg != "self":
            return function.node.name in ("__init__", "initialize")
        named = self._project.mentions_of(owner.name)
        return any(names.call_of(*site) for site in named)

    def _from_site(self, site: Located[ast.expr], function: calls.Defined, parameter: ast.arg) -> Places:
        source, value = site.source, tasks.argument_at(site, function, parameter)
        if value is None:
            return _NONE
        places, name = self.of(source, value, Activation()), names.root(value)
        if not isinstance(name, ast.Name):
            return places
        if not (function.node.name == "__init__" or tasks.starts_a_task(self._project, site, function)):
            return places
        if tasks.is_new_each_time(site, name):
            return _NONE
        if places or not tasks.goes_to_several(site, name, function):
            return places
        owner = names.scope(source, name)
        return frozenset([(source.name if owner is source.tree else source.place(owner), source.of(value))])
