"""Chooses the Python packages that a build needs, as they were when the release came out.

So an old release is not built by a Cython that breaks it, and what comes out does not depend on the
rest of the environment.
"""

import contextlib
from collections.abc import Iterable
from datetime import date

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tlslab.environments.downloads import Downloads
from tlslab.environments.lock import File, Lock
from tlslab.environments.needs import need_of
from tlslab.environments.releases import Releases
from tlslab.environments.resolver import Problem, resolve
from tlslab.environments.target import Target
from tlslab.spec.cell import Indexes
from tlslab.spec.release import Need, python_date

_FIRST_LINUX_WHEELS = date(2017, 1, 1)
"""Before this, the build tools would have to be compiled themselves."""
_MAKES_WHEELS_ITSELF = Version("70.1")


def needs_in(texts: Iterable[str], lock: Lock) -> list[Need]:
    target = Target(lock.python)
    needs = []
    for text in texts:
        with contextlib.suppress(InvalidRequirement):  # a comment, or from before there were rules
            if target.wants(requirement := Requirement(text)):
                needs.append(need_of(requirement))
    return needs


def build_lock(
    downloads: Downloads, indexes: Indexes, lock: Lock, file: File, needs: list[Need], with_setuptools: bool
) -> Lock:
    """The environment in which `file` builds. Raises `resolver.Unresolvable`."""
    target = Target(lock.python)
    releases = Releases(downloads, indexes, target, lock.builder)
    (setuptools,) = lock.builder
    tools = [Need("setuptools", SpecifierSet())]
    if Version(setuptools.version) < _MAKES_WHEELS_ITSELF or any(need.name == "wheel" for need in needs):
        # The first has dropped Python 2.6 without saying so, and the second has no bdist_wheel.
        tools.append(Need("wheel", SpecifierSet("<0.30" if target.minor == (2, 6) else "<0.46")))
    preferred = resolve(releases, Problem(tools, {"setuptools": releases.described(setuptools)}))

    day = releases.day(file.key, Version(file.version))
    day = day and max(day, python_date(lock.python), _FIRST_LINUX_WHEELS)
    wanted = [*needs, *(Need(tool.name, SpecifierSet()) for tool in tools if with_setuptools)]
    chosen = resolve(releases, Problem(wanted, preferred, day=day))
    files = (releases.file(name, package.version) for name, package in chosen.items())
    return Lock(format=1, conda=lock.conda, pypi=tuple(filter(None, files)), builder=lock.builder)
