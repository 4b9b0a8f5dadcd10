"""A cell's own prefix on the local backend: links to the interpreter, and a copy of the packages."""

import contextlib
import os
import shutil
import threading
from pathlib import Path

from tlslab.backends.local.login import link_terminals
from tlslab.base.cache import Cache, remove_tree
from tlslab.base.cancellation import Cancellation
from tlslab.base.errors import LabError, check_for_full_disk
from tlslab.base.helpers import run_helper
from tlslab.environments.environment import Environment

_BASE = ".base"
_MOST_SPARE = 16
"""A search tries many environments once. Their copies are deleted as it goes, and not all at its end."""
_COPY = "--reflink=auto"
_IMAGE_SHEBANG = b"#!/opt/env/bin/python"


class Prefixes:
    """Hands a prefix on to the next run of its environment, if the last one changed nothing in it."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._spare: dict[Path, tuple[str, bool]] = {}
        """The oldest first, each with its lock and whether it is for reading only."""
        self._changing = threading.Lock()

    def put_at(self, environment: Environment, prefix: Path, only_reads: bool) -> None:
        """Make a prefix. Code that only reads its packages gets hard links, which cost far less."""
        if spare := self._take((environment.lock.id, only_reads)):
            spare.rename(prefix)
        else:
            prefix.mkdir()
            _copy_packages(environment, prefix, only_reads, self._cache.cancellation)
            link_terminals(prefix)
            _link_interpreter(environment, prefix)

    def take_back(self, environment: Environment, prefix: Path, only_reads: bool, used_since: float) -> None:
        with contextlib.suppress(OSError):
            if not _has_changed(prefix, used_since):
                spare = prefix.rename(prefix.parent.with_suffix(".spare"))
                self._keep(spare, (environment.lock.id, only_reads))

    def _take(self, kind: tuple[str, bool]) -> Path | None:
        with self._changing:
            spare = next((path for path in reversed(self._spare) if self._spare[path] == kind), None)
            if spare:
                del self._spare[spare]
            return spare

    def _keep(self, spare: Path, kind: tuple[str, bool]) -> None:
        with self._changing:
            self._spare[spare] = kind
            if len(self._spare) <= _MOST_SPARE:
                return
            del self._spare[oldest := next(iter(self._spare))]
        remove_tree(oldest)


def _has_changed(folder: Path | str, since: float) -> bool:
    """Check the times of all that is in a folder. A folder's own time changes when an entry comes or goes."""
    with os.scandir(folder) as entries:
        return os.stat(folder).st_mtime > since or any(
            _has_changed(entry.path, since)
            if entry.is_dir(follow_symlinks=False)
            else entry.stat(follow_symlinks=False).st_mtime > since
            for entry in entries
        )


def _copy_packages(environment: Environment, prefix: Path, links: bool, cancellation: Cancellation) -> None:
    if trees := [f"{tree}/." for tree in environment.trees]:
        for way in ["--link", _COPY] if links else [_COPY]:  # some file systems have no hard links
            command = ["cp", "-a", "--remove-destination", way, *trees, str(prefix)]
            copied = run_helper(cancellation, command, variables={"LC_ALL": "C"})
            if not copied.returncode:
                break
        check_for_full_disk(copied.stderr, "copy the environment")
        if copied.returncode:
            raise LabError(f"could not copy the environment: {copied.stderr[:300]}")
    for script in filter(Path.is_file, prefix.glob("bin/*")):
        with script.open("rb") as file:
            rest = file.read() if file.read(len(_IMAGE_SHEBANG)) == _IMAGE_SHEBANG else None
        if rest is not None:
            script.unlink()  # it may be a link to the cache's file
            script.write_bytes(b"#!/usr/bin/env python" + rest)
            script.chmod(0o755)


def _link_interpreter(environment: Environment, prefix: Path) -> None:
    source = environment.interpreter
    stdlib = f"lib/python{environment.lock.minor}"
    (prefix / stdlib / "site-packages").mkdir(parents=True, exist_ok=True)
    (prefix / "bin").mkdir(exist_ok=True)
    # Python follows symbolic links to find its prefix, so the executable has to be a real file here.
    executable = prefix / "bin" / "python"
    try:
        executable.hardlink_to((source / "bin" / "python").resolve())
    except OSError:
        shutil.copy(source / "bin" / "python", executable)
    for alias in (f"python{environment.lock.minor}", f"python{environment.lock.minor[0]}"):
        (prefix / "bin" / alias).symlink_to("python")
    # A short link fits in its inode. A long one takes a block, and hundreds of those are slow to free.
    (prefix / _BASE).symlink_to(source)
    for folder in (name for name in (".", "bin", "lib", "share", stdlib) if (source / name).is_dir()):
        base = os.path.relpath(prefix / _BASE / folder, prefix / folder)
        for name in set(os.listdir(source / folder)) - set(os.listdir(prefix / folder)):
            os.symlink(f"{base}/{name}", f"{prefix}/{folder}/{name}")
