"""Finds what a sealed run changed of the host's files, from the layers that took its writes."""

import contextlib
import os
import stat
from collections.abc import Iterator

from tlslab.backends.backend import ChangedFile
from tlslab.backends.local.namespaces.overlays import LOWER_LINK

_ENDING = 256


def changed_in(layers: int) -> Iterator[ChangedFile]:
    """Yield each file that was written or deleted. `layers` is a descriptor of the layers' folder."""
    folder = f"/proc/self/fd/{layers}"
    for name in os.listdir(folder):
        if name.endswith(LOWER_LINK):
            lower = os.path.realpath(os.readlink(f"{folder}/{name}"))
            yield from _changed_below(f"{folder}/{name.removesuffix(LOWER_LINK)}", lower)


def _changed_below(upper: str, lower: str) -> Iterator[ChangedFile]:
    for parent, folders, names in os.walk(upper):
        original = os.path.normpath(os.path.join(lower, os.path.relpath(parent, upper)))
        for name in (*folders, *names):
            with contextlib.suppress(OSError):
                if _differs(os.lstat(f"{parent}/{name}"), path := os.path.join(original, name)):
                    yield _as_it_was(path)
        if _was_made_anew(parent):
            with contextlib.suppress(OSError):
                gone = set(os.listdir(original)).difference(folders, names)
                yield from (ChangedFile(os.path.join(original, name)) for name in gone)


def _differs(new: os.stat_result, original: str) -> bool:
    """Check a layer's entry. One that was only opened for writing is a copy, with the original's time."""
    if stat.S_ISCHR(new.st_mode):  # which is how a layer records a deletion
        return True
    if not (stat.S_ISREG(new.st_mode) or stat.S_ISLNK(new.st_mode)):
        return False
    try:
        old = os.lstat(original)
    except OSError:
        return True
    return (old.st_size, old.st_mtime_ns) != (new.st_size, new.st_mtime_ns)


def _was_made_anew(folder: str) -> bool:
    """Check whether a layer's folder hides all that the host has in it."""
    try:
        marks = [name for name in os.listxattr(folder) if name.endswith(".overlay.opaque")]
        return any(os.getxattr(folder, name) == b"y" for name in marks)
    except OSError:
        return False


def _as_it_was(path: str) -> ChangedFile:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            with open(path, "rb") as file:
                file.seek(max(0, status.st_size - _ENDING))
                return ChangedFile(path, status.st_size, file.read(_ENDING))
    return ChangedFile(path)
