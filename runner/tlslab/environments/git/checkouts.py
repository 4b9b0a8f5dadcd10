"""Checkouts of commits, with their submodules. Each is fetched once, and kept in the cache."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from tlslab.base.cache import Cache, remove_tree
from tlslab.base.files import write_whole
from tlslab.base.progress import Progress
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.environments.git.command import Git, GitError
from tlslab.environments.git.history import write_history
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.repository import COMMIT, Repository, is_remote, suits_strangers, without_login
from tlslab.spec.sources import PROJECT_FILES, Indexes

PATIENCE = 10.0
"""Seconds for a repository's first answer."""
_DEEPEST_SUBMODULE = 8
_ABBREVIATED = re.compile(r"[\da-fA-F]{4,64}")
_WANTS_A_LOGIN = re.compile(r"could not read (Username|Password)|Authentication failed|Permission denied")


class Checkouts:
    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache = cache
        self._progress = progress
        self._commits: Once[str] = Once()
        self._folders: Once[Path] = Once()
        self._remotes: Once[tuple[Git, str]] = Once()

    def pinned(self, name: str, repository: Repository, indexes: Indexes, refresh: bool) -> Repository:
        """Return the repository at a commit that is now in the cache, or raise `Unavailable`."""
        if not repository.is_pinned:
            asked = repository
            with _blaming(name, asked):
                commit = self._commits(self._key(asked), lambda: self._remembered(asked, indexes, refresh))
            repository = replace(asked, revision=commit)
            if not commit.startswith(asked.revision or "HEAD"):
                self._progress.say_once(
                    f"{name}: {asked.revision or 'the default branch'} is commit {commit} "
                    "(--refresh looks again)"
                )
        self.source(name, repository, indexes)
        return repository

    def source(self, name: str, repository: Repository, indexes: Indexes) -> Path:
        """Return the top of a commit's checkout, which has a `.git` of its own."""
        key = self._key(repository)

        def make(folder: Path) -> None:
            with self._progress.step("fetching", f"{repository.url} at {repository.revision[:12]}"):
                self._make(_with_login(repository, indexes), repository.revision, folder)

        with _blaming(name, repository):
            source = self._folders(key, lambda: self._cache.built("checkouts", key, make)) / "source"
        if not any((source / repository.subdirectory / file).is_file() for file in PROJECT_FILES):
            where = f"in {repository.subdirectory}" if repository.subdirectory else "at its top"
            raise Unavailable({name: f"commit {repository.revision[:12]} has no Python project {where}"})
        return source

    def day(self, name: str, repository: Repository, indexes: Indexes) -> date:
        return date.fromisoformat(self.source(name, repository, indexes).with_name("day").read_text())

    def _key(self, repository: Repository) -> str:
        """Name a revision's entry. A stranger gets nothing that was fetched with the user's log-in."""
        return digest(repository.url, repository.revision, self._cache.is_for_strangers)[:32]

    def _remembered(self, repository: Repository, indexes: Indexes, refresh: bool) -> str:
        path = self._cache.use(self._cache.folder("resolved") / f"{self._key(repository)}.commit")
        if refresh or not (path.is_file() and COMMIT.fullmatch(path.read_text("latin-1"))):
            write_whole(path, self._look_up(_with_login(repository, indexes), repository.revision or "HEAD"))
        return path.read_text()

    def _look_up(self, url: str, revision: str) -> str:
        git, address = self._remote(url)
        listing = git("ls-remote", "--", address, revision, f"{revision}^{{}}")
        commits = {ref: commit for commit, ref in map(str.split, listing.splitlines())}
        for ref in (f"refs/heads/{revision}", f"refs/tags/{revision}", revision):  # in pip's order
            if commit := commits.get(f"{ref}^{{}}") or commits.get(ref):
                return commit
        if not _ABBREVIATED.fullmatch(revision):
            raise GitError(f"it has no branch or tag {revision}")
        folder = self._cache.scratch()
        try:
            return self._fetch(url, revision, folder)[1]
        finally:
            remove_tree(folder)

    def _remote(self, url: str) -> tuple[Git, str]:
        """Return the git and the address with which to reach a repository, once it has answered."""

        def reach() -> tuple[Git, str]:
            git, address = Git(self._cache.cancellation), url
            if self._cache.is_for_strangers:
                git, address = _for_a_stranger(git, url)
            try:
                git("ls-remote", "--heads", "--", address, patience=PATIENCE)
            except GitError as error:
                if not _WANTS_A_LOGIN.search(str(error)):
                    raise
                why = "--untrusted uses none of yours" if git.anonymous else "git has none without a prompt"
                raise GitError(f"it does not exist, or needs a log-in, and {why} ({error})") from None
            return git, address

        return self._remotes(url, reach)

    def _fetch(self, url: str, revision: str, folder: Path) -> tuple[Git, str]:
        """Fetch a commit's history and the tags. Files come later, and only the commit's own."""
        git, address = self._remote(url)
        git = replace(git, folder=folder)
        git("init", "--template=", *(["--object-format=sha256"] if len(revision) == 64 else []))
        git("remote", "add", "--", "origin", address)
        fetch = ("fetch", "--quiet", "--tags", "--no-recurse-submodules", "--filter=blob:none", "origin")
        absent = GitError(f"it has no commit {revision}")
        try:
            git(*fetch, revision)
        except GitError as error:
            if "not our ref" in str(error):
                raise absent from None
            git(*fetch)  # the commit is abbreviated, or the server gives only what its branches name
        try:
            return git, git("rev-parse", "--verify", f"{revision}^{{commit}}").strip()
        except GitError:
            raise absent from None

    def _make(self, url: str, commit: str, folder: Path) -> None:
        source, fetched = folder / "source", self._cache.scratch()
        try:
            git = self._check_out(url, commit, source)
            (folder / "day").write_text(git("log", "-1", "--no-show-signature", "--format=%cs").strip())
            (source / ".git").rename(fetched / ".git")
            write_history(replace(git, folder=fetched), source)
        except BaseException:
            remove_tree(source)  # its settings may hold a password
            raise
        finally:
            remove_tree(fetched)
        _remove_stray_links(source)

    def _check_out(self, url: str, commit: str, folder: Path, depth: int = 0) -> Git:
        folder.mkdir(exist_ok=True)
        git, commit = self._fetch(url, commit, folder)
        git("checkout", "--quiet", "--force", "--detach", commit)
        for path, written, inner in _submodules(git):
            address = _submodule_url(url, written)
            try:
                if depth == _DEEPEST_SUBMODULE or (folder / path).resolve() != folder.resolve() / path:
                    raise GitError("it lies too deep, or behind a link")
                if not (is_remote(address) or url.startswith("file://")):
                    raise GitError("a remote repository may not name a local one")
                self._check_out(address, inner, folder / path, depth + 1)
            except GitError as error:
                raise GitError(f"its submodule {path} from {without_login(address)}: {error}") from None
            remove_tree(folder / path / ".git")
        return git


