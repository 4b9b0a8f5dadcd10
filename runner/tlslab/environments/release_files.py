"""Reads which files differ between two installed releases of a package."""

import filecmp
from dataclasses import dataclass, field
from pathlib import Path

from tlslab.environments.environment import Environment
from tlslab.environments.packages import site_packages

_TESTS = frozenset({"test", "tests"})


@dataclass(frozen=True)
class Differences:
    python: dict[str, tuple[bytes | None, ...]] = field(default_factory=dict)
    """Each release's content, by the path below site-packages. None where it lacks the file."""
    has_compiled: bool = False
    """An extension module differs."""


def differences(name: str, *environments: Environment) -> Differences:
    """Compare the package in two environments. Its own tests are left out."""
    listings = [_files(environment, name) for environment in environments]
    python, has_compiled = {}, False
    for path in sorted({path for listing in listings for path in listing}):
        before, after = files = [listing.get(path) for listing in listings]
        if before and after and filecmp.cmp(before, after, shallow=False):
            continue
        if path.endswith(".py"):
            python[path] = tuple(file.read_bytes() if file else None for file in files)
        else:
            has_compiled = True
    return Differences(python, has_compiled)


def _files(environment: Environment, name: str) -> dict[str, Path]:
    lock = environment.lock
    names = sorted(file.key for file in lock.pypi)
    site = dict(zip(names, environment.trees[: len(names)], strict=True))[name] / site_packages(lock)
    found = (path for path in site.rglob("*") if path.suffix in (".py", ".so") and path.is_file())
    return {
        str(path.relative_to(site)): path for path in found if _TESTS.isdisjoint(path.relative_to(site).parts)
    }
