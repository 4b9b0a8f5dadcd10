"""Writes tar archives: an image's layers, and the files that go into a container."""

import io
import tarfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

from tlslab.backends.backend import Files
from tlslab.base.folders import walk

USER = 1000

Adjust = Callable[[tarfile.TarInfo], tarfile.TarInfo]


def owned(member: tarfile.TarInfo, user: tuple[int, int] = (USER, USER)) -> tarfile.TarInfo:
    """Set a member's owner and mode, as in a virtual environment. Its time stays: a .pyc records it."""
    member.uid, member.gid = user
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    member.mode |= 0o755 if member.isdir() else 0o644
    return member


def write_archive(
    target: IO[bytes],
    *groups: Files,
    follow_links: bool = False,
    adjust: Adjust = owned,
    parents: bool = True,
) -> None:
    """Write groups of files, which may share folders. Without `parents`, existing folders stay as is."""
    with tarfile.open(fileobj=target, mode="w", dereference=follow_links) as archive:
        above = {parent for files in groups for name in files for parent in PurePosixPath(name).parents}
        for parent in sorted(above - {PurePosixPath(".")}) if parents else ():
            folder = tarfile.TarInfo(str(parent))
            folder.type = tarfile.DIRTYPE
            archive.addfile(adjust(folder))
        for name, content in (item for files in groups for item in files.items()):
            if isinstance(content, Path) and follow_links:
                for path in walk(content):
                    inside = PurePosixPath(name, path.relative_to(content))
                    archive.add(path, str(inside), recursive=False, filter=adjust)
            elif isinstance(content, Path):
                archive.add(content, name, filter=adjust)
            else:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(adjust(member), io.BytesIO(content))
