"""The known vulnerabilities of a release, from the JSON API of the index that serves it."""

import json
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from packaging.version import Version

from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.environments.http_session import HttpSession
from tlslab.environments.unavailable import Unreachable
from tlslab.spec.release import Vulnerability

if TYPE_CHECKING:
    from tlslab.base.pip_internals import Response

_SIMPLE = re.compile(r"(https?://.+)/simple/?")
_ID = re.compile(r"[\w.:-]{1,60}", re.ASCII)
_HEADERS = {"Accept": "application/json"}
_NO_SUCH_API = range(400, 429)


class Advisories:
    def __init__(self, http: HttpSession, progress: Progress) -> None:
        self._http = http
        self._progress = progress
        self._answers: Once[list[Vulnerability]] = Once()
        self._failing: set[str] = set()

    def of(self, index: str, name: str, version: Version) -> list[Vulnerability]:
        """Return those that are not withdrawn. An index that has no such API lists none."""
        if not (simple := _SIMPLE.fullmatch(index)):
            return []
        url = f"{simple[1]}/pypi/{name}/{version}/json"
        return self._answers(url, lambda: [] if index in self._failing else self._ask(index, url))

    def _ask(self, index: str, url: str) -> list[Vulnerability]:
        try:
            place, body = self._get(url)
            # A redirect to another host would tell that one the name of a package that may be private.
            if place and _host(moved := urljoin(url, place)) == _host(url):
                _, body = self._get(moved)
        except Unreachable as error:
            if error.http_status not in _NO_SUCH_API:
                self._failing.add(index)
                self._progress.say_once(f"warning: {index} does not answer about known vulnerabilities")
            return []
        try:
            listed = json.loads(body)["vulnerabilities"]
            return [found for one in listed if not one.get("withdrawn") and (found := _read(one))]
        except (ValueError, LookupError, TypeError, AttributeError):
            return []

    def _get(self, url: str) -> tuple[str | None, bytes]:
        def read(response: "Response") -> tuple[str | None, bytes]:
            return response.headers.get("Location"), response.content

        return self._http.get(url, url, _HEADERS, read, follows_redirects=False)


def _host(url: str) -> list[str]:
    """Return the scheme, and the host with its port."""
    return [part.rpartition("@")[2] for part in url.split("/")[:3]]


def _read(entry: dict[str, Any]) -> Vulnerability | None:
    ids = tuple(filter(_ID.fullmatch, [entry["id"], *(entry.get("aliases") or ())]))
    return Vulnerability(ids) if ids else None
