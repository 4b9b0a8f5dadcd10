"""The package indexes together: which files a project has, and which of them suit a target."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial

from packaging.utils import canonicalize_name
from packaging.version import Version
from pip._internal.models.link import Link

from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.environments.http_session import Network
from tlslab.environments.offer import Offer, offers_of_links
from tlslab.environments.pages import Pages
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Refused, Unreachable
from tlslab.spec.sources import PUBLIC, Indexes

# Some indexes answer 403 for a project that they lack.
_ABSENT = (403, 404)
# Sdists are built with these, so `--no-binary :all:` cannot hold for them.
_BUILD_TOOLS = ("setuptools", "wheel")

Files = dict[Version, list[Offer]]
"""A project's files by release, oldest first."""


class Index:
    def __init__(self, network: Network, given: Indexes, progress: Progress) -> None:
        self._progress = progress
        self._settings = network.settings
        self._pages = Pages(network)
        self._order = given.order
        self._own_index = dict(given.own_index)
        self._own_links: dict[str, list[Link]] = {}
        for name, url in given.own_files:
            self._own_links.setdefault(name, []).append(Link(url))
        self._offers: Once[Files] = Once()
        self._down: dict[str, Unreachable] = {}
        self._has_served: dict[str, bool] = {}
        self._remarks: dict[str, dict[str, None]] = {}
        self._ignored = [
            url for url in (*self._settings.indexes, *self._settings.find_links) if not network.is_secure(url)
        ]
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
        """Why sources may have kept the project back."""
        return list(self._remarks.get(canonicalize_name(name), ()))

    def by_version(self, name: str) -> Files:
        """The project's files in the first tier of indexes that has it."""
        return next(self.by_tier(name), {})

    def by_tier(self, name: str) -> Iterator[Files]:
        """Yield the project's files in each tier that may serve it. A tier is asked only when it is due."""
        key = canonicalize_name(name)
        tiers = [(self._own_index[key],)] if key in self._own_index else self._order.tiers or [(PUBLIC,)]
        for tier in tiers:
            if files := self._offers((key, tier), partial(self._of_tier, key, tier)):
                yield files
                if not self._order.falls_through and tier != tiers[-1]:
                    where = "pip's index" if tier[0] == PUBLIC else tier[0]
                    self._remark(key, f"as in uv, only the first index that has it counts, which is {where}")
                    return

    def _remark(self, key: str, text: str) -> None:
        self._remarks.setdefault(key, {})[text] = None

    def offers(self, name: str) -> list[Offer]:
        return _all(self.by_version(name))

    def own_files(self, name: str, version: Version) -> list[Offer]:
        """The files of a release that the user's requirements name by their addresses."""
        key = canonicalize_name(name)
        return _matching(offers_of_links(key, self._own_links.get(key, ())), version)

    def listed_files(self, name: str, version: Version) -> list[Offer]:
        return next(filter(None, (_matching(_all(files), version) for files in self.by_tier(name))), [])

    def rank(self, name: str, offer: Offer, target: Target) -> int | None:
        """Return `Offer.rank`, but None for a kind of file that `--no-binary` or `--only-binary` forbids."""
        key = canonicalize_name(name)
        kind = "binary" if offer.tags else "source"
        is_allowed = kind in self._settings.formats.get_allowed_formats(key) or key in _BUILD_TOOLS
        return offer.rank(target) if is_allowed else None

    def ranked(self, name: str, offers: Iterable[Offer], target: Target) -> list[Offer]:
        """Return the files that install, in pip's order of choice. A withdrawn file comes last."""
        ranks = {offer: rank for offer in offers if (rank := self.rank(name, offer, target)) is not None}
        return sorted(ranks, key=lambda o: (not o.is_yanked, o.version, -ranks[o], o.build), reverse=True)

    def best(self, name: str, version: Version, target: Target) -> Offer | None:
        """The file that pip takes."""
        offers = self.ranked(name, self.own_files(name, version), target)
        return next(iter(offers or self.ranked(name, self.listed_files(name, version), target)), None)

    def day(self, name: str, version: Version) -> date | None:
        """When the release's first file came out, if the index says so."""
        if self.own_files(name, version) and canonicalize_name(name) not in self._own_index:
            return None  # pip would not tell an index the name of such a package
        offers = next((files[version] for files in self.by_tier(name) if version in files), ())
        return min((offer.day for offer in offers if offer.day), default=None)

    def releases(self, name: str, target: Target | None = None, as_of: date | None = None) -> list[Version]:
        """Final releases that have not been withdrawn, oldest first."""
        return [
            version
            for version, offers in self.by_version(name).items()
            if not version.is_prerelease
            and any(
                not offer.is_yanked
                and (target is None or self.rank(name, offer, target) is not None)
                and not (as_of and offer.day and offer.day > as_of)
                for offer in offers
            )
        ]

    def _of_tier(self, key: str, tier: Sequence[str]) -> Files:
        """Merge the indexes of a tier. Of two that have one release, the first serves it."""
        files: Files = {}
        for url in tier:
            offers = self._of_pip(key) if url == PUBLIC else self._of_named(key, url)
            files = _grouped(offers) | files
        is_last = tier == self._order.tiers[-1] if self._order.tiers else True
        if (files or is_last) and PUBLIC not in tier and key not in self._own_index:
            files |= _grouped(self._merged(key, [], self._settings.given_links))
        return dict(sorted(files.items()))

    def _of_named(self, key: str, url: str) -> list[Offer]:
        """Ask an index that a project names. If it fails, a later one must not serve in its place."""
        if key in self._own_index and url not in self._order.flat:
            return self._merged(key, [url], [])
        try:
            return (self._pages.of_links if url in self._order.flat else self._pages.of_index)(url, key)
        except Refused as error:
            if error.answer == 404 or (url, error.answer) in self._order.ignored_answers:
                return []
            raise

    def _of_pip(self, key: str) -> list[Offer]:
        if not self._settings.indexes:
            self._remark(key, "--no-index is set")
        return self._merged(key, self._settings.indexes, self._settings.find_links)

    def _merged(self, key: str, indexes: Sequence[str], links: Sequence[str]) -> list[Offer]:
        """Ask every source. As in pip, one that fails is passed over, if another has the project."""
        sources = dict.fromkeys(links, self._pages.of_links) | dict.fromkeys(indexes, self._pages.of_index)
        offers: list[Offer] = []
        failures = {url: self._down[url] for url in sources if url in self._down}
        for url in self._usable(sources):
            try:
                offers += sources[url](url, key)
                self._has_served[url] = True
            except Refused as error:
                if error.answer not in _ABSENT or url in links:
                    self._has_served.setdefault(url, False)
                if error.answer not in _ABSENT:
                    failures[url] = error
                elif url in links:
                    self._remark(key, f"--find-links {url} is not there")
                elif error.answer != 404:
                    self._remark(key, f"{url} answered {error.answer}")
            except Unreachable as error:
                failures[url] = self._down[url] = error
        if indexes and indexes[0] in failures and not offers:
            raise failures[indexes[0]]
        for url, failure in failures.items():
            answer = failure.answer if isinstance(failure, Refused) else None
            remark = f"{url} answered {answer}" if answer else f"{url} does not answer"
            self._remark(key, remark)
            self._progress.say_once(f"warning: {remark}, so it is left out")
        return offers


def _grouped(offers: Iterable[Offer]) -> Files:
    files: Files = {}
    for offer in offers:
        files.setdefault(offer.version, []).append(offer)
    return files


def _all(files: Files) -> list[Offer]:
    return [offer for offers in files.values() for offer in offers]


def _matching(offers: Iterable[Offer], version: Version) -> list[Offer]:
    """2.1.0+cpu matches 2.1.0."""
    return [
        offer
        for offer in offers
        if offer.version == version or (offer.version.local and Version(offer.version.public) == version)
    ]
