"""The package index: which files a project has, and which of them suits a target."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version
from unearth import Link
from unearth.collector import IndexPage, parse_html_page, parse_json_response

from tlslab.base.errors import LabError
from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.environments.network import Network
from tlslab.environments.target import Target
from tlslab.spec.cell import Indexes

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_SDISTS = (".tar.gz", ".zip", ".tar.bz2", ".tgz")


@dataclass(frozen=True)
class Offer:
    """One file of one release."""

    version: Version
    link: Link
    tags: frozenset[Tag] | None
    """None for an sdist."""

    @property
    def sha256(self) -> str | None:
        return (self.link.hashes or {}).get("sha256") or (
            self.link.hash if self.link.hash_name == "sha256" else None
        )

    def rank(self, target: Target) -> int | None:
        """Lower is better, an sdist comes last, and None does not install."""
        if not target.meets(self.link.requires_python):
            return None
        if self.tags is None:
            return len(target.tag_rank) + (not self.link.filename.endswith(".tar.gz"))
        return min((target.tag_rank[tag] for tag in self.tags if tag in target.tag_rank), default=None)


class Index:
    def __init__(self, network: Network, extra: Indexes, progress: Progress) -> None:
        self._progress = progress
        self._network = network
        settings = network.settings
        self.main = extra.main or settings.index
        self.others = [*settings.extra_indexes, *extra.extra]
        self.find_links = [*settings.find_links, *extra.find_links]
        self._offers: Once[list[Offer]] = Once()
        self._unreachable: set[str] = set()

    @property
    def usable_others(self) -> list[str]:
        return [index for index in self.others if index not in self._unreachable]

    @property
    def usable_find_links(self) -> list[str]:
        folders = [str(Path(link).resolve()) for link in self.find_links if Path(link).is_dir()]
        return folders + [link for link in self.find_links if "://" in link and link not in self._unreachable]

    def offers(self, name: str) -> list[Offer]:
        key = canonicalize_name(name)
        return self._offers(key, lambda: [o for link in self._links(key) if (o := _offer(key, link))])

    def best(self, name: str, version: Version, target: Target) -> Offer | None:
        usable = [o for o in self.offers(name) if o.version == version and o.rank(target) is not None]
        return min(usable, key=lambda offer: offer.rank(target) or 0, default=None)

    def releases(self, name: str, target: Target | None = None, as_of: date | None = None) -> list[Version]:
        """Final releases that have not been withdrawn, oldest first."""
        return sorted(
            {
                offer.version
                for offer in self.offers(name)
                if not offer.version.is_prerelease
                and not offer.link.is_yanked
                and (target is None or offer.rank(target) is not None)
                and not (as_of and offer.link.upload_time and offer.link.upload_time.date() > as_of)
            }
        )

    def _links(self, key: str) -> list[Link]:
        links = self._page(f"{self.main.rstrip('/')}/{key}/", key) if self.main else []
        pages = {index: f"{index.rstrip('/')}/{key}/" for index in self.others}
        for location in self.find_links:
            folder = Link(location).file_path if location.startswith("file:") else Path(location)
            if folder.is_dir():
                links += map(Link.from_path, sorted(folder.iterdir()))
            elif "://" in location:
                pages[location] = location
        for source, url in pages.items():
            try:
                links += [] if source in self._unreachable else self._page(url, key)
            except LabError:  # as with pip, only the main index must answer
                if source not in self._unreachable:
                    self._unreachable.add(source)
                    self._progress.say(f"warning: {source} does not answer, so it is left out")
        return links

    def _page(self, url: str, key: str) -> list[Link]:
        if url.startswith("file:") and url.endswith("/"):
            url += "index.html"

        def fetch() -> list[Link]:
            response = self._network.client.get(url, headers={"Accept": _ACCEPT})
            if response.status_code == 404:
                return []
            response.raise_for_status()
            kind = response.headers.get("Content-Type", "")
            page = IndexPage(Link(str(response.url)), response.content, response.encoding, kind)
            return list(parse_json_response(page) if "json" in kind else parse_html_page(page))

        return self._network.with_retries(f"the list of {key}'s files from {url}", fetch)


def _offer(key: str, link: Link) -> Offer | None:
    filename = link.filename
    try:
        if filename.endswith(".whl"):
            name, version, _, tags = parse_wheel_filename(filename)
            return Offer(version, link, tags) if name == key else None
        for suffix in _SDISTS:
            stem = filename.removesuffix(suffix)
            if stem != filename and canonicalize_name(stem[: len(key) + 1]) == f"{key}-":
                return Offer(Version(stem[len(key) + 1 :]), link, None)
    except ValueError:
        pass  # a name from before there were rules for them
    return None
