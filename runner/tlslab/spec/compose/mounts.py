"""Reads a service's volumes, bind mounts, tmpfs, secrets and configs, in either spelling of Compose's."""

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tlslab.base.errors import UsageError
from tlslab.base.files import head_of
from tlslab.base.masking import credentials, secrets
from tlslab.base.text import decoded
from tlslab.spec.compose.config import Config
from tlslab.spec.compose.stack import Mount

_OF_THE_SYSTEM = ("/dev", "/proc", "/sys", "/var/lib/docker", "/run/docker", "/run/containerd")
_THE_SYSTEM = ("/", "/run", "/var", "/var/run")
_THE_LABS = ("/etc/hosts", "/etc/resolv.conf")
_LONGEST_SECRET = 64 * 1024

LeaveOut = Callable[[str], None]


def mounts_of(name: str, config: Config, leave_out: LeaveOut) -> tuple[Mount, ...]:
    """Return the service's mounts, each after those that hold it. Of two at one place, the later stands."""
    found = {}
    for mount in _all(name, config, leave_out):
        target = posixpath.normpath(posixpath.join("/", mount.target))
        if target in _THE_LABS or (mount.kind in ("folder", "file") and _is_the_hosts_own(mount.source)):
            leave_out(f"the mount of {mount.source or target}")
        else:
            found[target] = replace(mount, target=target)
    return tuple(found[target] for target in sorted(found))


def lenders_of(entry: dict[str, Any]) -> list[str]:
    """Return the services in `volumes_from`."""
    words = [text.removeprefix("service:") for text in entry.get("volumes_from") or ()]
    return [word.partition(":")[0] for word in words if not word.startswith("container:")]


def _all(name: str, config: Config, leave_out: LeaveOut) -> Iterator[Mount]:
    entry = config.document["services"][name]
    if len(lenders_of(entry)) < len(entry.get("volumes_from") or ()):
        leave_out("the volumes of a container outside the file")
    for lender in lenders_of(entry):
        yield from (mount for mount in _all(lender, config, leave_out) if mount.kind != "tmpfs")
    for volume in entry.get("volumes") or ():
        yield from _volume(name, _long_form(volume), config, leave_out)
    places = entry.get("tmpfs") or ()
    for place in [places] if isinstance(places, str) else places:
        yield Mount("tmpfs", place.partition(":")[0])
    for kind, folder in (("secrets", "/run/secrets"), ("configs", "/")):
        for use in entry.get(kind) or ():
            source, target = (use, None) if isinstance(use, str) else (use["source"], use.get("target"))
            mount = _given(kind, source, posixpath.join(folder, target or source), config)
            if kind == "secrets":
                _remember(head_of(Path(mount.source), _LONGEST_SECRET) if mount.source else mount.content)
            yield mount


def _long_form(volume: str | dict[str, Any]) -> dict[str, Any]:
    if not isinstance(volume, str):
        return volume
    if ":" not in volume:
        return {"type": "volume", "target": volume}
    source, target, *options = volume.split(":")
    kind = "bind" if source.startswith(("/", ".")) else "volume"
    return {"type": kind, "source": source, "target": target, "volume": {"nocopy": "nocopy" in str(options)}}


def _volume(name: str, volume: dict[str, Any], config: Config, leave_out: LeaveOut) -> Iterator[Mount]:
    kind, source, target = volume["type"], volume.get("source"), volume["target"]
    options = volume.get("volume") or {}
    declared = (config.document.get("volumes") or {}).get(source) or {}
    driver = declared.get("driver_opts") or {}
    if kind == "bind":
        yield _copy(config.folder / str(source), target)
    elif kind == "volume" and "bind" in str(driver.get("o")) and driver.get("device"):
        yield _copy(config.folder / driver["device"], target)
    elif kind == "volume":
        shared = (declared.get("name") or source) if source else f"{name}:{target}"
        part = options.get("subpath")
        yield Mount("volume", target, f"{shared}/{part}" if part else shared, bool(options.get("nocopy")))
    elif kind == "tmpfs":
        yield Mount("tmpfs", target)
    else:
        leave_out(f"the {kind} mount at {target}")


def _copy(path: Path, target: str) -> Mount:
    """Return a copy of the user's path. As under Docker, one that does not exist is an empty folder."""
    return Mount("file" if os.path.isfile(path) else "folder", target, os.path.realpath(path))


def _is_the_hosts_own(source: str) -> bool:
    """Check for a socket, a device, or a folder of the running system. No copy of those means anything."""
    if not source:
        return False
    is_special = os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source))
    is_inside = any(map(Path(source).is_relative_to, _OF_THE_SYSTEM)) and not source.startswith("/dev/shm/")
    return is_special or is_inside or source.endswith(".sock") or source in _THE_SYSTEM


def _given(kind: str, name: str, target: str, config: Config) -> Mount:
    """Return the mount of a secret or a config."""
    declared, what = (config.document.get(kind) or {}).get(name) or {}, f"--compose: the {kind[:-1]} {name}"
    if file := declared.get("file"):
        if not os.access(path := config.folder / file, os.R_OK):
            raise UsageError(f"{what} is the file {path}, which cannot be read.")
        return _copy(path, target)
    if variable := declared.get("environment"):
        if variable not in config.variables:
            raise UsageError(f"{what} is the variable {variable}, which is not set.")
        return Mount("file", target, content=os.fsencode(config.variables[variable]))
    if "content" in declared:
        for password in credentials.inside(declared["content"]):
            secrets.remember(password)
        return Mount("file", target, content=declared["content"].encode())
    raise UsageError(f"{what} is external, so the lab cannot read it. Give it a `file` in an override file.")


def _remember(content: bytes | None) -> None:
    text = decoded(content or b"").strip()
    if text and "\0" not in text:
        secrets.remember_setting("SECRET", text)
