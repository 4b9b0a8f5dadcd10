"""Gives a setting to urllib, http.client, urllib3, httpx or aiohttp, in a context with the same trust."""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites, httpx_releases
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls import contexts
from tlslab.fixes.tls.contexts import SettingWriter
from tlslab.fixes.tls.request_sites import CONNECTIONS, OPENERS, RequestSite

_DEFAULT_CONTEXT = ("ssl", "create_default_context")


def give(writer: SettingWriter, request: RequestSite) -> None:
    """Give the setting to a request's client."""
    if request.library == "aiohttp":
        _aiohttp(writer, request)
        return
    site = request.client or Located(request.source, _call(request))
    if not writer.is_new(site):
        return
    if request.library == "httpx":
        _httpx(writer, site)
    elif request.kind == "urllib3.request":
        _urllib3_request(writer, request, site)
    elif request.library == "urllib3":
        _urllib3(writer, site)
    elif request.kind in OPENERS:
        _opener(writer, site)
    elif request.kind in CONNECTIONS or arguments.keywords(site.node, "context", "cafile", "capath"):
        _standard(writer, site)
    elif openers := _installed_openers(writer.project):  # given a context, urlopen would pass them by
        for opener in filter(writer.is_new, openers):
            _opener(writer, opener)
    else:
        _standard(writer, site)


def _call(request: RequestSite) -> ast.Call:
    if request.call is None:
        raise Unsuitable(f"{request.source.cite(request.function)} is handed on, and takes no argument there")
    return request.call


def _adjusts_own(writer: SettingWriter, site: CallSite, *keywords: str, may_be_a_path: bool = False) -> bool:
    """Change the context that the call is given. Return False if it is given none."""
    source, call = site
    given = next(filter(None, (arguments.keyword(call, name) for name in keywords)), None)
    if given is None:
        _check_no_options(site)
    if given is None or source.of(given.value) in ("None", "True"):
        return False
    own = contexts.made_by(writer.project, source, given.value)
    if not (own or may_be_a_path):
        raise Unsuitable(f"`{source.of(given)}` at {site} is no SSL context that your own code makes")
    for context in own:
        writer.adjust(context)
    return bool(own)


def _check_no_options(site: CallSite) -> None:
    if arguments.keywords(site.node, None):
        raise Unsuitable(f"the ** arguments at {site} may hold TLS settings of their own")


def _new(writer: SettingWriter, site: CallSite, maker: tuple[str, str], given: Sequence[str]) -> str:
    """Return an expression for a new context from the library's own maker, with the setting."""
    draft, options = writer.drafts[site.source], "**options" if given else ""
    making = f"context = {imports.refer(draft, *maker, definitions.anchor(*site))}({options})"
    name = writer.function(draft, site.node, writer.name_for("context"), options, [making])
    return f"{name}({', '.join(given)})"


def _shared(writer: SettingWriter, site: CallSite) -> str:
    """Return the name of one default context for the module, where the library too makes only one."""
    value, name = _new(writer, site, _DEFAULT_CONTEXT, []), writer.name_for("context").upper()
    return definitions.constant(writer.drafts[site.source], definitions.anchor(*site), value, name)


def _standard(writer: SettingWriter, site: CallSite) -> None:
    """Give the setting to urlopen, HTTPSHandler or HTTPSConnection."""
    source, call = site
    if _adjusts_own(writer, site, "context"):
        return
    _check_default_context(writer)
    if arguments.keywords(call, "cert_file", "key_file", "check_hostname") or len(call.args) > 3:
        raise Unsuitable(f"{site} sets TLS up by arguments that would change a shared context")
    draft, trust = writer.drafts[source], arguments.keywords(call, "cafile", "capath")
    texts = list(map(source.of, trust))
    value = _new(writer, site, _DEFAULT_CONTEXT, texts) if trust else _shared(writer, site)
    arguments.put(draft, call, "context", value, instead_of=trust)
    writer.reach.append(f"the call at {site}")


def _check_default_context(writer: SettingWriter) -> None:
    for site in writer.project.find(ast.Attribute):
        if site.node.attr == "_create_default_https_context" and isinstance(site.node.ctx, ast.Store):
            raise Unsuitable(f"{site} replaces the default context, which a new one would undo")


def _installed_openers(project: Codebase) -> list[CallSite]:
    found = []
    for source, call in project.calls():
        if call_sites.kind_at(project, source, call).endswith(".install_opener"):
            if not (openers := [one for given in call.args for one in project.origins(source, given)]):
                raise Unsuitable(f"a context would bypass the opener that {source.place(call)} installs")
            found += openers
    return found


