"""Enlarges the thread pool that a scheduler makes for itself, unless the user's code sets that up."""

import ast

from tlslab.analysis.findings.queueing import Queueing
from tlslab.fixes.edits import call_sites, known_pools, offloading
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Import, after_docstring

_FIXED_SIZES = {10: "gevent", 20: "eventlet", 40: "anyio"}
_OF_ASYNCIO = range(5, known_pools.MOST_DEFAULT_THREADS + 1)  # it depends on the cores
_MAXSIZE = "().threadpool.maxsize = {}"
_CLASSES = {
    "ThreadPoolExecutor": "asyncio",
    "CapacityLimiter": "anyio",
    "gevent.threadpool": "gevent",
    "eventlet": "eventlet",
}


def size_for(owner: str, held: int, wanted: int) -> int:
    """Return how many threads to ask for. asyncio's pool gets no fewer than it has on a large machine."""
    is_asyncios = _library(owner, held) == "asyncio"
    return max(wanted, known_pools.MOST_DEFAULT_THREADS) if is_asyncios else wanted


def enlarge(run: FaultyRun, owner: str, held: int, size: int, drafts: Drafts) -> None:
    """Give `size` threads to the default pool that had `held`. `owner` is its class, if that was seen."""
    calls = [site for site in run.project.calls() if run.has_run(*site)]
    library = _library(owner, held)
    if library == "asyncio" and not _mentions(run, "set_default_executor"):
        _asyncio(run, calls, size, drafts)
    elif library == "anyio" and not _mentions(run, "total_tokens"):
        _limiter(run, calls, size, drafts)
    elif library == "eventlet" and not _mentions(run, "set_num_threads"):
        for source, call in _of_kind(run, calls, "eventlet.execute")[:1]:
            _define(drafts[source], call, "eventlet.tpool", "set_num_threads", f"({size})")
    elif library == "gevent" and not _mentions(run, "maxsize", "threadpool_size"):
        hubs = [one for one in _of_kind(run, calls, "gevent.get_hub") if _takes(one, "threadpool")]
        for source, call in hubs[:1]:
            _define(drafts[source], call, "gevent", "get_hub", _MAXSIZE.format(size))


def enlarge_for_look_ups(run: FaultyRun, queue: Queueing, size: int, drafts: Drafts) -> None:
    """Give `size` threads to a pool that only the library's resolver need have used."""
    calls = [site for site in run.project.calls() if run.has_run(*site)]
    library = _library(queue.owner, queue.held)
    if library == "asyncio" and not _mentions(run, "set_default_executor"):
        if start := _start(run, calls):
            _replace_executor(drafts[start.source], start.node, size)
    elif library == "gevent" and not _mentions(run, "maxsize", "threadpool_size"):
        for at in run.project.positions(queue.stack)[:1]:
            if at.statement:
                _define(drafts[at.source], at.statement, "gevent", "get_hub", _MAXSIZE.format(size))


def _library(owner: str, held: int) -> str:
    """Return whose default pool can be of this class and size, or ""."""
    by_class = next((library for part, library in _CLASSES.items() if part in owner), "")
    if by_class == "asyncio" or not (owner or held in _FIXED_SIZES):
        return "asyncio" if by_class or held in _OF_ASYNCIO else ""
    by_size = _FIXED_SIZES.get(held, "")
    return by_size if not owner or by_class == by_size else ""


def _mentions(run: FaultyRun, *members: str) -> bool:
    named = (node for _, node in run.project.find(ast.expr) if isinstance(node, ast.Name | ast.Attribute))
    return any(names.last_name(node) in members for node in named)


def _of_kind(run: FaultyRun, calls: list[CallSite], kind: str) -> list[CallSite]:
    return [site for site in calls if call_sites.kind(run.project, site) == kind]


def _takes(site: CallSite, attribute: str) -> bool:
    return getattr(site.source.parent(site.node), "attr", "") == attribute


def _define(draft: Draft, user: ast.AST, module: str, member: str, rest: str) -> None:
    before = definitions.anchor(draft.source, user)
    definitions.define(draft, before, imports.refer(draft, module, member, before) + rest)


