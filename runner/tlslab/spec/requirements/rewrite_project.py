"""A pyproject.toml or a script with some dependencies pinned, added or removed, and its layout kept."""

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.spec.pins import with_extras
from tlslab.spec.repository import is_git
from tlslab.spec.requirements.freeze import with_marker
from tlslab.spec.requirements.script_format import block_of
from tlslab.spec.requirements.uv_settings import moment_of

Applies = Callable[[Requirement], bool]


class ProjectFile:
    def __init__(self, path: Path, content: bytes, applies: Applies) -> None:
        self.path = path
        self.before = content
        self._applies = applies
        self._encoding = json.detect_encoding(content)
        text = content.decode(self._encoding)
        self._is_crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
        self._document: Any = tomlkit.parse(text.replace("\r\n", "\n") if self._is_crlf else text)
        self._standard = self._document.get("project", {})
        self._poetry = self._document.get("tool", {}).get("poetry", {})
        self._uv = self._document.get("tool", {}).get("uv", {})

    @property
    def after(self) -> bytes:
        text = tomlkit.dumps(self._document)
        return (text.replace("\n", "\r\n") if self._is_crlf else text).encode(self._encoding)

    def change(self, name: str, version: str | None) -> bool:
        """Pin the package wherever it is declared, or with None remove it. True if it is declared."""
        if version and (is_git(version) or name in self._from_git()):
            raise UsageError(f"{name} comes from git, so change its source in {self.path} yourself")
        changed = [self._in_list(texts, name, version) for texts in self._lists()]
        changed += [self._in_table(table, name, version) for table in self._tables()]
        for key in ("constraint-dependencies", "override-dependencies") if version else ():
            self._in_list(self._uv.get(key, []), name, version)
        return any(changed)

    def add(self, name: str, version: str) -> None:
        if "dependencies" in self._poetry and not self._standard.get("dependencies"):
            self._poetry["dependencies"][name] = version
        elif self._standard and "dependencies" not in self._standard.get("dynamic", ()):
            self._standard.setdefault("dependencies", []).append(f"{name}=={version}")
        else:
            raise UsageError(f"{self.path} has no list of dependencies to add {name} to")

    def exempt_from_cut_off(self, name: str, released: Callable[[], date | None]) -> None:
        """Exempt a package from `exclude-newer`, if that would hide the release which it is pinned to."""
        limits = self._uv.get("exclude-newer-package", {})
        key = next((key for key in limits if canonicalize_name(key) == name), name)
        limit = limits.get(key, self._uv.get("exclude-newer"))
        if limit and (day := released()) and day >= moment_of(self.path, limit).date():
            table = self._uv.setdefault("exclude-newer-package", tomlkit.inline_table())
            table[key] = f"{date.today() + timedelta(days=1)}T00:00:00Z"

    def _from_git(self) -> set[str]:
        sources = self._uv.get("sources", {}).items()
        return {canonicalize_name(name) for name, source in sources if "git" in source}

    def _lists(self) -> Iterator[list[Any]]:
        yield self._standard.get("dependencies", [])
        yield from self._standard.get("optional-dependencies", {}).values()
        yield from self._document.get("dependency-groups", {}).values()
        yield self._uv.get("dev-dependencies", [])

    def _tables(self) -> Iterator[dict[str, Any]]:
        yield from (self._poetry.get(key, {}) for key in ("dependencies", "dev-dependencies"))
        yield from (group.get("dependencies", {}) for group in self._poetry.get("group", {}).values())

    def _in_list(self, texts: list[Any], name: str, version: str | None) -> bool:
        parsed = [(at, Requirement(text)) for at, text in enumerate(texts) if isinstance(text, str)]
        named = [(at, old) for at, old in parsed if canonicalize_name(old.name) == name]
        naming = [(at, old) for at, old in named if self._applies(old)]
        for at, old in reversed(naming):
            if version is None:
                del texts[at]
            else:
                marker = str(old.marker or "").replace('"', "'")
                texts[at] = with_marker(f"{with_extras(old.name, old.extras)}=={version}", marker)
        return bool(naming)

    def _in_table(self, table: dict[str, Any], name: str, version: str | None) -> bool:
        keys = [key for key in table if canonicalize_name(key) == name]
        for key in keys:
            if version is None:
                del table[key]
            elif isinstance(table[key], str):
                table[key] = version
            elif isinstance(table[key], Mapping) and not {"git", "path", "url"} & table[key].keys():
                table[key]["version"] = version
            else:
                raise UsageError(f"{self.path} gives {key} several ranges, or a source of its own")
        return bool(keys)


class ScriptFile(ProjectFile):
    """A script, whose inline metadata has at its top what a project has in `[project]`."""

    def __init__(self, path: Path, content: bytes, applies: Applies) -> None:
        self._block = block_of(path, content)
        super().__init__(path, self._block.toml, applies)
        self.before = content
        self._standard = self._document

    @property
    def after(self) -> bytes:
        return self._block.with_toml(super().after)

    def add(self, name: str, version: str) -> None:
        self._standard.setdefault("dependencies", []).append(f"{name}=={version}")
