"""Lists the limits, waits, timeouts and switches with which the user's source holds its own work back."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

from tlslab.fixes.edits import call_sites, known_pools, responses
from tlslab.fixes.source import amounts, arguments, names
from tlslab.fixes.source.amounts import Amount
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.lock_classes import MUTEXES
from tlslab.fixes.source.source_file import SourceFile


class Kind(StrEnum):
    LIMIT = "limit"
    WAIT = "wait"
    TIMEOUT = "timeout"
    SWITCH = "switch"


_WORDS = {
    Kind.TIMEOUT: "timeouts?|deadline|expiry",
    Kind.WAIT: "sleep|delay|backoff|pause|interval|cooldown|period|wait|throttle",
    Kind.LIMIT: "workers|n?threads|processes|concurren(t|cy)|parallel(ism)?|maxsize|pool_?size|connections"
    "|conns|(rate)?limit|quota|rate|[qr]p[sm]|per_(host|sec(ond)?|min(ute)?)|burst|in_?flight|slots|calls"
    "|max_(clients|tasks|jobs|requests|at_once)|total_tokens|semaphore",
}
_SWITCHES = {
    **responses.STREAMING,
    "pool_block": True,
    "block": True,
    "force_close": True,
    "keep_alive": False,
    "keepalive": False,
}
_OFTEN_DATA = re.compile(r"period|interval|(^|_)rate$|calls|deadline", re.IGNORECASE)
_TAKES_A_LIMIT = re.compile(r"(Semaphore|Limiter|Limit|Throttler?|Bucket|Pool|Executor|Queue)$")
_TAKES_A_TIMEOUT = re.compile(r"(Timeout|^timeout|^(set|setdefault|with_)timeout|^(fail|move_on)_after)$")
_HOLDS_SETTINGS = re.compile(r"(Limits|Connector|Config|Adapter|Retry|Transport|Executor)$")
_MUST_BE_AWAITED = ("asyncio.sleep", "trio.sleep", "anyio.sleep")


@dataclass(frozen=True)
class Control:
    """One limit, wait, timeout or switch."""

    kind: Kind
    name: str
    amount: Amount
    site: Located[ast.AST]
    """The call that is given it, or else the statement or dictionary that holds it."""
    text: str = ""
    """The source of its value."""
    use: Located[ast.AST] | None = None
    """The call that is given `site`'s object, where that only holds settings and has a name."""
    is_idle: bool = False
    """Nothing in the user's files reads that name."""

    @property
    def place(self) -> Located[ast.AST]:
        return self.use or self.site