def _asyncio(run: FaultyRun, calls: list[CallSite], size: int, drafts: Drafts) -> None:
    """Replace the loop's executor as it starts. Failing that, give the calls one, with their context."""
    to_thread = _of_kind(run, calls, "asyncio.to_thread")
    in_executor = [site for site in calls if is_in_the_default_executor(site.node)]

    def shared_executor(site: CallSite) -> str:
        return offloading.executor(drafts[site.source], definitions.anchor(*site), size)

    if to_thread and (start := _start(run, calls)):
        _replace_executor(drafts[start.source], start.node, size)
        return
    for site in in_executor:
        drafts[site.source].replace(site.node.args[0], shared_executor(site))
    for site in to_thread:
        if isinstance(site.source.parent(site.node), ast.Await):  # elsewhere it may have to be a coroutine
            _run_in(drafts[site.source], site.node, shared_executor(site))


def _replace_executor(draft: Draft, start: ast.AST, size: int) -> None:
    loop = imports.refer(draft, "asyncio", "get_running_loop", start)
    _run_at(draft, start, f"{loop}().set_default_executor({offloading.new_executor(draft, start, size)})")


def is_in_the_default_executor(call: ast.Call) -> bool:
    match call:
        case ast.Call(func=ast.Attribute(attr="run_in_executor"), args=[ast.Constant(value=None), *_]):
            return True
    return False


def _run_in(draft: Draft, to_thread: ast.Call, executor: str) -> None:
    """Write out what `to_thread` does, for another executor."""
    before = definitions.anchor(draft.source, to_thread)
    loop = imports.refer(draft, "asyncio", "get_running_loop", before)
    binder = imports.refer(draft, "functools", "partial", before, bare=True)
    context = imports.refer(draft, "contextvars", "copy_context", before, bare=True)
    given = ", ".join(arguments.texts_of(draft.source, to_thread))
    draft.replace(to_thread, f"{loop}().run_in_executor({executor}, {binder}({context}().run, {given}))")
    draft.superseded.append(to_thread.func)


def _limiter(run: FaultyRun, calls: list[CallSite], size: int, drafts: Drafts) -> None:
    """Set the limiter as the loop starts, since each loop has its own."""
    library = "trio" if _of_kind(run, calls, "trio.run") else "anyio"
    is_too_old = library == "anyio" and () < run.version("anyio") < (3,)
    if not is_too_old and (start := _start(run, calls)):
        draft = drafts[start.source]
        module = imports.refer(draft, library, "to_thread", start.node)
        _run_at(draft, start.node, f"{module}.current_default_thread_limiter().total_tokens = {size}")


def _start(run: FaultyRun, calls: list[CallSite]) -> Located[ast.AST] | None:
    """Return where the loop first runs the user's code: the main coroutine, a lifespan, or a FastAPI app."""
    for source, function in run.project.find(ast.AsyncFunctionDef):
        given_as = [source.parent(use) for use in names.uses(source, function)]
        is_lifespan = any(isinstance(one, ast.keyword) and one.arg == "lifespan" for one in given_as)
        if is_lifespan or call_sites.starts_a_loop(run.project, source, function):
            body = (node for node in after_docstring(function.body) if not isinstance(node, Import))
            if (first := next(body, None)) and run.has_run(source, first):
                return Located(source, first)
    apps = _of_kind(run, calls, "fastapi.FastAPI")
    return next((app for app in apps if not arguments.keyword(app.node, "lifespan")), None)


def _run_at(draft: Draft, start: ast.AST, code: str) -> None:
    source = draft.source
    if isinstance(start, ast.stmt):
        draft.insert_before(start, code)
    elif isinstance(start, ast.Call) and (app := names.target_of(source, start)):
        decorator = f"@{source.of(app)}.on_event({source.quoted('startup')})"
        hook = definitions.function(source, draft.fresh("add_threads"), code)
        draft.insert_once_bound(start, f"\n\n{decorator}\nasync {hook}")
