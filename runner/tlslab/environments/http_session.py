"""HTTP through pip's own session, with its log-ins, certificates, proxy and retries."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlsplit

from tlslab.base import pip_internals
from tlslab.base.cache import Cache
from tlslab.base.errors import LabError
from tlslab.base.masking import secrets
from tlslab.environments.pip_settings import PipSettings
from tlslab.environments.unavailable import BadResponse, Unreachable
from tlslab.spec.sources import Indexes

if TYPE_CHECKING:
    from tlslab.base.pip_internals import Response

R = TypeVar("R")

NEXT_STEP = "Check the network, and pip's index, proxy and cert settings (`pip config list`), then run again."
_FAILURE = f"could not download {{}}: {{}}. {NEXT_STEP}"


class HttpSession:
    def __init__(self, cache: Cache, given: Indexes) -> None:
        self._cancellation = cache.cancellation
        self._errors = pip_internals.TransferErrors()
        self.settings = PipSettings(cache, given)
        try:
            self._session = pip_internals.session_for(self.settings.options)
        except (OSError, ValueError) as error:
            raise LabError(f"cannot use pip's settings: {error}. {NEXT_STEP}") from None
        # Of two URLs for one index pip takes the first, so those with a log-in go first.
        self._session.update_index_urls(sorted(self.settings.logins, key=lambda url: "@" not in url))

    def is_secure(self, url: str) -> bool:
        """Check that pip would ask this URL: plain HTTP to another machine needs a trusted host."""
        return self._session.is_secure_origin(pip_internals.link_to(url))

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
        self,
        what: str,
        url: str,
        headers: Mapping[str, str],
        read: Callable[["Response"], R],
        follows_redirects: bool = True,
    ) -> R:
        """Return what `read` makes of the response. The session repeats a request, and this a broken body."""
        for _ in range(1 + max(0, self.settings.options.resume_retries)):
            self._cancellation.check()
            with self._response(what, url, headers, follows_redirects) as response:
                try:
                    return read(response)
                except self._errors.broken_body as error:
                    cause = self._cause(error)
        raise BadResponse(_FAILURE.format(what, cause))

    def _response(self, what: str, url: str, headers: Mapping[str, str], redirects: bool) -> "Response":
        try:
            response = self._session.get(url, headers=headers, stream=True, allow_redirects=redirects)
        except self._errors.out_of_retries as error:
            raise BadResponse(_FAILURE.format(what, self._cause(error))) from None
        except self._errors.no_response as error:
            raise Unreachable(_FAILURE.format(what, self._cause(error))) from None
        if (status := response.status_code) >= 400:
            response.close()
            raise BadResponse(_FAILURE.format(what, f"{response.url} answered {status}"), status)
        return response

    def _cause(self, error: BaseException) -> str:
        if any(isinstance(part, self._errors.timeout) for part in (error, *error.args)):
            return f"the transfer stalled for {self.settings.options.timeout:g} s"
        if isinstance(error, self._errors.diagnosed):
            return f"{error.reference.replace('-', ' ')}: {error.context}".rstrip(".")
        return str(getattr(next(iter(error.args), None), "reason", error))
