"""What a result may quote of the user's source. Of a file that git ignores, that is the lines on a stack."""

import io
import itertools
import os
import re
import tokenize
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tlslab.base.data import IMAGES, PROBE, STAGES
from tlslab.base.diffs import unified
from tlslab.base.masking import file_masks
from tlslab.base.masking.python_literals import tokens_of
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Image
from tlslab.spec.change import source_of
from tlslab.spec.gitignore import Ignored

_HUNK = re.compile(r"@@ -(\d+)")
_LEFT_OUT = "# [left out, since git ignores this file]"


def is_ignored(cell: Cell, name: str) -> bool:
    """Check whether git ignores the file of that name. A file in an image is judged by the checkout's."""
    path = cell.workload.path_of(name)
    if isinstance(cell.environment, Image) and name != cell.workload.script_name:
        path = cell.environment.users_file(name) or Path.cwd() / name
    # The lab itself may be installed in an ignored folder, such as the project's .venv.
    is_labs_own = path and any(map(path.is_relative_to, (IMAGES, PROBE, STAGES)))
    return bool(path and not is_labs_own and Ignored().covers(path))


def lines_on_stacks(result: CellResult, name: str) -> set[int]:
    found = _frames(result.model_dump(exclude={"server", "samples", "fixes", "sources"}))
    return {line for file, line in found if os.path.normpath(file) == os.path.normpath(name)}


def decoded(code: bytes) -> str:
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(code).readline)
        return code.decode(encoding, errors="replace")
    except (SyntaxError, LookupError):
        return code.decode(errors="replace")


def shown_file(cell: Cell, result: CellResult, name: str, code: bytes) -> str:
    if not is_ignored(cell, name):
        return decoded(code)
    kept = lines_on_stacks(result, name)
    lines = enumerate(re.split(r"\r\n?|\n", file_masks.in_python(decoded(code))), 1)
    shown = [f"# git ignores this file, so {'only the lines on a stack are' if kept else 'it is not'} shown."]
    return "\n".join([*shown, *(f"# line {at}:\n{line}" for at, line in lines if at in kept), ""])


def shown_diff(cell: Cell, result: CellResult, name: str, after: bytes) -> str:
    """Return an edit of the cell's file as a diff to read, with its secrets masked."""
    before = source_of(cell, name)
    texts = [code.decode(errors="replace") for code in (before, after)]
    old, new = map(file_masks.in_python, texts) if name.endswith(".py") else texts
    diff = unified(name, old.encode(), new.encode()).decode(errors="replace").rstrip("\n")
    if not is_ignored(cell, name):
        return diff
    lines = _shown_lines(diff.split("\n"), old, lines_on_stacks(result, name))
    return "\n".join(line for line, _ in itertools.groupby(lines))


def _frames(value: Any) -> Iterator[tuple[str, int]]:
    if isinstance(value, dict):
        if isinstance(value.get("file"), str) and isinstance(value.get("line"), int):
            yield value["file"], value["line"]
        value = list(value.values())
    if isinstance(value, list):
        yield from (frame for item in value for frame in _frames(item))


def _shown_lines(diff: list[str], source: str, kept: Collection[int]) -> Iterator[str]:
    """Yield a diff without its context. A new line is shown unless it replaces or repeats a hidden one."""
    hidden = _hidden_contents(source.split("\n"), kept)
    yield from diff[:2]
    number, replaces_hidden = 0, False
    for line in diff[2:]:
        if hunk := _HUNK.match(line):
            number, replaces_hidden = int(hunk[1]), False
            yield line
        elif line.startswith("+"):
            yield f"+{_LEFT_OUT}" if replaces_hidden or hidden & _contents(line[1:]) else line
        elif line.startswith(("-", " ")):
            is_removed = line.startswith("-")
            replaces_hidden = is_removed and (replaces_hidden or number not in kept)
            if number in kept or is_removed:
                yield line if number in kept else f"-{_LEFT_OUT}"
            number += 1


def _hidden_contents(lines: list[str], kept: Collection[int]) -> set[str]:
    hidden = {part for at, line in enumerate(lines, 1) if at not in kept for part in _contents(line)}
    return hidden - {part for at in kept for line in lines[at - 1 : at] for part in _contents(line)}


def _contents(line: str) -> set[str]:
    """Return what would show that a line was copied: its text, its strings and its comment."""
    parts = {token.text for token in tokens_of(line) if token.kind in ("string", "comment")}
    return {line.strip(), *parts} - {""}
