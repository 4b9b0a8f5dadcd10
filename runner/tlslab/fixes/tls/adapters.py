"""Gives requests a setting through an adapter that is mounted on one origin."""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.draft import Draft, dedented, indented
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.fixes.tls import contexts
from tlslab.fixes.tls.contexts import SettingWriter
from tlslab.fixes.tls.origins import UrlOrigin
from tlslab.fixes.tls.request_sites import RequestSite

_ADAPTER = "requests.HTTPAdapter"
# In these releases verify=True relies on a context of requests' own, and names no bundle.
_PRELOADING = ((2, 32), (2, 32, 5))


def give(writer: SettingWriter, use: RequestSite, origins: Sequence[UrlOrigin]) -> None:
    """With no origins, the adapter is mounted for all of HTTPS."""
    if use.client is None:
        _through_a_session(writer, use, origins)
    elif writer.is_new(use.client.node):
        _mount(writer, use.client, origins)


def mounts_of(project: Codebase, session: Located[ast.Call]) -> list[Located[ast.Call]]:
    """The calls that mount an adapter on the session, but for those that are for plain HTTP."""
    source, call = session
    classes = [one for one in project.binders(source, call.func) if isinstance(one.node, ast.ClassDef)]
    return [
        site
        for site in project.calls()
        if isinstance(method := site.node.func, ast.Attribute)
        and method.attr == "mount"
        and len(site.node.args) == 2
        and not site.source.of(site.node.args[0]).strip("'\"").startswith("http:")
        and (
            session in project.origins(site.source, method.value)
            or any(one.source is site.source and site.source.within(site.node, one.node) for one in classes)
        )
    ]


def _mount(writer: SettingWriter, session: Located[ast.Call], origins: Sequence[UrlOrigin]) -> None:
    project, (source, call) = writer.project, session
    mounts = mounts_of(project, session)
    general = [
        one for one in mounts if one.source.of(one.node.args[0]).strip("'\"") in ("https://", "https:")
    ]
    if own := [context for mount in mounts for context in _contexts_of(project, mount)]:
        for context in own:
            writer.adjust(context)
        if general or not any(origin.host and origin.key not in source.text for origin in origins):
            return
    if mounts:
        _mount_after(writer, session, (general or mounts)[-1], origins, is_adjusted=bool(own))
        return
    draft, target = writer.drafts[source], names.target_of(source, call)
    if target is None:
        maker = _session_maker(writer, draft, call, origins, source.of(call.func))
        if call.args or call.keywords:
            raise Unsuitable(f"the session at {session} has no name to mount an adapter on")
        draft.replace(call.func, maker)
    else:
        adapter = f"{_adapter(writer, draft, call)}()"
        draft.insert_once_bound(call, _mount_lines(writer, draft, source.of(target), origins, adapter, call))


def _adapters_of(project: Codebase, mount: Located[ast.Call]) -> list[Located[ast.Call]]:
    return project.origins(mount.source, mount.node.args[1])


def _contexts_of(project: Codebase, mount: Located[ast.Call]) -> list[Located[ast.Call]]:
    """The contexts that a mounted adapter of the user's is given, makes or refers to."""
    found = []
    for source, call in _adapters_of(project, mount):
        classes = [one for one in project.binders(source, call.func) if isinstance(one.node, ast.ClassDef)]
        for other, outer in [Located(source, call), *classes]:
            found += [
                one for node in other.find(ast.expr, outer) for one in contexts.made_by(project, other, node)
            ]
    return list(dict.fromkeys(found))


def _mount_after(
    writer: SettingWriter,
    session: Located[ast.Call],
    mount: Located[ast.Call],
    origins: Sequence[UrlOrigin],
    is_adjusted: bool,
) -> None:
    """Mount an adapter like the user's own, so that the origin keeps its retries, timeouts and pool size."""
    project, (source, call) = writer.project, mount
    draft, made = writer.drafts[source], _adapters_of(project, mount)
    kinds = {call_sites.kind(project, site) for site in made}
    if len(made) != 1 or kinds != {_ADAPTER} or made[0].source is not source:
        raise Unsuitable(f"the adapter that {mount} mounts may have TLS settings of its own")
    original = made[0].node
    if source.function(original) not in (None, source.function(call)):
        instances.check_constant(source, arguments.in_order(source, original))
    is_plain = bool(names.qualified(source, original.func).startswith("requests."))
    base = source.of(original.func)
    first = min(
        call, *([session.node] if session.source is source and is_plain else []), original, key=source.start
    )
    name = base if is_adjusted else _adapter(writer, draft, first, None if is_plain else original.func)
    adapter = name + dedented(source, original).removeprefix(base)
    assert isinstance(call.func, ast.Attribute)
    lines = _mount_lines(writer, draft, source.of(call.func.value), origins, adapter, call)
    draft.insert_after(source.statement(call), lines)


