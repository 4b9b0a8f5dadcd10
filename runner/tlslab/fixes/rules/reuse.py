"""Makes a session, a client or an SSL context once, where the code makes one for each request."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import call_sites, instances, known_pools, make_once
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located

ORDER = 8
_CLASSES = {"requests": "Session", "httpx": "Client"}
_OF_THE_CLIENT = ("verify", "cert", "proxy", "proxies", "trust_env")  # an httpx client's get() refuses these
_HINT = "The requests now share any cookies too"


def propose(run: FaultyRun) -> Iterator[Candidate]:
    project = run.project
    stacks = [found.stack for kind in ("connections", "ca-loads") for found in run.findings(kind)]
    lines = {position.statement for stack in stacks for position in project.positions(stack)}
    files = {frame.file.replace("_", "") for stack in stacks for frame in stack}
    for library, maker in _CLASSES.items():
        plain = plain_requests(project, library)
        if f"{library}/api.py" in files or any(source.statement(node) in lines for source, node in plain):
            yield from offer(
                f"reuse one {library}.{maker}", 0.86, partial(_use_one, run, library, plain), _HINT
            )

    used = [site for stack in stacks for site in call_sites.objects(project, stack)]
    given = [
        origin for source, call in used for k in call.keywords for origin in project.origins(source, k.value)
    ]
    promise = 0.85
    for site in dict.fromkeys([*used, *given]):
        kind = call_sites.kind(project, site)
        is_context = bool(instances.CONTEXT.search(kind))
        alone = run.result.server.peak_in_flight <= 1 and instances.ONE_AT_A_TIME.search(kind)
        if (is_context or alone or instances.CLIENT.search(kind)) and call_sites.is_repeated(project, *site):
            name = f"reuse the {'SSL context' if is_context else kind} of {site}"
            write = partial(make_once.share, run, site, kind)
            yield from offer(name, promise - 0.1 * is_context, write, "" if is_context else _HINT)
            promise -= 0.02


def plain_requests(project: Codebase, library: str) -> list[Located[ast.expr]]:
    """The mentions of `requests.get` and its like that may run more than once, called or handed on."""
    return [
        Located(source, node)
        for source in project.sources.values()
        for node in source.find(ast.expr)
        if isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and names.qualified(source, node) in [f"{library}.{verb}" for verb in instances.VERBS]
        and (not call_sites.call_of(source, node) or call_sites.is_repeated(project, source, node))
    ]


def _use_one(run: FaultyRun, library: str, plain: list[Located[ast.expr]], drafts: Drafts) -> None:
    kind = f"{library}.{_CLASSES[library]}"
    for source, node in plain:
        draft, call = drafts[source], call_sites.call_of(source, node)
        moved = [k for k in call.keywords if k.arg in _OF_THE_CLIENT] if call and library == "httpx" else []
        instances.check_constant(source, moved)
        before = definitions.anchor(source, node, moved)
        value = (
            f"{imports.refer(draft, library, _CLASSES[library], before)}({', '.join(map(source.of, moved))})"
        )
        if value not in draft.defined:
            name = draft.defined[value] = draft.fresh(*instances.usual_names(kind))
            sized = known_pools.with_pool_size(draft, kind, value, name, run.connections_to_keep, before)
            definitions.define(draft, before, f"{name} = {sized}")
        draft.replace(node, f"{draft.defined[value]}.{names.qualified(source, node).rpartition('.')[2]}")
        if call:
            arguments.remove(draft, call, moved)
    for source, draft in drafts.items():
        imports.remove_if_unused(draft, [node for other, node in plain if other is source])
