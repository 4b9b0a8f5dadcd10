"""Finds the user's code that is handed an answer before the request returns, and may keep it."""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.edits import instances, responses
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import amounts, arguments, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile

_LIBRARIES = ("requests", "httpx", "aiohttp", "urllib3")
_HOOKS = ("hooks", "event_hooks", "trace_configs", "middlewares", "response_class", "raise_for_status")
_ADDS_A_HOOK = ("hooks", "event_hooks", "register_hook", "on_request_end", "on_request_redirect")
_OF_THE_BODY = re.compile(r"a?(iter_|read)|raw|stream|json|text|content$|_")
_GETS_THE_ANSWER = re.compile(
    rf"_?({'|'.join(instances.VERBS)}|send\w*|urlopen|build_response|handle_\w*request|start|__getattr\w*)"
)


def first(run: FaultyRun, request: CallSite) -> Located[ast.AST] | None:
    """Return a hook, a subclass or a wrapper that may keep the request's answer."""
    source, call = request
    project = run.files.mentioning(*_LIBRARIES, *_ADDS_A_HOOK).overlaid_with(run.project)
    clients = project.origins(source, call.func.value) if isinstance(call.func, ast.Attribute) else []
    made_by = [names.qualified(source, call.func), *(project.callee(*one) for one in clients)]
    libraries = {names.package(one) for one in made_by}.intersection(_LIBRARIES) or set(_LIBRARIES)
    found = (
        *_wrappers(project, request, clients),
        *_given_hooks(project, request, clients),
        *_added_hooks(project, clients),
        *_overrides(project, libraries),
    )
    return next(iter(found), None)


def _wrappers(project: Codebase, request: CallSite, clients: list[CallSite]) -> Iterator[Located[ast.AST]]:
    """Yield what of the user's is called in place of the library."""
    source, call = request
    if not clients:
        yield from project.binders(source, call.func)
    for client in clients:
        if names.package(project.callee(*client)) not in _LIBRARIES:
            yield from project.classes(*client)


def _given_hooks(project: Codebase, request: CallSite, clients: list[CallSite]) -> Iterator[Located[ast.AST]]:
    """Yield the hooks among the arguments of the request and its client, or of any if that is not known."""
    is_known = clients or names.qualified(request.source, request.node.func)
    makers = (one for one in project.calls() if names.package(project.callee(*one)) in _LIBRARIES)
    own = [request, *(clients if is_known else makers)]
    prepared = [made for value in request.node.args for made in project.origins(request.source, value)]
    for source, call in (*own, *prepared):
        for keyword in arguments.keywords(call, *_HOOKS):
            if not _only_looks(project, source, keyword.value):
                yield Located(source, keyword)
    for source, call in own[1:]:
        for keyword in arguments.keywords(call, None):
            if not _lacks_hooks(project, source, keyword.value):
                yield Located(source, keyword)


def _lacks_hooks(project: Codebase, source: SourceFile, options: ast.expr) -> bool:
    tables = [one.node for one in project.values(source, options)] or [options]
    keys = [key for one in tables for key in (one.keys if isinstance(one, ast.Dict) else [None])]
    return all(amounts.text_of(key) not in ("", *_HOOKS) for key in keys)


def _added_hooks(project: Codebase, clients: list[CallSite]) -> Iterator[Located[ast.AST]]:
    """Yield the statements that give a hook to a client which is there, or replace one of its methods."""
    for source, node in project.find(ast.Attribute):
        is_replaced = isinstance(node.ctx, ast.Store) and _GETS_THE_ANSWER.fullmatch(node.attr)
        if not (is_replaced or node.attr in _ADDS_A_HOOK):
            continue
        owners = project.origins(source, node.value)
        is_ours = any(one in clients for one in owners)
        if is_replaced:
            if is_ours or names.package(names.qualified(source, node)) in _LIBRARIES:
                yield Located(source, node)
        elif (is_ours or not (owners and clients)) and not _adds_one_that_looks(project, source, node):
            yield Located(source, node)


def _adds_one_that_looks(project: Codebase, source: SourceFile, node: ast.Attribute) -> bool:
    match source.statement(node):
        case ast.Assign(value=hook) | ast.Expr(value=ast.Call(args=[*_, hook])):
            return _only_looks(project, source, hook)
    return False


def _only_looks(project: Codebase, source: SourceFile, hook: ast.expr) -> bool:
    """Check that a hook, or each in a list or a table, has done with the answer when it returns."""
    match hook:
        case ast.Constant():
            return True
        case ast.List(elts=hooks) | ast.Tuple(elts=hooks):
            return all(_only_looks(project, source, one) for one in hooks)
        case ast.Dict(keys=events, values=hooks):
            pairs = zip(map(amounts.text_of, events), hooks, strict=True)
            return all(event == "request" or _only_looks(project, source, one) for event, one in pairs)
    functions = [Located(source, hook)] if isinstance(hook, ast.Lambda) else project.binders(source, hook)
    return bool(functions) and all(_lets_go(project, *one) for one in functions)


def _lets_go(project: Codebase, source: SourceFile, function: ast.AST) -> bool:
    if not isinstance(function, Function | ast.Lambda) or getattr(function, "decorator_list", None):
        return False
    given = [one for one in (*function.args.posonlyargs, *function.args.args) if one.arg != "self"]
    reads = [read for parameter in given for read in names.uses(source, parameter)]
    if not given or any(names.scope(source, read) is not function for read in reads):
        return False
    usages = [responses.followed(project, Located(source, read)) for read in reads]
    later = (use for one in usages for use in one.attributes if use not in one.whole_reads)
    return not any(one.escapes for one in usages) and not any(
        _OF_THE_BODY.match(use.node.attr) for use in later
    )


def _overrides(project: Codebase, libraries: set[str]) -> Iterator[Located[ast.AST]]:
    """Yield the methods that get the answer in subclasses of clients, transports, adapters and auth."""
    for source, own in project.find(ast.ClassDef):
        bases = [names.qualified(source, base) for base in own.bases]
        if not any(names.package(base) in libraries and ".web" not in base for base in bases):
            continue
        mixins = [one for base in own.bases for one in project.binders(source, base)]
        for other, holder in (Located(source, own), *mixins):
            for method in other.find(ast.stmt, holder):
                if isinstance(method, Function) and _gets_the_answer(other, method):
                    yield Located(other, method)


def _gets_the_answer(source: SourceFile, method: Function) -> bool:
    """Check for a step of sending, or for a flow of httpx's auth that takes what its `yield` gives."""
    takes_it = any(not isinstance(source.parent(one), ast.Expr) for one in source.find(ast.Yield, method))
    return takes_it or bool(_GETS_THE_ANSWER.fullmatch(method.name))
