"""Gives files names that are the same in every sandbox, and says which files are left out."""

import os

MYPY = False
if MYPY:
    from typing import Iterable  # noqa: F401

_MARKS = (b"CACHEDIR.TAG", b"pyvenv.cfg")
"""Files by which a folder declares itself a cache, or an environment."""


class Places(object):
    def __init__(self, named, ignored):
        # type: (Iterable[tuple[bytes, bytes]], Iterable[bytes]) -> None
        """`named` has folders with what stands for each. Of those that hold a file, the first names it."""
        self._named = [
            (spelling.rstrip(b"/") + b"/", name)
            for folder, name in named
            for spelling in (os.path.realpath(folder), folder)
        ]
        self._ignored = set(os.path.realpath(folder) for folder in ignored)
        self._tops = set([b"/"] + [folder[:-1] for folder, _ in self._named])

    def name_of(self, path):
        # type: (bytes) -> bytes
        for folder, name in self._named:
            if path.startswith(folder):
                return name + path[len(folder) :]
        return path

    def renamed_in(self, text):
        # type: (bytes) -> bytes
        """Replace the folders wherever a text names them, as a traceback in a log does."""
        for folder, name in self._named:
            if folder != b"/":
                text = text.replace(folder[:-1], name[:-1] or b".")
        return text

    def is_within_one_left_out(self, folder):
        # type: (bytes) -> bool
        """Check whether a folder is, or is in, one that is left out. A named folder never is."""
        while folder not in self._tops:
            if self.is_left_out(folder):
                return True
            folder = os.path.dirname(folder)
        return False

    def is_left_out(self, path):
        # type: (bytes) -> bool
        """Check whether a file or a folder is ignored, bytecode, a cache or an environment."""
        if path in self._ignored or path.endswith((b"/__pycache__", b".pyc", b".pyo")):
            return True
        return any(os.access(os.path.join(path, mark), os.F_OK) for mark in _MARKS)
