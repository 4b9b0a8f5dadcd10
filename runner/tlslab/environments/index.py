"""The package indexes together: which files a project has, and which of them suit a target."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base import pip_internals
from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.environments.advisories import Advisories
from tlslab.environments.distribution import Distribution, Pages, distributions_at
from tlslab.environments.http_session import HttpSession
from tlslab.environments.target import Target
from tlslab.environments.unavailable import BadResponse, Unreachable
from tlslab.spec.release import BUILD_TOOLS, Listing, Vulnerability, is_after
from tlslab.spec.sources import PUBLIC, Indexes

# Some indexes answer 403 for a project that they lack.
_ABSENT = (403, 404)

Files = dict[Version, list[Distribution]]
"""A project's files by release, oldest first."""


class Index:
    def __init__(self, http: HttpSession, given: Indexes, progress: Progress) -> None:
        self._progress = progress
        self._settings = http.settings
        self._pages = Pages(http)
        self._advisories = Advisories(http, progress)
        self._answers: dict[str, dict[str, list[Distribution]]] = {}
        """For each project, the files that each index has listed."""
        self._order = given.order
        self._own_index = dict(given.own_index)
        self._own_urls: dict[str, list[str]] = {}
        for name, url in given.own_files:
            self._own_urls.setdefault(name, []).append(url)
        self._files_by_tier: Once[Files] = Once()
        self._down: dict[str, Unreachable] = {}
        self._has_served: dict[str, bool] = {}
        self._remarks: dict[str, dict[str, None]] = {}
        sources = *self._settings.indexes, *self._settings.find_links
        self._ignored = [url for url in sources if not http.is_secure(url)]
        for url in self._ignored:
            progress.say_once(
                f"warning: {url} is not HTTPS and no --trusted-host, so it is left out, as in pip"
            )

    def _usable(self, sources: Iterable[str]) -> list[str]:
        return [url for url in sources if url not in self._down and url not in self._ignored]

    def working(self, sources: Iterable[str]) -> list[str]:
        """Leave out the sources that have only failed so far. pip passes over those, where uv stops."""
        return [url for url in self._usable(sources) if self._has_served.get(url, True)]

    def remarks(self, name: str) -> list[str]:
        """Return the reasons why sources may not have listed the project."""
        return list(self._remarks.get(canonicalize_name(name), ()))

    def by_version(self, name: str) -> Files:
        """Return the project's files in the first tier of indexes that has it."""
        return next(self.by_tier(name), {})

    def by_tier(self, name: str) -> Iterator[Files]:
        """Yield the project's files in each tier that may serve it. A tier is asked only when it is due."""
        key = canonicalize_name(name)
        tiers = [(self._own_index[key],)] if key in self._own_index else self._order.tiers or [(PUBLIC,)]
        for tier in tiers:
            if files := self._files_by_tier((key, tier), partial(self._of_tier, key, tier)):
                yield files
                if not self._order.falls_through and tier != tiers[-1]:
                    where = "pip's index" if tier[0] == PUBLIC else tier[0]
                    self._remark(key, f"as in uv, only the first index that has it counts, which is {where}")
                    return

    def _remark(self, key: str, text: str) -> None:
        self._remarks.setdefault(key, {})[text] = None

    def distributions(self, name: str) -> list[Distribution]:
        return _all(self.by_version(name))

    def own_files(self, name: str, version: Version) -> list[Distribution]:
        """Return the files of a release that the user's requirements name by their addresses."""
        key = canonicalize_name(name)
        links = map(pip_internals.link_to, self._own_urls.get(key, ()))
        return _matching(distributions_at(key, links), version)

    def listed_files(self, name: str, version: Version) -> list[Distribution]:
        return next(filter(None, (_matching(_all(files), version) for files in self.by_tier(name))), [])

    def rank(self, name: str, dist: Distribution, target: Target) -> int | None:
        """Return its rank, or None for a kind of file that `--no-binary` or `--only-binary` forbids."""
        key = canonicalize_name(name)
        kind = "binary" if dist.tags else "source"
        # Sdists are built with the build tools, so `--no-binary :all:` cannot hold for those.
        is_allowed = kind in self._settings.formats.get_allowed_formats(key) or key in BUILD_TOOLS
        return dist.rank(target) if is_allowed else None

    def ranked(self, name: str, dists: Iterable[Distribution], target: Target) -> list[Distribution]:
        """Return the files that install, in pip's order of choice. A withdrawn file comes last."""
        ranks = {dist: rank for dist in dists if (rank := self.rank(name, dist, target)) is not None}
        return sorted(ranks, key=lambda o: (not o.is_yanked, o.version, -ranks[o], o.build), reverse=True)

    def best(self, name: str, version: Version, target: Target) -> Distribution | None:
        """Return the file that pip takes."""
        dists = self.ranked(name, self.own_files(name, version), target)
        return next(iter(dists or self.ranked(name, self.listed_files(name, version), target)), None)

    def day(self, name: str, version: Version) -> date | None:
        """Return when the release's first file came out, if the index says so."""
        if self.own_files(name, version) and canonicalize_name(name) not in self._own_index:
            return None  # pip would not tell an index the name of such a package
        dists = next((files[version] for files in self.by_tier(name) if version in files), ())
        return _first_day(dists)

    def history(self, name: str) -> list[Listing]:
        """Return every release, oldest first. A package that comes from a file of the user's has none."""
        key = canonicalize_name(name)
        if key in self._own_urls and key not in self._own_index:
            return []
        return [
            Listing(version, _first_day(dists), all(dist.is_yanked for dist in dists))
            for version, dists in self.by_version(name).items()
        ]

    def vulnerabilities(self, name: str, version: Version, sha256: str) -> list[Vulnerability]:
        """Ask the index that serves the file with this hash, and no other."""
        if not self.history(name):
            return []
        key = canonicalize_name(name)
        listed = self.listed_files(name, version)
        serving = [one for one in listed if one.sha256 == sha256] or [one for one in listed if not one.sha256]
        answers = self._answers.get(key, {}).items()
        index = next((url for url, dists in answers if not set(serving).isdisjoint(dists)), None)
        return self._advisories.of(index, key, version) if index else []

    def is_installable(self, name: str, dist: Distribution, target: Target | None) -> bool:
        return not dist.is_yanked and (target is None or self.rank(name, dist, target) is not None)

    def releases(self, name: str, target: Target | None = None, as_of: date | None = None) -> list[Version]:
        """Return the final releases that have not been withdrawn, oldest first."""
        return [
            version
            for version, dists in self.by_version(name).items()
            if not version.is_prerelease
            and any(self.is_installable(name, one, target) and not is_after(one.day, as_of) for one in dists)
        ]

    def _of_tier(self, key: str, tier: Sequence[str]) -> Files:
        """Merge the indexes of a tier. Of two that have one release, the first serves it."""
        files: Files = {}
        for url in tier:
            files = _grouped(self._of_source(key, url)) | files
        is_last = tier == self._order.tiers[-1] if self._order.tiers else True
        if (files or is_last) and PUBLIC not in tier and key not in self._own_index:
            files |= _grouped(self._merged(key, [], self._settings.given_links))
        return dict(sorted(files.items()))

    def _of_source(self, key: str, url: str) -> list[Distribution]:
        """Ask pip's indexes, or one that a project names. If that fails, no later one may serve instead."""
        if url == PUBLIC:
            if not self._settings.indexes:
                self._remark(key, "--no-index is set")
            return self._merged(key, self._settings.indexes, self._settings.find_links)
        if key in self._own_index and url not in self._order.flat:
            return self._merged(key, [url], [])
        try:
            return (self._pages.of_links if url in self._order.flat else self._of_index)(url, key)
        except BadResponse as error:
            if error.http_status == 404 or (url, error.http_status) in self._order.ignored_statuses:
                return []
            raise

    def _of_index(self, url: str, key: str) -> list[Distribution]:
        dists = self._answers.setdefault(key, {})[url] = self._pages.of_index(url, key)
        return dists

    def _merged(self, key: str, indexes: Sequence[str], links: Sequence[str]) -> list[Distribution]:
        """Ask every source. As in pip, one that fails is passed over, if another has the project."""
        sources = dict.fromkeys(links, self._pages.of_links) | dict.fromkeys(indexes, self._of_index)
        dists: list[Distribution] = []
        failures = {url: self._down[url] for url in sources if url in self._down}
        for url in self._usable(sources):
            try:
                dists += sources[url](url, key)
                self._has_served[url] = True
            except BadResponse as error:
                if error.http_status not in _ABSENT:
                    self._has_served.setdefault(url, False)
                    failures[url] = error
                elif url in links:
                    self._has_served.setdefault(url, False)
                    self._remark(key, f"--find-links {url} is not there")
                elif error.http_status != 404:
                    self._remark(key, f"{url} answered {error.http_status}")
            except Unreachable as error:
                failures[url] = self._down[url] = error
        if indexes and indexes[0] in failures and not dists:
            raise failures[indexes[0]]
        for url, failure in failures.items():
            status = failure.http_status
            remark = f"{url} answered {status}" if status else f"{url} does not answer"
            self._remark(key, remark)
            self._progress.say_once(f"warning: {remark}, so it is left out")
        return dists


def _first_day(dists: Iterable[Distribution]) -> date | None:
    return min((dist.day for dist in dists if dist.day), default=None)


def _grouped(dists: Iterable[Distribution]) -> Files:
    files: Files = {}
    for dist in dists:
        files.setdefault(dist.version, []).append(dist)
    return files


def _all(files: Files) -> list[Distribution]:
    return [dist for dists in files.values() for dist in dists]


def _matching(dists: Iterable[Distribution], version: Version) -> list[Distribution]:
    """Return the files of that version. 2.1.0+cpu matches 2.1.0."""
    return [
        dist
        for dist in dists
        if dist.version == version or (dist.version.local and Version(dist.version.public) == version)
    ]
