"""A package's place in a git repository, as pip spells it: `git+URL@REVISION#subdirectory=FOLDER`."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qs, quote, unquote

from packaging.requirements import Requirement

COMMIT = re.compile(r"[\da-f]{40}|[\da-f]{64}")

_ADDRESS = re.compile(r"(?P<host>\w+://[^/]*|[^/:]+:)(?P<path>[^?]*)(?P<query>\?[^@]*)?(?P<rest>@.*)?")
_SCP_AS_URL = re.compile(r"^ssh://([^/@:]+@[^/@:]+:)(?!\d+/)(?=[^@]*/)")
_LOGIN = re.compile(r"^(?:(https?://)[^/]*@|(\w+://[^/:@]*):[^/]*(?=@))")
_REMOTE = re.compile(r"(https?|ssh|git)://[^-/]\S*|\w[\w.@-]*:(?!:|//)\S+")
_FOR_STRANGERS = re.compile(r"https://[A-Za-z\d][\w.-]*(:\d{1,5})?(/(?!\.\.?(/|$))[\w.~+-]+)+/?", re.ASCII)
_REVISION = re.compile(r"(?!-)[^\s\0:*?\[\\]*")


def is_git(url: str | None) -> bool:
    return bool(url and url.startswith(("git+", "git://")))


def is_remote(url: str) -> bool:
    """Check for an address that git reaches by its own HTTP, SSH or git protocol."""
    return bool(_REMOTE.fullmatch(url))


def suits_strangers(url: str) -> bool:
    """Check for a plain HTTPS address: no log-in, no query, and no step out of its path."""
    return bool(_FOR_STRANGERS.fullmatch(url))


def without_login(url: str) -> str:
    """Drop an address's password, token and query. SSH's user stays, as it is a part of the address."""
    return _LOGIN.sub(r"\1\2", url).partition("?")[0]


@dataclass(frozen=True)
class Repository:
    url: str
    """As git takes it."""
    revision: str = ""
    """A commit, a branch or a tag. With none, the default branch."""
    subdirectory: str = ""

    def __post_init__(self) -> None:
        if not (is_remote(self.url) or self.url.startswith("file://")):
            raise ValueError("git takes a URL with https, http, ssh, git or file, or USER@HOST:PATH")
        if not _REVISION.fullmatch(self.revision):
            raise ValueError(f"{self.revision!r} is no commit, branch or tag")
        folder = posixpath.normpath(self.subdirectory)
        if folder.split("/")[0] in ("", "..") or "\0" in folder:
            raise ValueError(f"the subdirectory {self.subdirectory!r} is outside the repository")
        object.__setattr__(self, "subdirectory", "" if folder == "." else folder)

    @classmethod
    def parse(cls, reference: str) -> Self:
        """Read pip's spelling, or raise ValueError."""
        address, _, fragment = reference.removeprefix("git+").partition("#")
        if not (found := _ADDRESS.fullmatch(_SCP_AS_URL.sub(r"\1", address))):
            raise ValueError("it is not the URL of a repository")
        path, revision = found["path"], (found["rest"] or "")[1:]
        if not revision and "@" in path:
            path, _, revision = path.rpartition("@")
        folder = parse_qs(fragment.replace("+", "%2B")).get("subdirectory", [""])[0]
        return cls(f"{found['host']}{path}{found['query'] or ''}", unquote(revision), folder)

    def __str__(self) -> str:
        revision = f"@{quote(self.revision)}" if self.revision else ""
        folder = f"#subdirectory={quote(self.subdirectory)}" if self.subdirectory else ""
        return f"git+{self.url}{revision}{folder}"

    @property
    def public(self) -> Self:
        return replace(self, url=without_login(self.url))

    @property
    def is_pinned(self) -> bool:
        return bool(COMMIT.fullmatch(self.revision))

    @property
    def likely_name(self) -> str:
        """A name for a package whose line gives none, until its build tells."""
        last = re.split(r"[/:]", (self.subdirectory or self.public.url).rstrip("/"))[-1]
        return re.sub(r"[^A-Za-z\d]+", "-", last.removesuffix(".git")).strip("-") or "repository"


def reference_to(url: str, revision: object = None, subdirectory: object = None) -> str:
    """Join the parts that a lock or a project's table gives. They replace those that the URL has."""
    reference = url if is_git(url) else f"git+{url}"
    try:
        given = Repository.parse(reference)
        return str(
            Repository(given.url, str(revision or given.revision), str(subdirectory or given.subdirectory))
        )
    except ValueError:  # whoever parses it says why
        return f"{reference}@{quote(str(revision or ''))}#subdirectory={quote(str(subdirectory or ''))}"


def repository_of(requirement: Requirement) -> Repository | None:
    return Repository.parse(requirement.url or "") if is_git(requirement.url) else None
