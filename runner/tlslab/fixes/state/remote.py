"""Recognises reads and writes of what another server keeps, and tells whether two are of one thing."""

import ast
import re
from collections.abc import Sequence

from tlslab.fixes.source import imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import addresses, calls, effects
from tlslab.fixes.state.addresses import OWN, Arguments
from tlslab.fixes.state.effects import Effect
from tlslab.fixes.state.places import HTTP_CLIENTS, Place
from tlslab.fixes.state.steps import Action

_HTTP_READS = ("get", "head")
_HTTP_WRITES = ("post", "put", "patch", "delete")
_READS = re.compile(
    r"[hm]?(get|exists)(all|_\w+)?|(find|read|head|list|count|describe)(_\w+)?|retrieve|query"
    r"|sismember|smembers|scard|llen|lrange|zscore|zcard"
)
_COUNTS = re.compile(r"[hz]?(incr|decr)(by)?(float)?|xadd")
_WRITES = re.compile(
    r"[hm]?set(ex|_\w+)?|(put|update|replace|insert|delete|create|write|upload|patch)(_\w+)?|modify|save"
    rf"|hdel|sadd|srem|zadd|[lr]push|{_COUNTS.pattern}"
)
_OF_A_STORE_ONLY = re.compile(r"\w+_(one|many|item|object)|h(get|set)(all)?")
_CLIENT = re.compile(r"redis|client|cache|\.resource$|\.Table$|\.connect$", re.IGNORECASE)
_URL, _KEY, _REDIS = "url", "key", "<redis>"
_RUNS_A_ROUTINE = re.compile(
    r"(?is)\s*(call\b|do\b|with\b.*\b(insert|update|delete)\b|select\s+[\w.]+\((?!.*\bfrom\b))"
)


def of_call(
    project: Codebase,
    function: Located[ast.expr],
    args: Sequence[ast.expr],
    keywords: Sequence[ast.keyword],
    given: Arguments,
) -> Effect | None:
    """Return what a library's call fetches or stores, unless no other task has that address."""
    source, node = function
    name, named = names.last_name(node), {one.arg: one.value for one in keywords}
    is_of_http = name in (*_HTTP_READS, *_HTTP_WRITES, "request", "urlopen")
    is_of_a_store = bool(_READS.fullmatch(name) or _WRITES.fullmatch(name))

    def text(value: ast.expr | None) -> str:
        return addresses.text_of(project, Located(source, value), given) if value else ""

    padded: list[ast.expr | None] = [*args, None, None]
    first, second = padded[:2]
    if is_of_http and is_a_request(project, source, node):
        if name == "request":
            name, first = text(named.get("method", first)).lower(), second
        elif name == "urlopen":
            name = "post" if _has_a_body(project, source, first) or second or "data" in named else "get"
        action, address = Action.FETCH if name in _HTTP_READS else Action.STORE, text(named.get("url", first))
        place = (_URL, *re.split("/+", re.sub(r"^\w+://|/*(\?.*)?$", "", address)))
    elif is_of_a_store and isinstance(node, ast.Attribute) and _is_a_store(project, source, node):
        action, address = Action.FETCH if _READS.fullmatch(name) else Action.STORE, text(first)
        place = (_KEY, _REDIS if _is_of_redis(project, source, node.value) else text(node.value), address)
    elif action_of_a_batch := _of_a_batch(project, source, node):
        return Effect(action_of_a_batch, (_KEY, _REDIS, action_of_a_batch.name), "the server's data")
    elif action_of_sql := _of_sql(project, source, node, list(args)):
        return Effect(action_of_sql, (_KEY, "<sql>", action_of_sql.name), "the database")
    else:
        return None
    return None if OWN in address else Effect(action, place, "the server's data")


def _of_a_batch(project: Codebase, source: SourceFile, function: ast.expr) -> Action | None:
    """Take Redis's pipeline for a read and its script for a write, each of some key."""
    if not isinstance(function, ast.Attribute):
        made = calls.origins(project, source, function)
        return (
            Action.STORE if any(names.last_name(one.func) == "register_script" for _, one in made) else None
        )
    action = {"execute": Action.FETCH, **dict.fromkeys(("eval", "evalsha", "fcall"), Action.STORE)}.get(
        function.attr
    )
    return action if action and _is_of_redis(project, source, function.value) else None


