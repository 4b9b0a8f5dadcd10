"""Gives one SSL context to the calls that each load the CA certificates for themselves."""

import ast
from functools import partial

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite

ORDER = 9
# For each call, the keyword that takes a context, and those that name the CAs instead.
_TAKERS = {
    **dict.fromkeys(("urllib.urlopen", "urllib2.urlopen"), ("context", ("cafile", "capath"))),
    **dict.fromkeys(("http.HTTPSConnection", "httplib.HTTPSConnection"), ("context", ())),
    **dict.fromkeys(("urllib3.PoolManager", "urllib3.HTTPSConnectionPool"), ("ssl_context", ("ca_certs",))),
    **dict.fromkeys(("tornado.fetch", "tornado.HTTPRequest"), ("ssl_options", ("ca_certs",))),
}
_HTTPX = ("verify", ("verify",))
# With one of these the call checks certificates in a way of its own, or shows one, and keeps its own context.
_CLIENT_CERTIFICATE = ("cert", "cert_file", "client_cert")
_OWN_WAY = (*_CLIENT_CERTIFICATE, "cert_reqs", "validate_cert", "assert_hostname", "trust_env", None)


def propose(run: FaultyRun) -> Candidates:
    project = run.project
    for finding in run.findings(CaLoads):
        used = {call_sites.kind(project, site) for site in call_sites.objects(project, finding.stack)}
        used |= {"tornado.fetch", "tornado.HTTPRequest"} if run.uses("tornado") else set()
        write = partial(_give, run, [site for site in project.calls() if _takes_one(run, site, used)])
        yield from offer("load the CAs once, into one SSL context", Priority(Tier.PLAUSIBLE, 1), write)


def _keywords(kind: str) -> tuple[str, tuple[str, ...]] | None:
    is_inert = names.member(kind) in ("Limits", "Timeout", "Request") or kind.endswith("context")
    return _HTTPX if kind.startswith("httpx.") and not is_inert else _TAKERS.get(kind)


def _takes_one(run: FaultyRun, site: CallSite, used: set[str]) -> bool:
    kind = call_sites.kind(run.project, site)
    keywords = _keywords(kind) if kind in used else None
    fetched = site.node.args[:1] if kind == "tornado.fetch" else []
    made = [name for one in fetched for name in run.project.origin_names(site.source, one)]
    if keywords is None or "HTTPRequest" in map(names.member, made):  # with which fetch() takes no options
        return False
    given = {keyword.arg: keyword.value for keyword in site.node.keywords}
    if site.source.of(given.get("cert_reqs", site.node)).strip("'\"").endswith("CERT_REQUIRED"):
        del given["cert_reqs"]
    if keywords is _HTTPX and (verify := given.get("verify")):
        made = [call_sites.kind(run.project, one) for one in run.project.origins(site.source, verify)]
        if site.source.of(verify) == "False" or instances.CONTEXTS.intersection(made):
            return False
    return not given.keys() & {*_OWN_WAY, "transport", *(() if keywords is _HTTPX else keywords[:1])}


def _give(run: FaultyRun, sites: list[CallSite], drafts: Drafts) -> None:
    for site in sites:
        (source, call), draft = site, drafts[site.source]
        keywords = _keywords(call_sites.kind(run.project, site))
        assert keywords
        named = arguments.keywords(call, *keywords[1])
        instances.check_constant(source, named)
        before = definitions.anchor(source, call, named)
        texts = [source.of(keyword).replace("ca_certs", "cafile", 1) for keyword in named]
        if keywords is _HTTPX and not _is_a_path(run, site, named):
            maker = imports.refer(draft, "httpx", "create_ssl_context", before)
        else:
            maker = imports.refer(draft, "ssl", "create_default_context", before)
            texts = [text.replace("verify", "cafile", 1) if keywords is _HTTPX else text for text in texts]
        value = f"{maker}({', '.join(texts)})"
        name = definitions.constant(draft, before, value, "ssl_context", "shared_context")
        arguments.put(draft, call, keywords[0], name, instead_of=named)


def _is_a_path(run: FaultyRun, site: CallSite, named: list[ast.keyword]) -> bool:
    """Check that httpx's `verify` is surely text. It may be a truth value, which only httpx can read."""
    if not named:
        return False
    source, node = next(iter(run.project.values(site.source, named[0].value)), (site.source, named[0].value))
    if isinstance(node, ast.Subscript):
        return names.qualified(source, node.value) == "os.environ"
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
