"""Cautions for a change after which a setting no longer reaches a request or a client.

A run cannot show that, where the setting happens to have its default value.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from tlslab.fixes.cautions.evidence import rewrites
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites
from tlslab.fixes.source import arguments, callees, counterparts, names, statement_changes
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, results
from tlslab.fixes.source.statement_changes import Statement, parts
from tlslab.fixes.suite_edits import OF_TESTS

_CLIENT_LIBRARIES = (
    *("requests", "httpx", "aiohttp", "urllib3", "urllib", "urllib2", "http", "httplib", "httplib2"),
    *("ssl", "boto3", "botocore", "pycurl", "grequests", "truststore"),
)
_TRUST_OR_ROUTE = re.compile(
    r"verify(_ssl|_mode|_flags)?|ca(file|path|data|_certs|_cert_dir|_bundle)|(client_)?(cert|key)_?(file)?"
    r"|cert_reqs|(ssl_)?context|ssl|(check|assert|server)_hostname|(assert_)?fingerprint|validate_cert"
    r"|load_verify_locations|load_cert_chain|prox(y|ies)(_\w+)?|trust_env|(base|endpoint)_url|auth"
)
_IDENTITY = re.compile(r"(default_|add)?headers|cookies|params|api_key|token|credentials")
_OF_LIMITS = re.compile(r"limit|max|pool|retr|keep_?alive|loop|force_close|block|stream")
_ONLY_REPORTS = ("print", "debug", "info", "warning", "error", "exception", "log")
_MOST_STEPS = 2000
_Site = Located[ast.AST]


def find(cure: Cure) -> Iterator[str]:
    before, after = cure.before.project, cure.after
    files = [name for name in cure.edited if not OF_TESTS.search(name)]
    if not files:
        return
    new = statement_changes.only_in(after, before, files)
    in_new, now = _reaching(after, new), statement_changes.statements(after, files)
    seen = {call_sites.kind(before, site) for site in call_sites.makings(cure.before)} - {""}
    feeding = _feeding(before, seen)
    for site in statement_changes.only_in(before, after, files):
        inside = (one for part in parts(site.node) for one in ast.walk(part))
        given = [
            *_given_to_clients(before, site, seen),
            *((feeding[one], one) for one in inside if one in feeding),
        ]
        here = [one for one in now if counterparts.home(*one) == counterparts.home(*site)] if given else []
        is_a_function = bool(here) and site.source.function(site.node) is not None
        must_stay = is_a_function and not _has_moved_to_its_readers(before, site, new)
        kept = in_new & _reaching(after, here) if must_stay else in_new
        for word, value in given:
            if lost := _lost(before, Located(site.source, value), word, kept):
                yield f"{lost} at {site.source.place(value)} no longer reaches the request or its client"


def _has_moved_to_its_readers(project: Codebase, site: Statement, new: Sequence[Statement]) -> bool:
    """Check for an attribute whose value is now made, in the same words, by each function that read it."""
    source, statement = site
    if not (isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Attribute)):
        return False
    readers = {counterparts.home(*use) for use in project.references(source, statement.targets[0])}
    makers = {
        counterparts.home(*one)
        for one in new
        if isinstance(one.node, ast.Assign) and ast.dump(one.node.value) == ast.dump(statement.value)
    }
    return bool(readers) and readers - {counterparts.home(*site)} <= makers


def _given_to_clients(project: Codebase, site: Statement, seen: set[str]) -> Iterator[tuple[str, ast.expr]]:
    """Yield each value that the statement gives to a request or a client, with the word for its role."""
    source, statement = site
    for node in (one for part in parts(statement) for one in ast.walk(part)):
        if isinstance(node, ast.Call):
            ignored = (
                arguments.keywords(node, "verify", "cert") if arguments.keyword(node, "transport") else []
            )
            word = _role(node.func)
            is_a_client = bool(word) or _is_of_a_client(project, source, node, seen)
            yield from ((word, one) for one in node.args if is_a_client)
            for one in (
                one for one in node.keywords if one not in ignored and not _OF_LIMITS.search(one.arg or "")
            ):
                is_wanted = is_a_client or (one.arg not in ("key", "context") and _is_decisive(one.arg or ""))
                yield from [(one.arg or "", one.value)] if is_wanted else []
        elif isinstance(node, ast.Attribute | ast.Subscript) and (value := names.assigned(source, node)):
            yield from [(_role(node), value)] if _role(node) else []


def _feeding(project: Codebase, seen: set[str]) -> dict[ast.AST, str]:
    """Return the expressions from which a choice of trust, identity or route has its value, with its word."""
    reached = [
        (word, Located(site.source, value))
        for site in project.find(ast.stmt)
        for word, value in _given_to_clients(project, site, seen)
        if _TRUST_OR_ROUTE.fullmatch(word) or word in ("headers", "cookies", "api_key", "credentials")
    ]
    found: dict[ast.AST, str] = {}
    for word, (source, value) in reached:
        for read in filter(names.is_read, ast.walk(value)):
            returned = (
                Located(file, one)
                for file, function in callees.own_functions(project, source, read)
                for one in results(function)
            )
            for one in (*project.values(source, read), *returned):
                if one.node not in found and len(found) < _MOST_STEPS:
                    found[one.node] = word
                    reached.append((word, one))
    return found


def _is_decisive(word: str) -> bool:
    return bool(_TRUST_OR_ROUTE.fullmatch(word) or _IDENTITY.fullmatch(word))


def _role(node: ast.expr) -> str:
    """Return `headers` for `session.headers.update`, and for `options["headers"]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        word = node.attr if isinstance(node, ast.Attribute) else str(getattr(node.slice, "value", ""))
        if _is_decisive(word) and word != "key":
            return word
        node = node.value
    return ""


def _is_of_a_client(project: Codebase, source: SourceFile, call: ast.Call, seen: set[str]) -> bool:
    owners = project.origins(source, call.func.value) if isinstance(call.func, ast.Attribute) else []
    kinds = [call_sites.kind(project, one) for one in (Located(source, call), *owners)]
    return any(kind in seen or names.package(kind) in _CLIENT_LIBRARIES for kind in kinds)


def _lost(project: Codebase, site: _Site, word: str, kept: set[str], depth: int = 0) -> str:
    """Name a setting, a parameter or a choice of trust that goes into the value, and is not among `kept`."""
    source, node = site
    if variable := rewrites.variable_read(source, node):
        return "" if repr(variable) in kept else f"The variable {variable}"
    if isinstance(node, ast.Constant):
        is_a_choice = _TRUST_OR_ROUTE.fullmatch(word) and node.value not in (True, None)
        spellings = {repr(node.value), repr(node.value).replace("https://", "http://")}  # see plain_http
        return f"The `{word}`" if is_a_choice and spellings.isdisjoint(kept) else ""
    if depth > 8 or isinstance(node, ast.Lambda):
        return ""
    if names.is_read(node):
        return _lost_name(project, site, word, kept, depth)
    inner: list[tuple[str, ast.AST]] = [(word, one) for one in ast.iter_child_nodes(node)]
    if isinstance(node, ast.Call):
        inner = [("", one) for one in node.args]
        inner += [(one.arg or "", one.value) for one in node.keywords if not _OF_LIMITS.search(one.arg or "")]
        if callees.own_functions(project, source, node.func) and names.last_name(node.func) not in kept:
            return f"`{names.last_name(node.func)}()`" if _is_decisive(word) else ""
        if isinstance(node.func, ast.Attribute):
            inner.append(("", node.func.value))
    found = (_lost(project, Located(source, one), role, kept, depth + 1) for role, one in inner)
    return next(filter(None, found), "")


def _lost_name(project: Codebase, site: _Site, word: str, kept: set[str], depth: int) -> str:
    source, node = site
    name, binders = names.last_name(node), project.binders(source, node)
    library = callees.library_name(project, source, node)
    is_a_setting = ".settings." in library or ".config" in library
    is_builtin = isinstance(node, ast.Name) and not binders
    if name in kept or name in ("self", "cls") or is_builtin or (library and not is_a_setting):
        return ""
    values = project.values(source, node)
    is_local = all(isinstance(one.node, ast.Name) and one.source.function(one.node) for one in binders)
    if not values or (not is_local and any(isinstance(one.node, ast.Constant) for one in values)):
        return f"`{name}`"
    lost = next(filter(None, (_lost(project, one, word, kept, depth + 1) for one in values)), "")
    return lost if is_local or not lost else f"`{name}`"


def _reaching(project: Codebase, statements: Sequence[Statement]) -> set[str]:
    """Return the names and literals that go into the statements, through variables, set-up and functions."""
    found: set[str] = set()
    reached = [one for site in statements if not _is_idle(*site) for one in _parts(*site)]
    known = set(reached)
    for source, part in reached:
        for node in _heeded(part):
            found.add(repr(node.value) if isinstance(node, ast.Constant) else names.last_name(node))
            if names.is_read(node) and len(reached) < _MOST_STEPS:
                onward = [one for one in dict.fromkeys(_behind(project, source, node)) if one not in known]
                known.update(onward)
                reached += onward
    return found


def _heeded(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the node and all below it, but the arguments that a client with a transport ignores."""
    yield node
    has_a_transport = isinstance(node, ast.Call) and arguments.keyword(node, "transport") is not None
    for child in ast.iter_child_nodes(node):
        if not (has_a_transport and getattr(child, "arg", "") in ("verify", "cert")):
            yield from _heeded(child)


def _parts(source: SourceFile, statement: ast.stmt) -> list[_Site]:
    return [Located(source, one) for one in parts(statement)]


def _is_idle(source: SourceFile, statement: ast.stmt) -> bool:
    """Check for a statement that only logs, or that sets a local variable which nothing reads."""
    match statement:
        case ast.Expr(value=ast.Call(func=function, args=given)):
            is_plain = not any(isinstance(one, ast.Call | ast.Await) for a in given for one in ast.walk(a))
            return names.last_name(function) in _ONLY_REPORTS and is_plain
        case ast.Assign(targets=[ast.Name() as target], value=ast.Name() | ast.Attribute()):
            return source.function(target) is not None and not names.uses(source, target)
    return False


def _behind(project: Codebase, source: SourceFile, read: ast.AST) -> Iterable[_Site]:
    """Yield the code that gives a name its value, or that sets up the object."""
    yield from project.values(source, read)
    for file, binder in callees.binders(project, source, read):
        if isinstance(binder, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from (Located(file, one) for one in binder.body)
        elif isinstance(binder, ast.Name | ast.Attribute):
            if value := names.assigned(file, binder):
                yield Located(file, value)
            uses = project.references(file, binder)
            steps = (Located(home, home.statement(use)) for home, use in uses if _sets_up(home, use))
            yield from steps


def _sets_up(source: SourceFile, use: ast.expr) -> bool:
    match source.statement(use):
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript() as target, *_]):
            return source.within(use, target)
        case ast.Expr(value=ast.Call(func=function, args=given)):
            return source.within(use, function) or use in given[:1]
    return False
