"""Reads the files of a project from a page of an index, or from a place that `--find-links` names."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from tlslab.base import pip_internals
from tlslab.base.threads import Once
from tlslab.environments.distribution import Distribution, distributions_at, distributions_in_json
from tlslab.environments.http_session import HttpSession
from tlslab.environments.unavailable import BadResponse

if TYPE_CHECKING:
    from tlslab.base.pip_internals import Link, Response

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_HEADERS = {"Accept": _ACCEPT}


class Pages:
    def __init__(self, http: HttpSession) -> None:
        self._http = http
        self._links: Once[list[Link]] = Once()

    def of_index(self, index: str, key: str) -> list[Distribution]:
        url = f"{index.rstrip('/')}/{key}/" + ("index.html" if index.startswith("file:") else "")

        def read(page: "Response") -> list[Distribution]:
            if not _is_json(page):
                return distributions_at(key, pip_internals.links_in_html(page))
            content = page.content
            try:
                return distributions_in_json(key, json.loads(content)["files"], page.url)
            except (ValueError, LookupError, TypeError):
                raise BadResponse(f"{url} is not a page of a package index") from None

        return self._http.get(f"the list of {key}'s files from {url}", url, _HEADERS, read)

    def of_links(self, url: str, key: str) -> list[Distribution]:
        """Return the project's files in a folder, on an HTML page, or at the URL of one wheel or sdist."""
        return distributions_at(key, self._links(url, lambda: self._links_at(pip_internals.link_to(url))))

    def _links_at(self, place: "Link") -> list["Link"]:
        if place.is_existing_dir():
            paths = sorted(Path(place.file_path).iterdir())
            entries = [pip_internals.link_to(path.as_uri()) for path in paths]
            pages = [entry for entry in entries if entry.filename.endswith((".html", ".htm"))]
            return entries + [link for page in pages for link in self._links_at(page)]
        if pip_internals.is_archive(place.url):
            return [place]
        return self._http.get(f"the list of files at {place.url}", place.url, _HEADERS, _links_on)


def _is_json(page: "Response") -> bool:
    return "json" in page.headers.get("Content-Type", "")


def _links_on(page: "Response") -> list["Link"]:
    return [] if _is_json(page) else pip_internals.links_in_html(page)
