"""Gives a setting to urllib, http.client, urllib3, httpx or aiohttp, in a context with the same trust."""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.fixes.tls import contexts
from tlslab.fixes.tls.contexts import SettingWriter
from tlslab.fixes.tls.origins import UrlOrigin
from tlslab.fixes.tls.request_sites import CONNECTIONS, OPENERS, RequestSite

_OF_A_TRANSPORT = ("cert", "http1", "http2", "limits", "trust_env")
_ROUTES_BY_ITSELF = ("mounts", "proxy", "proxies", "app")


def give(writer: SettingWriter, use: RequestSite, origins: Sequence[UrlOrigin], goes_elsewhere: bool) -> None:
    """`goes_elsewhere` is true if the use's client also has requests that the setting is not for."""
    if use.library == "aiohttp":
        _aiohttp(writer, use)
        return
    site = use.client or Located(use.source, _call(use))
    if not writer.is_new(site.node):
        return
    if use.library == "httpx":
        _httpx(writer, site, origins if goes_elsewhere else ())
    elif use.kind == "urllib3.request":
        _urllib3_request(writer, use)
    elif use.library == "urllib3":
        _urllib3(writer, site)
    elif use.kind in OPENERS:
        _opener(writer, site)
    elif (
        use.kind in CONNECTIONS
        or _given(site.node, "context", "cafile", "capath")
        or not (openers := _installed_openers(writer))
    ):
        _standard(writer, site)
    else:  # given a context, urlopen would pass the installed opener by
        for opener in openers:
            if writer.is_new(opener.node):
                _opener(writer, opener)


def _call(use: RequestSite) -> ast.Call:
    if use.call is None:
        raise Unsuitable(
            f"`{use.source.of(use.function)}` at {use} is handed on, and takes no argument there"
        )
    return use.call


def _adjusts_own(
    writer: SettingWriter, site: Located[ast.Call], *keywords: str, may_be_a_path: bool = False
) -> bool:
    """If the call is given a context, change that one, and return True."""
    source, call = site
    given = next(filter(None, (arguments.keyword(call, name) for name in keywords)), None)
    if given is None and any(keyword.arg is None for keyword in call.keywords):
        raise Unsuitable(f"the ** arguments at {site} may hold TLS settings of their own")
    if given is None or source.of(given.value) in ("None", "True"):
        return False
    own = contexts.made_by(writer.project, source, given.value)
    if not (own or may_be_a_path):
        raise Unsuitable(f"`{source.of(given)}` at {site} is no SSL context that your own code makes")
    for context in own:
        writer.adjust(context)
    return bool(own)


def _new(
    writer: SettingWriter, draft: Draft, at: ast.AST, module: str, maker: str, given: Sequence[str]
) -> str:
    """An expression for a new context from the library's own maker, with the setting."""
    before = definitions.anchor(draft.source, at)
    options = "**options" if given else ""
    making = f"context = {imports.refer(draft, module, maker, before)}({options})"
    return f"{writer.function(draft, at, writer.word('context'), options, [making])}({', '.join(given)})"


def _shared(writer: SettingWriter, draft: Draft, at: ast.AST) -> str:
    """The name of one default context for the module, where the library too makes its own only once."""
    value = _new(writer, draft, at, "ssl", "create_default_context", [])
    return definitions.constant(
        draft, definitions.anchor(draft.source, at), value, writer.word("context").upper()
    )


def _given(call: ast.Call, *wanted: str) -> list[ast.keyword]:
    return [keyword for keyword in call.keywords if keyword.arg in wanted]


def _put(draft: Draft, call: ast.Call, name: str, value: str, instead_of: list[ast.keyword]) -> None:
    if instead_of:
        draft.replace(instead_of[0], f"{name}={value}")
        arguments.remove(draft, call, instead_of[1:])
    else:
        arguments.put(draft, call, name, value)


