"""Stops a command's outputs from overwriting its inputs.

Outputs are declared as the options are parsed. Whatever then takes in a file or a folder calls `protect`.
"""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tlslab.base.errors import UsageError

_MOST_FILES = 50_000
_BEGINNINGS = {
    "a result file": re.compile(rb'\{\s*"format":\s*\d+,\s*"(tlslab|cells)"'),
    "a diff": re.compile(rb"diff --git |--- .*\n\+\+\+ "),
    "a flame graph": re.compile(rb"<\?xml.*<svg.*(py-spy|[Ff]lame)", re.S),
    "a report": re.compile(rb"### tlslab results|\s*<!doctype html>.*<title>tlslab results", re.S),
}
_KINDS = {"--json": "a result file", "--write-fix": "a diff", "--flame": "a flame graph"}

declared: list[tuple[str, Path]] = []
_refused: dict[Path, str] = {}


def declare(flag: str, path: Path) -> None:
    """Note a file that the command will write. A pipe or a device holds nothing that could be lost."""
    if path.exists() and not path.is_file():
        return
    for other_flag, other in declared:
        if other_flag != flag and (other.resolve() == path.resolve() or _is_same(other, path)):
            raise UsageError(f"{other_flag} and {flag} would both write {path}. Give each its own file.")
    declared.append((flag, path))


def forget() -> None:
    declared.clear()
    _refused.clear()


def protect(path: Path) -> None:
    """Refuse an output that would replace this file, or a file in this folder that is no earlier output."""
    for flag, output in declared:
        if os.path.isdir(path):
            is_input = output.is_file() and not _is_replaceable(flag, output) and _holds(path, output)
        else:
            is_input = _is_same(path, output)
        if is_input:
            _refused[output] = f"{flag} {output} would replace one of your input files. Name a new one."
            check(output)


def check(output: Path) -> None:
    """Refuse to write what was found to be an input, though that refusal may have become a cell's result."""
    if output in _refused:
        raise UsageError(_refused[output])


def kind_of(path: Path) -> str | None:
    """Return what the file is, if it begins as one of the lab's outputs does."""
    with path.open("rb") as file:
        beginning = file.read(1024)
    return next((kind for kind, pattern in _BEGINNINGS.items() if pattern.match(beginning)), None)


def _is_replaceable(flag: str, path: Path) -> bool:
    """True for an earlier output, or an empty file such as mktemp makes. An empty module has a use."""
    if not path.stat().st_size:
        return path.suffix != ".py"
    return flag in _KINDS and kind_of(path) == _KINDS[flag]


def _is_same(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)


def _holds(folder: Path, file: Path) -> bool:
    if file.resolve().is_relative_to(folder.resolve()):
        return True
    return any(_is_same(path, file) for path in itertools.islice(_files(folder), _MOST_FILES))


def _files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder, followlinks=True):
        yield from (Path(parent, name) for name in (os.curdir, *names))
