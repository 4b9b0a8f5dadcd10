"""Tells whether a release supports a Python, by the files that it was published with."""

from packaging.version import Version

from tlslab.environments.releases import Releases
from tlslab.spec.release import current_on, python_date


class Impossible(Exception):
    """A cell cannot be installed as its packages declare. The text says why."""


def why_unsupported(releases: Releases, name: str, version: Version) -> str | None:
    """Say why a release is not for this Python. One with wheels for other Pythons alone is not."""
    index, target = releases.index, releases.target
    dists = index.own_files(name, version) or index.listed_files(name, version)
    if not dists or any(dist.tags and dist.rank(target) is not None for dist in dists):
        return None
    python = "Python {}.{}".format(*target.minor)
    if not any(target.meets(dist.requires_python) for dist in dists):
        return f"{name} {version} requires Python {dists[0].requires_python}"
    is_for_python_3 = target.minor < (3, 0) and any(dist.filename.endswith("-none-any.whl") for dist in dists)
    if is_for_python_3 or any(dist.is_compiled_for_linux for dist in dists):
        return f"{name} {version} has wheels for other Pythons, and none for {python}"
    return None if any(dist.tags is None for dist in dists) else f"{name} {version} has no file for {python}"


def nearest_supported(releases: Releases, name: str, version: Version) -> Version | None:
    """Return a later release that supports this Python, or else the last earlier one that does.

    The later one is of the Python's own day, since the first wheels for it may be for a beta.
    """
    usable = [one for one in releases.releases(name) if not why_unsupported(releases, name, one.version)]
    if later := [one for one in usable if one.version > version]:
        return (current_on(later, python_date(releases.target.python)) or later[0]).version
    return usable[-1].version if usable else None
