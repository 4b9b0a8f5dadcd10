"""Finds the Python of an image that may have no shell, by asking the engine which paths exist."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_USUAL_NAMES = ("python", "python3")
_RARE_NAMES = (*(f"python3.{minor}" for minor in range(16, 3, -1)), "python2", "python2.7", "pypy3", "pypy")


def candidates(
    words: Sequence[str], variables: Mapping[str, str], folder: str, exists: Callable[[str], bool]
) -> Iterator[str]:
    """Yield the image's Pythons, the likeliest first.

    `words` are those that may name a program: of the user's command, then of the image's own.
    """

    def inside(path: str) -> str:
        return posixpath.normpath(posixpath.join(folder, path))

    on_path = [inside(entry) for entry in variables["PATH"].split(":") if entry]
    named = _named(words, on_path, lambda path: exists(inside(path)))
    seen = set()
    for path in map(inside, itertools.chain(named, _usual(words, variables, on_path, exists))):
        if path not in seen and exists(path):
            yield path
        seen.add(path)


def _named(words: Sequence[str], on_path: list[str], exists: Callable[[str], bool]) -> Iterator[str]:
    for word in words:
        parent, name = posixpath.split(word)
        if _PYTHON.fullmatch(name):
            yield from [word] if parent else (f"{entry}/{name}" for entry in on_path)
        elif parent and exists(f"{parent}/../pyvenv.cfg"):  # such as /venv/bin/gunicorn
            yield f"{parent}/python"


def _usual(
    words: Sequence[str], variables: Mapping[str, str], on_path: list[str], exists: Callable[[str], bool]
) -> Iterator[str]:
    if venv := variables.get("VIRTUAL_ENV"):
        yield f"{venv}/bin/python"
    if {"uv", "poetry", "pdm", "pipenv"} & set(map(posixpath.basename, words)):
        yield ".venv/bin/python"
    for names in (_USUAL_NAMES, _RARE_NAMES):
        yield from (f"{entry}/{name}" for entry in on_path if exists(entry) for name in names)
    yield ".venv/bin/python"
