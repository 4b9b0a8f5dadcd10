"""Installs programs from conda-forge that a run has beside its environment, in a folder that may be moved."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tlslab.base.text import digest
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import Lock

CLIENTS = "clients"
"""The folder, among the programs, of those that a run has on its PATH."""
PREFIX_DESCRIPTOR = 9
"""PostgreSQL finds its files only at the prefix that is written into it, so that is an open folder's."""
_UNUSED = (
    *conda.NEVER_READ,
    *("include", "sbin", "doc", "share/locale", "lib/*.a", "lib/pgxs", "lib/lib*san.*"),
)


@dataclass(frozen=True)
class Programs:
    name: str
    version: str
    folder: Path


def install(
    downloads: Downloads, lock: Lock, title: str, clients: Sequence[str], servers: Sequence[str] = ()
) -> Path:
    """Return the folder of the lock's files, with no programs but these."""

    def make(folder: Path) -> None:
        with downloads.progress.step("fetching", title):
            conda.install(downloads, lock.conda, folder, f"/proc/self/fd/{PREFIX_DESCRIPTOR}")
        others = set(os.listdir(folder / "bin")).difference(clients, servers)
        conda.remove_matching(folder, [*_UNUSED, *(f"bin/{name}" for name in others)])
        (folder / CLIENTS).mkdir()
        for name in filter(lambda name: (folder / "bin" / name).exists(), clients):
            (folder / CLIENTS / name).symlink_to(f"../bin/{name}")

    return downloads.cache.built("databases", digest(lock.id, _UNUSED, clients, PREFIX_DESCRIPTOR)[:16], make)
