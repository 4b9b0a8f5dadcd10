"""PostgreSQL and Redis from conda-forge."""

import os
from dataclasses import dataclass
from pathlib import Path

from tlslab.base.data import IMAGES
from tlslab.base.text import digest
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import Lock, read_lock
from tlslab.environments.locking import Locker
from tlslab.spec.cell import Service
from tlslab.spec.services import KINDS

CLIENTS = "clients"
"""The folder, among a server's programs, of those that a run has on its PATH."""
_CLIENT_PROGRAMS = (
    *("psql", "pg_dump", "pg_dumpall", "pg_restore", "pg_isready", "pgbench", "createdb", "createuser"),
    *("dropdb", "dropuser", "redis-cli", "redis-benchmark"),
)
_SERVER_PROGRAMS = ("postgres", "initdb", "redis-server")
_UNUSED = (
    *conda.NEVER_READ,
    "include",
    "sbin",
    "doc",
    "share/locale",
    "lib/*.a",
    "lib/pgxs",
    "lib/lib*san.*",
)
PREFIX_DESCRIPTOR = 9
"""PostgreSQL finds its files only at the prefix that is written into it, so that is an open folder's."""


@dataclass(frozen=True)
class Programs:
    """A server and its clients, in a folder that may be moved."""

    service: Service
    """With the exact version."""
    folder: Path


def committed_lock(kind: str) -> Path:
    return IMAGES / "locks" / f"{kind}.toml"


def solve(downloads: Downloads, service: Service) -> Lock:
    kind = KINDS[service.kind]
    return Lock(format=1, conda=conda.solve_release(downloads, kind.package, service.version, kind.title))


def lock_of(locker: Locker, downloads: Downloads, service: Service) -> Lock:
    """Return the lab's own lock if that is of the version that is wanted, and else that version's newest."""
    lock = read_lock(committed_lock(service.kind))
    own = lock.conda_version(KINDS[service.kind].package)
    if not service.version or f"{own}.".startswith(f"{service.version}."):
        return lock
    return locker.remembered(digest(service.kind, service.version), None, lambda: solve(downloads, service))


def install(downloads: Downloads, service: Service, lock: Lock) -> Programs:
    kind = KINDS[service.kind]
    version = lock.conda_version(kind.package)

    def make(folder: Path) -> None:
        with downloads.progress.step("fetching", f"{kind.title} {version}"):
            conda.install(downloads, lock.conda, folder, f"/proc/self/fd/{PREFIX_DESCRIPTOR}")
        others = set(os.listdir(folder / "bin")).difference(_CLIENT_PROGRAMS, _SERVER_PROGRAMS)
        conda.remove_matching(folder, [*_UNUSED, *(f"bin/{name}" for name in others)])
        (folder / CLIENTS).mkdir()
        for name in filter(lambda name: (folder / "bin" / name).exists(), _CLIENT_PROGRAMS):
            (folder / CLIENTS / name).symlink_to(f"../bin/{name}")

    key = digest(lock.id, _UNUSED, _CLIENT_PROGRAMS, PREFIX_DESCRIPTOR)[:16]
    return Programs(Service(service.kind, version), downloads.cache.built("databases", key, make))
