"""Turns the ranges of an axis into releases, and refuses a name or a release that does not exist."""

from collections.abc import Iterable, Iterator, Sequence

from packaging.version import Version

from tlslab.base.errors import UsageError
from tlslab.base.threads import parallel_map
from tlslab.environments import conda
from tlslab.environments.downloads import AT_ONCE, Downloads
from tlslab.environments.index import Index
from tlslab.spec.axes import NONE, PYTHON, Axis, check_size, ends_of
from tlslab.spec.release import is_within, openssl_series
from tlslab.spec.sources import Indexes


def expanded(downloads: Downloads, indexes: Indexes, axes: Sequence[Axis]) -> list[Axis]:
    """Return the axes with every release of each range. A lone Python or OpenSSL is checked when solved."""

    def expand(axis: Axis) -> Axis:
        if axis.is_package:
            return axis.ordered(_of_package(downloads.index(indexes), axis))
        has_range = axis.is_ordered and any(ends_of(value)[1:] for value in axis.values)
        return axis.ordered(_of_conda(downloads, axis) if has_range else axis.values)

    found = parallel_map(expand, axes, AT_ONCE)
    check_size(found)
    return found


def offered_release(
    version: Version, name: str, offered: Iterable[Version], releases: Sequence[Version]
) -> Version:
    """Return the version as the index spells it, or raise with the nearest of the final `releases`."""
    if found := next((one for one in offered if one == version), None):
        return found
    near = [one for one in releases if one < version][-2:] + [one for one in releases if one > version][:2]
    raise UsageError(f"{name} has no release {version}. The nearest are {', '.join(map(str, near))}.")


def _of_package(index: Index, axis: Axis) -> Iterator[str]:
    offered, releases = index.by_version(axis.name), index.releases(axis.name)
    if not offered:
        raise UsageError(
            f"the package index has no project {axis.name!r}. "
            "--vary takes python, openssl, server or a package."
        )
    for value in axis.values:
        if value == NONE:
            yield value
            continue
        ends = [offered_release(Version(end), axis.name, offered, releases) for end in ends_of(value)]
        yield from ends_of(value)
        yield from (str(one) for one in releases if min(ends) < one < max(ends))


def series_of(axis: Axis, version: str) -> str:
    return ".".join(version.split(".")[:2]) if axis.key == PYTHON else openssl_series(version)


def _of_conda(downloads: Downloads, axis: Axis) -> Iterator[str]:
    """Yield each series between two series, and each release between other ends."""
    releases = conda.versions(downloads, axis.key)
    series = list(dict.fromkeys(series_of(axis, version) for version in releases))
    for value in axis.values:
        ends = ends_of(value)
        among = series if set(ends) <= set(series) else releases
        places = [place for end in ends for place in _places(axis, end, among, series)]
        yield from among[min(places) : max(places) + 1] if ends[1:] else ends


def _places(axis: Axis, end: str, versions: Sequence[str], series: Sequence[str]) -> list[int]:
    if places := [place for place, version in enumerate(versions) if is_within(version, end)]:
        return places
    raise UsageError(f"conda-forge has no {axis.title} {end}. Its series are {', '.join(series)}.")
