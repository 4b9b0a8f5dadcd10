"""Chooses the axes of a grid for which none was given: a few releases of each thing that HTTPS rests on."""

from collections.abc import Callable, Iterator, Sequence

from packaging.version import Version

from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.grids.support import why_unsupported
from tlslab.environments.grids.values import series_of
from tlslab.environments.lock_format import Lock
from tlslab.environments.releases import Releases
from tlslab.environments.target import Target
from tlslab.spec.axes import NONE, OPENSSL, PYTHON, Axis, named
from tlslab.spec.release import SUBJECTS, openssl_series
from tlslab.spec.sources import Indexes

_OPTIONAL = ("pyopenssl",)
"""Clients use these if they are there, so a script runs without them."""


def default_axes(
    downloads: Downloads, indexes: Indexes, own: Lock, allows: Callable[[str], bool]
) -> list[Axis]:
    """Vary Python, OpenSSL and each installed subject: its own release, and a spread of the others.

    `allows` says whether the user's files are for a Python.
    """
    python, openssl = named(PYTHON), named(OPENSSL)
    libraries: dict[str, set[str]] = {}
    newest: dict[str, str] = {}
    for version, built_for in conda.pairs(downloads).items():
        libraries.setdefault(series_of(python, version), set()).update(map(openssl_series, built_for))
        newest[series_of(python, version)] = version
    usable = [one for one in libraries if one == own.minor or (libraries[one] and allows(newest[one]))]
    pythons = _spread(usable, own.minor, later=2)
    own_openssl = openssl_series(own.conda_version(OPENSSL))
    offered = openssl.ordered({own_openssl}.union(*(libraries[series] for series in pythons))).values
    openssls = _spread(offered, own_openssl, later=2)
    openssls += [max(libraries[one], key=Version) for one in pythons if libraries[one].isdisjoint(openssls)]

    readers = [Releases(downloads, indexes, Target(newest[series])) for series in pythons]
    files = [file for name in SUBJECTS for file in own.pypi if file.key == name and not file.git]
    packages = (named(file.name).ordered(_releases(file.key, file.version, readers)) for file in files)
    return [python.ordered(pythons), openssl.ordered(openssls), *packages]


def _spread(versions: Sequence[str], own: str, later: int) -> list[str]:
    """Return the own version, the one before it, and so many later ones, evenly up to the newest."""
    at, last = versions.index(own), len(versions) - 1
    places = {max(0, at - 1), at, *(last - (last - at) * step // later for step in range(later))}
    if at == last:
        places.add(max(0, at - 3))
    return [versions[place] for place in sorted(places)]


def _releases(name: str, own: str, readers: Sequence[Releases]) -> Iterator[str]:
    """Yield a spread of the last releases of each series, and one at least that each Python can have."""
    supported = [
        [one.version for one in reader.releases(name) if not why_unsupported(reader, name, one.version)]
        for reader in readers
    ]
    last_of_series = {one.release[:2]: one for one in sorted(set().union(*supported))}
    versions = sorted({*last_of_series.values(), Version(own)})
    chosen = _spread(list(map(str, versions)), str(Version(own)), later=3)
    yield from chosen
    yield from (str(ones[-1]) for ones in supported if ones and not set(map(str, ones)) & set(chosen))
    yield from [NONE] if name in _OPTIONAL else []
