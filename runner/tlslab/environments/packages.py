"""Packages, each installed and compiled once for a series of Python, into a tree of its own.

An environment is an interpreter and a list of these trees, so one that differs in a single
package costs that package alone.
"""

import contextlib
import json
import os
import re
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.text import digest, last_lines, plural
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock import File, Lock
from tlslab.environments.unavailable import Unbuildable
from tlslab.spec.cell import Indexes

Prepare = Callable[[Path], None]
"""Runs `prepare.py packages jobs` in a folder, with the lock's interpreter, on a backend."""

_MAX_BUNDLE_BYTES = 2 * 1024 * 1024
_MIN_BUNDLE_CERTIFICATES = 20
# The build ran the compiler that prepare.py names, or asked for a tool that only compiling needs.
_NEEDS_A_COMPILER = re.compile(
    r"\bno-compiler\b|No module named '?(Cython|cffi|setuptools_rust|maturin|pybind11|skbuild)\b"
    r"|\b(pg_config|mysql_config|curl-config|pkg-config|gcc|rustc|cargo)\b.*\b(not found|No such file)"
    r"|\b(not run|No such file or directory:) '?(pg_config|mysql_config|curl-config|pkg-config|gcc|cc)\b"
    r"|\b(C|Rust) compiler\b|unknown file type '\.pyx'"
)


def site_packages(lock: Lock) -> str:
    return f"lib/python{lock.minor}/site-packages"


def folders_of(downloads: Downloads, lock: Lock) -> dict[File, Path]:
    """Each holds `tree`, laid out like a prefix, and `bundles.json`, the tree's CA bundles."""
    root = downloads.cache.folder("packages")
    return {
        file: root / f"{file.key}-{file.version}-py{lock.minor}-{digest(file.sha256)[:10]}"
        for file in sorted(lock.pypi, key=lambda file: file.key)
    }


def unbuilt(downloads: Downloads, lock: Lock) -> list[File]:
    return [file for file, path in folders_of(downloads, lock).items() if not downloads.cache.is_built(path)]


def download(downloads: Downloads, lock: Lock, indexes: Indexes) -> dict[File, Path]:
    """The files that building the lock's packages still needs."""
    files = unbuilt(downloads, lock)
    files += lock.builder if not all(file.is_wheel for file in files) else ()
    return dict(zip(files, downloads.locked(files, indexes), strict=True))


def build(downloads: Downloads, lock: Lock, archives: dict[File, Path], prepare: Prepare) -> None:
    cache = downloads.cache
    folders = folders_of(downloads, lock)
    with contextlib.ExitStack() as mutexes:
        for file in unbuilt(downloads, lock):  # always in the order of their names, so never a deadlock
            mutexes.enter_context(cache.lock(f"package-{file.key}-py{lock.minor}-{file.sha256[:1]}"))
        files = unbuilt(downloads, lock)
        if not files:
            return
        what = files[0].pin if len(files) == 1 else plural(len(files), "package")
        with downloads.progress.step("installing", f"{what} for Python {lock.python}"):
            work = cache.scratch()
            shutil.copy(IMAGES / "prepare.py", work)
            for file in files:
                _lay_out(file, archives[file], work / "jobs" / file.key, lock)
            if not all(file.is_wheel for file in files):
                _unpack_wheel(archives[lock.builder[0]], work / "builder", lock)
            prepare(work)

        failures = {}
        for file in files:
            job = work / "jobs" / file.key
            if (job / "failed").exists():
                failures[file.key] = _why(file, (job / "failed").read_text(errors="replace"), lock)
            else:
                (job / "bundles.json").write_text(json.dumps(_bundles(job / "tree")))
                cache.publish(job, folders[file])
        remove_tree(work)
    if failures:
        raise Unbuildable(failures)


def _lay_out(file: File, archive: Path, job: Path, lock: Lock) -> None:
    from tlslab.environments.metadata import unpack_sdist

    (job / "tree").mkdir(parents=True)
    if file.is_wheel:
        _unpack_wheel(archive, job / "tree", lock)
    else:
        unpacked = job.with_name(f"{job.name}.sdist")
        unpack_sdist(archive, unpacked).rename(job / "source")
        remove_tree(unpacked)


def _unpack_wheel(wheel: Path, tree: Path, lock: Lock) -> None:
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile

    site = site_packages(lock)
    scheme = {"purelib": site, "platlib": site, "scripts": "bin", "headers": "include", "data": ""}
    destination = SchemeDictionaryDestination(
        {name: str(tree / path) for name, path in scheme.items()},
        interpreter="/opt/env/bin/python",
        script_kind="posix",
        overwrite_existing=True,
    )
    warnings.filterwarnings("ignore", module="installer")  # about stray files in old wheels
    try:
        with WheelFile.open(wheel) as source:
            installer.install(source, destination, {"INSTALLER": b"tlslab\n"})
    except (installer.exceptions.InstallerError, ValueError, AssertionError, KeyError) as error:
        name = next(file.key for file in (*lock.pypi, *lock.builder) if file.file == wheel.name)
        raise Unbuildable({name: f"{wheel.name} is not a valid wheel: {error}"}) from None


def needs_a_compiler(output: str) -> bool:
    return bool(_NEEDS_A_COMPILER.search(output))


def _why(file: File, output: str, lock: Lock) -> str:
    missing = f"{file.version} has no wheel for Python {lock.minor}"
    cause = last_lines(output, 1)[:200]
    if needs_a_compiler(output):
        return f"{missing}, and its sdist needs a compiler, which the lab does not have ({cause})"
    return f"{missing}, and its sdist does not build with setuptools alone and no compiler ({cause})"


def _bundles(tree: Path) -> list[str]:
    """Every full-size CA bundle: certifi's, and those that packages carry with them."""
    found = []
    for parent, _, names in os.walk(tree):
        for path in (Path(parent, name) for name in names if name.endswith((".pem", ".crt", "cacerts.txt"))):
            if path.is_file() and path.stat().st_size < _MAX_BUNDLE_BYTES:
                certificates = path.read_bytes().count(b"-----BEGIN CERTIFICATE-----")
                if certificates >= _MIN_BUNDLE_CERTIFICATES:
                    found.append(str(path.relative_to(tree)))
    return found
