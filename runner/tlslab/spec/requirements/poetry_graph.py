"""Works out where each package of a Poetry 1 lock is needed. Later locks state that themselves."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from poetry.core.constraints.version import Version
from poetry.core.packages.dependency import Dependency
from poetry.core.version.markers import AnyMarker, BaseMarker, EmptyMarker, parse_marker

from tlslab.base.errors import UsageError
from tlslab.spec.requirements.documents import ALWAYS
from tlslab.spec.requirements.freeze import parsed
from tlslab.spec.requirements.poetry_lock import PoetryLock, PoetryPackage
from tlslab.spec.requirements.poetry_syntax import poetry_dependency, python_marker
from tlslab.spec.requirements.project import PyProject

_MOST_ROUNDS = 100


class _Edge(NamedTuple):
    dependency: Dependency
    marker: BaseMarker
    """Where it is asked for."""


def needed(
    path: Path, lock: PoetryLock, project: PyProject | None, extras: set[str], groups: set[str]
) -> list[tuple[PoetryPackage, str | None]]:
    """Return each package that these parts need, with the marker under which they do."""
    try:
        asked = _declared_roots(project, extras, groups) if project else _inferred_roots(lock, extras, groups)
        chosen = _closure(path, lock, [_Edge(one, one.marker) for one in asked])
    except ValueError as error:
        raise UsageError(f"{path} is not a valid lock: {error}") from None
    return [(package, None if marker.is_any() else str(marker)) for package, marker in chosen]


def _closure(path: Path, lock: PoetryLock, roots: list[_Edge]) -> list[tuple[PoetryPackage, BaseMarker]]:
    """Follow the edges one level deeper in each round, until a round changes nothing."""
    edges = roots
    for _ in range(_MOST_ROUNDS):
        below, chosen = list(roots), []
        for name in sorted({edge.dependency.name for edge in edges}):
            asking = [edge for edge in edges if edge.dependency.name == name]
            for package, marker in _releases(path, [one for one in lock.package if one.key == name], asking):
                chosen.append((package, marker))
                below += _edges_of(path, package, marker, asking)
        if [(str(e.dependency), e.marker) for e in below] == [(str(e.dependency), e.marker) for e in edges]:
            break
        edges = below
    return chosen


def _declared_roots(project: PyProject, extras: set[str], groups: set[str]) -> Iterator[Dependency]:
    for one in project.dependencies():
        if one.extra in (None, *extras) and one.group in (None, *groups):
            asked = parsed(str(project.path), one.text)
            dependency = Dependency(asked.name, str(asked.specifier) or "*", extras=asked.extras)
            dependency.marker = str(asked.marker or "")
            yield dependency


def _inferred_roots(lock: PoetryLock, extras: set[str], groups: set[str]) -> Iterator[Dependency]:
    """Yield whatever no other package requires, for a lock without its pyproject.toml."""
    required = {canonicalize_name(name) for package in lock.package for name in package.dependencies}
    lists = [names for extra, names in lock.extras.items() if canonicalize_name(extra) in extras]
    optional = {canonicalize_name(name) for names in lists for name in names}
    for package in lock.package:
        is_top = package.key not in required and not package.optional and package.category in groups
        if is_top or package.key in optional:
            yield Dependency(package.name, "*", extras=package.extras)


def _either(markers: Iterator[BaseMarker]) -> BaseMarker:
    nowhere: BaseMarker = EmptyMarker()
    return reduce(lambda one, other: one.union(other), markers, nowhere)


def _releases(
    path: Path, locked: Sequence[PoetryPackage], asking: Sequence[_Edge]
) -> Iterator[tuple[PoetryPackage, BaseMarker]]:
    """Give each place the newest of the locked releases that suits its Python and all who ask there."""
    left = _either(edge.marker for edge in asking)
    for package in sorted(locked, key=lambda one: Version.parse(one.version), reverse=True):
        marker = left.intersect(_stated_marker(path, package))
        if len(locked) > 1:
            version = Version.parse(package.version)
            refusing = _either(one.marker for one in asking if not one.dependency.constraint.allows(version))
            python = python_marker(path, package.python_versions)
            marker = marker.intersect(refusing.invert())
            marker = marker.intersect(AnyMarker() if python == ALWAYS else parse_marker(python))
            left = left.intersect(marker.invert())
        if not marker.is_empty():
            yield package, marker


def _stated_marker(path: Path, package: PoetryPackage) -> BaseMarker:
    """Return where a lock from before Poetry 1.1 says that the package is needed."""
    keys = package.requirements | ({"markers": package.marker} if package.marker else {})
    return poetry_dependency(path, package.name, keys).marker.without_extras() if keys else AnyMarker()


def _edges_of(
    path: Path, package: PoetryPackage, marker: BaseMarker, asking: Sequence[_Edge]
) -> Iterator[_Edge]:
    for name, value in package.dependencies.items():
        for one in value if isinstance(value, list) else [value]:
            dependency = poetry_dependency(path, name, one)
            where = marker.intersect(dependency.marker.without_extras())
            if dependency.is_optional():
                having = {
                    canonicalize_name(extra)
                    for extra, texts in package.extras.items()
                    if dependency.name in (canonicalize_name(text.split()[0].split("[")[0]) for text in texts)
                }
                where = where.intersect(_either(e.marker for e in asking if having & e.dependency.extras))
            if not where.is_empty():
                yield _Edge(dependency, where)
