"""Adds to a lock the C libraries that a pure package loads from the system, which no metadata declares."""

from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import Lock
from tlslab.environments.sdists import compilers

_LOADED = {"psycopg": ("libpq", ("psycopg-binary", "psycopg-c"))}
"""By package: conda-forge's name for its library, and the packages that bring a copy of their own."""


def added_to(lock: Lock, downloads: Downloads) -> Lock:
    installed, own = {file.key for file in lock.pypi}, {file.name for file in lock.conda}
    wanted = [
        library
        for package, (library, bringers) in _LOADED.items()
        if package in installed and installed.isdisjoint(bringers) and library not in own
    ]
    if not wanted:
        return lock
    files, _ = compilers.libraries_for(downloads, lock, wanted)
    return lock.model_copy(update={"conda": (*lock.conda, *files)})
