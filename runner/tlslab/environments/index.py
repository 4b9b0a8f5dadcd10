"""The package index: which files a project has, and which of them suits a target."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version
from unearth import Link
from unearth.collector import IndexPage, parse_html_page

from tlslab.base.errors import LabError
from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.environments.network import Network
from tlslab.environments.offer import Offer, offers_of_json, offers_of_links
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unreachable
from tlslab.spec.cell import Indexes

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"


class Index:
    def __init__(self, network: Network, extra: Indexes, progress: Progress) -> None:
        self._progress = progress
        self._network = network
        settings = network.settings
        self.main = extra.main or settings.index
        self.others = [*settings.extra_indexes, *extra.extra]
        self.find_links = [*settings.find_links, *extra.find_links]
        self._offers: Once[dict[Version, list[Offer]]] = Once()
        self._unreachable: set[str] = set()

    @property
    def usable_others(self) -> list[str]:
        return [index for index in self.others if index not in self._unreachable]

    @property
    def usable_find_links(self) -> list[str]:
        folders = [str(Path(link).resolve()) for link in self.find_links if Path(link).is_dir()]
        return folders + [link for link in self.find_links if "://" in link and link not in self._unreachable]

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

    def best(self, name: str, version: Version, target: Target) -> Offer | None:
        """The file that pip takes: 2.1.0+cpu matches 2.1.0, and a withdrawn file comes last."""
        releases = self.by_version(name)
        matches = [version, *(other for other in releases if other.local and other.public == str(version))]
        usable = [o for match in matches for o in releases.get(match, ()) if o.rank(target) is not None]
        return max(usable, key=lambda o: (not o.is_yanked, o.version, -(o.rank(target) or 0)), default=None)

    def day(self, name: str, version: Version) -> date | None:
        """When the release's first file came out, if the index says so."""
        return min((offer.day for offer in self.by_version(name).get(version, ()) if offer.day), default=None)

    def releases(self, name: str, target: Target | None = None, as_of: date | None = None) -> list[Version]:
        """Final releases that have not been withdrawn, oldest first."""
        return [
            version
            for version, offers in self.by_version(name).items()
            if not version.is_prerelease
            and any(
                not offer.is_yanked
                and (target is None or offer.rank(target) is not None)
                and not (as_of and offer.day and offer.day > as_of)
                for offer in offers
            )
        ]

    def _collect(self, key: str) -> Iterator[Offer]:
        if self.main:
            yield from self._page(f"{self.main.rstrip('/')}/{key}/", key)
        pages = {index: f"{index.rstrip('/')}/{key}/" for index in self.others}
        for location in self.find_links:
            folder = Link(location).file_path if location.startswith("file:") else Path(location)
            if folder.is_dir():
                yield from offers_of_links(key, map(Link.from_path, sorted(folder.resolve().iterdir())))
            elif "://" in location:
                pages[location] = location
        for source, url in pages.items():
            try:
                yield from [] if source in self._unreachable else self._page(url, key)
            except LabError:  # as with pip, only the main index must answer
                if source not in self._unreachable:
                    self._unreachable.add(source)
                    self._progress.say(f"warning: {source} does not answer, so it is left out")

    def _page(self, url: str, key: str) -> list[Offer]:
        if url.startswith("file:") and url.endswith("/"):
            url += "index.html"

        def fetch() -> list[Offer]:
            response = self._network.client.get(url, headers={"Accept": _ACCEPT})
            if response.status_code == 404:
                return []
            response.raise_for_status()
            kind = response.headers.get("Content-Type", "")
            if "json" not in kind:
                page = IndexPage(Link(str(response.url)), response.content, response.encoding, kind)
                return offers_of_links(key, parse_html_page(page))
            try:
                return offers_of_json(key, response.json()["files"], str(response.url))
            except (ValueError, LookupError, TypeError):
                raise Unreachable(f"{url} is not a page of a package index") from None

        return self._network.with_retries(f"the list of {key}'s files from {url}", fetch)
