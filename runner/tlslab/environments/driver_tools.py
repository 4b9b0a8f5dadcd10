"""curl and jq from conda-forge, for a driver in one of the lab's containers, which have neither."""

from pathlib import Path

from tlslab.base.data import IMAGES
from tlslab.environments import programs
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import read_lock
from tlslab.environments.programs import Programs

LOCK: Path = IMAGES / "locks" / "driver-tools.toml"
NAMES = ["curl", "jq"]


def install(downloads: Downloads) -> Programs:
    lock = read_lock(LOCK)
    folder = programs.install(downloads, lock, " and ".join(NAMES), NAMES)
    return Programs("driver-tools", lock.conda_version(NAMES[0]), folder)