def _standard(writer: SettingWriter, site: Located[ast.Call]) -> None:
    """For urlopen, HTTPSHandler and HTTPSConnection."""
    source, call = site
    if _adjusts_own(writer, site, "context"):
        return
    _check_default_context(writer)
    if _given(call, "cert_file", "key_file", "check_hostname") or len(call.args) > 3:
        raise Unsuitable(f"{site} sets TLS up by arguments that would change a shared context")
    draft, trust = writer.drafts[source], _given(call, "cafile", "capath")
    texts = list(map(source.of, trust))
    value = (
        _new(writer, draft, call, "ssl", "create_default_context", texts)
        if trust
        else _shared(writer, draft, call)
    )
    _put(draft, call, "context", value, trust)
    writer.reach.append(f"the call at {site}")


def _check_default_context(writer: SettingWriter) -> None:
    for source in writer.project.sources.values():
        for node in source.find(ast.Attribute):
            if node.attr == "_create_default_https_context" and isinstance(node.ctx, ast.Store):
                raise Unsuitable(
                    f"{source.place(node)} replaces the default context, which a new one would undo"
                )


def _installed_openers(writer: SettingWriter) -> list[Located[ast.Call]]:
    project = writer.project
    return [
        opener
        for site in project.calls()
        if call_sites.kind(project, site).endswith(".install_opener") and site.node.args
        for opener in project.origins(site.source, site.node.args[0])
    ]


def _opener(writer: SettingWriter, site: Located[ast.Call]) -> None:
    project, (source, call) = writer.project, site
    if call_sites.kind(project, site) not in OPENERS or any(
        isinstance(one, ast.Starred) for one in call.args
    ):
        raise Unsuitable(f"the handlers of the opener at {site} cannot be told")
    given = [handler for argument in call.args for handler in project.origins(source, argument)]
    if handlers := [one for one in given if call_sites.kind(project, one).endswith(".HTTPSHandler")]:
        for handler in handlers:
            if writer.is_new(handler.node):
                _standard(writer, handler)
        return
    _check_default_context(writer)
    draft = writer.drafts[source]
    handler_class = imports.refer(draft, project.callee(*site).rpartition(".")[0], "HTTPSHandler", call)
    arguments.append(draft, call, f"{handler_class}(context={_shared(writer, draft, call)})")
    writer.reach.append(f"the opener of {site}")


def _urllib3_context(
    writer: SettingWriter, draft: Draft, call: ast.Call, given: Sequence[ast.keyword]
) -> str:
    """urllib3 loads `ca_certs` and a client's certificate into a given context, but not the default CAs."""
    source, before = draft.source, definitions.anchor(draft.source, call)
    texts = []
    for keyword in given:
        if keyword.arg == "cert_reqs" and not source.of(keyword.value).strip("'\"").endswith("REQUIRED"):
            resolve = writer.of_urllib3(draft, "resolve_cert_reqs", before)
            texts.append(f"cert_reqs={resolve}({source.of(keyword.value)})")
        elif keyword.arg in ("ssl_version", "ssl_minimum_version", "ssl_maximum_version"):
            texts.append(source.of(keyword))
    options = ["**options"] if texts else []
    make = writer.of_urllib3(draft, "create_urllib3_context", before)
    making = [f"context = {make}({', '.join([*writer.arguments(draft, before), *options])})"]
    if not any(keyword.arg in ("ca_certs", "ca_cert_dir", "ca_cert_data") for keyword in given):
        making.append("context.load_default_certs()")
    name = writer.function(draft, call, writer.word("context"), "".join(options), making)
    return f"{name}({', '.join(texts)})"


def _urllib3(writer: SettingWriter, site: Located[ast.Call]) -> None:
    source, call = site
    if not _adjusts_own(writer, site, "ssl_context"):
        draft = writer.drafts[source]
        arguments.put(draft, call, "ssl_context", _urllib3_context(writer, draft, call, call.keywords))
        writer.reach.append(f"the client of {site}")


