"""Keeps a client within one event loop, where a second loop used what the first had opened.

Joining the loops comes last, since what ended with each then lives on. `fixes/cautions` looks for that.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.fixes.edits import call_sites, instances, known_pools, remaking
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, blocks, definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import Draft, dedented
from tlslab.fixes.source.source_file import Import, SourceFile, after_docstring

ORDER = 11
_WRONG_LOOP = re.compile(r"Event loop is closed|different (event )?loop|inside a task|no running event loop")
_STARTS_A_LOOP = ("asyncio.run", "asyncio.new_event_loop")
_LOOPS_AT_ONCE = 64
_DEEPEST = 5
_NO_REUSE = "Each request then opens a connection of its own"


def propose(run: FaultyRun) -> Candidates:
    shared = [one for one in run.findings(SharedConnection) if one.across == "loop"]
    errors = [run.result.error or "", *(one.text for one in run.findings(HandledError))]
    errors += [one.text for one in run.result.earlier_exceptions]
    if not shared and not any(map(_WRONG_LOOP.search, errors)):
        return
    best = Priority(Tier.LIKELY, 1)
    stacks = [*run.stacks, *(one.opened_stack for one in shared)]
    clients = [pair for pair in instances.sharing(run, shared) if not pair[0].is_entered]
    for made, kind in remaking.shown_by(run.project, clients, stacks) or clients[:2]:
        name = made.label
        yield from offer(f"set {name} inside the event loop", best, partial(_set_inside, run, made))
        if kind == "httpx.AsyncClient":
            write = partial(_keep_one_each, run, made, kind)
            yield from offer(f"keep one {name} for each event loop", best.after(2), write)
            write = partial(known_pools.keep_none, run, Located(made.source, made.call), kind)
            yield from offer(f"keep no connection of {name} open", best.lower(), write, note=_NO_REUSE)
    yield from offer("run everything in one event loop", best.lower().after(), partial(_one_loop, run))


def _set_inside(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """Have the main coroutine give the global its value, if that runs only once."""
    source, draft, project, target = made.source, drafts[made.source], run.project, made.target
    if not isinstance(target, ast.Name) or made.statement not in source.body or made.setup:
        return
    roots = [f for f in source.find(ast.AsyncFunctionDef) if call_sites.starts_a_loop(project, source, f)]
    if len(roots) != 1 or call_sites.is_repeated(project, source, roots[0].body[0]):
        return
    if not all(other is source and source.function(use) for other, use in project.references(source, target)):
        return
    value, body = dedented(source, made.call), after_docstring(roots[0].body)
    if any(source.within(close, roots[0]) for close in made.closes):
        draft.insert_before(body[0], f"global {target.id}\n{target.id} = {value}")
    else:
        blocks.wrap(draft, body, f"global {target.id}\nasync with {value} as {target.id}:")
    draft.replace(made.call, "None")


def _keep_one_each(run: FaultyRun, made: Instance, kind: str, drafts: Drafts) -> None:
    """Replace the variable by a function that makes a client for each loop. All have one cookie jar."""
    source, draft, target, statement = made.source, drafts[made.source], made.target, made.statement
    if not isinstance(target, ast.Name) or statement not in source.body[:-1] or made.closes:
        return
    if remaking.steps_to_repeat(run.project, made) or arguments.keywords(made.call, "cookies", None):
        return
    uses = [use for _, use in run.project.references(source, target)]
    if not all(isinstance(source.function(use), ast.AsyncFunctionDef) for use in uses):
        return
    getter, jar = draft.fresh(f"{instances.usual_names(kind)[0]}_for"), draft.fresh("cookies", "cookie_jar")
    cache = imports.refer(draft, "functools", "lru_cache", statement, bare=True)
    value = arguments.with_another(dedented(source, made.call), f"cookies={jar}")
    maker = definitions.function(source, getter, f"return {value}", "loop")
    draft.replace(
        statement, f"{jar} = {imports.refer(draft, 'http.cookiejar', 'CookieJar', statement, bare=True)}()"
    )
    definitions.define(
        draft, source.body[source.body.index(statement) + 1], f"@{cache}(maxsize={_LOOPS_AT_ONCE})\n{maker}"
    )
    for use in uses:
        draft.replace(use, f"{getter}({imports.refer(draft, 'asyncio', 'get_event_loop', use)}())")


def _one_loop(run: FaultyRun, drafts: Drafts) -> None:
    """Use one loop in the script, if nothing but the script's own thread starts one."""
    starts = [one for one in run.project.calls() if call_sites.kind(run.project, one) in _STARTS_A_LOOP]
    ran = [site for site in starts if run.has_run(*site)]
    source = run.entry
    if not (
        source and ran and all(site.source is source and _is_run_by_the_module(run, *site) for site in ran)
    ):
        return
    calls = defaultdict[str, list[ast.Call]](list)
    for call in source.find(ast.Call):
        if _is_run_by_the_module(run, source, call):  # also after the failure, where they are needed too
            calls[call_sites.kind_at(run.project, source, call)].append(call)
    runs_beside = any(one.attr == "run_forever" for one in source.find(ast.Attribute))
    if not runs_beside and not any(call.keywords for call in calls["asyncio.run"]):
        _use_one_loop(drafts[source], calls)


def _is_run_by_the_module(run: FaultyRun, source: SourceFile, node: ast.AST, depth: int = 0) -> bool:
    """Check that only plain calls lead to the node, so that no thread, process or framework runs it."""
    function = source.function(node)
    if depth > _DEEPEST or any(isinstance(outer, ast.Lambda) for outer in source.ancestors(node)):
        return False
    if function is None:
        return source is run.entry
    callers = call_sites.callers(run.project, source, function)
    is_plain = bool(callers) and not function.decorator_list and all(names.call_of(*one) for one in callers)
    return is_plain and all(_is_run_by_the_module(run, *one, depth + 1) for one in callers)


def _use_one_loop(draft: Draft, calls: Mapping[str, list[ast.Call]]) -> None:
    source, before = draft.source, _first_work(draft.source)
    loops = [instances.instance(source, call) for call in calls["asyncio.new_event_loop"]]
    mentions = [node for made in loops for node in (*made.uses, *made.targets)]
    name = draft.fresh("loop", "event_loop", besides=mentions)
    new, install = (imports.refer(draft, "asyncio", f"{verb}_event_loop", before) for verb in ("new", "set"))
    definitions.define(draft, before, f"{name} = {new}()\n{install}({name})")
    for call in calls["asyncio.run"]:
        draft.replace(call.func, f"{name}.run_until_complete")
        draft.superseded.append(call.func)
    for made in loops:
        installs = map(source.statement, calls["asyncio.set_event_loop"])
        instances.replace(draft, made, [one for one in installs if one in source.block(made.statement)], name)


def _first_work(source: SourceFile) -> ast.stmt:
    """Return the first statement after the imports. What it makes may already look for the loop."""
    leading = next((index for index, node in enumerate(source.body) if not isinstance(node, Import)), -1)
    for following, node in enumerate(source.body[:-1], 1):
        if isinstance(node, Import) and "asyncio" in map(names.package, imports.modules_of(node)):
            return source.body[max(leading, following)]
    return source.body[leading]
