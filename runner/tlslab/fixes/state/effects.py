"""Says what a call of a library's function or method does to shared state."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from tlslab.fixes.source import arguments, lifetimes, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls
from tlslab.fixes.state.places import ANY_ITEM, HTTP_CLIENTS, Place, Places, extended
from tlslab.fixes.state.steps import Action
from tlslab.fixes.state.threads import SCHEDULERS, locals_of

_LOGS = (
    "logging",
    "structlog",
    "loguru",
    "warnings",
    "tqdm",
    "rich",
    "prometheus_client",
    "statsd",
    "sentry_sdk",
)
_SYNCHRONISED = (*SCHEDULERS, "threading", "queue", "Queue", "concurrent", "contextvars", "opentelemetry")
_LOG_METHODS = ("debug", "info", "warning", "error", "exception", "critical")
_SETS = re.compile(
    r"(append|extend|insert|update|clear|sort|reverse|seek|truncate)(left|_\w+)?|set(?!default).*"
)
_ADDS = re.compile(
    r"[hslrz]?(add|pop|put|push|set|remove|rem|discard|del|delete|save|create|write|incr|decr|replace|upsert)"
    r"(left|item|default|rows?|lines|by|ex|nx|_\w+)?"
)
_QUERY = re.compile(
    r"\s*(select\b.*?\bfrom|update|(?:insert|replace)\b.*?\binto|delete\s+from)\s+\W?(\w+)", re.I | re.S
)
_OF_A_SESSION = {
    "settings": (r"^\s*(select|insert|update|delete)\b", r"^\s*(set|use|create\s+temp\w*)\b|\bset_config\("),
    "last id": (r"\b(currval|lastval|last_insert_(row)?id|scope_identity)\(", r"^\s*insert\b|\bnextval\("),
}
_ONE_AT_A_TIME = re.compile(
    r"pycurl\.Curl|(http\.client|httplib)\.HTTPS?Connection|httplib2\.Http|(smtp|ftp|imap|pop)lib\..*"
    r"|socket\.(socket|create_connection)|(sqlalchemy|sqlmodel)[\w.]*\.Session|[\w.]+\.connect"
)
_GIVE_A_CONNECTION = ("connect", "raw_connection", "getconn", "cursor", "pipeline")
_SCOPED = re.compile(r"\.scoped_session$|^flask_sqlalchemy\.SQLAlchemy$")
_FILE_READS = ("exists", "isfile", "is_file", "read_text", "read_bytes")
_FILE_WRITES = ("write_text", "write_bytes", "touch")


class Effect(NamedTuple):
    action: Action
    place: Place
    label: str


def label_of(node: ast.AST) -> str:
    """Return the dotted name that an expression starts with, in backticks."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        parts = [node.attr, *parts] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return f"`{'.'.join([names.last_name(node), *parts])}`"


def makers(project: Codebase, source: SourceFile, node: ast.AST) -> list[str]:
    """Return the dotted names of what may have made an object, or its own if it is a library's."""
    return calls.origin_names(project, source, node) or [names.qualified(source, node)]


def only_logs(project: Codebase, source: SourceFile, function: ast.expr) -> bool:
    if not isinstance(function, ast.Attribute):
        return names.last_name(function) in ("print", "pprint")
    made = makers(project, source, function.value)
    is_log = any(names.package(one) in _LOGS or one in ("sys.stdout", "sys.stderr") for one in made)
    return is_log or function.attr in _LOG_METHODS


