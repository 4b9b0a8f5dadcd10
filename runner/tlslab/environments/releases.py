"""The releases that an index has for one Python, with their files and what each declares."""

import re
from collections.abc import Collection, Iterator
from datetime import date

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base.cache import remove_tree
from tlslab.base.threads import Once
from tlslab.environments import metadata
from tlslab.environments.downloads import Downloads
from tlslab.environments.index import Index
from tlslab.environments.lock import File
from tlslab.environments.needs import need_of
from tlslab.environments.target import Target
from tlslab.spec.cell import Indexes
from tlslab.spec.release import Need, Package, Release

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
        self, downloads: Downloads, indexes: Indexes, target: Target, known: Collection[File] = ()
    ) -> None:
        """`known` files stand for their releases, whatever the index offers today."""
        self._downloads = downloads
        self._indexes = indexes
        self._target = target
        self._known = {(file.key, Version(file.version)): file for file in known}
        self._releases: Once[list[Release]] = Once()
        self._files: Once[File | None] = Once()
        self._packages: Once[Package] = Once()

    @property
    def index(self) -> Index:
        return self._downloads.index(self._indexes)

    def releases(self, name: str) -> list[Release]:
        """Final releases that are not withdrawn and should install without a compiler, oldest first."""
        return self._releases(name, lambda: list(self._usable(name)))

    def _usable(self, name: str) -> Iterator[Release]:
        index, target = self.index, self._target
        # An sdist is taken for pure Python until its project begins to compile wheels, or if one is in use.
        is_sdist_in_use = any(file.key == name and not file.is_wheel for file in self._known.values())
        is_compiled = False
        for version, offers in index.by_version(name).items():
            fitting = [offer for offer in offers if not offer.is_yanked and offer.rank(target) is not None]
            is_compiled = is_compiled or any(offer.is_compiled_for_linux for offer in offers)
            # Where a release has wheels for other Pythons only, its sdist is not for this one either.
            is_for_others = any(offer.filename.endswith("-none-any.whl") for offer in offers)
            may_build = is_sdist_in_use or not (is_compiled or (is_for_others and target.minor < (3, 0)))
            if not version.is_prerelease and any(offer.tags or may_build for offer in fitting):
                yield Release(version, index.day(name, version))

    def day(self, name: str, version: Version) -> date | None:
        return self.index.day(name, version)

    def file(self, name: str, version: Version) -> File | None:
        """The file that `name==version` installs. It is downloaded, to read its metadata."""
        return self._known.get((name, version)) or self._files(
            (name, version), lambda: self._fetch(name, version)
        )

    def _fetch(self, name: str, version: Version) -> File | None:
        offer = self.index.best(name, version, self._target)
        if offer is None:
            return None
        path = self._downloads.fetch(offer.filename, offer.sha256, lambda: offer.url)
        file = File(name=name, version=str(offer.version), file=path.name, sha256=path.parent.name)
        shown = self._metadata(file).name
        return file.model_copy(update={"name": shown}) if shown and canonicalize_name(shown) == name else file

    def why_no_file(self, name: str, version: Version) -> str:
        offered = self.index.by_version(name)
        if not offered:
            return (
                "the package index has no such project; a private package needs its index in pip's settings"
            )
        if version in offered:
            return f"release {version} has no file for Python {self._target.python} on Linux x86-64"
        releases = self.index.releases(name)
        nearest = [v for v in releases if v < version][-1:] + [v for v in releases if v > version][:1]
        return f"the package index has no release {version} (nearest: {', '.join(map(str, nearest))})"

    def package(self, name: str, version: Version) -> Package | None:
        """The release with its requirements and modules, or None if it has no file for this Python."""
        file = self.file(name, version)
        return self.described(file, self.day(name, Version(file.version))) if file else None

    def described(self, file: File, day: date | None = None) -> Package:
        """What a file declares. The index is asked only if the cache lacks the file."""

        def describe() -> Package:
            about = self._metadata(file)
            return Package(
                Version(file.version), day, file.key, tuple(self._needs(file, about)), about.modules
            )

        return self._packages((file, day), describe)

    def _needs(self, file: File, about: metadata.Metadata) -> Iterator[Need]:
        target = self._target
        for requirement in about.requires:
            need = need_of(requirement)
            if not file.is_wheel and target.minor > (3, 0) and need.name in _BACKPORTS:
                continue
            if target.wants(requirement):
                yield need
            else:
                for extra in _EXTRA.findall(str(requirement.marker)):
                    if target.wants(requirement, extra):
                        yield need_of(requirement, canonicalize_name(extra))

    def _metadata(self, file: File) -> metadata.Metadata:
        def read() -> metadata.Metadata:
            path = self._downloads.path_of(file, self._indexes)
            if file.is_wheel:
                return metadata.of_wheel(path)
            scratch = self._downloads.cache.scratch()
            try:
                return metadata.of_sdist(path, scratch)
            finally:
                remove_tree(scratch)

        return self._downloads.metadata(file.sha256, read)