def kind_of(name: str) -> Kind | None:
    """Return what the words of a keyword's or a setting's name say that it is."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()
    return next((kind for kind, some in _WORDS.items() if re.search(f"(^|_)({some})(_|$)", words)), None)


def normalised(kind: Kind, name: str, amount: Amount) -> Amount:
    """Give a 0 or a negative number that turns a limit or a timeout off as infinity, and no wait as 0."""
    if kind is Kind.WAIT:
        return replace(amount, numbers=frozenset(0 if one == math.inf else one for one in amount.numbers))
    if kind is Kind.SWITCH or "keepalive" in name.lower().replace("_", ""):
        return amount
    return replace(amount, numbers=frozenset(one if one > 0 else math.inf for one in amount.numbers))


@lru_cache(maxsize=4)
def of(project: Codebase) -> list[Control]:
    """Return all of them. Those of an object that only holds settings count once where each is used."""
    found = [one for site in project.calls() for one in _of_call(project, site)]
    found += [one for source in project.sources.values() for one in _of_entries(project, source)]
    found = [replace(one, amount=normalised(one.kind, one.name, one.amount)) for one in found]
    return [used for one in found if _has_an_effect(one) for used in _at_each_use(project, one)]


def sleeps(project: Codebase) -> list[Control]:
    return [one for one in of(project) if one.name == "sleep" and isinstance(one.site.node, ast.Call)]


def _has_an_effect(one: Control) -> bool:
    return one.amount.number != (0 if one.kind is Kind.WAIT else math.inf) or one.kind is Kind.SWITCH


def _of_call(project: Codebase, site: CallSite) -> Iterator[Control]:
    source, call = site
    kind, name = call_sites.kind(project, site), names.last_name(call.func)
    if kind.startswith("functools.") and name != "partial":  # the size of a cache
        return
    given = [*_positional(site, kind), *((one.arg, one.value, None) for one in call.keywords if one.arg)]
    for word, value, known in given:
        yield from _named(project, site, word, value, known)
    if name.endswith(MUTEXES) or (name.endswith("Semaphore") and not given):
        yield Control(Kind.LIMIT, name, Amount.exactly(1), site)
    if parameter := known_pools.default_made_binding(kind, call):
        yield Control(Kind.LIMIT, parameter.keyword, Amount.exactly(parameter.default or 1), site)
    if name == "stream" and isinstance(source.parent(call), ast.withitem):
        yield Control(Kind.SWITCH, "stream()", Amount(), site)
    if name == "setopt" and call.args and names.last_name(call.args[0]) == "FORBID_REUSE":
        yield Control(Kind.SWITCH, "FORBID_REUSE", Amount(), site)


def _positional(site: CallSite, kind: str) -> Iterator[tuple[str, ast.expr, Kind | None]]:
    """Yield the arguments whose meaning follows from what is called: a name, the value and its kind."""
    source, call = site
    name = names.member(kind) or names.last_name(call.func)
    is_lost = kind in _MUST_BE_AWAITED and isinstance(source.parent(call), ast.Expr)
    for part in (call.func, *call.args):  # a sleep may be handed to a thread
        is_sleep = "sleep" in (names.last_name(part), names.member(names.qualified(source, part)))
        if is_sleep and not is_lost:
            yield from (("sleep", value, Kind.WAIT) for value in arguments.following(call, part)[:1])
    if kind in known_pools.POOLS:
        for parameter in known_pools.POOLS[kind].parameters:
            value = parameter.given_in(call)
            if value and (value in call.args or not kind_of(parameter.keyword)):
                yield parameter.keyword, value, Kind.LIMIT
    elif _TAKES_A_LIMIT.search(name):
        sizes = [*call.args[:1], *(one.value for one in arguments.keywords(call, "value", "size"))]
        yield from ((name, value, Kind.LIMIT) for value in sizes if not amounts.text_of(value))
        yield from ((name, value, Kind.WAIT) for value in call.args[1:2] if name.endswith("Limiter"))
    elif _TAKES_A_TIMEOUT.search(name):
        times = [*call.args[:1], *(one.value for one in call.keywords if not kind_of(one.arg or ""))]
        yield from ((name, value, Kind.TIMEOUT) for value in times if not _is_passed_on(site, kind))
    elif name == "wait_for":
        yield from (("timeout", value, Kind.TIMEOUT) for value in call.args[1:2])
    elif len(call.args) == 2 and amounts.text_of(call.args[0]).lower() == "connection":
        yield "Connection", call.args[1], None


def _is_passed_on(site: CallSite, kind: str) -> bool:
    """Check for a client's timeout object, which counts where it is given to the client."""
    parent = site.source.parent(site.node)
    is_a_clients = names.package(kind) in ("httpx", "aiohttp", "urllib3")
    return isinstance(parent, ast.keyword) or (
        is_a_clients and isinstance(parent, ast.Assign | ast.AnnAssign)
    )


def _of_entries(project: Codebase, source: SourceFile) -> Iterator[Control]:
    """Yield what dictionaries hold, and what is assigned to an entry or to another object's attribute."""
    for table in source.find(ast.Dict):
        for key, value in zip(table.keys, table.values, strict=True):
            yield from _named(project, Located(source, table), amounts.text_of(key), value)
    for statement in source.find(ast.Assign):
        match statement.targets[0]:
            case ast.Subscript(slice=key):
                yield from _named(project, Located(source, statement), amounts.text_of(key), statement.value)
            case ast.Attribute(value=owner, attr=word) if names.last_name(owner) != "self":
                yield from _named(project, Located(source, statement), word, statement.value)


def _named(
    project: Codebase, site: Located[ast.AST], name: str, value: ast.expr, kind: Kind | None = None
) -> Iterator[Control]:
    """Yield the control that a value is under this name, if it is one."""
    source, kind = site.source, kind or kind_of(name)
    if name.lower() == "connection":
        if "close" in map(str.lower, amounts.of(project, source, value).unknown):
            yield Control(Kind.SWITCH, "Connection: close", Amount(), site)
    elif name in _SWITCHES:
        if _SWITCHES[name] in amounts.of(project, source, value).numbers:
            yield Control(Kind.SWITCH, f"{name}={_SWITCHES[name]}", Amount(), site)
    elif kind and not isinstance(getattr(value, "value", None), bool):
        amount = amounts.of(project, source, value)
        if amount.literals or not _OFTEN_DATA.search(name):
            yield Control(kind, name, amount, site, source.of(value))


def _at_each_use(project: Codebase, one: Control) -> list[Control]:
    """Repeat the control for each call that is given its holder, where that is named and only holds."""
    source, node = one.site
    name = names.last_name(node.func) if isinstance(node, ast.Call) else ""
    target = names.target_of(source, node)
    if not isinstance(target, ast.Name) or not (isinstance(node, ast.Dict) or _HOLDS_SETTINGS.search(name)):
        return [one]
    reads = project.references(source, target)
    takers = [Located(other, call) for other, read in reads if (call := _taker(other, read))]
    return [replace(one, use=taker) for taker in takers] or [replace(one, is_idle=not reads)]


def _taker(source: SourceFile, argument: ast.AST) -> ast.AST | None:
    parent = source.parent(argument)
    parent = source.parent(parent) if isinstance(parent, ast.keyword) else parent
    return parent if isinstance(parent, ast.Call) else None
