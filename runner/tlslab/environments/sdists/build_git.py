"""conda-forge's git, for a build that reads its version or its list of files from a repository."""

import shutil
from pathlib import Path

from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.text import digest
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import read_lock

_LOCK = IMAGES / "locks" / "git.toml"
"""Those files of `conda.solve` for git that hold `_NEEDED`. A build is offline, and does without the rest."""
_NEEDED = ("bin/git", "lib/libpcre2-8.so.0", "lib/libz.so.1", "lib/libiconv.so.2", "lib/libcrypto.so.3")


def build_git(downloads: Downloads) -> Path:
    """Fetch a folder with `bin/git` and its libraries. It may be moved."""
    lock = read_lock(_LOCK)

    def make(folder: Path) -> None:
        prefix = downloads.cache.scratch()
        with downloads.progress.step("fetching", "git for builds, once"):
            conda.install(downloads, lock.conda, prefix)
        for name in _NEEDED:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(prefix / name, folder / name)
        remove_tree(prefix)

    return downloads.cache.built("compilers", digest(lock.id, _NEEDED)[:16], make)
