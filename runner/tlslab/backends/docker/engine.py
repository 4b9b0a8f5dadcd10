"""The connection to the user's Docker engine."""

import contextlib
import ssl
from collections.abc import Iterator
from typing import Any

import docker
import urllib3
from docker.errors import APIError, DockerException
from requests import RequestException
from requests.adapters import HTTPAdapter

from tlslab.backends.docker import endpoint
from tlslab.backends.docker.endpoint import Endpoint, Tls
from tlslab.base.errors import LabError

NEXT_STEP = "Check that `docker info` works, or use --backend local."
ERRORS = (DockerException, RequestException, urllib3.exceptions.HTTPError, ConnectionError)
_MOST_CONNECTIONS = 64


class NoLocalEngine(LabError):
    """Docker does not run on this machine. A remote engine that does not answer is a plain LabError."""


class _Client(docker.APIClient):  # type: ignore[misc]
    about: dict[str, Any]
    """What the engine said of its version and its processor."""

    def __init__(self, url: str) -> None:
        """Ask the engine nothing yet."""
        super().__init__(
            url, docker.constants.DEFAULT_DOCKER_API_VERSION, 10, max_pool_size=_MOST_CONNECTIONS
        )
        self.trust_env = False  # proxies and CA bundles in the environment are for downloads
        self._proxy_configs.clear()  # nor does a proxy belong inside containers

    def _set_auth_headers(self, headers: object) -> None:
        """Send no password, and run no credential helper: a build pulls nothing."""


class _TlsAdapter(HTTPAdapter):
    def __init__(self, tls: Tls) -> None:
        self._context = context = ssl.create_default_context(cafile=tls.file("ca.pem"))
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the CLI takes a CA that has no key usage
        if not tls.verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        if certificate := tls.file("cert.pem"):
            context.load_cert_chain(certificate, tls.file("key.pem"), password="")
        super().__init__(pool_maxsize=_MOST_CONNECTIONS)

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=self._context)


def _client(engine: Endpoint) -> docker.APIClient:
    if engine.host.startswith("ssh://"):
        from tlslab.backends.docker.ssh import SshAdapter

        api = _Client(endpoint.DEFAULT_HOST)
        api.mount("http+docker://", SshAdapter(engine.host, _MOST_CONNECTIONS))
    elif engine.tls and not engine.is_local:
        api = _Client(docker.utils.parse_host(engine.host, tls=True))
        api.verify = engine.tls.verifies and (engine.tls.file("ca.pem") or True)
        api.mount("https://", _TlsAdapter(engine.tls))
    else:
        api = _Client(engine.host)
    return api


def connect() -> docker.APIClient:
    """Return a client of the engine that the Docker CLI would use."""
    engine = endpoint.current()
    try:
        api = _client(engine)
        api.about = api.version(api_version=False)
        api._version = api.about["ApiVersion"]
    except (*ERRORS, OSError, ValueError, LookupError, TypeError) as error:
        where = f"{engine.host}, from {engine.named_by}" if engine.named_by else engine.host
        said = f"no Docker engine answers at {where} ({_first_cause(error)})."
        if engine.is_local:
            raise NoLocalEngine(f"{said} Start Docker. {NEXT_STEP}") from None
        raise LabError(f"{said} {NEXT_STEP}") from None
    api.timeout = 600
    return api


def _first_cause(error: BaseException) -> str:
    """Return the text of the innermost error, which the SDK, requests and urllib3 have each wrapped."""
    while not isinstance(error, APIError) and (
        cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    ):
        error = cause
    return str(error.explanation if isinstance(error, APIError) else error).strip()


@contextlib.contextmanager
def asking(what: str) -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        raise LabError(f"Docker could not {what}: {_first_cause(error)}. {NEXT_STEP}") from None
