"""Recognises the calls that hand work to a thread, and the code that works only in the thread it is in."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls

SCHEDULERS = ("asyncio", "trio", "anyio", "gevent", "eventlet", "greenlet")
LOCALS = ("threading.local", "gevent.local.local", "eventlet.corolocal.local")
_KEEP_CONTEXT = re.compile(
    r"asyncio\.to_thread|(trio|anyio)\.to_thread\.run_sync|\w+\.concurrency\.run_in_threadpool"
    r"|asgiref\.sync\.sync_to_async"
)
_FROM_ANY_THREAD = re.compile(r".*(_threadsafe|\.from_thread\..*|\.sleep|^asyncio\.run|Error)")
_OF_A_LOOP = re.compile(r"set_result|set_exception|create_task|start_soon|call_(soon|later|at)")
_ANY = "*"
_CONTEXT_VARIABLE = "contextvars.ContextVar"
_REQUEST_PROXIES = re.compile(r"(flask|quart)\.(g|request|session|current_app)")


class Handover(NamedTuple):
    """What a call has a thread run."""

    function: ast.expr
    args: Sequence[ast.expr]
    keywords: Sequence[ast.keyword]
    keeps_context: bool


def handover(project: Codebase, source: SourceFile, call: ast.Call) -> Handover | None:
    """Return what the call gives to a thread, or None if it is no such call."""
    name, given = names.qualified(source, call.func), call.args
    if isinstance(call.func, ast.Call) and (inner := handover(project, source, call.func)):
        return inner._replace(args=given, keywords=call.keywords)  # as in sync_to_async(function)(argument)
    keeps_context = bool(_KEEP_CONTEXT.fullmatch(name))
    if name == "threading.Thread":
        given = [one.value for one in arguments.keywords(call, "target")]
    elif names.last_name(call.func) == "run_in_executor":
        given = given[1:]
    elif not (keeps_context or name == "eventlet.tpool.execute" or _is_of_a_pool(project, source, call.func)):
        return None
    keywords = list(call.keywords)
    while given:
        first = given[0]
        if isinstance(first, ast.Call) and names.qualified(source, first.func) == "functools.partial":
            given, keywords = [*first.args, *given[1:]], [*first.keywords, *keywords]
        elif _runs_in_a_context(project, source, first):
            given, keeps_context = given[1:], True
        else:
            return Handover(first, given[1:], keywords, keeps_context)
    return None


def _is_of_a_pool(project: Codebase, source: SourceFile, method: ast.expr) -> bool:
    if not (isinstance(method, ast.Attribute) and method.attr in ("submit", "spawn", "apply")):
        return False
    makers = calls.origin_names(project, source, method.value)
    return names.last_name(method.value) == "threadpool" or any("ThreadPool" in maker for maker in makers)


def _runs_in_a_context(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    if not (isinstance(node, ast.Attribute) and node.attr == "run"):
        return False
    return "contextvars.copy_context" in calls.origin_names(project, source, node.value)


def obstacle(project: Codebase, source: SourceFile, code: ast.AST, keeps_context: bool) -> str | None:
    """Say why the code, with all that it calls, would not work alike in another thread."""
    moved = calls.reached_from(project, source, code)
    for other, part in moved:
        for node in filter(names.is_read, ast.walk(part)):
            for reason in _ties(project, Located(other, node), moved, keeps_context):
                return reason
    return None


def _ties(
    project: Codebase, site: Located[ast.AST], moved: list[Located[ast.AST]], keeps_context: bool
) -> Iterator[str]:
    source, node = site
    name = names.qualified(source, node)
    is_called = names.call_of(source, node)
    if is_called and names.package(name) in (*SCHEDULERS, "signal") and not _FROM_ANY_THREAD.fullmatch(name):
        yield f"{name} at {site} works only in the scheduler's own thread"
    if _REQUEST_PROXIES.fullmatch(name) and not keeps_context:
        yield f"{name} at {site} is not set in another thread"
    if name.startswith("django.db.") or _is_a_models_manager(project, source, node):
        yield f"Django gives the query at {site} another connection, and transaction, in another thread"
    if _uses_a_callers_local(project, site, moved):
        yield f"the thread-local that {site} uses has other values in another thread"
    if not isinstance(node, ast.Attribute):
        return
    if _OF_A_LOOP.fullmatch(node.attr) or _writes_tornados_answer(project, source, node):
        yield f"{node.attr}() at {site} works only in the event loop's own thread"
    for origin in calls.origins(project, source, node.value):
        if not _is_among(origin, moved):
            yield from _ties_of_an_object(project, Located(source, node), origin, keeps_context)


def _ties_of_an_object(
    project: Codebase,
    site: Located[ast.Attribute],
    origin: Located[ast.Call],
    keeps_context: bool,
) -> Iterator[str]:
    """Yield why an attribute of an object that was made outside the thread cannot be used in it."""
    maker, attribute = project.callee(*origin), site.node.attr
    if maker == "sqlite3.connect" and not _allows_any_thread(project, origin):
        yield f"the SQLite connection made at {origin} works only in its own thread"
    elif maker.endswith(".scoped_session"):
        yield f"the scoped session made at {origin} gives another thread another session, and transaction"
    elif maker == _CONTEXT_VARIABLE and attribute == "set":
        yield f"the context variable that {site} sets would stay unset for the caller"
    elif maker == _CONTEXT_VARIABLE and not keeps_context:
        yield f"the context variable that {site} reads is not set in another thread"
    elif names.package(maker) in SCHEDULERS and not _FROM_ANY_THREAD.fullmatch(attribute):
        yield f"the {maker} made at {origin} works only in the scheduler's own thread"


def _allows_any_thread(project: Codebase, connect: Located[ast.Call]) -> bool:
    given = [
        Located(connect.source, one.value) for one in arguments.keywords(connect.node, "check_same_thread")
    ]
    values = [value for one in given for _, value in project.values(*one) or [one]]
    return bool(values) and all(isinstance(one, ast.Constant) and not one.value for one in values)


def locals_of(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[ast.Call]]:
    """Return the calls that may have made the value, and that make a thread-local, also of a subclass."""
    return [
        Located(other, call)
        for other, call in calls.origins(project, source, node)
        if {project.callee(other, call), *calls.library_bases(project, other, call.func)} & set(LOCALS)
    ]


def _uses_a_callers_local(project: Codebase, site: Located[ast.AST], moved: list[Located[ast.AST]]) -> bool:
    """Check for a thread-local of which code outside the thread may use the same attribute."""
    made = {one for one in locals_of(project, *site) if not _is_among(one, moved)}
    if not made or (attribute := _attribute_used(project, *site)) is None:
        return False
    outside = (one for one in project.reads() if not _is_among(one, moved))
    used = {_attribute_used(project, *one) for one in outside if made.intersection(locals_of(project, *one))}
    return bool(used & {attribute, _ANY}) or (attribute == _ANY and bool(used - {None}))


def _attribute_used(project: Codebase, source: SourceFile, owner: ast.AST) -> str | None:
    """Return the attribute that is used of an object. A method of its class may use any."""
    match source.parent(owner):
        case ast.Attribute(attr=name):
            is_a_method = calls.methods(calls.classes_of(project, source, owner), name)
            return _ANY if is_a_method or name == "__dict__" else name
        case ast.Call(func=ast.Name(id="getattr" | "setattr" | "hasattr" | "vars"), args=[_, *rest]):
            return str(rest[0].value) if rest and isinstance(rest[0], ast.Constant) else _ANY
    return None


def _is_among(site: Located[ast.AST], moved: list[Located[ast.AST]]) -> bool:
    return any(site.source is source and source.within(site.node, part) for source, part in moved)


def _is_a_models_manager(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    """Check for `Model.objects`, or for the `save` or `delete` of a model's instance."""
    if not isinstance(node, ast.Attribute) or node.attr not in ("objects", "save", "delete"):
        return False
    owners = calls.classes(project, source, node.value) or calls.classes_of(project, source, node.value)
    named = [names.qualified(other, base) for other, owner in owners for base in owner.bases]
    return any(name.startswith("django.") for name in (*named, names.qualified(source, node)))


def _writes_tornados_answer(project: Codebase, source: SourceFile, node: ast.Attribute) -> bool:
    if node.attr not in ("finish", "flush", "render", "redirect", "write_message"):
        return False
    owner = next((outer for outer in source.ancestors(node) if isinstance(outer, ast.ClassDef)), None)
    bases = [Located(source, base) for base in (owner.bases if owner else [])]
    inherited = [one for base in bases for one in calls.classes(project, *base)]
    bases += [Located(other, base) for other, one in inherited for base in one.bases]
    is_own = names.last_name(node.value) == "self"
    return is_own and any(names.qualified(*base).startswith("tornado.") for base in bases)
