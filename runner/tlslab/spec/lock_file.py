"""A lock that a package manager wrote, and the commands that change its pins."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.spec.pins import spelled, with_extras
from tlslab.spec.repository import is_git

# For a package that only another package asks for, which no command takes out of a lock.
_UNINSTALL = {
    "uv": ("uv", "pip", "uninstall"),
    **{tool: (tool, "run", "pip", "uninstall", "-y") for tool in ("poetry", "pipenv", "pdm")},
}


@dataclass(frozen=True)
class Declared:
    """A requirement that the project itself states."""

    requirement: str
    place: tuple[str, ...] = ()
    """The tool's options that name its group or extra."""


@dataclass(frozen=True)
class LockFile:
    name: str
    tool: str
    """uv, poetry, pipenv, pdm, pip, or "uv pip" for `uv pip compile`."""
    pinned: frozenset[str] = frozenset()
    """The lock has all that its tool would install for these, so nothing is added for them."""
    implies_setuptools: bool = False
    """The tool's virtual environments come with setuptools before Python 3.12."""
    declared: tuple[Declared, ...] = ()
    export: str | None = None
    """The command that writes the file, where the tool's own lock is another one."""
    place: tuple[str, ...] = ()
    """The tool's options that say where a package goes that is declared nowhere."""
    is_generated: bool = True
    """False for a script's inline metadata, which has no pins of its own and which a diff may change."""

    def commands(self, pins: Mapping[str, str | None], installed: Mapping[str, str]) -> list[str]:
        """Return the commands, for the project's folder, that move these pins. None removes a package."""
        pins = {canonicalize_name(name): version for name, version in pins.items()}
        if not pins:
            return []
        if self.tool == "pip":  # it keeps no list of what was asked for
            after = {canonicalize_name(name): version for name, version in installed.items()} | pins
            kept = [spelled(name, version) for name, version in sorted(after.items()) if version]
            return [shlex.join(["pip", "lock", "--no-deps", "-o", self.name, *kept])]
        moved = {name: version for name, version in pins.items() if version}
        gone = [name for name in pins if name not in moved]
        if self.tool == "uv pip":
            upgrades = shlex.join(f"--upgrade-package={spelled(*pin)}" for pin in moved.items())
            omissions = shlex.join(f"--no-emit-package={name}" for name in gone)
            return [" ".join(filter(None, [self.export, upgrades, omissions]))]
        return self._project_commands(moved, gone)

    def _project_commands(self, moved: Mapping[str, str], gone: list[str]) -> list[str]:
        """Return the commands of a tool that keeps a project's own list of requirements."""
        lines = [*map(shlex.join, (*self._removals(gone), *self._moves(moved)))]
        lines += [self.export] if lines and self.export else []
        if indirect := [name for name in gone if self.declared and not self._declarations(name)]:
            uninstall = shlex.join([*_UNINSTALL[self.tool], *indirect])
            lines.append(f"{uninstall}  # after each install of the lock")
        return lines

    def _declarations(self, name: str) -> list[tuple[Requirement, tuple[str, ...]]]:
        parsed = [(Requirement(one.requirement), one.place) for one in self.declared]
        return [pair for pair in parsed if canonicalize_name(pair[0].name) == name]

    def _removals(self, names: list[str]) -> Iterator[list[str]]:
        for name in names:
            places = [place for _, place in self._declarations(name)] if self.declared else [self.place]
            for place in dict.fromkeys(places):
                yield [self.tool, "uninstall" if self.tool == "pipenv" else "remove", *place, name]

    def _moves(self, pins: Mapping[str, str]) -> Iterator[list[str]]:
        places: dict[tuple[str, ...], list[str]] = {}
        for name, version in pins.items():
            for old, place in self._declarations(name) or [(Requirement(name), self.place)]:
                marker = f"{' ' if is_git(version) else ''}; {old.marker}" if old.marker else ""
                places.setdefault(place, []).append(spelled(with_extras(name, old.extras), version) + marker)
        for place, words in places.items():
            yield [self.tool, "install" if self.tool == "pipenv" else "add", *place, *words]
