"""Finds the argument through which a call takes an SSL context, and what makes one equal to its own."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.made import Built
from tlslab.fixes.edits import httpx_releases, instances, make_once, repeated_calls
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.repeated_calls import Repeat
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.source_file import Unsuitable

_URLOPEN = ("urllib.urlopen", "urllib2.urlopen")
_CONNECTIONS = ("http.HTTPSConnection", "httplib.HTTPSConnection")
_URLLIB3 = ("urllib3.PoolManager", "urllib3.HTTPSConnectionPool")
_HTTPX = ("httpx.Client", "httpx.AsyncClient", "httpx.HTTPTransport", "httpx.AsyncHTTPTransport")
_HTTPX_FUNCTIONS = tuple(f"httpx.{verb}" for verb in instances.VERBS)
_URLLIB3_TLS = ("ssl_context", "ssl_version", "ssl_minimum_version", "ssl_maximum_version")
_SHAPES_A_CONTEXT = ("verify", "cert", "trust_env", "http2", "transport", "mounts", "proxy", "proxies")


@dataclass(frozen=True)
class Taker:
    keyword: str
    maker: str = "ssl.create_default_context"
    replaced: Sequence[ast.keyword] = ()
    """The call's arguments that name the CAs, and go to the maker instead."""
    fixed: Sequence[str] = ()
    """The maker's other arguments."""
    word: str = "ssl_context"
    """Contexts under different words are kept apart."""
    client: str = ""
    """If the keyword takes an httpx client, the SDK's class for one with its own defaults."""
    attribute: str = ""
    """What follows the maker's call, if that gives an object which holds the context."""

    def passed(self) -> dict[str, ast.expr]:
        return {"cafile" if one.arg == "ca_certs" else one.arg or "": one.value for one in self.replaced}


def may_take_one(repeat: Repeat) -> bool:
    if repeat.kind in _URLLIB3:  # which makes its contexts later, one for each connection
        return True
    if repeat.making.arguments.get("verify") == "False":  # which loads no CAs
        return False
    is_known = repeat.kind in (*_URLOPEN, *_CONNECTIONS, *_HTTPX, *_HTTPX_FUNCTIONS)
    return repeat.making.has("context") and (is_known or _wrapped_httpx(repeat) is not None)


def taker(run: FaultyRun, repeat: Repeat) -> Taker:
    """Return how the call takes a context. Refuse if it would change the context, or behave otherwise."""
    if repeated_calls.has_own_constructor(run, repeat):
        raise Unsuitable(f"the class at {repeat.site} has arguments of its own")
    repeat.refuse_if_varying("verify", "cafile", "capath", "ca_certs")
    if repeat.kind in _URLLIB3:
        return _of_urllib3(run, repeat)
    repeat.refuse_with(make_once.CHANGES_A_CONTEXT)
    if repeat.kind in (*_URLOPEN, *_CONNECTIONS):
        return _of_standard_library(run, repeat)
    if repeat.kind.startswith("httpx."):
        return _of_httpx(run, repeat)
    if run.version("httpx") < httpx_releases.WITH_CREATE_SSL_CONTEXT:
        raise Unsuitable("this release of httpx has no create_ssl_context()")
    return _of_sdk(run, repeat)


def own_default_context(run: FaultyRun) -> Located[ast.expr] | None:
    """Return where a file chooses the context that urllib and http.client make."""
    found = run.project.find(ast.Attribute)
    return next((one for one in found if one.node.attr == "_create_default_https_context"), None)


def _of_standard_library(run: FaultyRun, repeat: Repeat) -> Taker:
    repeat.refuse_with(["context", "cadefault"])
    named = repeat.given("cafile", "capath")
    if not named and (place := own_default_context(run)):
        raise Unsuitable(f"{place} chooses the default SSL context")
    if repeat.kind in _URLOPEN and not named:
        makes_its_own = any(one.callee.endswith(".urlopen") and one.has("client") for one in run.clients)
        if not makes_its_own or any(names.last_name(n) == "install_opener" for _, n in run.project.reads()):
            raise Unsuitable(f"with a context, urlopen at {repeat.site} would ignore the installed opener")
    return Taker("context", replaced=named)