def is_local_to_threads(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    """Check that the expression goes through an object that each thread, or each greenlet, has its own of."""
    parts = list(ast.walk(node))
    made = (name for part in parts for name in calls.origin_names(project, source, part))
    return any(locals_of(project, source, part) for part in parts) or any(map(_SCOPED.search, made))


def of_method(
    project: Codebase, source: SourceFile, method: ast.Attribute, places: Places, is_asked: bool
) -> Iterator[Effect]:
    """Yield what a method does to its object, going by the verb. `is_asked` if its result is looked at."""
    packages = set(map(names.package, makers(project, source, method.value)))
    is_client = bool(packages & set(HTTP_CLIENTS)) and not names.last_name(method.value).endswith("headers")
    if is_client or packages & set(_SYNCHRONISED) or only_logs(project, source, method):
        return
    places, label = frozenset(place for place in places if len(place) > 1), label_of(method.value)
    if places and method.attr in ("commit", "rollback"):
        yield Effect(Action.READ, ("transaction",), f"the transaction of {label}")
    elif _SETS.fullmatch(method.attr) or _ADDS.fullmatch(method.attr):
        action = Action.SET if _SETS.fullmatch(method.attr) and method.attr != "set" else Action.ADD
        whole = method.attr in ("save", "delete")
        yield from (
            Effect(action, place, label) for place in (places if whole else extended(places, ANY_ITEM))
        )
    elif is_asked:
        yield from (Effect(Action.READ, place, label) for place in places)


def connections(project: Codebase, source: SourceFile, owner: ast.expr) -> list[ast.expr]:
    """Return the object, or the connection whose cursor it is, if that serves one caller at a time."""
    made = [call.func for other, call in _made_by(project, source, owner) if other is source]
    parents = [one.value for one in made if isinstance(one, ast.Attribute) and one.attr == "cursor"]
    return [
        one
        for one in (owner, *parents, *_session_of(owner))
        if any(_serves_one_caller(project, site) for site in _made_by(project, source, one))
    ]


def _made_by(project: Codebase, source: SourceFile, value: ast.expr) -> list[Located[ast.Call]]:
    """Return the calls that may have made a value, also where it was kept in a container."""
    kept = lifetimes.makers(project, source, value)
    stored = [Located(other, node) for other, node in kept if isinstance(node, ast.Call)]
    return [*calls.origins(project, source, value), *stored]


def _session_of(query: ast.expr) -> list[ast.expr]:
    """Return `session` for `session.query(Order).filter(...)`, which runs on that."""
    while isinstance(query, ast.Call) and isinstance(query.func, ast.Attribute):
        query = query.func.value
        if not isinstance(query, ast.Call):
            return [query]
    return []


def _serves_one_caller(project: Codebase, made: Located[ast.Call]) -> bool:
    source, call = made
    if _ONE_AT_A_TIME.fullmatch(project.callee(source, call)):
        return True
    factories = calls.origin_names(project, source, call.func)
    is_a_session = any(names.member(one) == "sessionmaker" for one in factories)
    return is_a_session or (isinstance(call.func, ast.Attribute) and call.func.attr in _GIVE_A_CONNECTION)


def on_a_cursor(method: ast.Attribute, places: Places) -> list[Effect]:
    """Return the writing of a cursor's rows by a query, or their reading."""
    action = Action.SET if method.attr == "execute" else Action.READ
    is_of_rows = method.attr in ("execute", "fetchone", "fetchmany", "fetchall")
    return [Effect(action, place, label_of(method.value)) for place in extended(places, "rows") if is_of_rows]


def on_an_orm(method: ast.Attribute, asked: Places, given: Places) -> list[Effect]:
    """Return what a query that lets others run does to the rows that it is `asked` of, or gives."""
    tables = sorted(place for place in asked if place[-1] == "objects")
    if method.attr in ("create", "bulk_create"):
        return [Effect(Action.ADD, (*place, ANY_ITEM), label_of(method.value)) for place in tables]
    read = tables if method.attr in ("exists", "count", "aggregate") else sorted(given)
    return [Effect(Action.READ, place, label_of(method.value)) for place in read if "objects" in place]


def resizing(project: Codebase, source: SourceFile, container: ast.expr) -> Located[ast.AST] | None:
    """Return where a function adds to, or takes from, a dict or a set."""
    values = [value for _, value in project.values(source, container)]
    kinds = {names.last_name(one.func) if isinstance(one, ast.Call) else type(one).__name__ for one in values}
    if not kinds & {"Dict", "Set", "dict", "set", "defaultdict", "OrderedDict", "deque"}:
        return None
    for site in (one for binder in project.binders(source, container) for one in project.references(*binder)):
        use = site.source.parent(site.node)
        is_stored = (
            isinstance(use, ast.Subscript) and use.value is site.node and not isinstance(use.ctx, ast.Load)
        )
        is_called = isinstance(use, ast.Attribute) and (
            _ADDS.fullmatch(use.attr) or _SETS.fullmatch(use.attr)
        )
        function = site.source.function(site.node)
        if (is_stored or is_called) and function and function is not source.function(container):
            return site
    return None


def on_storage(
    project: Codebase, source: SourceFile, function: ast.expr, args: list[ast.expr]
) -> Iterator[Effect]:
    """Yield what a call does to a table or a file, which is shared whoever opened it."""
    name = names.last_name(function)
    if name.startswith(("execute", "fetch")) and args:
        yield from _on_a_table(project, source, args[0])
    elif name == "open" or name in (*_FILE_READS, *_FILE_WRITES):
        yield from _on_a_path(source, function, args)


def query_texts(project: Codebase, source: SourceFile, query: ast.expr) -> list[str]:
    """Return the source of each value that a query may have, from its first word on."""
    values = [(source, query), *project.values(source, query)]
    return [re.sub(r"^[\w.(\s]*?[\"']+", "", other.of(value)) for other, value in values]


def on_a_session(queries: list[str], places: Places, label: str) -> Iterator[Effect]:
    """Yield what a query does to the state that a server keeps for a connection: settings and the last id."""
    for part, (reads, writes) in _OF_A_SESSION.items():
        for pattern, action in ((reads, Action.READ), (writes, Action.SET)):
            if any(re.search(pattern, text, re.I) for text in queries):
                yield from (
                    Effect(action, place, f"the session of {label}") for place in extended(places, part)
                )


def _on_a_table(project: Codebase, source: SourceFile, query: ast.expr) -> Iterator[Effect]:
    for text in query_texts(project, source, query):
        if found := _QUERY.match(text):
            place, label = ("database", found[2].lower()), f"the table {found[2]}"
            verb = found[1].lower()
            if not verb.startswith("select"):
                yield from (Effect(Action.ADD, place, label), Effect(Action.SET, ("transaction",), label))
            if verb.startswith("select") or (verb == "update" and re.search(r"(?i)\breturning\b", text)):
                yield Effect(Action.READ, place, label)


def _on_a_path(source: SourceFile, function: ast.expr, args: list[ast.expr]) -> Iterator[Effect]:
    """Yield what `open`, or a function or method of paths, does to its file."""
    name, package = names.last_name(function), names.package(names.qualified(source, function))
    if isinstance(function, ast.Attribute) and package not in ("os", "io"):
        args = [function.value, *args]
    call = source.parent(function)
    named = arguments.keywords(call, "mode") if isinstance(call, ast.Call) else []
    modes = [*args[1:2], *(one.value for one in named)] if name == "open" else []
    mode = "".join(str(one.value) for one in modes if isinstance(one, ast.Constant))
    if args:
        yield _on_a_file(source, args[0], "w" if name in _FILE_WRITES else mode)


def _on_a_file(source: SourceFile, path: ast.expr, mode: str) -> Effect:
    binders = names.needed_by(source, path)
    is_fixed = all(names.scope(source, binder) is source.tree for binder in binders)
    action = (
        Action.READ if not set(mode) & set("wax+") else Action.SET if is_fixed and "w" in mode else Action.ADD
    )
    return Effect(action, ("file", source.of(path)), "a file")