def _is_of_redis(project: Codebase, source: SourceFile, client: ast.expr) -> bool:
    """Check for a client, or for what one made, such as a pipeline."""
    while isinstance(client, ast.Call) and isinstance(client.func, ast.Attribute):
        if names.package(names.qualified(source, client.func)) == "redis":
            return True
        client = client.func.value
    made = calls.origins(project, source, client)
    makers = [project.callee(*site) for site in made]
    owners = [(other, one.func.value) for other, one in made if isinstance(one.func, ast.Attribute)]
    makers += [name for owner in owners for name in calls.origin_names(project, *owner)]
    return any(names.package(one) == "redis" for one in makers)


def _of_sql(project: Codebase, source: SourceFile, function: ast.expr, args: list[ast.expr]) -> Action | None:
    """Tell rows that are read from rows that are written. A view or a trigger may tie any two tables."""
    done = {
        one.action
        for one in effects.on_storage(project, source, function, args)
        if one.place[0] == "database"
    }
    is_run = bool(args) and names.last_name(function).startswith(("execute", "fetch"))
    queries = effects.query_texts(project, source, args[0]) if is_run else []
    if (
        Action.ADD in done
        or names.last_name(function) == "callproc"
        or any(map(_RUNS_A_ROUTINE.match, queries))
    ):
        return Action.STORE
    is_of_rows = re.fullmatch(r"fetch(one|all|many|val|row)|scalar(_one\w*)?", names.last_name(function))
    return Action.FETCH if done or is_of_rows else None


def is_a_request(project: Codebase, source: SourceFile, function: ast.expr) -> bool:
    """Check for a function of an HTTP library, or a method of its client, and not of an answer."""
    if names.package(names.qualified(source, function)) in HTTP_CLIENTS:
        return True
    if not isinstance(function, ast.Attribute):
        return False
    made = calls.origin_names(project, source, function.value)
    if not any(made):
        return bool(re.search("session|client|http", names.last_name(function.value), re.IGNORECASE))
    return any(names.package(one) in HTTP_CLIENTS and names.member(one) not in _HTTP_READS for one in made)


def _has_a_body(project: Codebase, source: SourceFile, request: ast.expr | None) -> bool:
    made = [call for _, call in calls.origins(project, source, request)] if request else []
    return any(
        names.last_name(call.func) == "Request"
        and (len(call.args) > 1 or any(one.arg in ("data", "method") for one in call.keywords))
        for call in made
    )


def _is_a_store(project: Codebase, source: SourceFile, method: ast.Attribute) -> bool:
    made = [one for one in effects.makers(project, source, method.value) if not imports.is_standard(one)]
    is_a_resource = method.attr in ("retrieve", "modify") and bool(names.qualified(source, method))
    is_a_client = any(map(_CLIENT.search, made)) or _is_of_redis(project, source, method.value)
    return is_a_resource or is_a_client or bool(_OF_A_STORE_ONLY.fullmatch(method.attr))


def are_related(read: Place, written: Place) -> bool:
    """Check for one address, an item and its collection, or two parts of one item."""
    if not are_on_one_server(read, written):
        return False
    pairs = list(zip(read[2:], written[2:], strict=False))
    if read[0] == _KEY:
        return all(one == other or _is_unknown(one) or _is_unknown(other) for one, other in pairs)
    same = next((index for index, pair in enumerate(pairs) if not _may_be_equal(*pair)), len(pairs))
    is_of_one_item = any("<" in one and "<" in other for one, other in pairs[1:same])
    return read == written or is_of_one_item or 0 < same == len(pairs)


def are_on_one_server(read: Place, written: Place) -> bool:
    return read[:2] == written[:2]


def is_a_fixed_key(place: Place) -> bool:
    return place[:1] == (_KEY,) and "<" not in place[-1]


def is_a_counter(function: ast.AST) -> bool:
    """Check for a write whose answer tells its place in the order of writes."""
    return bool(_COUNTS.fullmatch(names.last_name(function)))


def _is_unknown(key: str) -> bool:
    return not re.sub("<.*?>", "", key)


def _may_be_equal(one: str, other: str) -> bool:
    return re.sub("<.*?>", "<>", one) == re.sub("<.*?>", "<>", other)
