"""Finds the expression that a frame was running, and the objects that it was using."""

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tlslab.analysis.made import Making
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located, Position
from tlslab.fixes.source.source_file import Comprehension, Function, Loop, SourceFile
from tlslab.results.model import Frame

_INSTANT = ("os.environ", "os.getenv", "os.path", "json", "logging", "time.time", "time.monotonic", "re")
_INSTANT_METHODS = ("append", "format", "add", "extend", "update", "strip", "encode", "decode", "json")
_BOTO_SESSIONS = ("boto3.Session", "boto3.session", "botocore.session")
_FACTORIES = (*_BOTO_SESSIONS, "multiprocessing.get_context", "tornado.httpclient")
_LOOP_RUNNERS = ("asyncio.run", "trio.run", "anyio.run", "uvloop.run")
_LOOP_METHODS = ("run_until_complete", "run_sync")


def running(position: Position) -> ast.expr | None:
    """Return the call, or the property, that the frame was in. Python 3.11 says; before, it is inferred."""
    source, statement = position.source, position.statement
    if statement is None:
        return None
    on_line = [node for node in source.find(ast.stmt) if node is statement or node.lineno == position.line]
    parts = (part for node in on_line for part in _own_expressions(source, node))
    nodes: list[ast.expr] = [part for part in parts if isinstance(part, ast.Call | ast.Attribute)]
    return _at_columns(position, nodes) or _likeliest(position, nodes)


def _own_expressions(source: SourceFile, statement: ast.stmt) -> list[ast.expr]:
    return [node for node in source.find(ast.expr, statement) if source.statement(node) is statement]


def _at_columns(position: Position, nodes: list[ast.expr]) -> ast.expr | None:
    """Return the node that ends where the frame says. A method call on a later line starts elsewhere."""
    source, line = position.source, position.line
    columns = (position.frame.model_extra or {}).get("columns")
    if not columns or None in columns:
        return None
    if (last := columns[1] + line - position.frame.line) > source.line_count:
        return None
    end = source.offset(last, columns[2])
    return next((n for n in nodes[::-1] if source.end(n) == end and line in source.lines(n)), None)


def _likeliest(position: Position, nodes: list[ast.expr]) -> ast.expr | None:
    source, below = position.source, next(iter(position.below), None)
    scores = {node: _likelihood(source, node, position.line, below) for node in nodes}
    best = [node for node in nodes if scores[node] and scores[node] == max(scores.values())]
    return _first_to_block(source, best, by_name=below is not None) if best else None


def _likelihood(source: SourceFile, node: ast.expr, line: int, below: Frame | None) -> tuple[bool, ...]:
    """Return the signs that the node is what called `below`, the strongest first, or () if it cannot be."""
    if not isinstance(node, ast.Call):
        is_property = below and not names.call_of(source, node) and names.last_name(node) == below.function
        return (True, False, False, True) if is_property else ()
    may_block, is_on_line = not _is_instant(source, node, below), line in source.lines(node)
    if below is None:
        return may_block, False, False, is_on_line
    if below.function in ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"):
        return (any(isinstance(argument, ast.GeneratorExp) for argument in node.args),)
    name, dotted = names.last_name(node.func), names.qualified(source, node.func)
    has_its_name = name == below.function or (below.function == "__init__" and name[:1].isupper())
    return may_block, has_its_name, bool(dotted) and names.package(dotted) == package_of(below), is_on_line


def _is_instant(source: SourceFile, call: ast.Call, below: Frame | None) -> bool:
    name, dotted = names.last_name(call.func), names.qualified(source, call.func)
    if isinstance(source.parent(call), ast.Await):
        return below is None or below.function != name
    is_unbound = isinstance(call.func, ast.Name) and not names.resolve(source, call.func)
    is_builtin = is_unbound and hasattr(builtins, name)
    return is_builtin or name in _INSTANT_METHODS or names.is_under(dotted, _INSTANT)


def _first_to_block(source: SourceFile, nodes: Sequence[ast.expr], by_name: bool) -> ast.expr:
    """Choose among equally likely calls, leaving out those that only make another's argument."""
    given = [value for call in nodes if isinstance(call, ast.Call) for value in (*call.args, *call.keywords)]
    outer = [node for node in nodes if not any(source.within(node, value) for value in given)]
    chain = [node for node in outer if source.start(node) == source.start(outer[0])]
    return (min if by_name else max)(chain, key=source.end)


def objects(project: Codebase, stack: Sequence[Frame]) -> Iterator[CallSite]:
    """Yield the calls that the user's frames were in, and those that made their receivers and arguments."""
    for position in project.positions(stack):
        source, statement, node = position.source, position.statement, running(position)
        parts: list[ast.expr] = []
        if isinstance(node, ast.Call):
            yield Located(source, node)
            parts = [node.func, *arguments.values(node)]
        if statement is not None:
            parts += _own_expressions(source, statement)
        for part in parts:
            if isinstance(part, ast.Attribute):
                yield from project.origins(source, part.value)
            yield from project.origins(source, part)


