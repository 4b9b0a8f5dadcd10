"""Records in a lock when each source release counts as built, and with which setuptools."""

from collections.abc import Collection
from datetime import date

from packaging.version import Version

from tlslab.base.errors import LabError
from tlslab.environments.lock_format import File
from tlslab.environments.releases import Releases
from tlslab.spec.release import current_on

_OLDEST = Version("36.8")
"""Earlier ones may need other packages, and do not read setup.cfg."""
_NEWEST = Version("75.3.0")
"""Later ones respell zope.interface as zope_interface, which an earlier pkg_resources cannot find.
Still later ones lack pkg_resources and `setup.py install`."""
_LAST_FOR_PYTHON_2_6 = Version("36.8.0")
_BINARY_INTERFACES = {"numpy"}
"""Releases compile against these without always saying that they need them."""


def setuptools_on(releases: Releases, day: date | None) -> File:
    """Return the setuptools that builds what is installed on that day. With no day, the newest."""
    newest = _LAST_FOR_PYTHON_2_6 if releases.target.minor == (2, 6) else _NEWEST
    wheels = [r for r in releases.releases("setuptools") if releases.has_wheel("setuptools", r.version)]
    fitting = [release for release in wheels if _OLDEST <= release.version <= newest] or wheels
    if not fitting:
        why = releases.why_no_file("setuptools", newest)
        raise LabError(f"a wheel of setuptools is needed to build an sdist: {why}")
    is_dated = day and any(release.day for release in fitting)
    chosen = (current_on(fitting, day) or fitting[0]) if day and is_dated else fitting[-1]
    file = releases.file("setuptools", chosen.version)
    assert file
    return file


def dated(releases: Releases, file: File, beside: Collection[File], day: date | None) -> tuple[File, File]:
    """Return the sdist as it is built on that day among those packages, and its setuptools."""
    own_day = releases.day(file.key, Version(file.version))
    day = max(filter(None, (day, own_day)), default=None)
    setuptools = setuptools_on(releases, day)
    loaded = {dep.name for dep in releases.described(file).dependencies if not dep.extra} | _BINARY_INTERFACES
    pins = sorted(other.pin for other in beside if other.key in loaded - {"setuptools", file.key})
    build = {"built_as_of": str(day or ""), "built_by": setuptools.version, "built_beside": " ".join(pins)}
    return file.model_copy(update=build), setuptools
