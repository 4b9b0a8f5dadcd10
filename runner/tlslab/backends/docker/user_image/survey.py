"""Finds an image's Python, and has `images/survey.py` describe the image from inside."""

import base64
import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from tlslab.backends.channel import Channel
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.engine import asking
from tlslab.base.data import IMAGES

ROOT = "/.tlslab"
"""The lab's own folder in a container of a user's image."""
_PATIENCE = 600.0

Create = Callable[[Sequence[str]], str]
"""Creates a container of the image, which runs the given command."""


@dataclass(frozen=True)
class Survey:
    python: str
    """The version."""
    packages: dict[str, str]
    site_packages: str | None
    user: tuple[int, int]
    cwd: str
    folder: str
    """What holds the source: the working folder, or one above it if source is mounted elsewhere too."""
    home: str
    has_program: bool
    entrypoint_wraps: bool
    """The entry point prepares something, and then runs the command that it is given."""
    source: Path
    """A copy of the Python files below `folder`."""
    modes: dict[str, int]
    has_all_source: bool
    stores: dict[str, bytes]
    """Each file of trusted CAs, by its real path."""
    store_folders: list[str]
    """Where OpenSSL looks a CA up by the hash of its name."""
    missing_store: str | None
    """The file that OpenSSL would read, if the image has no default store at all."""

    def trusting(self, authority: str) -> dict[str, bytes]:
        """Return the files that add a CA to every store, so that no variable has to point elsewhere."""
        from OpenSSL import crypto

        pem = authority.encode()
        name_hash = crypto.load_certificate(crypto.FILETYPE_PEM, pem).subject_name_hash()
        stores = {path: content + b"\n" + pem for path, content in self.stores.items()}
        stores |= {f"{folder}/{name_hash:08x}.0": pem for folder in self.store_folders}
        return stores | ({self.missing_store: pem} if self.missing_store else {})


@contextlib.contextmanager
def looking_into(containers: Containers, create: Create) -> Iterator[tuple[str, Callable[[str], bool]]]:
    """Give a container that is never started, and a check for whether it has a path."""
    api, container = containers.api, create(["never-started"])

    @functools.cache
    def exists(path: str) -> bool:
        with asking("look into an image"):
            return bool(api.head(api._url("/containers/{0}/archive", container), params={"path": path}).ok)

    try:
        yield container, exists
    finally:
        containers.remove(container)


def surveyed(containers: Containers, create: Create, python: str, plan: Mapping[str, Any]) -> Survey:
    """Run the script with this Python. Its docstring describes the plan."""
    container = create([python, "-B", f"{ROOT}/survey.py"])
    try:
        files: dict[str, Path | bytes] = {
            "survey.py": IMAGES / "survey.py",
            "plan": json.dumps(plan).encode(),
        }
        containers.copy_in(container, "/", [{f"{ROOT[1:]}/{name}": each for name, each in files.items()}])
        channel = containers.start(container, f"its Python, {python},", "The lab needs Python's json and os.")
        return _read(channel, containers.cache.scratch())
    finally:
        containers.remove(container)


def _read(channel: Channel, source: Path) -> Survey:
    """Read the script's messages to their end, and write the source files below `source`."""
    stores, modes = {}, {}
    while "about" not in (message := channel.receive(_PATIENCE)):
        content = base64.b64decode(message.get("content", ""))
        if "store" in message:
            stores[message["store"]] = content
        elif "source" in message and _stays_inside(name := message["source"]):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(content)
            modes[name] = message["mode"]
    about = message["about"] | {"user": tuple(message["about"]["user"])}
    return Survey(**about, source=source, modes=modes, stores=stores)


def _stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts
