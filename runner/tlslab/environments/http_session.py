"""The host's way to the network: pip's own session, with its log-ins, certificates, proxy and retries."""

from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import quote, urlsplit

from pip._internal.cli.index_command import SessionCommandMixin
from pip._internal.exceptions import ConnectionTimeoutError, DiagnosticPipError
from pip._internal.models.link import Link
from pip._vendor import requests, urllib3

from tlslab.base.cache import Cache
from tlslab.base.errors import LabError
from tlslab.base.masking import secrets
from tlslab.environments.pip_settings import PipSettings
from tlslab.environments.unavailable import BadResponse, Unreachable
from tlslab.spec.sources import Indexes

R = TypeVar("R")

NEXT_STEP = "Check the network, and pip's index, proxy and cert settings (`pip config list`), then run again."

_BROKEN_BODY = (requests.RequestException, urllib3.exceptions.HTTPError)
_TIMEOUTS = (ConnectionTimeoutError, urllib3.exceptions.ReadTimeoutError)


class HttpSession:
    def __init__(self, cache: Cache, given: Indexes) -> None:
        self._cancellation = cache.cancellation
        self.settings = PipSettings(cache, given)
        try:
            self._session = SessionCommandMixin()._build_session(self.settings.options)
        except (OSError, ValueError) as error:
            raise LabError(f"cannot use pip's settings: {error}. {NEXT_STEP}") from None
        # Of two URLs for one index pip takes the first, so those with a log-in go first.
        self._session.update_index_urls(sorted(self.settings.logins, key=lambda url: "@" not in url))

    def is_secure(self, url: str) -> bool:
        """False for plain HTTP to another machine that is no trusted host. pip does not ask such an index."""
        return self._session.is_secure_origin(Link(url))

    def with_login(self, url: str) -> str:
        """Return the URL with the log-in that pip has used for its host, as from .netrc or a keyring."""
        parts = urlsplit(url)
        if not (login := self._session.auth.passwords.get(parts.netloc)):
            return url
        user, password = (quote(part or "", safe="") for part in login)
        url = parts._replace(netloc=f"{user}:{password}@{parts.netloc}").geturl()
        secrets.remember_package_urls(url)
        return url

    def get(
        self, what: str, url: str, headers: Mapping[str, str], read: Callable[[requests.Response], R]
    ) -> R:
        """Return what `read` makes of the response. The session repeats a request, and this a broken body."""
        for _ in range(1 + max(0, self.settings.options.resume_retries)):
            self._cancellation.check()
            with self._response(what, url, headers) as response:
                try:
                    return read(response)
                except _BROKEN_BODY as error:
                    cause = self._cause(error)
        raise BadResponse(_message(what, cause))

    def _response(self, what: str, url: str, headers: Mapping[str, str]) -> requests.Response:
        try:
            response = self._session.get(url, headers=headers, stream=True)
        except requests.exceptions.RetryError as error:
            raise BadResponse(_message(what, self._cause(error))) from None
        except (DiagnosticPipError, urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise Unreachable(_message(what, self._cause(error))) from None
        if (status := response.status_code) >= 400:
            response.close()
            raise BadResponse(_message(what, f"{response.url} answered {status}"), status)
        return response

    def _cause(self, error: BaseException) -> str:
        if any(isinstance(part, _TIMEOUTS) for part in (error, *error.args)):
            return f"the transfer stalled for {self.settings.options.timeout:g} s"
        if isinstance(error, DiagnosticPipError):
            return f"{error.reference.replace('-', ' ')}: {error.context}".rstrip(".")
        return str(getattr(next(iter(error.args), None), "reason", error))


def _message(what: str, cause: str) -> str:
    return f"could not download {what}: {cause}. {NEXT_STEP}"
