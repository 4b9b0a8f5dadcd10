"""Reads written files as texts that are equal where the contents mean the same."""

from __future__ import unicode_literals

import io
import os
import re

from tlslab_probe.written import databases
from tlslab_probe.written.lines import MOST_TEXT, decoded, digest, summary, within

MYPY = False
if MYPY:
    from tlslab_probe.written.places import Places  # noqa: F401

DELETED = "[deleted]"
FURTHER_FILES = "[further files]"
MOST_FILES = 200
MOST_TEXT_IN_ALL = 512 * 1024
MOST_READ = 8 * 1024 * 1024
"""Of a longer file, only the size is told."""
MOST_READ_IN_ALL = 32 * 1024 * 1024
_LEAST_CHARGE = 16 * 1024
"""What opening a file counts as, so that the number of those that are read is bounded too."""
_NOT_TEXT = re.compile(b"[\x00-\x06\x0e-\x1a]")


def texts(kept_sizes, places):
    # type: (dict[bytes, int], Places) -> dict[str, str]
    """Return a text for each path, by its name. `kept_sizes` says where each one's new content begins."""
    paths = set(filter(None, map(databases.main_file, kept_sizes)))
    names = dict((path, decoded(places.name_of(path))) for path in paths)
    reader = _Reader(places)
    found = {}  # type: dict[str, str]
    further, room = [], MOST_TEXT_IN_ALL
    # The working folder's files come first.
    for path in sorted(paths, key=lambda path: (names[path].startswith(("/", "~/")), names[path], path)):
        text = reader.text_of(path, kept_sizes.get(path, 0))
        if len(found) < MOST_FILES:
            text = within(min(room, MOST_TEXT), text)
            found[names[path]] = found.get(names[path], "") + text  # a sandbox has two temporary folders
            room -= len(text)
        else:
            further.append(summary(text).replace("\n", " "))
    if further:
        found[FURTHER_FILES] = "[%d files]\n%s" % (len(further), summary("\n".join(further)))
    return found


class _Reader(object):
    """Reads files, up to a total of bytes."""

    def __init__(self, places):
        # type: (Places) -> None
        self._places = places
        self._left = MOST_READ_IN_ALL

    def text_of(self, path, start):
        # type: (bytes, int) -> str
        try:
            if os.path.islink(path):
                return "[link to %s]" % decoded(self._places.renamed_in(os.readlink(path)))
            return self._of_file(path, start) if os.path.isfile(path) else DELETED
        except EnvironmentError:
            return "[unreadable]"

    def _of_file(self, path, start):
        # type: (bytes, int) -> str
        size = os.path.getsize(path)
        rows = databases.text_of(path) if self._left > 0 else None
        if rows is not None:
            self._left -= max(min(size, MOST_READ), _LEAST_CHARGE)
            return decoded(self._places.renamed_in(rows.encode("utf-8")))
        if size - start > min(self._left, MOST_READ):
            return "[%d bytes]\n" % size
        self._left -= max(size - start, _LEAST_CHARGE)
        with open(path, "rb") as file:
            file.seek(start)
            return ("[after %d bytes]\n" % start if start else "") + self._unpacked(file.read())

    def _unpacked(self, data):
        # type: (bytes) -> str
        """Return an archive's content, without the times that it records. Other data is left as it is."""
        try:
            if data.startswith(b"\x1f\x8b"):
                return "[gzip]\n" + self._plain(self._of_gzip(data))
            if data.startswith(b"PK\x03\x04"):
                return self._of_zip(data)
        except Exception:
            pass  # it is damaged or too large, or this Python lacks zlib
        return self._plain(data)

    def _charge(self, size):
        # type: (int) -> None
        is_too_large = size > min(self._left, MOST_READ)
        self._left -= min(size, MOST_READ)
        if is_too_large:
            raise OverflowError

    def _of_gzip(self, data):
        # type: (bytes) -> bytes
        import gzip

        content = gzip.GzipFile(mode="rb", fileobj=io.BytesIO(data)).read(MOST_READ + 1)
        self._charge(len(content))
        return content

    def _of_zip(self, data):
        # type: (bytes) -> str
        import zipfile

        archive = zipfile.ZipFile(io.BytesIO(data))
        self._charge(sum(member.file_size for member in archive.infolist()))
        parts = []
        for name in archive.namelist():
            title = decoded(name) if isinstance(name, bytes) else name
            parts.append("[zip member %s]\n%s\n" % (title, self._plain(archive.read(name))))
        return "".join(sorted(parts))

    def _plain(self, data):
        # type: (bytes) -> str
        if _NOT_TEXT.search(data):
            return "[%d bytes]\n[digest %s]\n" % (len(data), digest(data))
        return decoded(self._places.renamed_in(data))
