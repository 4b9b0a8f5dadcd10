"""Changes: one thing altered in a cell. A fix is a tuple of them, applied in order."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from packaging.utils import canonicalize_name

from tlslab.base.diffs import merged
from tlslab.base.folders import flaw_of
from tlslab.spec.cell import Cell, Recipe, Setup, free_name, package_name
from tlslab.spec.pins import spelled


class Conflict(Exception):
    """Two changes alter the same lines."""


class Change(ABC):
    cost: ClassVar[int]
    """How invasive it is. Of two fixes, the cheaper is offered first."""

    @abstractmethod
    def apply(self, cell: Cell) -> Cell: ...

    @abstractmethod
    def describe(self) -> str: ...

    @property
    def target(self) -> str | None:
        """The package or the part of the interpreter that it sets. A later change to it undoes this one."""
        return None


class EnvironmentChange(Change):
    """A change that needs an environment which the lab builds."""

    def apply(self, cell: Cell) -> Cell:
        assert isinstance(cell.environment, Recipe)
        return cell.but(environment=self.alter(cell.environment))

    @abstractmethod
    def alter(self, recipe: Recipe) -> Recipe: ...


def _without(requirements: Iterable[str], name: str) -> tuple[str, ...]:
    return tuple(text for text in requirements if package_name(text) != name)


@dataclass(frozen=True)
class Pin(EnvironmentChange):
    """Installs a requirement as `pip install --upgrade` would, with what it needs."""

    requirement: str
    others: tuple[str, ...] = ()
    """Those that must move with it. They are one change, so that no reduction parts them."""
    cost = 4

    @property
    def target(self) -> str:
        return package_name(self.requirement)

    def alter(self, recipe: Recipe) -> Recipe:
        for requirement in (self.requirement, *self.others):
            name = package_name(requirement)
            install = (*_without(recipe.install, name), requirement)
            recipe = recipe.but(install=install, remove=_without(recipe.remove, name))
        return recipe

    def describe(self) -> str:
        if "==" in self.requirement and not self.others:
            return self.requirement
        return f"install {' '.join((self.requirement, *self.others))}"


@dataclass(frozen=True)
class Removal(EnvironmentChange):
    name: str
    others: tuple[str, ...] = ()
    """The packages that require it, and so go with it."""
    cost = 3

    @property
    def target(self) -> str:
        return canonicalize_name(self.name)

    def alter(self, recipe: Recipe) -> Recipe:
        for name in (self.name, *self.others):
            key = canonicalize_name(name)
            remove = (*_without(recipe.remove, key), name)
            recipe = recipe.but(install=_without(recipe.install, key), remove=remove)
        return recipe

    def describe(self) -> str:
        return f"remove {' '.join((self.name, *self.others))}"


@dataclass(frozen=True)
class FreezeLine(EnvironmentChange):
    """Rewrites one line of a full freeze, and moves nothing else. With no version, the package is absent."""

    name: str
    version: str | None
    cost = 4

    @property
    def target(self) -> str:
        return canonicalize_name(self.name)

    def alter(self, recipe: Recipe) -> Recipe:
        pins = _without(recipe.requirements, self.target)
        skip = {name for name in recipe.skip if canonicalize_name(name) != self.target}
        if self.version:
            pins += (spelled(self.name, self.version),)
        else:
            skip.add(self.target)
        return recipe.but(requirements=tuple(sorted(pins)), skip=tuple(sorted(skip)))

    def describe(self) -> str:
        return spelled(self.name, self.version) if self.version else f"no {self.name}"


@dataclass(frozen=True)
class OtherPython(EnvironmentChange):
    version: str
    cost = 20
    target = "the interpreter"

    def alter(self, recipe: Recipe) -> Recipe:
        return recipe.but(python=self.version, locks=None)

    def describe(self) -> str:
        return f"use Python {self.version}"


@dataclass(frozen=True)
class OtherOpenSSL(EnvironmentChange):
    version: str
    cost = 20
    target = "the interpreter's OpenSSL"

    def alter(self, recipe: Recipe) -> Recipe:
        return recipe.but(openssl=self.version, locks=None)

    def describe(self) -> str:
        return f"use OpenSSL {self.version}"


@dataclass(frozen=True)
class CodeFirst(Change):
    """Has the probe run some code in the script's process, at the moment that `Setup.when` names."""

    code: str
    when: str = "start"
    cost = 1

    def apply(self, cell: Cell) -> Cell:
        steps = cell.workload.setup
        step = Setup(free_name("tlslab_remedy.py", steps), self.code.encode(), self.when)
        return cell.but(workload=cell.workload.but(setup=(step, *steps)))

    def describe(self) -> str:
        moments = {
            "start": "before any other import",
            "first request": "after the imports, before the first request",
        }
        return moments.get(self.when, f"after `{self.when}`")


@dataclass(frozen=True)
class SourceEdit(Change):
    """Gives one of the user's files other contents, in the sandbox only."""

    file: str
    before: bytes = field(repr=False)
    after: bytes = field(repr=False)
    summary: str = ""
    cost = 1

    def apply(self, cell: Cell) -> Cell:
        """Merge the edit. Raise Conflict if an earlier one changed its lines, or if its base is missing."""
        edits = dict(cell.workload.edits)
        content = merged(self.before, source_of(cell, self.file), self.after)
        if content is None:
            raise Conflict(f"two edits change the same lines of {self.file}")
        edits[self.file] = content
        return cell.but(workload=cell.workload.but(edits=tuple(sorted(edits.items()))))

    def describe(self) -> str:
        return self.summary or f"edit {self.file}"


def source_of(cell: Cell, name: str) -> bytes:
    """Return a file's contents as the cell runs it. They are empty if there is no such file."""
    if name in (edits := dict(cell.workload.edits)):
        return edits[name]
    path = cell.workload.path_of(name)
    return path.read_bytes() if path and not flaw_of(path) and path.is_file() else b""


def applied(cell: Cell, changes: Iterable[Change]) -> Cell:
    for change in changes:
        cell = change.apply(cell)
    return cell


def needs_building(changes: Iterable[Change]) -> bool:
    return any(isinstance(change, EnvironmentChange) for change in changes)
