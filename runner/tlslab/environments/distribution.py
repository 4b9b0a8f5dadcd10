"""A distribution: one wheel or sdist that an index lists.

A project may have ten thousand, and a search reads many projects, so little of each is parsed.
"""

import functools
import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urldefrag, urljoin

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.environments.target import Target

if TYPE_CHECKING:
    from tlslab.base.pip_internals import Link

_SDISTS = (".tar.gz", ".zip", ".tar.bz2", ".tgz")

_version = functools.cache(Version)
_tags = functools.cache(parse_tag)
_name = functools.cache(canonicalize_name)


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
            return len(target.tag_rank) + (not self.filename.endswith(".tar.gz"))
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
