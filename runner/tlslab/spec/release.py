"""Releases and their dependencies, as an index and a package's metadata state them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

PYTHON_VERSION = re.compile(r"\d\.\d{1,2}(\.\d{1,3})?")
OPENSSL_VERSION = re.compile(r"\d(\.\d{1,2}){0,2}[a-z]{0,2}")
VERSION_SHAPES = {"python": (PYTHON_VERSION, "3.7 or 3.7.2"), "openssl": (OPENSSL_VERSION, "3.0 or 1.1.1w")}
"""The pattern of a version, and examples of it."""
BUILD_TOOLS = ("setuptools", "wheel")
SUBJECTS = ("gevent", "eventlet", "pyopenssl", "urllib3", "requests", "httpx", "aiohttp")
"""The schedulers, TLS bindings and HTTP clients whose releases the lab is about."""
LINUX_MARKERS = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
}

_FOR_DEVELOPERS = re.compile(r"^(dev|doc|lint|type|typing|mypy|bench|build|sdist|cov|check|nox|tox|ci$)|test")
_TOOLS = re.compile(r"(pytest|flake8|mypy|ruff|black|pylint|tox|nox|coverage|sphinx|mkdocs)($|-)")
_BEFORE_YEARLY = {
    (2, 6): date(2008, 10, 1),
    (2, 7): date(2010, 7, 3),
    (3, 4): date(2014, 3, 16),
    (3, 5): date(2015, 9, 13),
    (3, 6): date(2016, 12, 23),
    (3, 7): date(2018, 6, 27),
}


def python_date(python: str) -> date:
    """Return when the series of this Python came out. Since 3.8 that is every October."""
    major, minor = Version(python).release[:2]
    return _BEFORE_YEARLY.get((major, minor)) or date(2011 + minor, 10, 15)


def is_dated(version: Version) -> bool:
    """Check whether the version is a calendar date, as certifi's is. Its jumps mean nothing."""
    return version.major > 1990


def is_after(day: date | None, limit: date | None) -> bool:
    """Check whether both days are known, and the first is the later."""
    return bool(day and limit and day > limit)


def is_within(version: str, series: str) -> bool:
    """Check whether a version is of a series: 3.7.2 is of 3.7, and 1.1.1w of 1.1.1, but 3.10 not of 3.1."""
    return version.startswith(series) and not version[len(series) :][:1].isdigit()


def openssl_series(text: str) -> str:
    """Return 1.1.1 for "OpenSSL 1.1.1w  11 Sep 2023", 3.0 for "3.0.13", and "" if there is no version."""
    found = re.search(r"1\.\d+\.\d+|\d+\.\d+", text)
    return found[0] if found else ""


@dataclass(frozen=True)
class Release:
    version: Version
    day: date | None
    """None where the index gives no dates."""


@dataclass(frozen=True)
class Listing(Release):
    """Any release that an index lists, for whichever Python."""

    is_withdrawn: bool = False


@dataclass(frozen=True)
class Vulnerability:
    ids: tuple[str, ...]
    """Its names in the databases that list it."""

    @property
    def name(self) -> str:
        return next((one for one in self.ids if one.startswith("CVE-")), self.ids[0])


@dataclass(frozen=True)
class Hooks:
    """The ways in which a package can be used with no import of it."""

    groups: frozenset[str] = frozenset()
    """Those of its entry points, other than programs."""
    programs: frozenset[str] = frozenset()
    start_up_files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Dependency:
    """A declared requirement that holds on the Python in question."""

    name: str
    specifier: SpecifierSet
    extra: str | None = None
    """The extra of the declaring package that asks for it."""
    extras: frozenset[str] = frozenset()
    """The extras that it asks of the required package."""

    def __str__(self) -> str:
        return f"{self.name}{self.specifier}"

    @property
    def is_for_developers(self) -> bool:
        """True if it serves to test or document the declaring package, and not to use it."""
        return bool(_FOR_DEVELOPERS.search(self.extra or ""))

    def accepts(self, version: Version) -> bool:
        return self.specifier.contains(version, prereleases=True)


@dataclass(frozen=True)
class Package(Release):
    """A release with its metadata. Names are canonical."""

    name: str
    dependencies: tuple[Dependency, ...] = ()
    modules: frozenset[str] = frozenset()
    """Dotted names, at most three deep."""

    def is_for_developers(self, extra: str) -> bool:
        """Check whether an extra serves to test or document the package, by its name or by what it brings."""
        needs = (dep for dep in self.dependencies if dep.extra == extra)
        return any(dep.is_for_developers or _TOOLS.match(dep.name) for dep in needs)

    def declares(self, name: str) -> bool:
        """Check whether it requires the package, always or for an extra."""
        return any(dep.name == name and not dep.is_for_developers for dep in self.dependencies)

    def requires(self, name: str) -> bool:
        return any(dep.name == name and not dep.extra for dep in self.dependencies)

    def accepts(self, name: str, version: Version) -> bool:
        return all(dep.accepts(version) for dep in self.dependencies if dep.name == name and not dep.extra)

    def suits(self, name: str, version: Version) -> bool:
        """Check as `accepts` does, but with extras: a library uses an optional package if it finds one."""
        deps = (dep for dep in self.dependencies if dep.name == name and not dep.is_for_developers)
        return all(dep.accepts(version) for dep in deps)


def exactly(name: str, version: Version) -> Dependency:
    return Dependency(name, SpecifierSet(f"=={version}"))


def current_on(releases: Sequence[Release], day: date) -> Release | None:
    """Return the highest of the releases that were out by that day."""
    return max((r for r in releases if r.day and r.day <= day), key=lambda r: r.version, default=None)


def owner_of(module_or_file: str, packages: Iterable[Package]) -> Package | None:
    """Return the package that holds a module, a name in one, or a file below site-packages.

    The longest match wins, since several packages may share a namespace.
    """
    parts = module_or_file.removeprefix("src/").replace("/", ".").split(".")  # Cython keeps `src/`
    packages = list(packages)
    prefixes = (".".join(parts[:length]) for length in (3, 2, 1))
    return next((package for prefix in prefixes for package in packages if prefix in package.modules), None)
