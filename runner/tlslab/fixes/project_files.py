"""All the files of the user's project, whether or not a run used them. They are read on first use."""

import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Self

from tlslab.base.files import MAX_INPUT_BYTES, head_of
from tlslab.fixes.source.codebase import Codebase
from tlslab.spec.cell import Cell
from tlslab.spec.file_kinds import is_configuration, is_env_file, is_python, is_tools_folder

MAX_ENTRIES = 50_000
MAX_FILES = 5_000
MAX_BYTES = 50 * 1024 * 1024
_LARGEST_CONFIGURATION = 64 * 1024
"""A larger JSON or YAML file is data."""
_BUILD_FOLDER = re.compile(r"_?build|dist|htmlcov|__pypackages__|.*\.(egg|egg-info|dist-info)")
_MARKS_OF_A_PROJECT = (".git", "requirements.txt")


@dataclass(frozen=True)
class Contents:
    python: dict[str, bytes] = field(default_factory=dict)
    configuration: dict[str, bytes] = field(default_factory=dict)
    is_whole: bool = True


@dataclass(frozen=True)
class ProjectFiles:
    """Files are named as frames name them, so one above the script's folder starts with `..`."""

    read: Callable[[], Contents] = Contents
    edits: Mapping[str, bytes] = field(default_factory=dict)
    """Python files that replace or add to what is read."""

    @classmethod
    def of(cls, cell: Cell) -> Self:
        return cls(cache(partial(_read, cell)))

    def with_edits(self, edits: Mapping[str, bytes]) -> Self:
        return replace(self, edits={**self.edits, **edits})

    @property
    def python(self) -> Mapping[str, bytes]:
        """Every Python file. Those of the run come first, then the nearest."""
        return {**self.edits, **self.read().python, **self.edits}

    @property
    def configuration(self) -> Mapping[str, bytes]:
        """Settings, shell scripts and the like, which may name a module or a program."""
        return self.read().configuration

    @property
    def is_whole(self) -> bool:
        """False if a limit left files unread. Then nothing is shown by finding no use of a name."""
        return self.read().is_whole

    def mentioning(self, *words: str) -> Codebase:
        """Parse only the Python files that hold one of the words, since parsing all may take a minute."""
        wanted = [word.encode() for word in words]
        return Codebase({name: code for name, code in self.python.items() if any(w in code for w in wanted)})


def _read(cell: Cell) -> Contents:
    workload = cell.workload
    base = workload.folder or (workload.script.parent if workload.script else Path.cwd())
    python: dict[str, bytes] = {}
    configuration: dict[str, bytes] = {}
    size, is_whole = 0, True
    for count, path in enumerate(_entries(cell)):
        if count >= MAX_ENTRIES or len(python) >= MAX_FILES or size >= MAX_BYTES:
            return Contents(python, configuration, is_whole=False)
        with suppress(OSError):
            if is_python(path):
                content = head_of(path, MAX_INPUT_BYTES)
                is_whole &= len(content) < MAX_INPUT_BYTES
                python[workload.name_of(path) or os.path.relpath(path, base)] = content
                size += len(content)
            elif _holds_settings(path.name) and path.stat().st_size <= _LARGEST_CONFIGURATION:
                content = configuration[os.path.relpath(path, base)] = head_of(path, _LARGEST_CONFIGURATION)
                size += len(content)
    return Contents(python, configuration, is_whole)


def _holds_settings(name: str) -> bool:
    return is_configuration(name) or is_env_file(name)


def _entries(cell: Cell) -> Iterator[Path]:
    """Yield the files and folders of the project, the nearest first."""
    workload = cell.workload
    script = [workload.script.parent] if workload.script and cell.is_users_code else []
    own = [*script, *(path.parent for path in cell.requirement_files)]
    seen: set[str] = set()
    yield from _walk([*own, *(path for _, path in workload.files if path.is_dir())], seen, lambda _: False)
    if workload.folder or workload.command or cell.requirement_files:
        working = workload.folder or Path.cwd()
        if workload.command or any(folder.is_relative_to(working) for folder in own):
            yield from _walk([working], seen, _is_another_project)


def _walk(roots: Sequence[Path], seen: set[str], is_left_out: Callable[[Path], bool]) -> Iterator[Path]:
    pending = deque(roots)
    while pending:
        folder = pending.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        holds_anything = real in map(os.path.realpath, ("/", os.path.expanduser("~"), tempfile.gettempdir()))
        for path in _children(folder):
            yield path
            if os.path.isdir(path) and _may_hold_source(path, holds_anything) and not is_left_out(path):
                pending.append(path)


def _children(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(entry.path) for entry in islice(entries, MAX_ENTRIES + 1))
    except OSError:
        return []


def _may_hold_source(folder: Path, must_be_package: bool) -> bool:
    if os.path.exists(folder / "__init__.py"):
        return True
    is_generated = is_tools_folder(folder) or _BUILD_FOLDER.fullmatch(folder.name)
    is_hidden = folder.name.startswith(".") and folder.name not in (".github", ".ci")
    return not (must_be_package or is_generated or is_hidden)


def _is_another_project(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _MARKS_OF_A_PROJECT)
