"""Has the sessions of requests share one pool of connections, and nothing else.

Each caller keeps its own session and adapter, and so its cookies, headers, auth and retries.
"""

import ast
from collections.abc import Sequence
from functools import partial

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.findings.connections import Connections
from tlslab.fixes.edits import fixed_values, instances, known_pools, repeated_calls
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.edits.pooled_adapter import Helpers
from tlslab.fixes.edits.repeated_calls import Repeat
from tlslab.fixes.source import arguments, definitions, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Unsuitable

_SESSION, _ADAPTER = "requests.Session", "requests.HTTPAdapter"
_PLAIN = frozenset(f"requests.{verb}" for verb in instances.VERBS)
_KEYS_POOLS_BY_TLS = (2, 32)  # before that, a connection serves any `verify` and any `cert`
_TLS_OR_ROUTE = ("verify", "cert", "ssl", "prox")


def is_for(repeat: Repeat) -> bool:
    return repeat.making.of(_ADAPTER) is not None


def passed_on(run: FaultyRun) -> list[Located[ast.expr]]:
    """Return each `requests.get` that is handed to a pool's `map` or the like, if such calls are at fault."""
    findings = [*run.findings(Connections), *run.findings(CaLoads)]
    if not any(frame.file == "requests/api.py" for finding in findings for frame in finding.stack):
        return []
    return [
        Located(source, call.args[0])
        for source, call in run.project.calls()
        if call.args and names.qualified(source, call.args[0]) == "requests.get"
        if names.last_name(call.func) in ("map", "imap", "imap_unordered", "submit", "spawn")
        if run.has_run(source, call)
    ]


def share(run: FaultyRun, found: Sequence[Repeat], drafts: Drafts) -> None:
    passed = passed_on(run)
    if not found and not passed:
        return
    repeated_calls.check_connections_are_anonymous(run)
    kept = repeated_calls.suitable(found, partial(_check, run))
    if passed:
        _check_not_replaced(run.project, "get")
    _check_tls_is_uniform(run, kept, passed)
    _check_pools_are_left_alone(run.project)
    edited = list({one.site: one for repeat in kept for one in _mounted_on(run, repeat) or [repeat]}.values())
    places = [*(one.site for one in edited), *passed]
    for source in dict.fromkeys(place.source for place in places):
        first = min((node for home, node in places if home is source), key=source.start)
        helpers = Helpers(run, drafts[source], definitions.anchor(source, first), _size(run, edited))
        for repeat in (one for one in edited if one.source is source):
            _edit(helpers, drafts[source], repeat)
        for node in (node for home, node in passed if home is source):
            drafts[source].replace(node, helpers.get())
            drafts[source].superseded.append(node)


def _check(run: FaultyRun, repeat: Repeat) -> None:
    making = repeat.making
    repeat.refuse_without_plain_import()
    if not _has_plain_adapters(run, repeat):
        raise Unsuitable(f"{repeat.site} has an adapter of its own kind")
    if repeat.kind == _ADAPTER:
        repeat.refuse_with(["pool_block"])
    elif repeat.kind in _PLAIN and making.callee.startswith("requests.api."):
        _check_plain(run.project, repeat)
    elif not _is_a_session(repeat):
        parameter = _session_parameter(repeat)
        if not parameter or repeated_calls.has_own_constructor(run, repeat):
            raise Unsuitable(f"{making.callee} at {repeat.site} takes no session")
        options = (one for one in making.parameters if any(word in one for word in _TLS_OR_ROUTE))
        repeat.refuse_with([parameter, *options])


def _has_plain_adapters(run: FaultyRun, repeat: Repeat) -> bool:
    """Check that the call made one plain adapter, or only the two that every session begins with."""
    making, sessions = repeat.making, repeat.making.of(_SESSION)
    adapters = [one for one in making.built if one.base == _ADAPTER]
    if [one.classes[0] for one in adapters] != ["requests.adapters.HTTPAdapter"]:
        return False
    if sessions is None:
        return True
    is_given_one = any("Adapter" in shown for shown in making.arguments.values())
    is_default = (
        not (adapters[0].arguments or adapters[0].varying) and adapters[0].count <= 2 * sessions.count
    )
    return (
        is_default
        and not is_given_one
        and not (repeated_calls.has_own_constructor(run, repeat) and _may_mount(run))
    )


def _may_mount(run: FaultyRun) -> bool:
    """Check for a sign that a subclass's `__init__` mounts an adapter, itself or through a library."""
    mentions = any(node.attr in ("mount", "adapters") for _, node in run.project.find(ast.Attribute))
    stacks = (
        stack for one in run.clients if one.of(_ADAPTER) and not one.of(_SESSION) for stack in one.stacks
    )
    return mentions or any(frame.function == "__init__" for stack in stacks for frame in stack)


def _is_a_session(repeat: Repeat) -> bool:
    making = repeat.making
    return "requests.sessions.Session" in making.classes or making.callee == "requests.sessions.session"


def _session_parameter(repeat: Repeat) -> str | None:
    """Return the parameter through which an SDK takes the plain session that it would otherwise make."""
    session = repeat.making.of(_SESSION)
    if not (session and repeat.making.classes) or list(session.classes[:1]) != ["requests.sessions.Session"]:
        return None
    return next((one for one in (*session.taken_by, "session") if one in repeat.making.parameters), None)


