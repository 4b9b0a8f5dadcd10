"""Downloads files into the cache by their SHA-256, and checks the hash of each that it takes from there."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from tlslab.base import pip_internals
from tlslab.base.cache import Cache
from tlslab.base.errors import LabError
from tlslab.base.progress import Progress
from tlslab.base.threads import Once, parallel_map
from tlslab.environments.lock_format import CondaFile, File
from tlslab.spec.cell import Indexes

if TYPE_CHECKING:  # a warm run does without the HTTP client, and so without its import
    from tlslab.base.pip_internals import Response
    from tlslab.environments.git.checkouts import Checkouts
    from tlslab.environments.http_session import HttpSession
    from tlslab.environments.index import Index
    from tlslab.environments.metadata import Metadata

AT_ONCE = 8
_UNCOMPRESSED = {"Accept-Encoding": "identity"}


def conda_channel() -> str:
    """Return the URL of conda-forge, or of the mirror that TLSLAB_CONDA_MIRROR names."""
    if mirror := os.environ.get("TLSLAB_CONDA_MIRROR"):
        return mirror.rstrip("/")
    from rattler import Channel

    return Channel("conda-forge").base_url.rstrip("/")


class Downloads:
    def __init__(self, cache: Cache, progress: Progress) -> None:
        self.cache = cache
        self.cancellation = cache.cancellation
        self.progress = progress
        self._http: Once[HttpSession] = Once()
        self._indexes: Once[Index] = Once()
        self._files: Once[Path] = Once()
        self.metadata: Once[Metadata] = Once()
        """What each file says of itself, by its hash."""
        self.interpreters: Once[dict[str, list[str]]] = Once()
        self.own_copies: dict[str, tuple[Path, str]] = {}
        """Copies of the user's projects that are being built, each with the project's folder in it."""
        self._checkouts: Once[Checkouts] = Once()
        self._transfers = threading.Semaphore(2 * AT_ONCE)

    @property
    def checkouts(self) -> "Checkouts":
        from tlslab.environments.git.checkouts import Checkouts

        return self._checkouts(None, lambda: Checkouts(self.cache, self.progress))

    def http_for(self, indexes: Indexes) -> "HttpSession":
        from tlslab.environments.http_session import HttpSession

        return self._http(indexes, lambda: HttpSession(self.cache, indexes))

    def index(self, extra: Indexes) -> "Index":
        from tlslab.environments.index import Index

        return self._indexes(extra, lambda: Index(self.http_for(extra), extra, self.progress))

    def locked(self, files: Iterable[File], indexes: Indexes) -> list[Path]:
        return parallel_map(lambda file: self.path_of(file, indexes), files, AT_ONCE)

    def path_of(self, file: File, indexes: Indexes) -> Path:
        """Return a wheel, an sdist, or the top of a folder of source."""
        if repository := file.repository:
            return self.checkouts.source(file.key, repository, indexes)
        if file.sha256 in self.own_copies:
            return self.own_copies[file.sha256][0]
        return self.fetch(file.file, file.sha256, lambda: self._url(file, indexes), indexes)

    def subdirectory_of(self, file: File) -> str:
        """Return where in its source the project lies."""
        if repository := file.repository:
            return repository.subdirectory
        return self.own_copies[file.sha256][1] if file.sha256 in self.own_copies else ""

    def fetch(self, name: str, sha256: str | None, url: Callable[[], str], indexes: Indexes) -> Path:
        """Return the file, in a folder named by its hash. An index may not state the hash beforehand."""
        key = name, sha256
        return self._files(key, lambda: self._cached(name, sha256) or self._get(name, sha256, url(), indexes))

    def _url(self, file: File, indexes: Indexes) -> str:
        if isinstance(file, CondaFile):
            return f"{conda_channel()}/{file.subdir}/{file.file}"
        index = self.index(indexes)
        for files_of in (index.own_files, index.listed_files):
            named = [one for one in files_of(file.name, Version(file.version)) if one.filename == file.file]
            if named:  # two indexes may each have their own file of that name
                return max(named, key=lambda dist: dist.sha256 == file.sha256).url
        raise LabError(
            f"could not download {file.file}: the package index does not have it. Check pip's index "
            "settings (`pip config list`), or lock the stage again with `tlslab lock`."
        )

    def _cached(self, name: str, sha256: str | None) -> Path | None:
        path = self.cache.use(self.cache.root / "downloads" / str(sha256)) / name
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return path if hashlib.file_digest(file, "sha256").hexdigest() == sha256 else None

    def _get(self, name: str, sha256: str | None, url: str, indexes: Indexes) -> Path:
        draft = self.cache.scratch() / "download"

        def transfer(response: "Response") -> str:
            hashed, length = hashlib.sha256(), response.headers.get("Content-Length", "")
            size = int(length) if length.isdecimal() else None
            task = self.progress.task("downloading", name, size, in_bytes=True)
            with draft.open("wb") as file, task as advance:
                for chunk in pip_internals.chunks_of(response):
                    self.cancellation.check()
                    advance(len(chunk))
                    hashed.update(chunk)
                    file.write(chunk)
            return hashed.hexdigest()

        with self._transfers:
            actual = self.http_for(indexes).get(f"{name} from {url}", url, _UNCOMPRESSED, transfer)
        if sha256 and actual != sha256:
            raise LabError(
                f"{name} has the wrong hash: its SHA-256 should be {sha256}, but {url} sent {actual}. "
                "It was not used. Check your mirror or proxy; if the lock was edited, run `tlslab lock`."
            )
        self.cache.has_grown = True
        self.cache.use(self.cache.root / "downloads" / actual)
        return draft.replace(self.cache.folder("downloads", actual) / Path(name).name)
