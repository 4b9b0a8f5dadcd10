"""What the readers of TOML and JSON formats share: recognising a file, loading it, and markers."""

import os
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict

from tlslab.base.errors import UsageError
from tlslab.base.files import head_of, read_utf8
from tlslab.base.pip_internals import pypi_hosts
from tlslab.base.text import decoded
from tlslab.spec.load_url import place_of
from tlslab.spec.release import LINUX_MARKERS

MAX_LOCK_BYTES = 16 * 1024 * 1024
ALWAYS, NEVER = 'os_name == "posix"', 'os_name != "posix"'
"""Markers for a target of the lab."""

_HEAD = 64 * 1024
_IN_PARTS = re.compile(r'"(?P<name>[^"]+)" (?P<operator>in|not in) (?P<set>extras|dependency_groups)\b')
_IS_EXTRA = re.compile(r'\b(?P<set>extra) (?P<operator>==|!=) "(?P<name>[^"]+)"')


class ToolTable(BaseModel):
    """A table of another tool's file. Keys that the lab does not read are ignored."""

    model_config = ConfigDict(
        defer_build=True, alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True
    )


def looks_like(path: Path, name: str, *signs: str) -> bool:
    """Check for a file of that name, or for a renamed copy that begins with all of the signs."""
    if re.fullmatch(name, path.name):
        return os.path.isfile(path) and os.access(path, os.R_OK)
    # PowerShell's `>` writes UTF-16. Such a copy is known too, so that its reader can say so.
    head = decoded(head_of(path, _HEAD))
    return all(re.search(sign, head, re.MULTILINE) for sign in signs)


def text_of(path: Path) -> str:
    text = read_utf8(path, "{} is not UTF-8, as its tool writes it", MAX_LOCK_BYTES)
    if re.search(r"^<{7} ", text, re.MULTILINE):
        raise UsageError(f"{path} holds the marks of a merge conflict. Resolve it, or lock again.")
    return text


def toml_of(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def for_parts(
    where: str, marker: str | None, extras: Collection[str], groups: Collection[str] = ()
) -> str | None:
    """Return the marker with what it says of the project's extras and groups decided."""

    def decided(found: re.Match[str]) -> str:
        is_chosen = canonicalize_name(found["name"]) in (groups if found["set"][0] == "d" else extras)
        return ALWAYS if is_chosen == (found["operator"] in ("in", "==")) else NEVER

    try:
        return _IS_EXTRA.sub(decided, _IN_PARTS.sub(decided, str(Marker(marker)))) if marker else None
    except ValueError:
        raise UsageError(f"{where}: {marker!r} is not a valid marker") from None


def python_marker(where: Path, specifiers: str) -> str:
    try:
        clauses = [f'python_full_version {one.operator} "{one.version}"' for one in SpecifierSet(specifiers)]
    except ValueError:
        raise UsageError(f"{where}: requires-python {specifiers!r} is not a range of versions") from None
    return " and ".join(clauses) or ALWAYS


def is_public(url: str) -> bool:
    """Check for an address of PyPI. The lab takes those packages from pip's index, which may be a mirror."""
    host = urlsplit(url).netloc
    return host in pypi_hosts() or bool(re.fullmatch(r"pypi\.python\.\w+", host))


def may_hold(marker: str | None) -> bool:
    """Tell whether a marker holds for any Python that the lab builds."""
    if not marker:
        return True
    parsed = Marker(marker)
    series = (*(f"3.{minor}" for minor in range(4, 20)), "2.7")
    pythons = ({"python_version": s, "python_full_version": f"{s}.{p}"} for s in series for p in (0, 99))
    return any(parsed.evaluate(LINUX_MARKERS | python) for python in pythons)


def with_login(url: str, prefix: str, name: str) -> str:
    """Return an index's URL with the log-in from PREFIX_NAME_USERNAME and PREFIX_NAME_PASSWORD."""
    stem = f"{prefix}_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    user = quote(os.environ.get(f"{stem}_USERNAME", ""), safe="")
    password = quote(os.environ.get(f"{stem}_PASSWORD", ""), safe="")
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{password}@{place_of(url)}").geturl() if user or password else url


def git_url_of(place: str, folder: Path) -> str:
    """Do as `url_of` does, but keep git's USER@HOST:PATH."""
    return place if re.match(r"[^/]+:", place) else url_of(place, folder)


def url_of(place: str, folder: Path) -> str:
    """Return a URL as it is, and a path, which may be relative to the folder, as a URL."""
    return place if re.match(r"[\w+]+:/", place) else Path(os.path.abspath(folder / place)).as_uri()
