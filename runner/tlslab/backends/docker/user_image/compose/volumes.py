"""The volumes of one run: fresh ones, and copies of the user's bind mounts. No folder is ever mounted."""

import contextlib
import io
import os
import sys
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker

from tlslab.backends.docker import engine
from tlslab.backends.docker.containers import Attachment, Containers
from tlslab.backends.docker.engine import asking
from tlslab.spec.compose.stack import Mount, Service

_ALL = "/.tlslab-volumes"
"""Where a container that never starts has every volume, so that one archive fills or saves them all."""
_OF_RUNNING_PROCESSES = ("/run/", "/var/run/")
"""A saved marker or PID file there would pass a health check before its service is up."""


@dataclass(frozen=True)
class VolumePlan:
    """Which volumes a stack needs, and what they and its mounted files hold at first."""

    sources: tuple[str, ...]
    """Each has a volume, which an archive knows by its number here."""
    contents: Path | None
    files: Mapping[str, Path]
    """For each service that mounts single files, an archive of them."""


def plan_volumes(
    services: Sequence[Service], folders: Mapping[str, Sequence[Path]], keeps_all: bool, work: Path
) -> VolumePlan:
    """Pack the user's files, once for all runs. With `keeps_all`, a tmpfs is a volume, which can be saved."""
    sources: dict[str, Mount] = {}
    for service in services:
        files = [mount.target for mount in service.mounts if mount.kind == "file"]
        for mount in service.mounts:
            # A real tmpfs would hide a file that was put below it.
            is_saved = keeps_all and not f"{mount.target}/".startswith(_OF_RUNNING_PROCESSES)
            is_kept = is_saved or any(path.startswith(f"{mount.target}/") for path in files)
            if mount.kind in ("volume", "folder") or (mount.kind == "tmpfs" and is_kept):
                sources[_source_of(service, mount)] = mount
    with tarfile.open(contents := work / "contents.tar", "w") as archive:
        for number, (source, mount) in enumerate(sources.items()):
            name = f"{_ALL[1:]}/{number}"
            for path in folders.get(source, ()):
                with contextlib.suppress(FileNotFoundError):  # the user's own stack may be running
                    _add(archive, path, os.path.normpath(f"{name}/{path.relative_to(source)}"))
            if mount.kind == "tmpfs":
                member = tarfile.TarInfo(name)
                member.type, member.mode = tarfile.DIRTYPE, 0o1777
                archive.addfile(member)
        is_empty = not archive.getmembers()
    packed = {each.name: tar for each in services if (tar := _files(each, work / f"of-{each.name}.tar"))}
    return VolumePlan(tuple(sources), None if is_empty else contents, packed)


def _source_of(service: Service, mount: Mount) -> str:
    return mount.source or f"{service.name}:{mount.target}"


def _files(service: Service, path: Path) -> Path | None:
    if not (mounts := [mount for mount in service.mounts if mount.kind == "file"]):
        return None
    with tarfile.open(path, "w") as archive:
        for mount in mounts:
            if mount.content is None:
                _add(archive, Path(mount.source), mount.target[1:])
            else:
                member = tarfile.TarInfo(mount.target[1:])
                member.size, member.mode = len(mount.content), 0o444
                archive.addfile(member, io.BytesIO(mount.content))
    return path


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    """Add a path with the owner and the mode that a bind mount would show."""
    member = archive.gettarinfo(path, name)
    member.uname = member.gname = ""
    if sys.platform == "darwin":  # where Docker lets any of a container's users write in a bind mount
        member.mode |= 0o777 if member.isdir() else 0o666
    # Read at once, since a file that shrinks meanwhile would break the archive.
    content = path.read_bytes() if member.isfile() else b""
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


class Volumes:
    def __init__(
        self, containers: Containers, plan: VolumePlan, image: str, is_restored: bool = False
    ) -> None:
        """Create them, and fill them unless they will be restored. Any `image` of the stack will do."""
        self._containers = containers
        self._plan = plan
        self._image = image
        self._is_restored = is_restored
        self._names = {source: containers.create_volume() for source in plan.sources}
        if plan.contents and not is_restored:
            self.fill(plan.contents)

    def fill(self, archive: Path) -> None:
        with self._holder() as holder:
            self._put(holder, archive)

    def targets(self, service: Service) -> list[str]:
        """Return the folders at which the service has a volume."""
        return [mount.target for mount in service.mounts if _source_of(service, mount) in self._names]

    def host_config(self, service: Service) -> dict[str, Any]:
        mounts, tmpfs = [], {}
        for mount in service.mounts:
            if name := self._names.get(_source_of(service, mount)):
                from_image = mount.kind == "volume" and not (mount.starts_empty or self._is_restored)
                mounts.append(docker.types.Mount(mount.target, name, no_copy=not from_image))
            elif mount.kind == "tmpfs":
                tmpfs[mount.target] = "exec,mode=1777"
        return {"mounts": mounts, "tmpfs": tmpfs}

    def put_files(self, service: Service, container: str) -> None:
        """Copy in the single files that the service mounts, such as its secrets."""
        if archive := self._plan.files.get(service.name):
            self._put(container, archive)

    def save(self, path: Path) -> None:
        """Write an archive of all that the volumes hold, if there are any."""
        if self._names:
            with self._holder() as holder, asking("save a volume"), path.open("wb") as file:
                file.writelines(self._containers.api.get_archive(holder, _ALL)[0])

    def close(self) -> None:
        while self._names:
            with contextlib.suppress(*engine.ERRORS):  # the command's end tries again
                self._containers.api.remove_volume(self._names.popitem()[1])

    def _put(self, container: str, archive: Path) -> None:
        with asking("copy a mount's files"), archive.open("rb") as file:
            self._containers.api.put_archive(container, "/", file)

    @contextlib.contextmanager
    def _holder(self) -> Iterator[str]:
        names = enumerate(self._names.values())
        mounts = [docker.types.Mount(f"{_ALL}/{number}", name, no_copy=True) for number, name in names]
        attachment = Attachment(host_config={"mounts": mounts})
        holder = self._containers.create_of_users(self._image, ["never-started"], attachment)
        try:
            yield holder
        finally:
            self._containers.remove(holder)
