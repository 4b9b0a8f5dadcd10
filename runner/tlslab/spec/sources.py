"""Where packages come from, and which of their files may be taken."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Indexes:
    """What a user's files say of that. A URL may hold a password, so this is never stored or shown."""

    main: str | None = None
    """As in pip, it replaces the extra indexes of pip's settings too."""
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()
    """URLs that serve only to log in to their hosts."""
    own_index: tuple[tuple[str, str], ...] = ()
    """Packages that come from one index alone, each with its URL."""
    own_files: tuple[tuple[str, str], ...] = ()
    """Packages, each with the URL of a wheel or an sdist. These files stand for their releases."""
    hashes: frozenset[tuple[str, str, str]] = frozenset()
    """Name, version and `ALGORITHM:HEX`. A release that is named here must have one of its hashes."""
    is_for_one_platform: bool = False
    """The listed files may be another platform's. The same release's file for the lab then serves."""
    formats: tuple[tuple[str, str], ...] = ()
    """Each `no-binary` or `only-binary`, in order, with its value."""
    allows_prereleases: bool = False
