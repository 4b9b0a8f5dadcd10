"""The package indexes together: which files a project has, and which of them suit a target."""

from collections.abc import Iterable
from datetime import date

from packaging.utils import canonicalize_name
from packaging.version import Version
from pip._internal.models.link import Link

from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.environments.network import Network
from tlslab.environments.offer import Offer, offers_of_links
from tlslab.environments.pages import Pages
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Refused, Unreachable
from tlslab.spec.cell import Indexes

# Some indexes answer 403 for a project that they lack.
_ABSENT = (403, 404)
# Sdists are built with these, so `--no-binary :all:` cannot hold for them.
_BUILD_TOOLS = ("setuptools", "wheel")


class Index:
    def __init__(self, network: Network, given: Indexes, progress: Progress) -> None:
        self._progress = progress
        self._settings = network.settings
        self._pages = Pages(network)
        self._own_index = dict(given.own_index)
        self._own_links: dict[str, list[Link]] = {}
        for name, url in given.own_files:
            self._own_links.setdefault(name, []).append(Link(url))
        self._offers: Once[dict[Version, list[Offer]]] = Once()
        self._down: dict[str, Unreachable] = {}
        self._has_served: dict[str, bool] = {}
        self._remarks: dict[str, list[str]] = {}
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
        return self._remarks.get(canonicalize_name(name), [])

    def by_version(self, name: str) -> dict[Version, list[Offer]]:
        """The project's files, by release, oldest first."""
        key = canonicalize_name(name)

        def group() -> dict[Version, list[Offer]]:
            grouped: dict[Version, list[Offer]] = {}
            for offer in self._collect(key):
                grouped.setdefault(offer.version, []).append(offer)
            return {version: grouped[version] for version in sorted(grouped)}

        return self._offers(key, group)

    def offers(self, name: str) -> list[Offer]:
        return [offer for offers in self.by_version(name).values() for offer in offers]

    def own_files(self, name: str, version: Version) -> list[Offer]:
        """The files of a release that the user's requirements name by their addresses."""
        key = canonicalize_name(name)
        return _matching(offers_of_links(key, self._own_links.get(key, ())), version)

    def listed_files(self, name: str, version: Version) -> list[Offer]:
        return _matching(self.offers(name), version)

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
        return min((offer.day for offer in self.by_version(name).get(version, ()) if offer.day), default=None)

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

    def _collect(self, key: str) -> list[Offer]:
        """Ask every source. As in pip, one that fails is passed over, if another has the project."""
        settings, pages = self._settings, self._pages
        indexes = [self._own_index[key]] if key in self._own_index else settings.indexes
        links = [] if key in self._own_index else settings.find_links
        sources = dict.fromkeys(links, pages.of_links) | dict.fromkeys(indexes, pages.of_index)
        remarks = self._remarks[key] = [] if indexes else ["--no-index is set"]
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
                    remarks.append(f"--find-links {url} is not there")
                elif error.answer != 404:
                    remarks.append(f"{url} answered {error.answer}")
            except Unreachable as error:
                failures[url] = self._down[url] = error
        if indexes and indexes[0] in failures and not offers:
            raise failures[indexes[0]]
        for url, failure in failures.items():
            answer = failure.answer if isinstance(failure, Refused) else None
            remarks.append(f"{url} answered {answer}" if answer else f"{url} does not answer")
            self._progress.say_once(f"warning: {remarks[-1]}, so it is left out")
        return offers


def _matching(offers: Iterable[Offer], version: Version) -> list[Offer]:
    """2.1.0+cpu matches 2.1.0."""
    return [
        offer
        for offer in offers
        if offer.version == version or (offer.version.local and Version(offer.version.public) == version)
    ]
