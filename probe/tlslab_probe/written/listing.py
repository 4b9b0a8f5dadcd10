"""Finds the files that a command wrote, by listing some folders before it and after it."""

import os
import stat

from tlslab_probe.written.places import Places

MYPY = False
if MYPY:
    from typing import Any, Iterator  # noqa: F401

MOST_LISTED = 3000
"""Entries that are listed beforehand, the shallowest first. A folder that does not fit goes unobserved."""
LONG_FILE = 16 * 1024
"""From this size, only what was appended to a file is reported."""
_FOLDER = (stat.S_IFDIR, 0, 0.0)


def _bytes(text):
    # type: (str) -> bytes
    return text.encode("latin-1")  # which carries any bytes through JSON


def _names_in(folder):
    # type: (bytes) -> list[bytes]
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _state_of(path):
    # type: (bytes) -> tuple[int, int, float] | None
    """Return what a write would change, or None if the path is no folder, link or regular file."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    kind = stat.S_IFMT(status.st_mode)
    if kind == stat.S_IFDIR:
        return _FOLDER
    return (kind, status.st_size, status.st_mtime) if kind in (stat.S_IFREG, stat.S_IFLNK) else None


def _last_bytes(path, size, count):
    # type: (bytes, int, int) -> bytes
    """Return the bytes that end at the offset `size`."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, size - count))
            return file.read(min(size, count))
    except EnvironmentError:
        return b""


class Listing(object):
    """Some folders as they were before a command."""

    def __init__(self, plan):
        # type: (Any) -> None
        """List the plan's `folders`. Its `named` and `ignored` are those of `Places`."""
        named = [(_bytes(folder), _bytes(name)) for folder, name in plan["named"]]
        self._places = Places(named, map(_bytes, plan["ignored"]))
        self._folders = {}  # type: dict[bytes, dict[bytes, Any]]
        self._endings = {}  # type: dict[bytes, tuple[int, bytes]]
        waiting, room = [os.path.realpath(_bytes(folder)) for folder in plan["folders"]], MOST_LISTED
        for folder in waiting:
            names = _names_in(folder)
            if folder not in self._folders and len(names) <= room:
                waiting += self._add(folder, names)
                room -= len(names)
            if not room:
                break

    def _add(self, folder, names):
        # type: (bytes, list[bytes]) -> list[bytes]
        """Note a folder's entries, and return the folders among them that are to be listed."""
        paths = [os.path.join(folder, name) for name in names]
        states = self._folders[folder] = dict((path, _state_of(path)) for path in paths)
        for path, state in states.items():
            if state and state[1] >= LONG_FILE:
                self._endings[path] = state[1], _last_bytes(path, state[1], 256)
        return [path for path in paths if states[path] == _FOLDER and not self._places.is_left_out(path)]

    def _changes(self, folder, before):
        # type: (bytes, dict[bytes, Any]) -> Iterator[bytes]
        for path in set(before).union(os.path.join(folder, name) for name in _names_in(folder)):
            old, new = before.get(path), _state_of(path)
            if old == new:
                continue
            if new == _FOLDER and not self._places.is_left_out(path):
                for inner in self._changes(path, {}):
                    yield inner
            elif new != _FOLDER and (new or old != _FOLDER):
                yield path

    def _kept_size(self, path):
        # type: (bytes) -> int
        """Return the earlier size of a long file that was only appended to, or else 0."""
        size, ending = self._endings.get(path, (0, b""))
        state = _state_of(path)
        has_grown = state and state[0] == stat.S_IFREG and state[1] > size >= LONG_FILE
        return size if has_grown and _last_bytes(path, size, len(ending)) == ending else 0

    def written(self, others):
        # type: (list[Any]) -> dict[str, str]
        """Return a text for each file that was written or deleted since, by its name.

        `others` are further such files, each with the size and the last bytes that it had.
        """
        self._endings.update((_bytes(path), (size, _bytes(ending))) for path, size, ending in others)
        paths = set(_bytes(other[0]) for other in others)
        for folder, before in self._folders.items():
            paths.update(self._changes(folder, before))
        ignored = set(filter(self._places.is_within_one_left_out, set(map(os.path.dirname, paths))))
        outside = [path for path in paths if os.path.dirname(path) not in ignored]
        kept = [path for path in outside if not self._places.is_left_out(path)]
        if not kept:
            return {}
        from tlslab_probe.written import contents  # late, since most commands write nothing

        return contents.texts(dict((path, self._kept_size(path)) for path in kept), self._places)