def _opener(writer: SettingWriter, site: CallSite) -> None:
    project, (source, call) = writer.project, site
    if arguments.has_starred(call) or call_sites.kind(project, site) not in OPENERS:
        raise Unsuitable(f"the handlers of the opener at {site} cannot be told")
    given = [handler for argument in call.args for handler in project.origins(source, argument)]
    if handlers := [one for one in given if call_sites.kind(project, one).endswith(".HTTPSHandler")]:
        for handler in filter(writer.is_new, handlers):
            _standard(writer, handler)
        return
    _check_default_context(writer)
    draft = writer.drafts[source]
    handler_class = imports.refer(draft, project.callee(*site).rpartition(".")[0], "HTTPSHandler", call)
    arguments.append(draft, call, f"{handler_class}(context={_shared(writer, site)})")
    writer.reach.append(f"the opener of {site}")


def _urllib3_context(writer: SettingWriter, site: CallSite, given: Sequence[ast.keyword]) -> str:
    """Return a new context's expression. urllib3 loads `ca_certs` into it, but not the default CAs."""
    (source, call), draft, before = site, writer.drafts[site.source], definitions.anchor(*site)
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
    name = writer.function(draft, call, writer.name_for("context"), "".join(options), making)
    return f"{name}({', '.join(texts)})"


def _urllib3(writer: SettingWriter, site: CallSite) -> None:
    if not _adjusts_own(writer, site, "ssl_context"):
        context = _urllib3_context(writer, site, site.node.keywords)
        arguments.put(writer.drafts[site.source], site.node, "ssl_context", context)
        writer.reach.append(f"the client of {site}")


def _urllib3_request(writer: SettingWriter, request: RequestSite, site: CallSite) -> None:
    draft, before = writer.drafts[site.source], definitions.anchor(*site)
    context = _urllib3_context(writer, site, [])
    value = f"{imports.refer(draft, 'urllib3', 'PoolManager', before)}(ssl_context={context})"
    pool = definitions.constant(draft, before, value, writer.name_for("pool"))
    draft.replace(request.function, f"{pool}.request")
    draft.superseded.append(request.function)
    writer.reach.append(f"the call at {request}")


def _httpx(writer: SettingWriter, site: CallSite) -> None:
    """Give the whole client a context. A transport mounted on one origin would bypass HTTPS_PROXY."""
    project, (source, call) = writer.project, site
    if transport := arguments.keyword(call, "transport"):
        _httpx_transports(writer, site, project.origins(source, transport.value))
        return
    if _adjusts_own(writer, site, "verify", may_be_a_path=True):
        return
    version = writer.run.version("httpx")
    trust = [source.of(one) for one in arguments.keywords(call, "verify", "trust_env")]
    if () < version < httpx_releases.WITH_CREATE_SSL_CONTEXT:
        raise Unsuitable("this release of httpx has no create_ssl_context()")
    if () < version < httpx_releases.TRUSTING_VARIABLES and not arguments.keyword(call, "trust_env"):
        trust.append("trust_env=True")  # as its clients have it, and so read SSL_CERT_FILE
    arguments.put(
        writer.drafts[source], call, "verify", _new(writer, site, ("httpx", "create_ssl_context"), trust)
    )
    is_a_client = call_sites.kind(project, site).endswith(("Client", "Transport"))
    writer.reach.append(f"the client of {site}" if is_a_client else f"the call at {site}")


def _httpx_transports(writer: SettingWriter, client: CallSite, made: list[CallSite]) -> None:
    if not made or not all(call_sites.kind(writer.project, one).endswith("HTTPTransport") for one in made):
        raise Unsuitable(f"the transport of {client} has TLS settings of its own")
    for one in filter(writer.is_new, made):
        _httpx(writer, one)


def _aiohttp(writer: SettingWriter, request: RequestSite) -> None:
    """Change the request's context, else its connector's, else give the request one for itself alone."""
    project, source = writer.project, request.source
    site = Located(source, _call(request))
    if not writer.is_new(site) or _adjusts_own(writer, site, "ssl", "ssl_context"):
        return
    owner = request.client or site
    sessions = project.origins(source, getattr(request.function, "value", request.function))
    if len(sessions) > 1 and any(arguments.keywords(one.node, "connector", None) for one in sessions):
        raise Unsuitable(
            f"the request at {site} may go through several sessions, with their own TLS settings"
        )
    _check_no_options(owner)
    connectors = _connectors(project, owner)
    for one in [site, *connectors]:
        if arguments.keywords(one.node, "verify_ssl", "fingerprint"):
            raise Unsuitable(f"{one} checks certificates in a way that a context would replace")
    adjusted = [_adjusts_own(writer, connector, "ssl", "ssl_context") for connector in connectors]
    if adjusted and all(adjusted):
        return
    if any(adjusted) or any(call_sites.kind(project, one) != "aiohttp.TCPConnector" for one in connectors):
        raise Unsuitable(f"the connector of {owner} may have TLS settings of its own")
    arguments.put(writer.drafts[source], site.node, "ssl", _shared(writer, site))
    writer.reach.append(f"the call at {site}")


def _connectors(project: Codebase, owner: CallSite) -> list[CallSite]:
    given = arguments.keyword(owner.node, "connector")
    found = project.origins(owner.source, given.value) if given else []
    if given and not found:
        raise Unsuitable(f"`{names.last_name(given.value)}` at {owner} may have TLS settings of its own")
    return found