def makings(run: FaultyRun) -> dict[CallSite, Making]:
    """Return the calls that the run saw build a client, a pool, a connection or an SSL context."""
    found: dict[CallSite, Making] = {}
    for making in run.clients:
        function = "__init__" if making.classes else names.member(making.callee)
        called = Frame(file=making.callee.replace(".", "/"), line=0, function=function, owner="package")
        for stack in making.stacks[:1]:
            for position in run.project.positions([*stack[-1:], called]):
                if isinstance(call := running(position), ast.Call):
                    site = Located(position.source, call)
                    found[site] = _joined(found.get(site), _unwrapped(run.project, site, making))
    return found


def _unwrapped(project: Codebase, site: CallSite, making: Making) -> Making:
    """Name the class that a call makes, where the run saw only a tracer's wrapper of its constructor."""
    if making.classes:
        return making
    for built in making.built:
        if built.classes and short_name(built.classes[0]) == kind(project, site):
            varying = making.varying | built.varying
            return replace(making, callee=built.classes[0], classes=built.classes, varying=varying)
    return making


def _joined(earlier: Making | None, making: Making) -> Making:
    """Join two processes' reports of one call: the more frequent, with all that varied in either."""
    if earlier is None:
        return making
    most = max(earlier, making, key=lambda one: one.count)
    return replace(most, varying=earlier.varying | making.varying)


def kind_made(project: Codebase, site: CallSite, making: Making) -> str:
    """Return the `kind` of a call from what it was seen to run, which no alias or subclass hides."""
    of_libraries = (name for name in making.classes if not is_own(project, site.source, name))
    return short_name(next(of_libraries, making.callee).removeprefix("requests.packages."))


def is_own(project: Codebase, source: SourceFile, dotted: str) -> bool:
    """Check that a class which the run named is defined in one of the user's files."""
    module = dotted.rpartition(".")[0]
    return module in ("__main__", "__mp_main__") or project.module(module, source) is not None


def kind(project: Codebase, site: CallSite) -> str:
    """Return the package and the name of what is called, since a library offers a class under several paths.

    `requests.Session` stands for `requests.sessions.Session`, and `boto3.client` for a session's method too.
    """
    source, call = site
    dotted = project.callee(source, call)
    if not dotted and isinstance(call.func, ast.Attribute):
        owners = project.origin_names(source, call.func.value)
        dotted = next((f"{owner}.{call.func.attr}" for owner in owners if owner.startswith(_FACTORIES)), "")
    return short_name(dotted.removeprefix("requests.packages."))


def short_name(dotted: str) -> str:
    dotted = dotted.removeprefix("six.moves.").removeprefix("eventlet.green.")
    return f"{names.package(dotted)}.{names.member(dotted)}" if "." in dotted else dotted


def kind_at(project: Codebase, source: SourceFile, node: ast.AST | None) -> str:
    return kind(project, Located(source, node)) if isinstance(node, ast.Call) else ""


def is_repeated(project: Codebase, source: SourceFile, node: ast.AST, depth: int = 0) -> bool:
    """Return False if the node runs once at most, as far as the text shows."""
    for outer in source.ancestors(node):
        if isinstance(outer, Loop | Comprehension | ast.Lambda):
            return True
        if isinstance(outer, Function):
            found = callers(project, source, outer)
            if outer.decorator_list or len(found) != 1 or depth > 5:
                return True
            other, reference = found[0]
            receiver = kind_at(project, other, other.parent(reference))
            is_run = names.call_of(other, reference) or receiver in _LOOP_RUNNERS
            return not is_run or is_repeated(project, other, reference, depth + 1)
    return False


def callers(project: Codebase, source: SourceFile, function: Function) -> list[Located[ast.expr]]:
    """Return what may refer to a function, or for `__init__` to its class."""
    owner = source.parent(function)
    if owner and function.name == "__init__":
        return project.references(source, owner)
    found = project.references(source, function)
    return [site for site in found if _is_of(project, site, owner) is not False]


def calls(project: Codebase, source: SourceFile, function: Function) -> list[CallSite]:
    """Return what surely calls the function. Other classes have methods of the same name."""
    owner, found = source.parent(function), callers(project, source, function)
    sure = (site for site in found if function.name == "__init__" or _is_of(project, site, owner))
    return [Located(site.source, call) for site in sure if (call := names.call_of(*site))]


def _is_of(project: Codebase, reference: Located[ast.expr], owner: ast.AST | None) -> bool | None:
    """Check that the object whose method is named is of the class `owner`. Return None if unknown."""
    source, node = reference
    if not isinstance(owner, ast.ClassDef):
        return True
    receiver = getattr(node, "value", node)
    if names.last_name(receiver) == "self":
        return source.within(node, owner) or None
    origins = project.origins(source, receiver)
    classes = [[binder.node for binder in project.binders(one.source, one.node.func)] for one in origins]
    if origins and all(owner in found for found in classes):
        return True
    return False if origins and not any(classes) else None


def starts_a_loop(project: Codebase, source: SourceFile, function: Function) -> bool:
    """Check that the function is what an event loop is started with."""
    for other, reference in callers(project, source, function):
        outer = other.parent(names.call_of(other, reference) or reference)
        method = names.last_name(outer.func) if isinstance(outer, ast.Call) else ""
        if kind_at(project, other, outer) in _LOOP_RUNNERS or method in _LOOP_METHODS:
            return True
    return False
