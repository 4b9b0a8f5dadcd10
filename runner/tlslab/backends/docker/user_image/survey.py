"""What `images/survey.py` finds in an image."""

import base64
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tlslab.backends.channel import Channel

_PATIENCE = 600.0


@dataclass(frozen=True)
class Survey:
    python: str
    """The version."""
    packages: dict[str, str]
    site_packages: str | None
    user: tuple[int, int]
    folder: str
    home: str
    has_program: bool
    source: Path
    """A copy of the Python files below the working folder."""
    modes: dict[str, int]
    has_all_source: bool
    stores: dict[str, bytes]
    """Each file of trusted CAs, by its real path."""
    store_folders: list[str]
    """Where OpenSSL looks a CA up by the hash of its name."""
    missing_store: str | None
    """The file that OpenSSL would read, if the image has no default store at all."""


def read_survey(channel: Channel, source: Path) -> Survey:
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
