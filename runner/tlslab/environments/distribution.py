"""Reads the wheels and sdists of a project from an index, or from a place that `--find-links` names.

A project may have ten thousand, and a search reads many projects, so little of each is parsed.
"""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urldefrag, urljoin

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base import pip_internals
from tlslab.base.threads import Once
from tlslab.environments.http_session import HttpSession
from tlslab.environments.target import Target
from tlslab.environments.unavailable import BadResponse

if TYPE_CHECKING:
    from tlslab.base.pip_internals import Link, Response

_SDISTS = (".tar.gz", ".zip", ".tar.bz2", ".tgz")

_version = functools.cache(Version)
_tags = functools.cache(parse_tag)
_name = functools.cache(canonicalize_name)
_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_HEADERS = {"Accept": _ACCEPT}


class Distribution(NamedTuple):
    filename: str
    version: Version
    tags: frozenset[Tag] | None
    """None for an sdist."""
    page: str
    address: str
    """As the page gives it."""
    sha256: str | None
    requires_python: str | None
    is_yanked: bool
    day: date | None

    @property
    def url(self) -> str:
        return urldefrag(urljoin(self.page, self.address)).url

    @property
    def build(self) -> int:
        """The number that sets a rebuilt wheel above the first."""
        found = re.fullmatch(r"[^-]+-[^-]+-(\d+)[^-]*(-[^-]+){3}\.whl", self.filename)
        return int(found[1]) if found else -1

    @property
    def is_compiled_for_linux(self) -> bool:
        return any("linux" in tag.platform for tag in self.tags or ())

    def rank(self, target: Target) -> int | None:
        """Rank it for a target. Lower is better, an sdist comes last, and None does not install."""
        if not target.meets(self.requires_python):
            return None
        if self.tags is None:
            return len(target.tag_rank) + (0 if self.filename.endswith(".tar.gz") else 1)
        return min((target.tag_rank[tag] for tag in self.tags if tag in target.tag_rank), default=None)


def distributions_in_json(key: str, files: Iterable[Mapping[str, Any]], page: str) -> list[Distribution]:
    return [
        Distribution(
            file["filename"],
            *parsed,
            page,
            file["url"],
            (file.get("hashes") or {}).get("sha256"),
            file.get("requires-python"),
            bool(file.get("yanked")),
            date.fromisoformat(file["upload-time"][:10]) if file.get("upload-time") else None,
        )
        for file in files
        if (parsed := _parse(key, file["filename"]))
    ]


def distributions_at(key: str, links: Iterable["Link"]) -> list[Distribution]:
    return [
        Distribution(
            link.filename,
            *parsed,
            "",
            link.url,
            link.hash if link.hash_name == "sha256" else None,
            link.requires_python,
            link.is_yanked,
            link.upload_time.date() if link.upload_time else None,
        )
        for link in links
        if (parsed := _parse(key, link.filename))
    ]


def _parse(key: str, filename: str) -> tuple[Version, frozenset[Tag] | None] | None:
    """Return the version and the tags of a file, if it is a wheel or an sdist of the project."""
    try:
        if filename.endswith(".whl"):
            name, version, *rest = filename.removesuffix(".whl").split("-")
            is_valid = _name(name) == key and len(rest) in (3, 4)
            return (_version(version), _tags("-".join(rest[-3:]))) if is_valid else None
        for suffix in _SDISTS:
            stem = filename.removesuffix(suffix)
            if stem != filename and _name(stem[: len(key) + 1]) == f"{key}-":
                return _version(stem[len(key) + 1 :]), None
    except ValueError:
        pass  # a name from before there were rules for them
    return None


class Pages:
    def __init__(self, http: HttpSession) -> None:
        self._http = http
        self._links: Once[list[Link]] = Once()

    def of_index(self, index: str, key: str) -> list[Distribution]:
        url = f"{index.rstrip('/')}/{key}/" + ("index.html" if index.startswith("file:") else "")

        def read(page: "Response") -> list[Distribution]:
            if not _is_json(page):
                return distributions_at(key, pip_internals.links_in_html(page))
            content = page.content  # a broken transfer is no fault of the page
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