def _mount_lines(
    writer: SettingWriter, draft: Draft, session: str, origins: Sequence[UrlOrigin], adapter: str, at: ast.AST
) -> str:
    prefixes = [_prefix(writer, draft, origin, at) for origin in origins]
    if not prefixes or None in prefixes:
        prefixes = [draft.source.quoted("https://")]
        writer.reach.append(f"every host of the session of {draft.source.place(at)}")
    else:
        writer.reach += (origin.name for origin in origins)
    return "\n".join(f"{session}.mount({prefix}, {adapter})" for prefix in prefixes)


def _prefix(writer: SettingWriter, draft: Draft, origin: UrlOrigin, at: ast.AST) -> str | None:
    """It ends in a slash, or it would match every host whose name begins like this one."""
    url = origin.url(draft, at)
    if url is None or origin.host:
        return url
    module = "urllib.parse" if writer.run.python >= (3,) else "urlparse"
    return f"{imports.refer(draft, module, 'urljoin', at, bare=True)}({url}, {draft.source.quoted('/')})"


def _through_a_session(writer: SettingWriter, use: RequestSite, origins: Sequence[UrlOrigin]) -> None:
    """Each call gets a session of its own, as in `requests.get`, so that no cookie is shared."""
    source, call, draft = use.source, use.call, writer.drafts[use.source]
    maker = _session_maker(writer, draft, use.function, origins)
    verb = names.qualified(source, use.function).rpartition(".")[2]
    if use.kind.startswith("grequests."):
        if call is None or arguments.keyword(call, "session"):
            raise Unsuitable(f"the request at {use} cannot be given another session")
        arguments.append(draft, call, f"session={maker}()")
        return
    draft.replace(use.function, f"{maker}().{verb}")
    writer.replaced.append(Located(source, use.function))
    if verb == "get" and call and call.func is use.function and len(call.args) == 2:
        at = arguments.spans(source, call)[1][0]  # a session's get() takes them only by name
        draft.splice(at, at, "params=")


def _session_maker(
    writer: SettingWriter, draft: Draft, at: ast.AST, origins: Sequence[UrlOrigin], session: str = ""
) -> str:
    source = draft.source
    key = f"a {session or 'session'} for {[origin.key for origin in origins]}"
    if key not in draft.defined:
        needs = [one.node for origin in origins for one in origin.spellings[:1] if one.source is source]
        before = _anchor(source, at, needs)
        adapter = f"{_adapter(writer, draft, at)}()"
        session = session or imports.refer(draft, "requests", "Session", before)
        mounts = _mount_lines(writer, draft, "session", origins, adapter, before)
        name = draft.defined[key] = draft.fresh(writer.word("session"))
        body = f"session = {session}()\n{mounts}\nreturn session"
        definitions.define(draft, before, definitions.function(source, name, body))
    return draft.defined[key]


def _anchor(source: SourceFile, at: ast.AST, needs: Sequence[ast.AST]) -> ast.stmt:
    try:
        return definitions.anchor(
            source, at, [one for one in needs if not definitions.first_variable(source, one)]
        )
    except Unsuitable:
        return definitions.anchor(source, at)


def _adapter(writer: SettingWriter, draft: Draft, at: ast.AST, base: ast.expr | None = None) -> str:
    """Define the adapter's class, and return its name.

    requests loads each call's `verify` and `cert` into the pool's context. One context for the whole adapter
    would go on trusting what any call had trusted, so each call gets a new one.
    """
    source, run = draft.source, writer.run
    key = f"an adapter from {source.of(base) if base else ''}"
    if key in draft.defined:
        return draft.defined[key]
    before = definitions.anchor(source, at, [base] if base else [])
    name = draft.defined[key] = draft.fresh(writer.word("Adapter"))
    parent = (
        source.of(base)
        if base
        else imports.refer(draft, "requests.adapters", "HTTPAdapter", before, bare=True)
    )
    lines = []
    if _PRELOADING[0] <= run.version("requests") < _PRELOADING[1]:
        bundle = imports.refer(draft, "requests.utils", "DEFAULT_CA_BUNDLE_PATH", before, bare=True)
        lines.append(f"verify = {bundle} if verify is True else verify")
    above = "super()" if run.python >= (3,) else f"super({name}, self)"
    make, resolve = (
        writer.of_urllib3(draft, one, before) for one in ("create_urllib3_context", "resolve_cert_reqs")
    )
    given = ", ".join([f"cert_reqs={resolve}(conn.cert_reqs)", *writer.arguments(draft, before)])
    lines += [
        f"{above}.cert_verify(conn, url, verify, cert)",
        f"if conn.scheme != {source.quoted('https')}:\n{source.indent_step}return",
        f"context = {make}({given})",
        writer.lines(draft, "context", before),
        f"conn.conn_kw[{source.quoted('ssl_context')}] = context",
    ]
    method = definitions.function(source, "cert_verify", "\n".join(lines), "self, conn, url, verify, cert")
    definitions.define(draft, before, f"class {name}({parent}):\n{indented(method, source.indent_step)}")
    return name
