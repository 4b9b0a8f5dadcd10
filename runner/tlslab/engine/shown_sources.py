"""Picks the user's files that a report should show: the script, and those that the evidence names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from tlslab.base.masking import secrets
from tlslab.results.model import CellResult
from tlslab.spec import entry_module, quoting
from tlslab.spec.cell import Cell

MOST_FILES = 8
MOST_BYTES = 256 * 1024


def shown_sources(cell: Cell, result: CellResult) -> dict[str, str]:
    workload = cell.workload
    shown = {step.name: quoting.decoded(step.code) for step in workload.setup}
    script = [workload.script_name or ""] if workload.script else []
    for name in dict.fromkeys([*script, *_names(cell, result)]):
        path = workload.script if name in script else _own_file(cell, name)
        if path and len(shown) < MOST_FILES and os.path.isfile(path) and path.stat().st_size <= MOST_BYTES:
            shown.setdefault(name, quoting.shown_file(cell, result, name, path.read_bytes()))
    return dict(sorted(shown.items(), key=lambda item: item[0] not in script))


def withhold_ignored(cell: Cell, result: CellResult) -> None:
    """Keep an ignored file's other lines out of the run's output, where a test runner quotes them."""
    mentioned = re.findall(r"(?<![\w./-])(?:\S*/work/)?([\w./-]+\.py)\b", result.output)
    inside = (name.removeprefix(f"{cell.workload.folder}/") for name in mentioned)
    for name in dict.fromkeys([*_names(cell, result), *inside]):
        path = _own_file(cell, name)
        if path and os.path.isfile(path) and os.access(path, os.R_OK) and quoting.is_ignored(cell, name):
            kept = quoting.lines_on_stacks(result, name)
            lines = enumerate(quoting.decoded(path.read_bytes()).split("\n"), 1)
            secrets.withhold(line for number, line in lines if number not in kept)


def _own_file(cell: Cell, name: str) -> Path | None:
    """Return the user's file of that name. A name from inside the sandbox must lead to no other."""
    is_plain = name.endswith(".py") and not os.path.isabs(name) and os.pardir not in PurePath(name).parts
    return cell.workload.path_of(name) if is_plain else None


def _names(cell: Cell, result: CellResult) -> Iterator[str]:
    for stack in (result.error_stack, *(finding.stack for finding in result.findings), *result.hang_stacks):
        yield from (os.path.normpath(at.file) for at in reversed(stack) if at.owner == "script")
    for fix in result.fixes:
        yield from re.findall(r"^--- a/(.+?)\t?$", fix.change, re.M) if fix.worked else ()
    yield from entry_module.named_by(cell.workload.command)
