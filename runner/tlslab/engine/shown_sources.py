"""Picks the user's files that a report should show: the script, and those that the evidence names."""

import io
import os
import re
import tokenize
from collections.abc import Iterator
from pathlib import PurePath

from tlslab.results.model import CellResult
from tlslab.spec import entry_module
from tlslab.spec.cell import Cell

MOST_FILES = 8
MOST_BYTES = 256 * 1024


def shown_sources(cell: Cell, result: CellResult) -> dict[str, str]:
    workload = cell.workload
    contents = {step.name: step.code for step in workload.setup}
    if workload.script and workload.script.is_file():
        contents = {workload.script_name or "": workload.script.read_bytes(), **contents}
    for name in dict.fromkeys(_names(cell, result)):
        # A frame's name comes from inside the sandbox, so it must not lead to any other file.
        is_plain = name.endswith(".py") and not os.path.isabs(name) and os.pardir not in PurePath(name).parts
        path = workload.path_of(name) if is_plain and len(contents) < MOST_FILES else None
        if path and os.path.isfile(path):
            contents.setdefault(name, path.read_bytes())
    return {name: _text(code) for name, code in contents.items() if len(code) <= MOST_BYTES}


def _names(cell: Cell, result: CellResult) -> Iterator[str]:
    for stack in (result.error_stack, *(finding.stack for finding in result.findings), *result.hang_stacks):
        yield from (os.path.normpath(at.file) for at in reversed(stack) if at.owner == "script")
    for fix in result.fixes:
        yield from re.findall(r"^--- a/(.+?)\t?$", fix.change, re.M) if fix.worked else ()
    yield from entry_module.named_by(cell.workload.command)


def _text(code: bytes) -> str:
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(code).readline)
        return code.decode(encoding, errors="replace")
    except (SyntaxError, LookupError):
        return code.decode(errors="replace")
