"""Tar archives: the layers of an image, and the files that go into a container."""

import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tlslab.backends.backend import Files
from tlslab.base.text import digest

USER = 1000


def _owned(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """The lab's user owns everything, as in a virtual environment. Times stay: .pyc files record them."""
    member.uid = member.gid = USER
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    member.mode |= 0o755 if member.isdir() else 0o644
    return member


def write_archive(target: IO[bytes], *groups: Files, follow_links: bool = False) -> None:
    """Several groups may put files in the same folder."""
    with tarfile.open(fileobj=target, mode="w", dereference=follow_links) as archive:
        parents = {parent for files in groups for name in files for parent in PurePosixPath(name).parents}
        for parent in sorted(parents - {PurePosixPath(".")}):
            folder = tarfile.TarInfo(str(parent))
            folder.type = tarfile.DIRTYPE
            archive.addfile(_owned(folder))
        for name, content in (item for files in groups for item in files.items()):
            if isinstance(content, Path):
                archive.add(content, name, filter=_owned)
            else:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(_owned(member), io.BytesIO(content))


def source_files(folder: Path, at: str) -> dict[str, bytes]:
    return {f"{at}/{path.relative_to(folder)}": path.read_bytes() for path in sorted(folder.rglob("*.py"))}


def content_hash(files: Files) -> str:
    def contents() -> Iterator[tuple[str, str]]:
        for name, content in sorted(files.items()):
            if isinstance(content, bytes):
                yield name, content.hex()
            else:
                for path in sorted([content, *content.rglob("*")]):
                    yield (
                        name + os.path.relpath(path, content),
                        path.read_bytes().hex() if path.is_file() else "",
                    )

    return digest(list(contents()))
