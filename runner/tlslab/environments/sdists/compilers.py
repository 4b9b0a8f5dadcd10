"""conda-forge's compilers, and the prefix of headers and libraries that they build against."""

import os
import re
from pathlib import Path

from tlslab.base.data import IMAGES
from tlslab.base.errors import UsageError
from tlslab.base.text import digest
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import CondaFile, Lock, read_lock

COMPILER_LOCK = IMAGES / "locks" / "compilers.toml"
"""Made by `conda.solve` from gcc_impl_linux-64 12.*, gxx_impl_linux-64 12.*, sysroot_linux-64 2.28.*, bash,
coreutils, diffutils, findutils, gawk, grep, gzip, make, pkg-config, sed, tar and which.
GCC 14 refuses much that old releases do. The sysroot is the images' own glibc."""

_TRIPLET = "x86_64-conda-linux-gnu-"
_UNUSED = (
    *("conda-meta", "include", "man", "share/doc", "share/info", "share/locale", "share/man"),
    *("share/terminfo", "lib/terminfo", "lib/pkgconfig", "bin/*-config", "*/sysroot/usr/lib64/locale"),
    *("libexec/gcc/*/*/cc1obj*", "lib/gcc/*/*/plugin", "lib/lib?san.*", "lib/libhwasan.*", "lib/libubsan.*"),
    *("*/lib/lib*san.*", "lib/gcc/*/*/lib*san.*"),
)
_CONDA_SPEC = re.compile(r"[\w][\w.+-]*([<>=!]=?[\w.*,<>=!]+)?")


def flags() -> str:
    return os.environ.get("TLSLAB_CFLAGS", "").strip()


def own_libraries() -> list[str]:
    specs = os.environ.get("TLSLAB_LIBRARIES", "").split()
    for spec in specs:
        if not _CONDA_SPEC.fullmatch(spec):
            raise UsageError(
                f"TLSLAB_LIBRARIES has {spec!r}, which is no package's name. Write it as 'geos hdf5<1.14'."
            )
    return specs


def compilers(downloads: Downloads) -> Path:
    """Fetch a folder whose `bin` has the compilers, a shell and the usual tools. It may be moved."""
    lock = read_lock(COMPILER_LOCK)

    def make(folder: Path) -> None:
        with downloads.progress.step("fetching", "the C and C++ compilers, once (150 MB)", is_long=True):
            conda.install(downloads, lock.conda, folder)
        conda.remove_matching(folder, _UNUSED)
        programs = folder / "bin"
        links = {path.name.removeprefix(_TRIPLET): path.name for path in programs.glob(f"{_TRIPLET}*")}
        # conda-forge's pkg-config is a script that adds the host's own folders.
        for name, target in (links | {"sh": "bash", "pkg-config": "pkg-config.bin"}).items():
            (programs / name).unlink(missing_ok=True)
            (programs / name).symlink_to(target)

    return downloads.cache.built("compilers", digest(lock.id, _UNUSED)[:16], make)


def libraries_for(downloads: Downloads, lock: Lock, specs: list[str]) -> tuple[list[CondaFile], list[str]]:
    """Return the files that add these libraries to the lock's own, and the libraries that do not suit it."""
    own = {file.name for file in lock.conda}
    files, unmet = conda.solve_beside(downloads, lock.conda, [spec for spec in specs if spec not in own])
    return [file for file in files if file.name not in own], unmet


def build_prefix(downloads: Downloads, lock: Lock, libraries: list[CondaFile]) -> Path:
    """Make a throwaway prefix with the lock's own Python and OpenSSL, their headers, and the libraries."""
    prefix = downloads.cache.scratch()
    conda.install(downloads, (*lock.conda, *libraries), prefix)
    conda.remove_matching(prefix, (*conda.NEVER_READ, "lib/libssl.a", "lib/libcrypto.a"))
    return prefix
