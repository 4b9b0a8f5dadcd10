"""The host's way to the network: the user's pip settings, and one HTTP client that obeys them."""

import ast
import os
import ssl
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import httpx2
import tenacity
from unearth import PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from tlslab.base.cancellation import Cancellation
from tlslab.base.errors import LabError
from tlslab.base.helpers import run_helper
from tlslab.environments.unavailable import Unreachable

R = TypeVar("R")

ATTEMPTS = 3
NEXT_STEP = "Check the network, and pip's index, proxy and cert settings (`pip config list`), then run again."


@dataclass(frozen=True)
class PipSettings:
    index: str | None
    extra_indexes: list[str]
    find_links: list[str]
    trusted_hosts: list[str]
    proxy: str | None
    cert: str | None
    client_cert: str | None
    timeout: float

    @property
    def variables(self) -> dict[str, str]:
        """The proxy and the CA as uv and rattler take them."""
        variables = {"SSL_CERT_FILE": self.cert, "SSL_CLIENT_CERT": self.client_cert}
        variables |= dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"), self.proxy)
        return {name: value for name, value in variables.items() if value}


def read_pip_settings(cancellation: Cancellation) -> PipSettings:
    listed = run_helper(cancellation, [sys.executable, "-I", "-m", "pip", "config", "list"])
    if listed.returncode:
        raise LabError(f"pip cannot read its own settings: {listed.stdout.strip()} {listed.stderr.strip()}")
    pairs = [line.split("=", 1) for line in listed.stdout.splitlines() if "=" in line]
    found: dict[str, str] = {}
    for section in ("global.", "install.", ":env:."):  # in pip's order of precedence
        for key, value in pairs:
            if key.startswith(section):
                name = key.removeprefix(section).replace("default-timeout", "timeout")
                found[name] = ast.literal_eval(value)
    no_index = found.get("no-index", "").lower() in ("1", "true", "yes", "on")
    bundles = (found.get("cert"), *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")))
    return PipSettings(
        index=None if no_index else found.get("index-url") or PackageFinder().sources[0]["url"],
        extra_indexes=[] if no_index else found.get("extra-index-url", "").split(),
        find_links=found.get("find-links", "").split(),
        trusted_hosts=found.get("trusted-host", "").split(),
        proxy=found.get("proxy") or None,
        cert=next(filter(None, bundles), None),
        client_cert=found.get("client-cert") or None,
        timeout=float(found.get("timeout") or 15),
    )


class Network:
    def __init__(self, cancellation: Cancellation) -> None:
        self._cancellation = cancellation
        self.settings = settings = read_pip_settings(cancellation)
        try:
            context = ssl.create_default_context(cafile=settings.cert) if settings.cert else None
            context = context or httpx2.create_ssl_context()
            if settings.client_cert:
                context.load_cert_chain(settings.client_cert)
            self.client = PyPIClient(
                trusted_hosts=settings.trusted_hosts,
                verify=context,
                proxy=settings.proxy,
                timeout=httpx2.Timeout(settings.timeout, pool=None),
                follow_redirects=True,
                auth=MultiDomainBasicAuth(prompting=False),
            )
        except (OSError, ValueError, ImportError) as error:
            raise LabError(f"cannot use the proxy or certificate settings: {error}. {NEXT_STEP}") from None

    def with_retries(self, what: str, fetch: Callable[[], R]) -> R:
        """Try again after a broken, stalled or overloaded transfer, and then give up with a cause."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(0.25),
            before=lambda _: self._cancellation.check(),
            reraise=True,
        )
        try:
            return retrying(fetch)
        except httpx2.HTTPStatusError as error:
            cause = f"{error.request.url} answered {error.response.status_code}"
        except httpx2.TimeoutException:
            cause = f"the transfer stalled for {self.settings.timeout:g} s, {ATTEMPTS} times"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = f"{type(error).__name__}: {error}"
        raise Unreachable(f"could not download {what}: {cause}. {NEXT_STEP}")


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code >= 500 or error.response.status_code == 429
    return isinstance(error, httpx2.TransportError)
