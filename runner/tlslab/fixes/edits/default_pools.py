"""Enlarges the thread pool that a scheduler makes for itself, which no call of the user's sets up."""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites, offloading
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.source_file import Import, after_docstring
from tlslab.results.model import Frame

_CLASSES = {
    "asyncio": "concurrent.ThreadPoolExecutor",
    "gevent": "gevent.ThreadPool",
    "eventlet": "eventlet",
    "trio": "anyio.CapacityLimiter",
}


def class_of_size(size: int) -> str:
    """Return the class of the default pool that has so many threads, or ""."""
    return next((_CLASSES[name] for name, own in offloading.DEFAULT_THREADS.items() if own == size), "")


def enlarge(run: FaultyRun, stack: Sequence[Frame], owner: str, size: int, drafts: Drafts) -> None:
    """Give `size` threads to the default pool of class `owner`, at which the stack waited."""
    packages = {names.package(owner), *map(package_of, stack)}
    if owner.endswith("ThreadPoolExecutor"):
        _asyncio(run, size, drafts)
    elif "CapacityLimiter" in owner:
        is_trio = any(run.project.callee(*site) == "trio.run" for site in run.project.calls())
        _limiter(run, "trio" if is_trio else "anyio", size, drafts)
    for source, call in run.project.calls():
        draft = drafts[source]
        if "eventlet" in packages and call_sites.kind_at(run.project, source, call) == "eventlet.execute":
            offloading.thread_call(draft, call, "eventlet", run.python, size)
            return
        if owner.endswith(".ThreadPool") and "get_hub().threadpool." in source.of(call.func):
            before = definitions.anchor(source, call)
            hub = imports.refer(draft, "gevent", "get_hub", before)
            definitions.define(draft, before, f"{hub}().threadpool.maxsize = {size}")
            return


def _asyncio(run: FaultyRun, size: int, drafts: Drafts) -> None:
    calls = run.project.calls()
    if any(names.last_name(call.func) == "set_default_executor" for _, call in calls):
        return
    to_thread = [site for site in calls if run.project.callee(*site) == "asyncio.to_thread"]
    first = _first_statement(run)
    if to_thread and first:
        draft = drafts[first.source]
        loop = imports.refer(draft, "asyncio", "get_running_loop", first.node)
        pool = imports.refer(draft, "concurrent.futures", "ThreadPoolExecutor", first.node, bare=True)
        draft.insert_before(first.node, f"{loop}().set_default_executor({pool}(max_workers={size}))")
        return
    for source, call in to_thread:
        how = offloading.thread_call(drafts[source], call, "asyncio", run.python, size)
        offloading.replace_to_thread(drafts[source], call, how)
    for source, call in calls:
        has_no_executor = call.args and source.of(call.args[0]) == "None"
        if has_no_executor and names.last_name(call.func) == "run_in_executor":
            pool = offloading.executor(drafts[source], definitions.anchor(source, call), size)
            drafts[source].replace(call.args[0], pool)


def _limiter(run: FaultyRun, library: str, size: int, drafts: Drafts) -> None:
    """Set the limiter in the first coroutine, or as the app starts, since it belongs to the running loop."""
    apps = [site for site in run.project.calls() if run.project.callee(*site) == "fastapi.FastAPI"]
    first = _first_statement(run) if run.uses(library) else None
    for source, node in [first] if first else apps[:1]:
        draft = drafts[source]
        module = imports.refer(draft, library, "to_thread", node)
        setting = f"{module}.current_default_thread_limiter().total_tokens = {size}"
        if isinstance(node, ast.stmt):
            draft.insert_before(node, setting)
        elif app := names.target_of(source, node):
            decorator = f"@{source.of(app)}.on_event({source.quoted('startup')})"
            hook = definitions.function(source, draft.fresh("add_threads"), setting)
            draft.insert_once_bound(node, f"\n\n{decorator}\nasync {hook}")


def _first_statement(run: FaultyRun) -> Located[ast.stmt] | None:
    """Return where the event loop first runs the user's code: in the main coroutine, or an app's lifespan."""
    for source, function in run.project.find(ast.AsyncFunctionDef):
        given_as = [source.parent(use) for use in names.uses(source, function)]
        is_lifespan = any(isinstance(one, ast.keyword) and one.arg == "lifespan" for one in given_as)
        if is_lifespan or call_sites.starts_a_loop(run.project, source, function):
            body = (node for node in after_docstring(function.body) if not isinstance(node, Import))
            return next((Located(source, node) for node in body), None)
    return None
