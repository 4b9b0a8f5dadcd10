"""The releases that an index has for one Python, with their files and what each declares."""

import re
from collections.abc import Callable, Collection, Iterator
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base.cache import remove_tree
from tlslab.base.threads import Once
from tlslab.environments import metadata
from tlslab.environments.dependencies import dependency_of
from tlslab.environments.distribution import Distribution
from tlslab.environments.downloads import Downloads
from tlslab.environments.hashes import Hashes
from tlslab.environments.index import Files, Index
from tlslab.environments.lock_format import File
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable, Unreachable
from tlslab.spec.cell import Indexes
from tlslab.spec.release import Dependency, Package, Release, is_after

_EXTRA = re.compile(r'extra == "([^"]+)"')
# An sdist lists what its setup.py asked for on the author's Python. Python 3 has all of these built in.
_BACKPORTS = (
    "enum34",
    "futures",
    "functools32",
    "subprocess32",
    "ipaddress",
    "argparse",
    "importlib",
    "ordereddict",
)


class Releases:
    def __init__(
        self,
        downloads: Downloads,
        indexes: Indexes,
        target: Target,
        known: Collection[File] = (),
        wheel_of: Callable[[File], Path] | None = None,
    ) -> None:
        """Take each `known` file for its release, whatever the index lists today.

        `wheel_of` gives the built wheel of a package from git. Such a package has no other release,
        and the index is not asked about it: what it has of that name may be anybody's.
        """
        self._wheel_of = wheel_of
        self._commits = {file.key: file for file in known if file.git}
        self._downloads = downloads
        self._indexes = indexes
        self.target = target
        self._known = {(file.key, Version(file.version)): file for file in known}
        self._known_sdists = {file.key for file in self._known.values() if not file.is_wheel}
        self._releases: Once[list[Release]] = Once()
        self._files: Once[File | None] = Once()
        self._packages: Once[Package] = Once()

    @property
    def index(self) -> Index:
        return self._downloads.index(self._indexes)

    def add_commit(self, file: File) -> None:
        self._commits[file.key] = self._known[file.key, Version(file.version)] = file

    def is_from_git(self, name: str) -> bool:
        return canonicalize_name(name) in self._commits

    def day(self, name: str, version: Version) -> date | None:
        return self.day_of(self._commits[name]) if name in self._commits else self.index.day(name, version)

    def day_of(self, file: File) -> date | None:
        if file.is_folder:
            return date.fromisoformat(file.committed) if file.committed else None
        return self.index.day(file.key, Version(file.version))

    def archive_of(self, file: File) -> Path:
        """Return the wheel or the sdist that holds a package's files."""
        if file.git:
            assert self._wheel_of
            return self._wheel_of(file)
        return self._downloads.path_of(file, self._indexes)

    def releases(self, name: str) -> list[Release]:
        """Return final releases, oldest first, that are not withdrawn and should need no compiler."""
        if self.is_from_git(name):
            return []
        return self._releases(name, lambda: list(self._usable(name, self.index.by_version(name))))

    def by_tier(self, name: str, compiles: bool = False) -> Iterator[list[Release]]:
        """Yield the same for each tier of indexes, in order. `compiles` adds those that need a compiler."""
        tiers = () if self.is_from_git(name) else self.index.by_tier(name)
        return (list(self._usable(name, files, compiles)) for files in tiers)

    def has_wheel(self, name: str, version: Version) -> bool:
        files = next((files for files in self.index.by_tier(name) if version in files), {})
        dists = self.index.ranked(name, files.get(version, ()), self.target)
        return any(dist.tags for dist in dists)

    def is_last_resort(self, name: str, version: Version, day: date | None) -> bool:
        """Check whether a release has only an sdist here, though its project had wheels by that day.

        Its wheels were then for other Pythons, or it is older than the project's first ones.
        """
        if self.has_wheel(name, version):
            return False
        if all(release.version != version for release in self.releases(name)):
            return True
        compiled = (dist for dist in self.index.distributions(name) if dist.is_compiled_for_linux)
        return any(not is_after(dist.day, day) for dist in compiled)

    def _usable(self, name: str, files: Files, compiles: bool = False) -> Iterator[Release]:
        index, target = self.index, self.target
        # An sdist is taken for pure Python until its project begins to compile wheels, or if one is in use.
        is_sdist_in_use = name in self._known_sdists
        is_compiled = False
        for version, dists in files.items():
            is_compiled = is_compiled or any(dist.is_compiled_for_linux for dist in dists)
            # Where a release has wheels for other Pythons only, its sdist is not for this one either.
            is_for_others = any(dist.filename.endswith("-none-any.whl") for dist in dists)
            is_plain = not (is_compiled or (is_for_others and target.minor < (3, 0)))
            may_build = compiles or is_sdist_in_use or is_plain
            fitting = (dist for dist in dists if index.is_installable(name, dist, target))
            if not version.is_prerelease and any(dist.tags or may_build for dist in fitting):
                yield Release(version, index.day(name, version))

    def file(self, name: str, version: Version) -> File | None:
        """Return the file that `name==version` installs. It is downloaded, to read its metadata."""
        key = name, version
        if self.is_from_git(name):
            return self._known.get(key)
        return self._known.get(key) or self._files(key, lambda: self._fetch(name, version))

    def _fetch(self, name: str, version: Version) -> File | None:
        """Take the best file that installs and that the user's hashes allow."""
        index, target = self.index, self.target
        hashes = self._hashes(name, version)
        own = index.own_files(name, version)
        dists = index.ranked(name, own, target)
        if own and not dists and self._indexes.is_for_one_platform:
            hashes, own = Hashes(), []
        if not own:
            listed = index.listed_files(name, version)
            dists = index.ranked(name, listed, target)
            is_foreign = hashes.names_any(listed) and not hashes.names_any(dists)
            hashes = Hashes() if is_foreign and self._indexes.is_for_one_platform else hashes
        for dist in filter(hashes.may_allow, dists):
            path = self._download(name, dist, is_own=bool(own))
            if hashes.allows(path):
                file = File(name=name, version=str(dist.version), file=path.name, sha256=path.parent.name)
                shown = self._metadata(file).name
                is_respelled = shown and canonicalize_name(shown) == name
                return file.model_copy(update={"name": shown}) if is_respelled else file
        if dists:
            actual = dists[0].sha256 or self._download(name, dists[0], bool(own)).parent.name
            raise Unavailable({name: hashes.why_refused(dists[0].filename, actual)})
        return None

    def _hashes(self, name: str, version: Version) -> Hashes:
        listed = self._indexes.hashes
        return Hashes(frozenset(h for key, text, h in listed if key == name and Version(text) == version))

    def _download(self, name: str, dist: Distribution, is_own: bool) -> Path:
        try:
            return self._downloads.fetch(dist.filename, dist.sha256, lambda: dist.url, self._indexes)
        except Unreachable as error:
            if is_own:  # the fault of one line, where an index's would be that of all
                raise Unavailable({name: str(error)}) from None
            raise

    def why_no_file(self, name: str, version: Version) -> str:
        index = self.index
        if dists := index.own_files(name, version) or index.listed_files(name, version):
            is_forbidden = any(dist.rank(self.target) is not None for dist in dists)
            rule = " that --no-binary and --only-binary allow" if is_forbidden else ""
            return f"release {version} has no file for Python {self.target.python} on Linux x86-64{rule}"
        remarks = "".join(f"; {remark}" for remark in index.remarks(name))
        if not index.by_version(name):
            hint = remarks or "; a private package needs its index in pip's settings"
            return f"the package index has no such project{hint}"
        releases = index.releases(name)
        nearest = [v for v in releases if v < version][-1:] + [v for v in releases if v > version][:1]
        listed = ", ".join(map(str, nearest))
        return f"the package index has no release {version} (nearest: {listed}){remarks}"

    def package(self, name: str, version: Version) -> Package | None:
        """Return the release with its requirements and modules, or None if it has no file for this Python."""
        file = self.file(name, version)
        return self.described(file, self.day(name, Version(file.version))) if file else None

    def described(self, file: File, day: date | None = None) -> Package:
        """Return what a file declares. The index is asked only if the cache lacks the file."""

        def describe() -> Package:
            about = self._metadata(file)
            deps = tuple(self._dependencies(file, about))
            return Package(Version(file.version), day, file.key, deps, about.modules)

        return self._packages((file, day), describe)

    def urls_required_by(self, file: File) -> dict[str, str]:
        """Return the URL of each package that a file requires by one, on this Python."""
        linked = (one for one in self._metadata(file).requires if one.url)
        return {
            canonicalize_name(one.name): str(one.url)
            for one in linked
            if any(self.target.wants(one, extra) for extra in ("", *_EXTRA.findall(str(one.marker))))
        }

    def _dependencies(self, file: File, about: metadata.Metadata) -> Iterator[Dependency]:
        target = self.target
        for requirement in about.requires:
            dep = dependency_of(requirement)
            if not (file.is_wheel or file.git) and target.minor > (3, 0) and dep.name in _BACKPORTS:
                continue
            if target.wants(requirement):
                yield dep
            else:
                for extra in _EXTRA.findall(str(requirement.marker)):
                    if target.wants(requirement, extra):
                        yield dependency_of(requirement, canonicalize_name(extra))

    def _metadata(self, file: File) -> metadata.Metadata:
        def read() -> metadata.Metadata:
            path = self.archive_of(file)
            if file.is_wheel or file.git:
                return metadata.of_wheel(path)
            scratch = self._downloads.cache.scratch()
            try:
                return metadata.of_sdist(path, scratch)
            finally:
                remove_tree(scratch)

        return self._downloads.metadata((file.sha256, file.git and self.target.minor), read)
