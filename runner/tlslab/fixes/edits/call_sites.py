"""Finds the expression that a frame was running, and the objects that it was using."""

import ast
import builtins
from collections.abc import Iterator, Sequence

from tlslab.fixes.edits.faulty_run import package_of
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located, Position
from tlslab.fixes.source.source_file import Comprehension, Function, Loop, SourceFile
from tlslab.results.model import Frame

_INSTANT = ("os.environ", "os.getenv", "os.path", "json", "logging", "time.time", "time.monotonic", "re")
_INSTANT_METHODS = ("append", "format", "add", "extend", "update", "strip", "encode", "decode", "json")
_FACTORIES = (
    "boto3.Session",
    "boto3.session",
    "botocore.session",
    "multiprocessing.get_context",
    "tornado.httpclient",
)
LOOP_RUNNERS = ("asyncio.run", "trio.run", "anyio.run", "uvloop.run")
_LOOP_METHODS = ("run_until_complete", "run_sync")


def running(position: Position) -> ast.expr | None:
    """The call, or the property, that the frame was in. Python 3.11 says; before, it is inferred."""
    source, line = position.source, position.line
    columns = (position.frame.model_extra or {}).get("columns")
    statement = position.statement
    if statement is None:
        return None
    statements = [n for n in source.find(ast.stmt) if n is statement or n.lineno == line]
    nodes = [
        node
        for outer in statements
        for node in source.find(ast.expr, outer)
        if isinstance(node, ast.Call | ast.Attribute) and source.statement(node) is outer
    ]
    if columns and None not in columns:
        last = columns[1] + line - position.frame.line
        if last <= source.line_count:
            end = source.offset(
                last, columns[2]
            )  # a method call on a later line starts there, so the end decides
            exact = [node for node in nodes if source.end(node) == end and line in source.lines(node)]
            if exact:
                return min(exact, key=source.start) if len(exact) == 1 else exact[-1]
    below = position.below[0] if position.below else None
    scores = {node: _likelihood(source, node, line, below) for node in nodes}
    best = [node for node in nodes if scores[node] == max(scores.values()) and scores[node] > (0,)]
    return _first_to_block(source, best, by_name=below is not None) if best else None


def _likelihood(source: SourceFile, node: ast.expr, line: int, below: Frame | None) -> tuple[int, ...]:
    parent = source.parent(node)
    if not isinstance(node, ast.Call):
        called = isinstance(parent, ast.Call) and parent.func is node
        return (1, 1, 0, 0, 1) if below and not called and names.last_name(node) == below.function else (0,)
    name, dotted = names.last_name(node.func), names.qualified(source, node.func)
    if below is not None and below.function in ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"):
        return (1, int(any(isinstance(argument, ast.GeneratorExp) for argument in node.args)))
    builtin = (
        isinstance(node.func, ast.Name) and not names.bindings(source, name, node) and hasattr(builtins, name)
    )
    instant = builtin or name in _INSTANT_METHODS or any(f"{dotted}.".startswith(f"{m}.") for m in _INSTANT)
    if isinstance(parent, ast.Await):
        instant = below is None or below.function != name
    named = below is not None and (
        name == below.function or (below.function == "__init__" and name[:1].isupper())
    )
    library = below is not None and bool(dotted) and names.package(dotted) == package_of(below)
    return (1, int(not instant), int(named), int(library), int(line in source.lines(node)))


def _first_to_block(source: SourceFile, nodes: Sequence[ast.expr], by_name: bool) -> ast.expr:
    """Of equally likely calls: not one that only makes another's argument."""
    given = [value for call in nodes if isinstance(call, ast.Call) for value in (*call.args, *call.keywords)]
    outer = [node for node in nodes if not any(source.within(node, value) for value in given)]
    chain = [node for node in outer if source.start(node) == source.start(outer[0])]
    return (min if by_name else max)(chain, key=source.end)


