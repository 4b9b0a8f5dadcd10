"""Gives requests a setting through an adapter that is mounted on one origin."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence

from tlslab.fixes.edits import call_sites, instances, known_pools
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.draft import Draft, dedented, indented
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls import contexts, mounts
from tlslab.fixes.tls.contexts import SettingWriter
from tlslab.fixes.tls.origins import UrlOrigin
from tlslab.fixes.tls.request_sites import RequestSite

# The arguments of urllib3 that a new context would override.
_OWN_CONTEXT = re.compile(r"ssl_(context|(minimum_|maximum_)?version)")


def give(writer: SettingWriter, request: RequestSite, origins: Sequence[UrlOrigin]) -> None:
    """Give the setting to a request's session. With no origins, the adapter is mounted for all of HTTPS."""
    if request.client is None:
        _through_a_session(writer, request, origins)
    elif writer.is_new(request.client):
        _mount(writer, request.client, origins)


def _mount(writer: SettingWriter, session: CallSite, origins: Sequence[UrlOrigin]) -> None:
    project = writer.project
    present = mounts.serving(project, mounts.on(writer.run, session), origins)
    own = [list(_contexts_of(project, mount)) for mount in present]
    if not present:
        _mount_first(writer, session, origins)
    elif all(own):
        for context in itertools.chain(*own):
            writer.adjust(context)
    elif len(present) == 1:
        _mount_after(writer, session, present[0], origins)
    else:
        raise Unsuitable(f"{present[0]} and {present[1]} both mount an adapter that these requests may get")


def _mount_first(writer: SettingWriter, session: CallSite, origins: Sequence[UrlOrigin]) -> None:
    (source, call), draft = session, writer.drafts[session.source]
    if target := names.target_of(source, call):
        adapter = f"{_adapter(writer, draft, call)}()"
        draft.insert_once_bound(call, _mount_lines(writer, draft, source.of(target), origins, adapter, call))
        return
    draft.replace(call.func, _session_maker(writer, draft, call, origins, source.of(call.func)))
    if call.args or call.keywords:
        raise Unsuitable(f"the session at {session} has no name to mount an adapter on")


def _contexts_of(project: Codebase, mount: CallSite) -> Iterator[CallSite]:
    """Yield the contexts that a mounted adapter of the user's is given, makes or refers to."""
    for adapter in mounts.adapters_of(project, mount):
        for source, outer in [adapter, *project.classes(*adapter)]:
            for node in source.find(ast.expr, outer):
                yield from contexts.made_by(project, source, node)


def _mount_after(
    writer: SettingWriter, session: CallSite, mount: CallSite, origins: Sequence[UrlOrigin]
) -> None:
    """Mount an adapter like the user's own, so that the origin keeps its retries, timeouts and pool size."""
    project, (source, call) = writer.project, mount
    draft, original = writer.drafts[source], _adapter_to_copy(project, mount)
    if source.function(original) not in (None, source.function(call)):
        instances.check_constant(source, arguments.in_order(source, original))
    is_plain, base = names.qualified(source, original.func).startswith("requests."), source.of(original.func)
    users = [call, session.node, original] if session.source is source and is_plain else [call, original]
    name = _adapter(writer, draft, min(users, key=source.start), None if is_plain else original.func)
    adapter = name + dedented(source, original).removeprefix(base)
    assert isinstance(call.func, ast.Attribute)
    owner = source.of(call.func.value)
    if mounts.is_general(project, mount):
        lines = _mount_lines(writer, draft, owner, origins, adapter, call)
    else:  # the longest prefix wins, so only its own is sure to
        lines = f"{owner}.mount({source.of(call.args[0])}, {adapter})"
        writer.reach += (origin.name for origin in origins)
    draft.insert_after(source.statement(call), lines)


def _adapter_to_copy(project: Codebase, mount: CallSite) -> ast.Call:
    """Return the call that makes the mounted adapter. Refuse if a copy would lose any of its settings."""
    made = mounts.adapters_of(project, mount)
    kinds = {call_sites.kind(project, site) for site in made}
    is_known = len(made) == 1 and kinds == {"requests.HTTPAdapter"} and made[0].source is mount.source
    if not is_known or any(_OWN_CONTEXT.search(source.of(own)) for source, own in project.classes(*made[0])):
        raise Unsuitable(f"the adapter that {mount} mounts may have TLS settings of its own")
    source = mount.source
    for use in instances.instance(*made[0]).uses:
        if isinstance(source.parent(use), ast.Attribute):
            raise Unsuitable(f"{source.place(use)} may change the adapter, which a copy would not have")
    return made[0].node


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
