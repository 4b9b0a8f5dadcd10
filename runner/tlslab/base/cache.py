"""The cache folder, which several runs may share and any of them may be killed in.

Everything is made in the run's own scratch folder and renamed into place, so a half-built thing
is never seen. A built folder carries a seal, and is built again if its files no longer match.
"""

import contextlib
import hashlib
import os
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import platformdirs
from filelock import FileLock, Timeout

from tlslab.base.cancellation import Cancellation
from tlslab.base.errors import LabError
from tlslab.base.text import digest

KEPT_LOGS = 100
_SEAL = ".seal"
_USES = "uses"


def cache_root() -> Path:
    """Return a folder of the lab's own, even when TLSLAB_CACHE names one that holds other things."""
    chosen = os.environ.get("TLSLAB_CACHE") or platformdirs.user_cache_dir("tlslab")
    return Path(chosen).expanduser().resolve() / "tlslab-v1"


class Cache:
    """One run's use of the cache. Leaving it deletes the run's scratch folders."""

    def __init__(self, cancellation: Cancellation | None = None) -> None:
        self.cancellation = cancellation or Cancellation()
        self.root = cache_root()
        self.id = digest(socket.gethostname(), str(self.root))[:12]
        self.run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self._alive = FileLock(self.root / "runs" / f"{self.run_id}.lock", thread_local=False)
        self._dead_runs: list[str] = []
        self._sound: set[Path] = set()
        self._used: set[Path] = set()
        self.has_grown = False
        self.is_for_strangers = False
        """Under --untrusted: no package's code runs on the host, and what such code builds is kept apart."""

    def __enter__(self) -> Self:
        with self.lock("runs"):
            self.folder("runs")
            self._alive.acquire()
            runs = {entry.stem for entry in self.folder("runs").iterdir()}
            self._dead_runs = [run_id for run_id in runs if not self.is_running(run_id)]
            for old in sorted(self.folder("logs").iterdir())[:-KEPT_LOGS]:
                remove_tree(old)
        return self

    def __exit__(self, *_: object) -> None:
        self._forget(self.run_id)
        self._alive.release()

    def clear_dead_runs(self) -> None:
        """Delete what the runs left that had ended before this one began: killed, or out of time."""
        while self._dead_runs:
            self._forget(self._dead_runs.pop())

    def _forget(self, run_id: str) -> None:
        remove_tree(self.root / "runs" / run_id)
        (self.root / "runs" / f"{run_id}.lock").unlink(missing_ok=True)

    def is_running(self, run_id: str) -> bool:
        path = self.root / "runs" / f"{run_id}.lock"
        if run_id == self.run_id or not path.exists():
            return run_id == self.run_id
        try:
            with FileLock(path, timeout=0):
                return False
        except Timeout:
            return True

    def _live_runs(self, but: str | None) -> list[str]:
        runs = {entry.stem for entry in self.folder("runs").iterdir() if entry.stem != but}
        return list(filter(self.is_running, runs))

    def require_sole_use(self) -> None:
        if self._live_runs(but=self.run_id):
            raise LabError(f"another tlslab is using {self.root}. Try again when it has ended.")

    def folder(self, *names: str) -> Path:
        path = self.root.joinpath(*names)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def use(self, path: Path) -> Path:
        """Keep an entry, which need not exist yet, from being evicted while this run lasts."""
        if path not in self._used:
            self.cancellation.check()
            with self.lock(_USES), (self.folder("runs", self.run_id) / _USES).open("ab") as uses:
                uses.write(os.fsencode(path.relative_to(self.root)) + b"\n")
                with contextlib.suppress(FileNotFoundError):
                    os.utime(path)
            self._used.add(path)
        return path

    def for_tool(self, name: str) -> Path:
        """Return a folder that another program fills and reads."""
        self.has_grown = True
        self.use(self.root / name)
        return self.folder(name)

    @contextlib.contextmanager
    def in_use(self, counts_own: bool) -> Iterator[set[Path]]:
        """Give the entries that running commands use. None of them can begin to use another in this block."""
        with self.lock("runs"), self.lock(_USES):
            names = []
            for run_id in self._live_runs(but=None if counts_own else self.run_id):
                with contextlib.suppress(FileNotFoundError):  # it has used nothing yet, or has just ended
                    names += (self.root / "runs" / run_id / _USES).read_bytes().splitlines()
            yield {self.root / os.fsdecode(name) for name in names}

    def scratch(self) -> Path:
        """Make a folder that lasts until the run ends."""
        self.cancellation.check()
        return Path(tempfile.mkdtemp(dir=self.folder("runs", self.run_id), prefix=""))

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with FileLock(self.folder("mutexes") / name).acquire(poll_interval=0.02):
            yield

    def is_built(self, path: Path) -> bool:
        if self.use(path) not in self._sound:
            with contextlib.suppress(OSError):
                if (path / _SEAL).read_bytes() == _fingerprint(path):
                    self._sound.add(path)
        return path in self._sound

    def seal(self, path: Path) -> None:
        (path / _SEAL).write_bytes(_fingerprint(path))

    def publish(self, made: Path, path: Path) -> None:
        self.seal(made)
        self.cancellation.check()  # from then on the scratch folders are deleted, and `made` may lack files
        self.has_grown = True
        if path.exists():
            path.rename(self.scratch() / "damaged")
        made.rename(path)
        self._sound.add(path)

    def built(self, kind: str, key: str, make: Callable[[Path], None]) -> Path:
        """Return the folder for `key`. If there is no sound one, `make` fills a new one."""
        path = self.folder(kind) / key
        if not self.is_built(path):
            with self.lock(key):
                if not self.is_built(path):
                    made = self.scratch()
                    make(made)
                    self.publish(made, path)
        return path


def _fingerprint(root: Path) -> bytes:
    """Hash each file's name, size and time, which is cheap enough to take on every run."""
    listing = []
    folders = [str(root)]
    skip = len(folders[0]) + 1
    while folders:
        for entry in os.scandir(folders.pop()):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif entry.name != _SEAL:
                status = entry.stat(follow_symlinks=False)
                listing.append(f"{entry.path[skip:]} {status.st_size} {int(status.st_mtime)}")
    return hashlib.sha256(os.fsencode("\n".join(sorted(listing)))).hexdigest().encode()


def remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # a script has made a folder read-only
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    with contextlib.suppress(OSError):
                        folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