def objects(project: Codebase, stack: Sequence[Frame]) -> Iterator[Located[ast.Call]]:
    """The calls that the user's frames were in, and those that made their receivers and arguments."""
    for position in project.positions(stack):
        source, statement, node = position.source, position.statement, running(position)
        parts: list[ast.expr] = []
        if isinstance(node, ast.Call):
            yield Located(source, node)
            parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
        if statement is not None:
            parts += [n for n in source.find(ast.expr, statement) if source.statement(n) is statement]
        for part in parts:
            yield from project.origins(source, part.value if isinstance(part, ast.Attribute) else part)
            yield from project.origins(source, part) if isinstance(part, ast.Attribute) else ()


def kind(project: Codebase, site: Located[ast.Call]) -> str:
    """The package and the name of what is called, since a library offers a class under several paths.

    `requests.Session` stands for `requests.sessions.Session`, and `boto3.client` for a session's method too.
    """
    source, call = site
    dotted = project.callee(source, call)
    if not dotted and isinstance(call.func, ast.Attribute):
        owners = (project.callee(*origin) for origin in project.origins(source, call.func.value))
        dotted = next((f"{owner}.{call.func.attr}" for owner in owners if owner.startswith(_FACTORIES)), "")
    dotted = (
        dotted.removeprefix("requests.packages.").removeprefix("six.moves.").removeprefix("eventlet.green.")
    )
    return f"{names.package(dotted)}.{dotted.rpartition('.')[2]}" if "." in dotted else dotted


def is_repeated(project: Codebase, source: SourceFile, node: ast.AST, depth: int = 0) -> bool:
    """False if the node runs once at most, as far as the text shows."""
    for outer in source.ancestors(node):
        if isinstance(outer, Loop | Comprehension | ast.Lambda):
            return True
        if isinstance(outer, Function):
            found = callers(project, source, outer)
            if outer.decorator_list or len(found) != 1 or depth > 5:
                return True
            other, reference = found[0]
            call = call_of(other, reference)
            started = (
                kind(project, Located(other, p)) if isinstance(p := other.parent(reference), ast.Call) else ""
            )
            return (not call and started not in LOOP_RUNNERS) or is_repeated(
                project, other, reference, depth + 1
            )
    return False


def callers(project: Codebase, source: SourceFile, function: Function) -> list[Located[ast.expr]]:
    """What may refer to a function, or for `__init__` to its class."""
    owner = source.parent(function)
    if owner and function.name == "__init__":
        return project.references(source, owner)
    found = project.references(source, function)
    return [site for site in found if _is_of(project, site, Located(source, function)) is not False]


def calls(project: Codebase, source: SourceFile, function: Function) -> list[Located[ast.Call]]:
    """What surely calls the function. Other classes have methods of the same name."""
    return [
        Located(site.source, call)
        for site in callers(project, source, function)
        if (call := call_of(*site)) and _is_of(project, site, Located(source, function))
    ]


def _is_of(project: Codebase, reference: Located[ast.expr], function: Located[Function]) -> bool | None:
    """Whether the object whose method is named is of the method's class, or None if that is not known."""
    (source, node), owner = reference, function.source.parent(function.node)
    if not isinstance(owner, ast.ClassDef) or function.node.name == "__init__":
        return True
    receiver = getattr(node, "value", node)
    if names.last_name(receiver) == "self":
        return source.within(node, owner) or None
    origins = project.origins(source, receiver)
    classes = [[binder.node for binder in project.binders(one.source, one.node.func)] for one in origins]
    if origins and all(owner in found for found in classes):
        return True
    return False if origins and not any(classes) else None


def call_of(source: SourceFile, node: ast.AST) -> ast.Call | None:
    """The call in which the node is what is called."""
    parent = source.parent(node)
    return parent if isinstance(parent, ast.Call) and parent.func is node else None


def starts_a_loop(project: Codebase, source: SourceFile, function: Function) -> bool:
    """True if the function is what an event loop is started with."""
    for other, reference in callers(project, source, function):
        outer = other.parent(call_of(other, reference) or reference)
        if isinstance(outer, ast.Call) and (
            kind(project, Located(other, outer)) in LOOP_RUNNERS
            or names.last_name(outer.func) in _LOOP_METHODS
        ):
            return True
    return False