@contextlib.contextmanager
def _blaming(name: str, repository: Repository) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise Unavailable({name: f"could not fetch {repository.url}: {error}"}) from None


def _with_login(repository: Repository, indexes: Indexes) -> str:
    return next((url for url in indexes.repositories if without_login(url) == repository.url), repository.url)


def _for_a_stranger(git: Git, url: str) -> tuple[Git, str]:
    """Leave the user's settings behind, but for a mirror of theirs that takes no log-in."""
    if not suits_strangers(url):
        raise GitError("--untrusted fetches only from a plain https:// address")
    mirror = git("ls-remote", "--get-url", "--", url).strip()
    if mirror.startswith(("/", "file://")):
        return replace(git, anonymous="file"), mirror
    return replace(git, anonymous="https"), mirror if suits_strangers(mirror) else url


def _submodules(git: Git) -> Iterator[tuple[str, str, str]]:
    """Yield the path, the address and the commit of each submodule that git would check out."""
    entries = (entry.partition("\t") for entry in git("ls-tree", "-rz", "HEAD").split("\0"))
    tree = {path: about.split() for about, _, path in entries if path}
    if ".gitmodules" not in tree:
        return
    listing = git("config", "--no-includes", "--blob=HEAD:.gitmodules", "--null", "--list")
    settings = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
    for key, path in settings.items():
        module = key.removesuffix(".path")
        _, kind, commit = tree.get(path, ("", "", ""))
        is_wanted = f"{module}.url" in settings and settings.get(f"{module}.update") != "none"
        if kind == "commit" and is_wanted:
            yield path, settings[f"{module}.url"], commit


def _submodule_url(parent: str, written: str) -> str:
    """Resolve a relative address, which stays on its parent's host."""
    if not written.startswith(("./", "../")):
        return written
    found = re.fullmatch(r"(\w+://[^/]*|[^/:]+:|)([^?]*)(.*)", parent)
    assert found
    return f"{found[1]}{posixpath.normpath(posixpath.join(found[2], written))}{found[3]}"


def _remove_stray_links(source: Path) -> None:
    """Remove each link that leads out of the checkout, since a copy for a container follows links."""
    top = source.resolve()
    paths = (Path(parent, name) for parent, folders, files in os.walk(top) for name in folders + files)
    stray = [
        path
        for path in filter(Path.is_symlink, paths)
        if path.readlink().is_absolute() or not (os.path.exists(path) and path.resolve().is_relative_to(top))
    ]
    for path in stray:
        path.unlink()
