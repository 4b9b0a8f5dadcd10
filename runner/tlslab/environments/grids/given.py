"""What every cell of one Python has: the user's environment without the packages that are varied."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import LabError
from tlslab.base.threads import parallel_map
from tlslab.environments.dependencies import dependency_of, merged, pins_in
from tlslab.environments.downloads import AT_ONCE, Downloads
from tlslab.environments.grids.support import Impossible, nearest_supported, why_unsupported
from tlslab.environments.lock_format import Lock
from tlslab.environments.locking import Locker
from tlslab.environments.releases import Releases
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe, package_name
from tlslab.spec.pins import with_extras
from tlslab.spec.release import Dependency, Package, python_date

_MOST_RELOCKS = 3
_PYTHONS_TO_READ_ON = ("3.14.0", "3.11.0", "3.8.0", "3.6.1", "2.7.18")
"""A pinned release that has no file for a cell's Python declares its needs on one of these."""


def lines_on(target: Target, texts: Iterable[str]) -> dict[str, Dependency]:
    """Return the requirements whose markers hold, by name."""
    return merged(dependency_of(one) for one in map(Requirement, texts) if target.wants(one))


def pins_among(lines: Mapping[str, Dependency]) -> dict[str, Version]:
    try:
        return {name: Version(pins[0]) for name, dep in lines.items() if (pins := pins_in(dep))}
    except InvalidVersion as error:
        raise Impossible(str(error)) from None


@dataclass(frozen=True)
class Given:
    releases: Releases
    lock: Lock
    lines: Mapping[str, Dependency]
    """The user's own, on this Python."""
    own: Mapping[str, Version]
    """The user's pins of the varied packages."""
    firm: Collection[str]
    """The pins that hold in every cell. The others are there for one of `own`, and go with it."""
    is_own_python: bool

    @cached_property
    def packages(self) -> dict[str, Package]:
        files = (file for file in self.lock.pypi if file.key not in self.lock.implied)
        return {file.key: self.releases.described(file, self.releases.day_of(file)) for file in files}

    def is_pinned(self, name: str, version: Version) -> bool:
        """Check whether the user's own line names this very release."""
        line = self.lines.get(name)
        return bool(line and pins_in(line) and line.accepts(version))

    @property
    def build_day(self) -> date:
        """The day whose tools build the source releases of every cell, so that each is built once."""
        days = [date.fromisoformat(file.built_as_of) for file in self.lock.pypi if file.built_as_of]
        return max(days, default=python_date(self.lock.python))


def given_on(
    locker: Locker, downloads: Downloads, recipe: Recipe, varied: Collection[str], own_python: str | None
) -> Given:
    """Lock the recipe without the varied packages. Raise Impossible if its Python cannot have the rest."""
    target = Target(locker.interpreter(recipe.python, recipe.openssl).python)
    releases = Releases(downloads, recipe.indexes, target)
    lines = lines_on(target, recipe.requirements)
    pins = {name: version for name, version in pins_among(lines).items() if name not in recipe.skip}
    own = {name: pins.pop(name) for name in varied if name in pins}
    readers = [own_python] if own_python else [target.python, *_PYTHONS_TO_READ_ON]
    movable = _required_by(own, pins, [Releases(downloads, recipe.indexes, Target(one)) for one in readers])
    is_own_python = bool(own_python and Target(own_python).minor == target.minor)

    requirements = recipe.requirements
    doubted = [] if is_own_python else list(pins)
    reasons = parallel_map(lambda name: why_unsupported(releases, name, pins[name]), doubted, AT_ONCE)
    for name, reason in zip(doubted, reasons, strict=True):
        if reason and name not in movable:
            raise Impossible(reason)
        if reason:
            requirements = _moved(requirements, lines[name], nearest_supported(releases, name, pins[name]))
    rest = recipe.but(requirements=requirements, skip=tuple(sorted({*recipe.skip, *varied})))
    lock = _supported_lock(locker, rest, releases, pins)

    folders = locker.source_folders(recipe)
    releases = Releases(
        downloads, recipe.indexes, target, lock.pypi, lambda one: folders.wheel_of(one, lock.builder_of(one))
    )
    firm = (pins.keys() - movable) | {file.key for file in lock.pypi if file.git}
    return Given(releases, lock, lines, own, firm, is_own_python)


def _moved(requirements: Iterable[str], line: Dependency, version: Version | None) -> tuple[str, ...]:
    others = tuple(text for text in requirements if package_name(text) != line.name)
    return (*others, f"{with_extras(line.name, line.extras)}=={version}") if version else others


def _supported_lock(locker: Locker, recipe: Recipe, releases: Releases, pins: Collection[str]) -> Lock:
    """Lock the recipe. Where an unpinned package gets a release for other Pythons, try an earlier one."""
    lock = _lock(locker, recipe)
    for _ in range(_MOST_RELOCKS):
        chosen = [(file.key, Version(file.version)) for file in lock.pypi if not (file.is_wheel or file.git)]
        limits = [
            f"{name}<={earlier}"
            for name, version in chosen
            if name not in pins and why_unsupported(releases, name, version)
            if (earlier := nearest_supported(releases, name, version)) and earlier < version
        ]
        if not limits:
            break
        try:
            lock = _lock(locker, recipe := recipe.but(constraints=(*recipe.constraints, *limits)))
        except Impossible:
            break
    return lock


def _lock(locker: Locker, recipe: Recipe) -> Lock:
    try:
        return locker.lock(recipe)
    except Unavailable as error:
        raise Impossible(str(error).partition("\n")[0]) from None
    except LabError as error:
        if "No solution found" not in str(error):  # uv's words, where the fault is not the network's
            raise
        raise Impossible(" ".join(str(error).split())) from None


def _required_by(
    own: Mapping[str, Version], pins: Mapping[str, Version], readers: list[Releases]
) -> set[str]:
    """Return the pins that `own` require, directly or through other pins."""
    found: set[str] = set()
    unread = list(own.items())
    while unread:
        name, version = unread.pop()
        package = next(filter(None, (_package(reader, name, version) for reader in readers)), None)
        needs = {dep.name for dep in package.dependencies if not dep.extra} if package else set()
        unread += [(name, pins[name]) for name in needs & pins.keys() - found]
        found |= needs & pins.keys()
    return found


def _package(releases: Releases, name: str, version: Version) -> Package | None:
    try:
        return releases.package(name, version)
    except Unavailable:
        return None
