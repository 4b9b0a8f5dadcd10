"""Where packages come from, and which of their files may be taken."""

from dataclasses import dataclass
from datetime import datetime

PUBLIC = "pip's own"
"""In place of an index's URL: what pip's settings name, which is PyPI or a mirror of it."""
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
"""A folder with one of these can be built."""


@dataclass(frozen=True, repr=False)
class IndexOrder:
    """The order in which a project's own tool asks its indexes."""

    tiers: tuple[tuple[str, ...], ...] = ()
    """The indexes of one tier are merged. A later tier is asked only for a package that they lack."""
    falls_through: bool = False
    """A later tier is also asked when the earlier ones have the package, but no release that is wanted."""
    flat: tuple[str, ...] = ()
    """The indexes that are one folder or page of files."""
    ignored_statuses: tuple[tuple[str, int], ...] = ()
    """Indexes, each with a status besides 404 that means "no such package" there."""

    @property
    def urls(self) -> list[str]:
        return [url for tier in self.tiers for url in tier]


@dataclass(frozen=True, repr=False)
class UvChoice:
    """The settings in `[tool.uv]` that change which releases uv chooses."""

    options: tuple[str, ...] = ()
    """As on uv's command line."""
    overrides: tuple[str, ...] = ()
    """Requirements that replace what any package declares of those packages."""
    exclude_newer: datetime | None = None


@dataclass(frozen=True, repr=False)
class Indexes:
    """The package sources in a user's files. A URL may hold a password, so this is never shown or stored."""

    main: str | None = None
    """As in pip, it replaces the extra indexes of pip's settings too."""
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()
    """URLs that serve only to log in to their hosts."""
    repositories: tuple[str, ...] = ()
    """The URLs of git repositories that came with a log-in. Requirements and locks have them without it."""
    own_index: tuple[tuple[str, str], ...] = ()
    """Packages that come from one index alone, each with its URL or `PUBLIC`."""
    order: IndexOrder = IndexOrder()
    """With no tiers, all indexes are merged, as in pip."""
    uv: UvChoice = UvChoice()
    own_files: tuple[tuple[str, str], ...] = ()
    """Packages, each with the URL of a wheel or an sdist. These files stand for their releases."""
    hashes: frozenset[tuple[str, str, str]] = frozenset()
    """Name, version and `ALGORITHM:HEX`. A release that is named here must have one of its hashes."""
    is_for_one_platform: bool = False
    """The listed files may be another platform's. The same release's file for the lab then serves."""
    formats: tuple[tuple[str, str], ...] = ()
    """Each `no-binary` or `only-binary`, in order, with its value."""
    allows_prereleases: bool = False

    @property
    def suits_uv(self) -> bool:
        """True if uv's command line can say where each package comes from."""
        order = self.order
        has_own_rules = order.urls[1:] and (order.ignored_statuses or order.falls_through)
        return not (self.own_index or order.flat or has_own_rules)
