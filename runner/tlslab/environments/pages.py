"""Reads the files of a project from a page of an index, or from a place that `--find-links` names."""

import json
from pathlib import Path

from pip._internal.index.collector import IndexContent, parse_links
from pip._internal.models.link import Link
from pip._internal.utils.filetypes import is_archive_file
from pip._vendor.requests import Response

from tlslab.base.threads import Once
from tlslab.environments.distribution import Distribution, distributions_at, distributions_in_json
from tlslab.environments.http_session import HttpSession
from tlslab.environments.unavailable import BadResponse

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"


class Pages:
    def __init__(self, http: HttpSession) -> None:
        self._http = http
        self._links: Once[list[Link]] = Once()

    def of_index(self, index: str, key: str) -> list[Distribution]:
        url = f"{index.rstrip('/')}/{key}/" + ("index.html" if index.startswith("file:") else "")
        page = self._get(f"the list of {key}'s files from {url}", url)
        if "json" not in page.content_type:
            return distributions_at(key, parse_links(page))
        try:
            return distributions_in_json(key, json.loads(page.content)["files"], page.url)
        except (ValueError, LookupError, TypeError):
            raise BadResponse(f"{url} is not a page of a package index") from None

    def of_links(self, url: str, key: str) -> list[Distribution]:
        """The place is a folder, an HTML page, or one wheel or sdist."""
        return distributions_at(key, self._links(url, lambda: self._links_at(Link(url))))

    def _links_at(self, place: Link) -> list[Link]:
        if place.is_existing_dir():
            entries = [Link(path.as_uri()) for path in sorted(Path(place.file_path).iterdir())]
            pages = [entry for entry in entries if entry.filename.endswith((".html", ".htm"))]
            return entries + [link for page in pages for link in self._links_at(page)]
        if is_archive_file(place.filename):
            return [place]
        page = self._get(f"the list of files at {place.url}", place.url)
        return [] if "json" in page.content_type else list(parse_links(page))

    def _get(self, what: str, url: str) -> IndexContent:
        def read(response: Response) -> IndexContent:
            kind = response.headers.get("Content-Type", "")
            # Every byte string is Latin-1, and the names and addresses of packages are ASCII.
            return IndexContent(response.content, kind, "latin-1", response.url, cache_link_parsing=False)

        return self._http.get(what, url, {"Accept": _ACCEPT}, read)
