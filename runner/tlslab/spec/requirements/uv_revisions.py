"""Brings a uv.lock of any age into the form that today's uv exports with no project beside it."""

import hashlib
from collections.abc import Iterator
from typing import Any

NO_HASH = hashlib.sha256(b"the lock has no hash for this file").hexdigest()
"""Stands in where an index gave no hash, because uv would download the file to export one."""

_SELF_CONTAINED = 5
"""The first revision that uv reads alone. It adds what pyproject.toml says of default groups."""
_FOLDERS = {"editable", "directory", "virtual"}

Document = dict[str, Any]


def modernized(document: Document) -> Document:
    """Return the lock in today's form. The caller adds the default groups."""
    packages = document.pop("package", None) or document.pop("distribution", [])
    for package in packages:
        for entry in (package, *_dependencies(package)):
            _respell(entry)
        if _FOLDERS & package["source"].keys():
            package.pop("sdist", None)
            _declare_parts(package)
        elif "registry" in package["source"]:
            for file in filter(None, [package.get("sdist"), *package.get("wheels", ())]):
                file.setdefault("hash", f"sha256:{NO_HASH}")
    document.pop("options", None)  # they only say how it was resolved, and their spelling has changed
    return document | {"revision": max(document.get("revision", 0), _SELF_CONTAINED), "package": packages}


def _dependencies(package: Document) -> Iterator[Document]:
    yield from package.get("dependencies", ())
    for key in ("optional-dependencies", "dev-dependencies"):
        for entries in package.get(key, {}).values():
            yield from entries


def _respell(entry: Document) -> None:
    """Update an entry from before uv 0.3, whose source was a text and whose extra was no list."""
    if isinstance(source := entry.get("source"), str):
        kind, _, place = source.partition("+")
        entry["source"] = {"url" if kind == "direct" else kind: place}
    if isinstance(extra := entry.get("extra"), str):
        entry["extra"] = [extra]


def _declare_parts(package: Document) -> None:
    """List the extras and the groups in the metadata, as locks do from revision 1 on."""
    metadata = package.setdefault("metadata", {})
    metadata.setdefault("provides-extras", list(package.get("optional-dependencies", ())))
    for group in package.get("dev-dependencies", ()):
        metadata.setdefault("requires-dev", {}).setdefault(group, [])
