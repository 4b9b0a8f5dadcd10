"""PostgreSQL and Redis from conda-forge."""

from pathlib import Path

from tlslab.base.data import IMAGES
from tlslab.base.text import digest
from tlslab.environments import conda, programs
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import Lock, read_lock
from tlslab.environments.locking import Locker
from tlslab.environments.programs import Programs
from tlslab.spec.cell import Service
from tlslab.spec.services import KINDS

_CLIENT_PROGRAMS = (
    *("psql", "pg_dump", "pg_dumpall", "pg_restore", "pg_isready", "pgbench", "createdb", "createuser"),
    *("dropdb", "dropuser", "redis-cli", "redis-benchmark"),
)
_SERVER_PROGRAMS = ("postgres", "initdb", "redis-server")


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
    folder = programs.install(downloads, lock, f"{kind.title} {version}", _CLIENT_PROGRAMS, _SERVER_PROGRAMS)
    return Programs(service.kind, version, folder)
