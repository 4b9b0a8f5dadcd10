"""Result files made ready to share: joined into one list of cells, with home folders left out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tlslab.base.masking.secrets import redact
from tlslab.base.text import digest, printable
from tlslab.reports import bisection, culprits
from tlslab.reports.conclusion import is_diagnosed
from tlslab.reports.matrix.account import Account
from tlslab.reports.matrix.joining import accounts
from tlslab.results.model import CellResult, Results

# A file may come from any machine, so every usual home is known by its shape.
_HOMES = r"(?:/var|/usr|/export)?/(?:home|Users)/[^/\s'\":]+|/root|[A-Z]:\\+Users\\+[^\\\s'\"]+"
_CODE = ("sources", "change", "code")
"""Here /home/feed may be a route, so only a home that is known to name the reporter is left out."""

Scrub = Callable[[str], str]


@dataclass(frozen=True)
class Shared:
    files: list[Results]
    cells: list[CellResult]
    """Without those of a grid, for which its rules stand."""
    grids: Sequence[Account] = ()

    @property
    def quoted(self) -> list[CellResult]:
        """The cells whose files are shown."""
        return [*self.subjects, *(cell for grid in self.grids for cell in grid.examples)]

    @property
    def subjects(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.role == "subject"]

    @property
    def searches(self) -> list[str]:
        """A paragraph on each bisection, and then on each blame."""
        bisections = [bisection.paragraph(file) for file in self.files if file.bisection]
        return bisections + [culprits.paragraph(file) for file in self.files if file.culprits is not None]

    @property
    def diagnosed(self) -> list[CellResult]:
        """The cells that get an account. Those of a bisection or a blame have their file's paragraph."""
        searched = [cell for f in self.files if f.bisection or f.culprits is not None for cell in f.cells]
        return [cell for cell in self.cells if is_diagnosed(cell) and cell not in searched]

    def file_of(self, cell: CellResult) -> Results:
        """Return the file that a cell came from. An id is unique only there."""
        return next(file for file in self.files if any(other is cell for other in file.cells))

    def suffix(self, cell: CellResult) -> str:
        """Return what tells a cell from those of other commands that have its name, such as `bash`."""
        if cell.stage:
            return ""
        name = cell.id.partition("/")[0]
        namesakes = [f for f in self.files if any(one.id.partition("/")[0] == name for one in f.cells[:1])]
        commands = list(dict.fromkeys(file.command for file in namesakes))
        own = self.file_of(cell).command
        return f" ({commands.index(own) + 1})" if commands[1:] and own in commands else ""

    def name(self, cell: CellResult) -> str:
        return cell.id + self.suffix(cell)

    @property
    def interrupted(self) -> bool:
        return any(file.interrupted for file in self.files)


def _scrubber(folders: re.Pattern[str]) -> Scrub:
    return cache(lambda text: printable(redact(folders.sub("~", text))))  # a grid repeats a few texts


def _scrubbed(value: Any, homes: Scrub, own: Scrub) -> Any:
    if isinstance(value, str):
        return homes(value)
    if isinstance(value, dict):
        return {
            _scrubbed(key, homes, own): _scrubbed(item, own if key in _CODE else homes, own)
            for key, item in value.items()
        }
    return [_scrubbed(item, homes, own) for item in value] if isinstance(value, list) else value


def _cleaned(file: Results, homes: Scrub, own: Scrub) -> Results:
    """Return a scrubbed copy. It shares the spans, which hold no text and are most of a large file."""
    document = file.model_dump(exclude={"cells": {"__all__": {"server": {"spans"}}}})
    clean = Results.model_validate(_scrubbed(document, homes, own))
    for cell, original in zip(clean.cells, file.cells, strict=True):
        cell.server.spans = original.server.spans
        cell.model_fields_set.intersection_update(original.model_fields_set)  # old files lack `cause`
    return clean


def _folders(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.~-])(?:{'|'.join(patterns) or '(?!)'})(?![\w.-])")


def shared(files: Sequence[Results], home: str) -> Shared:
    """Join and scrub files. A cell that is in two of them counts once, but two runs of it are both kept."""
    own = [re.escape(home.rstrip("/"))] if home.strip("/") else []
    homes = _scrubber(_folders(*own, _HOMES)), _scrubber(_folders(*own if home != "/root" else ()))
    clean = [_cleaned(file, *homes) for file in files]
    listed = (cell for file in clean if not file.matrix for cell in file.cells)
    cells = {digest(cell.model_dump_json()): cell for cell in listed}.values()
    return Shared(clean, sorted(cells, key=_stage_number), accounts(clean))


def _stage_number(cell: CellResult) -> float:
    head = (cell.stage or "").partition("-")[0]
    return int(head[:9]) if head.isdecimal() else float("inf")
