"""Tells, without importing pip, whether the settings that choose the package index have changed."""

import contextlib
import os
import sys
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from tlslab.base.masking.credentials import without_credentials
from tlslab.base.text import digest
from tlslab.spec.cell import Indexes

_VARIABLES = ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "NO_INDEX", "NO_BINARY", "ONLY_BINARY", "PRE")


def fingerprint(indexes: Indexes) -> str:
    """Hash a requirements file's options, pip's variables and files, and the local packages."""
    settings = [indexes.main or "", *indexes.extra, *indexes.find_links]
    settings += [f"{name} {url}" for name, url in indexes.own_index]
    settings += [f"{rank} {url}" for rank, tier in enumerate(indexes.order.tiers) for url in tier]
    settings += ["falls through"] if indexes.order.falls_through else []
    settings += [*indexes.uv.options, *indexes.uv.overrides]
    settings += [str(indexes.uv.exclude_newer)] if indexes.uv.exclude_newer else []
    settings += [os.environ.get(f"PIP_{name}", "") for name in _VARIABLES]
    folders = ["/etc", "~/.pip", "~/.config/pip", platformdirs.user_config_dir("pip"), sys.prefix]
    folders += platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    for name in [*(f"{folder}/pip.conf" for folder in folders), os.environ.get("PIP_CONFIG_FILE", "")]:
        with contextlib.suppress(OSError):
            settings.append(Path(os.path.expanduser(name)).read_text(errors="replace"))
    places = [*indexes.find_links, *indexes.order.flat, *os.environ.get("PIP_FIND_LINKS", "").split()]
    files = [_files_at(place) for place in (*places, *(url for _, url in indexes.own_files))]
    switches = indexes.no_index, indexes.allows_prereleases
    return digest(list(map(without_credentials, settings)), files, switches)[:8]


def _files_at(place: str) -> list[tuple[str, int, int]]:
    """List a local folder or file, so that a wheel that was built again under its old name counts as new."""
    path = Path(unquote(place.removeprefix("file://")) if place.startswith("file:") else place)
    with contextlib.suppress(OSError):
        found = {file.name: file.stat() for file in (path.iterdir() if path.is_dir() else [path])}
        return sorted((name, status.st_size, status.st_mtime_ns) for name, status in found.items())
    return []
