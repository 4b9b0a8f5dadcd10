"""Makes a session, a client or an SSL context once, where the code makes one for each request."""

import ast
from functools import partial

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.findings.connections import Connections
from tlslab.fixes.edits import call_sites, instances, known_pools, make_once
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.results.model import Frame

ORDER = 8
_CLASSES = {"requests": "Session", "httpx": "Client"}
_OF_THE_CLIENT = ("verify", "cert", "proxy", "proxies", "trust_env")  # an httpx client's get() refuses these
_COOKIES = "The requests now share any cookies too"


def propose(run: FaultyRun) -> Candidates:
    stacks = [one.stack for one in run.findings(Connections)] + [one.stack for one in run.findings(CaLoads)]
    yield from _for_plain_requests(run, stacks)
    yield from _for_objects(run, stacks)


def _for_plain_requests(run: FaultyRun, stacks: list[list[Frame]]) -> Candidates:
    ran = {position.statement for stack in stacks for position in run.project.positions(stack)}
    files = {frame.file.replace("_", "") for stack in stacks for frame in stack}
    for library, maker in _CLASSES.items():
        plain = _plain_requests(run.project, library)
        if f"{library}/api.py" in files or any(one.source.statement(one.node) in ran for one in plain):
            write = partial(_use_one, run, library, plain)
            yield from offer(f"reuse one {library}.{maker}", Priority(Tier.LIKELY, 5), write, _COOKIES)


def _for_objects(run: FaultyRun, stacks: list[list[Frame]]) -> Candidates:
    project, priority = run.project, Priority(Tier.LIKELY, 6)
    used = [site for stack in stacks for site in call_sites.objects(project, stack)]
    given = [one for source, call in used for k in call.keywords for one in project.origins(source, k.value)]
    for site in dict.fromkeys([*used, *given]):
        kind = call_sites.kind(project, site)
        if not _can_be_shared(run, kind) or not call_sites.is_repeated(project, *site):
            continue
        write = partial(make_once.share, run, site, kind)
        if kind in instances.CONTEXTS:
            yield from offer(f"reuse the SSL context of {site}", priority.lower().after(-3), write)
        else:
            yield from offer(f"reuse the {kind} of {site}", priority, write, _COOKIES)
        priority = priority.after(2)


def _can_be_shared(run: FaultyRun, kind: str) -> bool:
    return kind in instances.CONTEXTS or kind in instances._CLIENTS


def _plain_requests(project: Codebase, library: str) -> list[Located[ast.expr]]:
    """Return the mentions of `requests.get` and its like that may run more than once, called or passed on."""
    functions = [f"{library}.{verb}" for verb in instances.VERBS]
    mentions = (site for site in project.reads() if names.qualified(*site) in functions)
    return [one for one in mentions if not call_sites.call_of(*one) or call_sites.is_repeated(project, *one)]


def _use_one(run: FaultyRun, library: str, plain: list[Located[ast.expr]], drafts: Drafts) -> None:
    kind = f"{library}.{_CLASSES[library]}"
    for source, node in plain:
        draft, call = drafts[source], call_sites.call_of(source, node)
        moved = arguments.keywords(call, *_OF_THE_CLIENT) if call and library == "httpx" else []
        instances.check_constant(source, moved)
        before = definitions.anchor(source, node, moved)
        maker = imports.refer(draft, library, _CLASSES[library], before)
        value = f"{maker}({', '.join(map(source.of, moved))})"
        if value not in draft.defined:
            name = draft.defined[value] = draft.fresh(*instances.usual_names(kind))
            sized = known_pools.with_pool_size(draft, kind, value, name, run.connections_to_keep, before)
            definitions.define(draft, before, f"{name} = {sized}")
        draft.replace(node, f"{draft.defined[value]}.{names.member(names.qualified(source, node))}")
        draft.superseded.append(node)
        if call:
            arguments.remove(draft, call, moved)
