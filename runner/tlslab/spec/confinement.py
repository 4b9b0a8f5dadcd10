"""Checks that an untrusted stage names no file outside its own folder, and only public packages."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from tlslab.base.errors import UsageError
from tlslab.spec.repository import Repository, suits_strangers

MAX_FILES = 20_000
MAX_BYTES = 256 * 1024 * 1024

_NAME = r"[A-Za-z\d][\w.-]*"
_REQUIREMENT = re.compile(rf"""({_NAME})(?:[\[ (<>=!~;][\w .,*+!<>=~;'"()\[\]-]*)?""", re.ASCII)
_FROM_GIT = re.compile(rf"{_NAME}(?:\[[\w ,.-]*\])? *@ *(git\+\S+)(?: +;.*)?", re.ASCII)
_ARCHIVE = re.compile(r".*\.(whl|zip|tar|t[gbxl]z2?|tar\.\w+)", re.I)


def refusal(folder: Path, reason: str) -> UsageError:
    return UsageError(f"--untrusted refuses {folder}: {reason}.")


def check_files(folder: Path, names: Iterable[str]) -> None:
    """Refuse a name that leads out of the folder, or to a folder in which a link does."""
    count = size = 0
    for name in names:
        if os.path.isabs(name) or os.pardir in PurePath(name).parts or "\0" in name:
            raise refusal(folder, f"it names {name!r}, a path that may lead outside its folder")
        for path in _reached(folder, folder / name, ()):
            count, size = count + 1, size + path.stat().st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise refusal(folder, f"it has more than {MAX_FILES} files or {MAX_BYTES // 2**20} MB")


def _reached(folder: Path, path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real, name = Path(os.path.realpath(path)), str(path.relative_to(folder))
    if not real.is_relative_to(folder):
        raise refusal(folder, f"{name!r} leads outside its folder, through a link")
    if real in above or (path.is_symlink() and not os.path.exists(path)):
        raise refusal(folder, f"{name!r} is a link that leads nowhere, or in a circle")
    if not os.path.exists(path):
        return  # it is one of the lab's own, or whatever asks for it says that it is missing
    if not (real.is_file() or real.is_dir()):
        raise refusal(folder, f"{name!r} is neither a file nor a folder")
    yield real
    for child in sorted(path.iterdir()) if real.is_dir() else ():
        yield from _reached(folder, child, (*above, real))


def check_packages(folder: Path, texts: Iterable[str]) -> None:
    """Refuse all but names with versions, and repositories on HTTPS. A resolver would take a path, too."""
    for text in texts:
        if from_git := _FROM_GIT.fullmatch(text):
            _check_repository(folder, from_git[1])
            continue
        found = _REQUIREMENT.fullmatch(text.strip(" "))
        if not found or _ARCHIVE.fullmatch(found[1]):
            raise refusal(folder, f"{text!r} is not the name of a package in an index")


def _check_repository(folder: Path, reference: str) -> None:
    with contextlib.suppress(ValueError):
        if suits_strangers(Repository.parse(reference).url):
            return
    raise refusal(folder, f"{reference!r} is not a repository at a plain https:// address, with no log-in")