def _of_urllib3(run: FaultyRun, repeat: Repeat) -> Taker:
    required = [one for one in repeat.given("cert_reqs") if "CERT_REQUIRED" in repeat.source.of(one)]
    is_plain = len(required) == 1 and isinstance(required[0].value, ast.Constant | ast.Attribute)
    unsuitable = {*make_once.CHANGES_A_CONTEXT, *_URLLIB3_TLS} - ({"cert_reqs"} if is_plain else set())
    repeat.refuse_with(unsuitable)
    if steps := instances.instance(*repeat.site).setup:
        raise Unsuitable(f"{repeat.source.place(steps[0])} changes the pool, and so perhaps its context")
    if run.version("urllib3") < (1, 25) or run.result.classes.pyopenssl_connection:
        raise Unsuitable(f"urllib3 at {repeat.site} checks certificates otherwise than the ssl module")
    return Taker("ssl_context", replaced=repeat.given("ca_certs"), word="urllib3_context")


def _of_httpx(run: FaultyRun, repeat: Repeat) -> Taker:
    repeat.refuse_with(["transport", "trust_env"])
    if repeat.call.args and repeat.kind.endswith("Transport"):
        raise Unsuitable(f"the arguments at {repeat.site} are not named")
    http2 = [one.value for one in repeat.given("http2")]
    if not all(isinstance(one, ast.Constant) for one in http2):
        raise Unsuitable(f"`http2` at {repeat.site} may vary, and httpx notes it in the context")
    is_http2 = any(ast.literal_eval(one) for one in http2)
    word, verify = "http2_context" if is_http2 else "ssl_context", repeat.given("verify")
    if run.version("httpx") >= httpx_releases.WITH_CREATE_SSL_CONTEXT:
        return Taker("verify", "httpx.create_ssl_context", verify, _httpx_defaults(run), word)
    fixed = [*_httpx_defaults(run), *["http2=True"] * is_http2]
    return Taker("verify", _httpx_config_class(run), verify, fixed, word, attribute=".ssl_context")


def _httpx_config_class(run: FaultyRun) -> str:
    """Return the class in which a release from before create_ssl_context() makes each client's context."""
    if run.version("httpx") < httpx_releases.TAKING_A_CONTEXT:
        raise Unsuitable("this release of httpx takes no SSL context")
    is_private = run.version("httpx") >= httpx_releases.WITH_PRIVATE_MODULES
    return "httpx._config.SSLConfig" if is_private else "httpx.config.SSLConfig"


def _httpx_defaults(run: FaultyRun) -> list[str]:
    """Return what an older create_ssl_context() needs, to read the variables that a client reads."""
    return ["trust_env=True"] if run.version("httpx") < httpx_releases.TRUSTING_VARIABLES else []


def _wrapped_httpx(repeat: Repeat) -> Built | None:
    making = repeat.making
    return (making.of("httpx.Client") or making.of("httpx.AsyncClient")) if making.classes else None


def _of_sdk(run: FaultyRun, repeat: Repeat) -> Taker:
    """Find the parameter from what the constructor built. The SDK must have left TLS to httpx."""
    making, client = repeat.making, _wrapped_httpx(repeat)
    assert client
    for built in (one for one in making.built if one.base in _HTTPX):
        given = {name for name, shown in built.arguments.items() if shown != "None"} | built.varying
        if name := next((one for one in _SHAPES_A_CONTEXT if one in given), None):
            raise Unsuitable(f"{making.callee} at {repeat.site} gives httpx its own `{name}`")
    maker, fixed = "httpx.create_ssl_context", _httpx_defaults(run)
    is_sdks_own = bool(client.classes) and not client.classes[0].startswith("httpx.")
    if client.taken_by and client.public_name and is_sdks_own:
        repeat.refuse_with(client.taken_by)
        return Taker(client.taken_by[0], maker, fixed=fixed, client=client.public_name)
    if not making.classes or {"verify", "**"}.isdisjoint(making.parameters) or client.taken_by:
        raise Unsuitable(f"{making.callee} at {repeat.site} takes no SSL context with its own defaults kept")
    repeat.refuse_with(["verify"])
    return Taker("verify", maker, fixed=fixed)
