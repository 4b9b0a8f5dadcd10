"""A script with inline metadata (PEP 723), as `uv run` installs it."""

import os
import re
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.base.files import MAX_INPUT_BYTES, head_of, read_input, validated
from tlslab.spec.lock_file import LockFile
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import Freeze, parsed

if TYPE_CHECKING:  # every run asks whether its script has a block, and most have none
    from tlslab.spec.requirements.project import PyProject

_SERIES = ((2, 6), (2, 7), *((3, minor) for minor in range(4, 30)))
_LAST_PATCH = 40
_OPENING, _CLOSING = b"# /// script", b"# ///"
_MARK = "\ufeff".encode()


def reads(path: Path) -> bool:
    return has_block(head_of(path, MAX_INPUT_BYTES))


def read(path: Path, freeze: Freeze) -> None:
    from tlslab.spec.requirements import pyproject_format, uv_format

    project, lock = _project(path), path.with_name(f"{path.name}.lock")
    place = ("--script", os.path.relpath(path))
    declared = tuple(replace(one, place=place) for one in project.declared("uv"))
    if lock.is_file() and _is_current(lock, project):
        freeze.notes.append(f"the versions come from {lock}")
        uv_format.read_for(project, lock, freeze)
        assert freeze.lock_file
        freeze.lock_file = replace(freeze.lock_file, declared=declared, place=place)
        return
    if lock.is_file():
        freeze.warnings.append(f"{lock} was made for other dependencies than {path} has, so it is not used")
    pyproject_format.add_project(project, freeze)
    freeze.add_lock(LockFile(path.name, "uv", declared=declared, place=place, is_generated=False))


def python_for(path: Path) -> str:
    """Choose the Python as uv does: that of .python-version, else the one at hand, if the script allows it.

    Otherwise it is the allowed series that is nearest to the one at hand.
    """
    asked = _project(path).project.requires_python or ""
    documents.python_marker(path, asked)
    allowed = SpecifierSet(asked)
    pinned = _pinned_python(Path(os.path.abspath(path)).parent)
    if pinned and pinned.count(".") == 2 and pinned in allowed:
        return pinned
    at_hand = sys.version_info[:2]
    position = _SERIES.index(at_hand)
    nearest = sorted(_SERIES, key=lambda one: (one < at_hand, abs(_SERIES.index(one) - position)))
    for series in [*filter(None, [pinned]), *(f"{major}.{minor}" for major, minor in nearest)]:
        patches = [patch for patch in range(_LAST_PATCH + 1) if f"{series}.{patch}" in allowed]
        if patches and series.count(".") == 1:
            return series if patches[-1] == _LAST_PATCH else f"{series}.{patches[-1]}"
    raise UsageError(f"{path}: no release of Python meets requires-python {asked!r}.")


def _pinned_python(start: Path) -> str | None:
    files = (folder / ".python-version" for folder in (start, *start.parents))
    path = next(filter(os.path.isfile, files), None)
    found = path and re.search(r"^(?:cpython[@-])?(\d\.\d+(?:\.\d+)?)\s*$", documents.text_of(path), re.M)
    return found[1] if found else None


def _project(path: Path) -> "PyProject":
    from tlslab.spec.requirements.project import PyProject

    block = block_of(path, read_input(path))
    try:
        # The blank lines make an error's line number that of the script.
        table = tomllib.loads("\n" * len(block.before.splitlines()) + block.toml.decode())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the `# /// script` block of {path} is not valid TOML: {error}") from None
    standard = {key: table[key] for key in ("requires-python", "dependencies") if key in table}
    document = {"path": path, "is_script": True, "project": standard, "tool": table.get("tool", {})}
    return validated(path, document, PyProject)


def _is_current(lock: Path, project: "PyProject") -> bool:
    """Tell whether the lock was made for the dependencies that the script has now."""
    asked = (parsed(str(project.path), text) for text in project.project.dependencies)
    now = {(canonicalize_name(one.name), frozenset(one.extras), one.specifier) for one in asked}
    try:
        entries = documents.toml_of(lock).get("manifest", {}).get("requirements", ())
        return now == {
            (one["name"], frozenset(one.get("extras", ())), SpecifierSet(one.get("specifier", "")))
            for one in entries
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        return False


class Block(NamedTuple):
    before: bytes
    lines: list[bytes]
    """Those between the opening and the closing line, as they stand."""
    after: bytes

    @property
    def toml(self) -> bytes:
        return b"".join(map(_uncommented, self.lines))

    def with_toml(self, toml: bytes) -> bytes:
        """Return the whole script. A line that has not changed keeps its bytes."""
        old = {_uncommented(line): line for line in self.lines}
        newline = b"\r\n" if self.before.endswith(b"\r\n") else b"\n"
        lines = (
            old.get(line + b"\n") or (b"# " + line if line else b"#") + newline for line in toml.splitlines()
        )
        return self.before + b"".join(lines) + self.after


def _uncommented(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")[2:] + b"\n"


def has_block(source: bytes) -> bool:
    return _OPENING in source and _OPENING in _bare_lines(source)


def _bare_lines(source: bytes) -> list[bytes]:
    return [line.rstrip() for line in source.removeprefix(_MARK).splitlines()]


def block_of(path: Path, source: bytes) -> Block:
    """Return the block of a script that has one. It ends at the last closing line of its run of comments."""
    lines = source.splitlines(keepends=True)
    bare = _bare_lines(source)
    start = bare.index(_OPENING) + 1
    stop = next((at for at in range(start, len(bare)) if not re.match(rb"#( |$)", bare[at])), len(bare))
    ends = [at for at in range(start, stop) if bare[at] == _CLOSING]
    if not ends:
        raise UsageError(
            f"{path}, line {start}: the `# /// script` block is not closed. Each of its lines should begin "
            "with `# `, and the last should be `# ///`."
        )
    rest = bare[ends[-1] :]
    if _OPENING in rest and _CLOSING in rest[rest.index(_OPENING) :]:
        raise UsageError(f"{path} has two `# /// script` blocks. Keep one.")
    return Block(b"".join(lines[:start]), lines[start : ends[-1]], b"".join(lines[ends[-1] :]))
