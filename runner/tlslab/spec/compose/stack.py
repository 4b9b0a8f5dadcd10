"""A Compose service and its dependencies, as frozen values."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Literal

STARTED, HEALTHY, COMPLETED = "service_started", "service_healthy", "service_completed_successfully"


@dataclass(frozen=True)
class Mount:
    kind: Literal["volume", "folder", "file", "tmpfs"]
    """A `folder` and a `file` are copies of the user's own."""
    target: str
    source: str = ""
    """A volume's name or the user's path. Mounts of one source share their contents within a run."""
    starts_empty: bool = False
    """True for a volume that does not get the files that the image has at its place."""
    content: bytes | None = field(default=None, repr=False)
    """Of a secret or a config that has no file."""


@dataclass(frozen=True)
class Health:
    """A health check. What is left out is the image's, or else Docker's default. Times are in seconds."""

    test: tuple[str, ...] = field(default=(), repr=False)
    interval: float = 0
    timeout: float = 0
    start_period: float = 0
    retries: int = 0


@dataclass(frozen=True)
class Need:
    """What a service waits for before it starts."""

    name: str
    condition: str = STARTED
    is_required: bool = True


@dataclass(frozen=True)
class Service:
    name: str
    images: tuple[str, ...]
    """The names that its image may have, the likeliest first."""
    context: Path | None = None
    """The folder from which Compose builds its image, if it does."""
    entrypoint: tuple[str, ...] | None = field(default=None, repr=False)
    command: tuple[str, ...] | None = field(default=None, repr=False)
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    user: str | None = None
    groups: tuple[str, ...] = ()
    folder: str | None = None
    hostname: str | None = None
    mounts: tuple[Mount, ...] = ()
    needs: tuple[Need, ...] = ()
    health: Health = Health()
    names: tuple[str, ...] = ()
    """The host names that lead to it."""
    loopback_names: tuple[str, ...] = ()
    shares_network_of: str | None = None
    """The service that holds its address and its loopback, if it has none of its own."""
    ports: tuple[int, ...] = ()
    """The TCP ports at which the file says that it listens."""
    published: tuple[tuple[int, int], ...] = ()
    """Each port that Compose would open on the host, with the container's port that it leads to."""
    shared_memory: str | int | None = None
    stop_signal: str | None = None
    keeps_input_open: bool = False
    has_init: bool = False
    restarts: bool = False

    def users_file(self, path: str) -> Path | None:
        """Return the user's file that a bind mount puts at this path of the container."""
        place = PurePosixPath(path)
        around = [mount for mount in self.mounts if place.is_relative_to(mount.target)]
        mount = max(around, key=lambda each: len(each.target), default=None)
        if mount and mount.kind in ("folder", "file") and mount.source:
            return Path(mount.source, place.relative_to(mount.target))
        return None


@dataclass(frozen=True)
class Stack:
    subject: Service
    """The service that is diagnosed."""
    dependencies: tuple[Service, ...]
    """Each comes after those that it needs."""
    folder: Path
    """The project's."""
    compose: tuple[str, ...]
    """The command that runs Compose on these files."""
    remarks: tuple[str, ...] = ()
    """What to tell the user, such as what was left out."""
    is_saved: bool = False
    """It starts once for a set-up, and each run starts from a copy of what that left."""

    @property
    def services(self) -> tuple[Service, ...]:
        return (*self.dependencies, self.subject)

    def required_by(self, name: str) -> set[str]:
        """Return the services without which this one cannot start."""
        names = {name}
        for service in reversed(self.services):
            if service.name in names:
                names |= {need.name for need in service.needs if need.is_required}
        return names - {name}

    def without(self, names: Collection[str]) -> "Stack":
        """Leave out services that the subject does not require, and all that were only there for them."""
        wanted, kept = {self.subject.name}, list[Service]()
        for service in reversed(self.services):
            if service.name in wanted:
                needs = [
                    need
                    for need in service.needs
                    if {need.name, *self.required_by(need.name)}.isdisjoint(names)
                ]
                wanted |= {need.name for need in needs}
                kept.insert(0, replace(service, needs=tuple(needs)))
        return replace(self, subject=kept[-1], dependencies=tuple(kept[:-1]))
