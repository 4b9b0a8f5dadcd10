"""Chooses the setuptools and other Python packages of a build, as they were in the freeze's own time."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tlslab.base.errors import LabError
from tlslab.environments.dependencies import dependency_of
from tlslab.environments.lock_format import File, Lock
from tlslab.environments.releases import Releases
from tlslab.environments.resolver import ResolutionRequest, Unresolvable, resolve
from tlslab.environments.target import Target
from tlslab.spec.release import Dependency, current_on, python_date

_FIRST_LINUX_WHEELS = date(2017, 1, 1)
"""Before this, the build tools would have to be compiled themselves."""
_MAKES_WHEELS_ITSELF = Version("70.1")
_OLDEST_SETUPTOOLS = Version("36.8")
"""Earlier ones may need other packages, and do not read setup.cfg."""
_NEWEST_SETUPTOOLS = Version("75.3.0")
"""Later ones respell zope.interface as zope_interface, which an earlier pkg_resources cannot find.
Still later ones lack pkg_resources and `setup.py install`."""
_LAST_FOR_PYTHON_2_6 = Version("36.8.0")
_BINARY_INTERFACES = {"numpy"}
"""Releases compile against these without always saying that they need them."""


def setuptools_on(releases: Releases, day: date | None) -> File:
    """Return the setuptools that builds what is installed on that day. With no day, the newest."""
    newest = _LAST_FOR_PYTHON_2_6 if releases.target.minor == (2, 6) else _NEWEST_SETUPTOOLS
    wheels = [r for r in releases.releases("setuptools") if releases.has_wheel("setuptools", r.version)]
    fitting = [release for release in wheels if _OLDEST_SETUPTOOLS <= release.version <= newest] or wheels
    if not fitting:
        why = releases.why_no_file("setuptools", newest)
        raise LabError(f"a wheel of setuptools is needed to build an sdist: {why}")
    has_dates = any(release.day for release in fitting)
    chosen = (current_on(fitting, day) or fitting[0]) if day and has_dates else fitting[-1]
    file = releases.file("setuptools", chosen.version)
    assert file
    return file


def dated(releases: Releases, file: File, beside: Collection[File], day: date | None) -> tuple[File, File]:
    """Return the sdist as it is built on that day among those packages, and its setuptools."""
    day = max(filter(None, (day, releases.day_of(file))), default=None)
    needs = {dep.name for dep in releases.described(file).dependencies if not dep.extra}
    return built_on(releases, file, beside, day, needs)


def built_on(
    releases: Releases, file: File, beside: Collection[File], day: date | None, needs: Collection[str] = ()
) -> tuple[File, File]:
    """Do as `dated` does, for the very day, and for a package that is known to load only `needs`."""
    setuptools = setuptools_on(releases, day)
    loaded = {*needs, *_BINARY_INTERFACES} - {"setuptools", file.key}
    pins = sorted(other.pin for other in beside if other.key in loaded and not other.is_folder)
    build = {"built_as_of": str(day or ""), "built_by": setuptools.version, "built_beside": " ".join(pins)}
    return file.model_copy(update=build), setuptools


@dataclass(frozen=True)
class Period:
    """The time that a build's tools come from."""

    day: date | None
    setuptools: File


def periods(releases: Releases, lock: Lock, file: File) -> Iterator[Period]:
    """Yield the freeze's time, then the times to try if the release does not build with those tools.

    The user may have had a wheel from an earlier build, so the next is the release's own time. The last
    is that with the newest setuptools.
    """
    own = releases.day_of(file)
    own = own and max(own, python_date(lock.python), _FIRST_LINUX_WHEELS)
    freeze = max(date.fromisoformat(file.built_as_of), _FIRST_LINUX_WHEELS) if file.built_as_of else own
    yield Period(freeze, lock.builder_of(file))
    yield Period(own, setuptools_on(releases, own))
    yield Period(own, setuptools_on(releases, None))
    if file.is_folder:  # a commit's day is only what its author's clock said
        yield Period(None, setuptools_on(releases, None))


def dependencies_in(texts: Iterable[str], lock: Lock) -> list[Dependency]:
    target = Target(lock.python)
    deps = []
    for text in texts:
        with contextlib.suppress(InvalidRequirement):  # a comment, or from before there were rules
            if target.wants(requirement := Requirement(text)):
                deps.append(dependency_of(requirement))
    return deps


def build_lock(
    releases: Releases, lock: Lock, file: File, period: Period, deps: list[Dependency], with_setuptools: bool
) -> Lock:
    """Lock the environment in which `file` builds, or raise `Unresolvable`."""
    setuptools = period.setuptools
    tools = [Dependency("setuptools", SpecifierSet())]
    if Version(setuptools.version) < _MAKES_WHEELS_ITSELF or any(dep.name == "wheel" for dep in deps):
        # The first has dropped Python 2.6 without saying so, and the second has no bdist_wheel.
        limit = "<0.30" if releases.target.minor == (2, 6) else "<0.46"
        tools.append(Dependency("wheel", SpecifierSet(limit)))
    its_day = releases.index.day("setuptools", Version(setuptools.version))
    its_day = its_day and max(its_day, python_date(lock.python))
    installed = {"setuptools": releases.described(setuptools)}
    preferred = resolve(releases, ResolutionRequest(tools, installed, day=its_day))

    wanted = [*deps, *(Dependency(tool.name, SpecifierSet()) for tool in tools if with_setuptools)]
    last_resort = partial(releases.is_last_resort, day=period.day)
    request = ResolutionRequest(wanted, preferred, day=period.day, last_resort=last_resort)
    try:
        chosen = resolve(releases, replace(request, limits=dependencies_in(file.built_beside.split(), lock)))
    except Unresolvable:
        chosen = resolve(releases, request)
    files = tuple(filter(None, (releases.file(name, package.version) for name, package in chosen.items())))
    builders = tuple(dict.fromkeys((setuptools, *lock.builder)))
    return Lock(format=1, conda=lock.conda, pypi=files, builder=builders)
