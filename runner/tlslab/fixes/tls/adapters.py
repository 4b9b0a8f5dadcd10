"""Gives requests a setting through an adapter that is mounted on one origin."""

import ast
from collections.abc import Iterator, Sequence

from tlslab.fixes.edits import call_sites, instances, known_pools
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.draft import Draft, dedented, indented
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls import contexts
from tlslab.fixes.tls.contexts import SettingWriter
from tlslab.fixes.tls.origins import UrlOrigin
from tlslab.fixes.tls.request_sites import RequestSite


def give(writer: SettingWriter, request: RequestSite, origins: Sequence[UrlOrigin]) -> None:
    """Give the setting to a request's session. With no origins, the adapter is mounted for all of HTTPS."""
    if request.client is None:
        _through_a_session(writer, request, origins)
    elif writer.is_new(request.client):
        _mount(writer, request.client, origins)


def mounts_of(project: Codebase, session: CallSite) -> list[CallSite]:
    """Return the calls that mount an adapter on the session, but for those that are for plain HTTP."""
    classes, found = project.classes(*session), []
    for site in project.calls():
        match site.node:
            case ast.Call(func=ast.Attribute(value=receiver, attr="mount"), args=[_, _]):
                is_in_its_class = any(site.source.within(site.node, one.node) for one in classes)
                if is_in_its_class or session in project.origins(site.source, receiver):
                    found.append(site)
    return [mount for mount in found if not _prefix_of(mount).startswith("http:")]


def _prefix_of(mount: CallSite) -> str:
    return mount.source.of(mount.node.args[0]).strip("'\"")


def _mount(writer: SettingWriter, session: CallSite, origins: Sequence[UrlOrigin]) -> None:
    if not (mounts := mounts_of(writer.project, session)):
        _mount_first(writer, session, origins)
        return
    general = [mount for mount in mounts if _prefix_of(mount) in ("https://", "https:")]
    own = [context for mount in mounts for context in _contexts_of(writer.project, mount)]
    for context in own:
        writer.adjust(context)
    is_covered = general or all(origin.key in session.source.text for origin in origins if origin.host)
    if not (own and is_covered):
        _mount_after(writer, session, (general or mounts)[-1], origins, is_adjusted=bool(own))


def _mount_first(writer: SettingWriter, session: CallSite, origins: Sequence[UrlOrigin]) -> None:
    (source, call), draft = session, writer.drafts[session.source]
    if target := names.target_of(source, call):
        adapter = f"{_adapter(writer, draft, call)}()"
        draft.insert_once_bound(call, _mount_lines(writer, draft, source.of(target), origins, adapter, call))
        return
    draft.replace(call.func, _session_maker(writer, draft, call, origins, source.of(call.func)))
    if call.args or call.keywords:
        raise Unsuitable(f"the session at {session} has no name to mount an adapter on")


def adapters_of(project: Codebase, mount: CallSite) -> list[CallSite]:
    return project.origins(mount.source, mount.node.args[1])


def _contexts_of(project: Codebase, mount: CallSite) -> Iterator[CallSite]:
    """Yield the contexts that a mounted adapter of the user's is given, makes or refers to."""
    for adapter in adapters_of(project, mount):
        for source, outer in [adapter, *project.classes(*adapter)]:
            for node in source.find(ast.expr, outer):
                yield from contexts.made_by(project, source, node)


def _mount_after(
    writer: SettingWriter, session: CallSite, mount: CallSite, origins: Sequence[UrlOrigin], is_adjusted: bool
) -> None:
    """Mount an adapter like the user's own, so that the origin keeps its retries, timeouts and pool size."""
    project, (source, call) = writer.project, mount
    draft, made = writer.drafts[source], adapters_of(project, mount)
    kinds = {call_sites.kind(project, site) for site in made}
    if len(made) != 1 or kinds != {"requests.HTTPAdapter"} or made[0].source is not source:
        raise Unsuitable(f"the adapter that {mount} mounts may have TLS settings of its own")
    original = made[0].node
    if source.function(original) not in (None, source.function(call)):
        instances.check_constant(source, arguments.in_order(source, original))
    is_plain, base = names.qualified(source, original.func).startswith("requests."), source.of(original.func)
    users = [call, session.node, original] if session.source is source and is_plain else [call, original]
    first = min(users, key=source.start)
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
    """Return the origin's prefix. Without its slash it would match every host that begins like this one."""
    url = origin.url(draft, at)
    if url is None or origin.host:
        return url
    module = "urllib.parse" if writer.run.python >= (3,) else "urlparse"
    return f"{imports.refer(draft, module, 'urljoin', at, bare=True)}({url}, {draft.source.quoted('/')})"


def _through_a_session(writer: SettingWriter, request: RequestSite, origins: Sequence[UrlOrigin]) -> None:
    """Give the call a session of its own, as `requests.get` does, so that no cookie is shared."""
    source, call, draft = request.source, request.call, writer.drafts[request.source]
    maker = _session_maker(writer, draft, request.function, origins)
    verb = names.member(names.qualified(source, request.function))
    if request.kind.startswith("grequests."):
        if call is None or arguments.keyword(call, "session"):
            raise Unsuitable(f"the request at {request} cannot be given another session")
        arguments.append(draft, call, f"session={maker}()")
        return
    draft.replace(request.function, f"{maker}().{verb}")
    draft.superseded.append(request.function)
    if verb == "get" and call and call.func is request.function and len(call.args) == 2:
        draft.insert(arguments.spans(source, call)[1][0], "params=")  # a session's get() takes it by name


def _session_maker(
    writer: SettingWriter, draft: Draft, at: ast.AST, origins: Sequence[UrlOrigin], session: str = ""
) -> str:
    source = draft.source
    key = f"a {session or 'session'} for {[origin.key for origin in origins]}"
    if key not in draft.defined:
        needs = [one.node for origin in origins for one in origin.spellings[:1] if one.source is source]
        constants = [node for node in needs if not definitions.first_variable(source, node)]
        try:
            before = definitions.anchor(source, at, constants)
        except Unsuitable:
            before = definitions.anchor(source, at)
        adapter = f"{_adapter(writer, draft, at)}()"
        session = session or imports.refer(draft, "requests", "Session", before)
        mounts = _mount_lines(writer, draft, "session", origins, adapter, before)
        name = draft.defined[key] = draft.fresh(writer.name_for("session"))
        body = f"session = {session}()\n{mounts}\nreturn session"
        definitions.define(draft, before, definitions.function(source, name, body))
    return draft.defined[key]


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
    name = draft.defined[key] = draft.fresh(writer.name_for("Adapter"))
    parent = source.of(base) if base else known_pools.adapter_class(draft, before)
    lines = []
    # In these releases verify=True relies on a context of requests' own, and names no bundle.
    if (2, 32) <= run.version("requests") < (2, 32, 5):
        bundle = imports.refer(draft, "requests.utils", "DEFAULT_CA_BUNDLE_PATH", before, bare=True)
        lines.append(f"verify = {bundle} if verify is True else verify")
    above = "super()" if run.python >= (3,) else f"super({name}, self)"
    make = writer.of_urllib3(draft, "create_urllib3_context", before)
    resolve = writer.of_urllib3(draft, "resolve_cert_reqs", before)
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