def _urllib3_request(writer: SettingWriter, use: RequestSite) -> None:
    call, draft = _call(use), writer.drafts[use.source]
    before = definitions.anchor(use.source, call)
    context = _urllib3_context(writer, draft, call, [])
    value = f"{imports.refer(draft, 'urllib3', 'PoolManager', before)}(ssl_context={context})"
    draft.replace(use.function, f"{definitions.constant(draft, before, value, writer.word('pool'))}.request")
    writer.replaced.append(Located(use.source, use.function))
    writer.reach.append(f"the call at {use}")


def _httpx(writer: SettingWriter, site: Located[ast.Call], only: Sequence[UrlOrigin]) -> None:
    project, (source, call) = writer.project, site
    if transport := arguments.keyword(call, "transport"):
        made = project.origins(source, transport.value)
        if not made or not all(call_sites.kind(project, one).endswith("HTTPTransport") for one in made):
            raise Unsuitable(f"the transport of {site} has TLS settings of its own")
        for one in made:
            if writer.is_new(one.node):
                _httpx(writer, one, ())
        return
    if _adjusts_own(writer, site, "verify", may_be_a_path=True):
        return
    draft = writer.drafts[source]
    trust = list(map(source.of, _given(call, "verify", "trust_env")))
    context = _new(writer, draft, call, "httpx", "create_ssl_context", trust)
    urls = [origin.url(draft, call) for origin in only if not _given(call, *_ROUTES_BY_ITSELF)]
    if urls and None not in urls:
        _httpx_mounts(writer, site, context, [url for url in urls if url])
        writer.reach += (origin.name for origin in only)
    else:
        arguments.put(draft, call, "verify", context)
        is_a_client = call_sites.kind(project, site).endswith(("Client", "Transport"))
        writer.reach.append(f"the client of {site}" if is_a_client else f"the call at {site}")


def _httpx_mounts(writer: SettingWriter, site: Located[ast.Call], context: str, urls: Sequence[str]) -> None:
    """A key of `mounts` is matched by its scheme, host and port alone."""
    source, call = site
    draft = writer.drafts[source]
    kind = "AsyncHTTPTransport" if "Async" in call_sites.kind(writer.project, site) else "HTTPTransport"
    given = ", ".join([f"verify={context}", *map(source.of, _given(call, *_OF_A_TRANSPORT))])
    transport = f"{imports.refer(draft, 'httpx', kind, call)}({given})"
    arguments.append(draft, call, f"mounts={{{', '.join(f'{url}: {transport}' for url in urls)}}}")


def _aiohttp(writer: SettingWriter, use: RequestSite) -> None:
    """A request's own `ssl` wins over its connector's. With neither, it gets one for itself alone."""
    project, source = writer.project, use.source
    site = Located(source, _call(use))
    if not writer.is_new(site.node) or _adjusts_own(writer, site, "ssl", "ssl_context"):
        return
    owner = use.client or site
    if any(keyword.arg is None for keyword in owner.node.keywords):
        raise Unsuitable(f"the ** arguments at {owner} may hold TLS settings of their own")
    connectors = _connectors(writer, owner.source, owner.node)
    for one in [site, *connectors]:
        if _given(one.node, "verify_ssl", "fingerprint"):
            raise Unsuitable(f"{one} checks certificates in a way that a context would replace")
    adjusted = [_adjusts_own(writer, connector, "ssl", "ssl_context") for connector in connectors]
    if adjusted and all(adjusted):
        return
    if any(adjusted) or any(call_sites.kind(project, one) != "aiohttp.TCPConnector" for one in connectors):
        raise Unsuitable(f"the connector of {owner} may have TLS settings of its own")
    draft = writer.drafts[source]
    arguments.put(draft, site.node, "ssl", _shared(writer, draft, site.node))
    writer.reach.append(f"the call at {site}")


def _connectors(writer: SettingWriter, source: SourceFile, call: ast.Call) -> list[Located[ast.Call]]:
    given = arguments.keyword(call, "connector")
    found = writer.project.origins(source, given.value) if given else []
    if given and not found:
        raise Unsuitable(
            f"`{names.last_name(given.value)}` at {source.place(call)} may have TLS settings of its own"
        )
    return found