def _check_plain(project: Codebase, repeat: Repeat) -> None:
    verb = names.member(repeat.kind)
    if names.qualified(repeat.source, repeat.call.func) not in (repeat.kind, f"requests.api.{verb}"):
        raise Unsuitable(f"{repeat.site} may call another function than {repeat.kind}")
    if verb == "get" and arguments.has_starred(repeat.call):
        raise Unsuitable(f"the arguments at {repeat.site} are not written out")
    _check_not_replaced(project, verb)


def _check_not_replaced(project: Codebase, verb: str) -> None:
    """Refuse if a file puts something else in the place of the function, as a test's mock does."""
    for source, call in project.calls():
        words = [str(one.value) if isinstance(one, ast.Constant) else source.of(one) for one in call.args[:2]]
        is_patch = names.last_name(call.func) in ("patch", "object", "setattr")
        targets = [f".{name}" for name in (*words[:1], ".".join(words))]
        if is_patch and any(one.endswith((f".requests.{verb}", ".requests")) for one in targets):
            raise Unsuitable(f"{source.place(call)} replaces requests.{verb}, and would no longer be heeded")
    for source, node in project.find(ast.Attribute):
        if not isinstance(node.ctx, ast.Load) and names.qualified(source, node) == f"requests.{verb}":
            raise Unsuitable(f"{source.place(node)} replaces requests.{verb}, and would no longer be heeded")


def _check_tls_is_uniform(run: FaultyRun, kept: Sequence[Repeat], passed: Sequence[object]) -> None:
    """Refuse where one caller might get a connection that was opened with another's `verify` or `cert`."""
    project = run.project
    if run.version("requests") >= _KEYS_POOLS_BY_TLS:
        return
    given = [one.given("verify", "cert") for one in kept]
    texts = {tuple(map(one.source.of, keywords)) for one, keywords in zip(kept, given, strict=True)}
    is_written_out = not passed and all(
        one.kind in _PLAIN and not arguments.keywords(one.call, None) for one in kept
    )
    mention: Located[ast.AST] | None
    if is_written_out and len(texts) == 1:
        mentions = [
            Located(one.source, k) for one, keywords in zip(kept, given, strict=True) for k in keywords
        ]
        mention = next((one for one in mentions if not fixed_values.is_fixed(project, *one)), None)
    else:
        mention = _first_tls_option(project)
    if mention:
        raise Unsuitable(
            f"before 2.32, requests would use connections of {mention} for another `verify` or `cert`"
        )


def _first_tls_option(project: Codebase) -> Located[ast.AST] | None:
    options = ("verify", "cert")
    keywords = [one for one in project.find(ast.keyword) if one.node.arg in options]
    attributes = [one for one in project.find(ast.Attribute) if one.node.attr in options]
    stores = [one for one in attributes if not isinstance(one.node.ctx, ast.Load)]
    keys = [one for one in project.find(ast.Constant) if one.node.value in options]
    found: list[Located[ast.AST]] = [*keywords, *stores, *keys]
    return next(iter(found), None)


def _check_pools_are_left_alone(project: Codebase) -> None:
    """Refuse if code sets up an adapter's pool from outside, which would be lost or would reach everyone."""
    for source, node in project.find(ast.Attribute):
        is_in_a_subclass = any(
            isinstance(outer, ast.ClassDef) and outer.bases for outer in source.ancestors(node)
        )
        owner = source.of(node.value)
        is_its_own = (
            is_in_a_subclass and owner.startswith(("self", "super(", "HTTPAdapter")) and "." not in owner
        )
        if node.attr in ("poolmanager", "init_poolmanager") and not is_its_own:
            raise Unsuitable(f"{source.place(node)} works on an adapter's own pool")


def _mounted_on(run: FaultyRun, session: Repeat) -> list[Repeat]:
    """Return the plain adapters that the code mounts on the session, which then needs no other."""
    project, source = run.project, session.source
    methods = (source.parent(use) for use in instances.instance(*session.site).uses)
    mounts = (names.call_of(source, one) for one in methods if one and names.last_name(one) == "mount")
    values = [value for call in mounts if call for value in call.args[1:]]
    origins = [origin for value in values for origin in project.origins(source, value)]
    adapters = [one for one in repeated_calls.find(run, least=1) if one.site in origins] if origins else []
    return repeated_calls.suitable([one for one in adapters if one.kind == _ADAPTER], partial(_check, run))


def _size(run: FaultyRun, kept: Sequence[Repeat]) -> int:
    """Return how many connections to keep. More may be open at once, so the pool makes nobody wait."""
    asked = [one.making.arguments.get("pool_maxsize", "") for one in kept if one.kind == _ADAPTER]
    return max(
        known_pools.SESSION_KEEPS, run.connections_to_keep, *(int(one) for one in asked if one.isdigit())
    )


def _edit(helpers: Helpers, draft: Draft, repeat: Repeat) -> None:
    source, call = repeat.site
    if repeat.kind == _ADAPTER:
        draft.replace(call.func, helpers.adapter())
    elif _is_a_session(repeat):
        draft.insert(source.start(call), f"{helpers.mounting()}(")
        draft.insert(source.end(call), ")")
    elif parameter := _session_parameter(repeat):
        arguments.append(draft, call, f"{parameter}={helpers.new_session()}")
    else:
        draft.replace(call.func, f"{helpers.new_session()}.{names.member(repeat.kind)}")
        draft.superseded.append(call.func)
        if repeat.kind == "requests.get" and call.args[1:]:  # a session's get() takes it by name only
            draft.insert(arguments.spans(source, call)[1][0], "params=")
