"""Finds the calls that ran and that set a pool's limit, or left it at its default, and writes a new one."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tlslab.analysis.made import Making
from tlslab.fixes.edits import call_sites, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.known_pools import Option, Parameter
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import amounts, arguments, names
from tlslab.fixes.source.amounts import Amount
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Function, Unsuitable

_SESSION = Parameter("pool_maxsize", None, known_pools.SESSION_KEEPS, bounds=False, keeps=True)
_TAKES_TURNS = re.compile(r"(Semaphore|Limiter)$")


@dataclass(frozen=True)
class LimitSite:
    """A place where a limit is set, or could be."""

    site: CallSite
    kind: str
    parameter: Parameter
    write: Callable[[int, int | None, Drafts], None]
    """Takes the new size, and the one that the run showed."""
    written: Amount | None = None
    """What the user gave. None if it is the library's default."""
    making: Making | None = None

    @property
    def sizes(self) -> frozenset[float]:
        """What the source says that it may be now."""
        return self.written.numbers if self.written else frozenset(filter(None, [self.parameter.default]))


def find(run: FaultyRun) -> list[LimitSite]:
    project, makings = run.project, call_sites.makings(run)
    found: list[LimitSite] = []
    for site in project.calls():
        making, kind = makings.get(site), call_sites.kind(project, site)
        kind = call_sites.kind_made(project, site, making) if making and making.classes else kind
        is_known = kind in known_pools.POOLS or kind in known_pools.OPTIONS or kind in known_pools.SESSIONS
        if is_known and run.has_run(*site):
            found += _of_call(run, site, kind, making)
    return _one_for_tornado(found)


def _of_call(run: FaultyRun, site: CallSite, kind: str, making: Making | None) -> Iterator[LimitSite]:
    project, (source, call) = run.project, site
    constructor = _own_constructor(project, site)
    for parameter in known_pools.POOLS[kind].parameters if kind in known_pools.POOLS else ():
        if given := (parameter._replace(position=None) if constructor else parameter).given_in(call):
            amount = amounts.of(project, source, given)
            yield LimitSite(
                site, kind, parameter, partial(_rewrite, run, Located(source, given)), amount, making
            )
        elif _can_take(project, site, parameter.keyword):
            yield LimitSite(site, kind, parameter, partial(_add, site, parameter), None, making)
    if (option := known_pools.OPTIONS.get(kind)) and _can_take_holder(run, site, option, making):
        for parameter in option.defaults.parameters:
            yield LimitSite(
                site, kind, parameter, partial(_add_holder, site, option, parameter), None, making
            )
    if kind in known_pools.SESSIONS and _has_default_adapter(project, site):
        yield LimitSite(site, kind, _SESSION, partial(_mount, site), None, making)


def _one_for_tornado(found: list[LimitSite]) -> list[LimitSite]:
    """Keep what decides Tornado's limit: a number that is written, `configure`, or the call that came first.

    Its client is made once for each loop, and a keyword there would override what `configure` was given.
    """
    calls = [one for one in found if one.kind.startswith("tornado.")]
    written = [one for one in calls if one.written]
    configured = [one for one in calls if one.kind == "tornado.configure"]
    deciding = written or configured or [one for one in calls if one.making] or calls
    return [one for one in found if one not in calls or one in deciding]


def _own_constructor(project: Codebase, site: CallSite) -> Function | None:
    members = (member for _, own in project.classes(*site) for member in own.body)
    return next((one for one in members if isinstance(one, Function) and one.name == "__init__"), None)


def _can_take(project: Codebase, site: CallSite, keyword: str) -> bool:
    """Check that the call surely lacks this argument, and would pass it on to the library."""
    call = site.node
    if arguments.keyword(call, keyword) or not arguments.are_written_out(call):
        return False
    constructor = _own_constructor(project, site)
    sets_it = any(keyword in source.of(own) for source, own in project.classes(*site))
    return not sets_it and (constructor is None or constructor.args.kwarg is not None)


def _can_take_holder(run: FaultyRun, site: CallSite, option: Option, making: Making | None) -> bool:
    """Check that the client has the library's own limits, and that its release has the class for others."""
    if not option.is_available(run) or arguments.keywords(site.node, "transport"):
        return False
    manager = making.of("urllib3.PoolManager") if making else None  # a boto session may have a default Config
    default = str(option.defaults.parameters[0].default)
    is_set_elsewhere = manager and manager.arguments.get("maxsize", default) != default
    return _can_take(run.project, site, option.keyword) and not is_set_elsewhere


def _has_default_adapter(project: Codebase, site: CallSite) -> bool:
    """Check for a plain session, whose adapter has no retries or TLS settings that a new one would lose."""
    return not (_own_constructor(project, site) or known_pools.mounted_on(project, site))


def _add(site: CallSite, parameter: Parameter, size: int, _: int | None, drafts: Drafts) -> None:
    arguments.append(drafts[site.source], site.node, f"{parameter.keyword}={size}")


def _add_holder(
    site: CallSite, option: Option, raised: Parameter, size: int, _: int | None, drafts: Drafts
) -> None:
    """Give a client the object for its limits. Its other defaults are spelled out, since httpx's has none."""
    source, call = site
    settings = [
        f"{one.keyword}={max(size, one.default or 0) if one == raised or one.bounds else one.default}"
        for one in option.defaults.parameters
    ]
    settings += map(source.of, arguments.keywords(call, "loop"))
    text = known_pools.option_text(drafts[source], option, ", ".join(settings), call)
    arguments.append(drafts[source], call, text)


def _mount(site: CallSite, size: int, _: int | None, drafts: Drafts) -> None:
    source, call = site
    if target := names.target_of(source, call):
        mount = known_pools.mount_text(drafts[source], source.of(target), f"pool_maxsize={size}", call)
        drafts[source].insert_once_bound(call, mount)


def _rewrite(run: FaultyRun, given: Located[ast.expr], size: int, seen: int | None, drafts: Drafts) -> None:
    """Change the number in the one place where the user wrote it."""
    amount = amounts.of(run.project, *given)
    if variable := next(filter(run.has_variable, sorted(amount.keys)), None):
        raise Unsuitable(f"the size at {given} comes from the variable {variable}, so change it there")
    wanted = amount.numbers if seen is None else amount.numbers & {seen}
    literals = [one for one in amount.literals if float(str(one.node.value)) in wanted]
    if len(literals) != 1:
        raise Unsuitable(
            f"the size at {given} is not one number in your Python files, so change it where it is set"
        )
    (literal,) = literals
    if semaphore := _semaphore_of(run.project, literal):
        raise Unsuitable(f"the number at {literal} also sizes your semaphore at {semaphore}")
    source, node = literal
    drafts[source].replace(node, re.sub(r"\d[\d_]*", str(size), source.of(node), count=1))


def _semaphore_of(project: Codebase, literal: Located[ast.Constant]) -> CallSite | None:
    for site in project.calls():
        source, call = site
        if _TAKES_TURNS.search(names.last_name(call.func)):
            given = arguments.values(call)
            if any(literal in amounts.of(project, source, value).literals for value in given):
                return site
    return None
