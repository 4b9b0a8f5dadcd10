"""Tells that an edit asks for something which the installed packages or the interpreter do not have."""

import ast
import re
from collections.abc import Sequence

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.source.codebase import Codebase, Position
from tlslab.results.model import Frame, own_frame
from tlslab.spec.cell import Cell
from tlslab.spec.change import source_of

_NOT_THERE = re.compile(r"\b(Attribute|Import|ModuleNotFound|Type)Error\b")


def fails_in_new_lines(before: Cell, after: Cell, result: Judgement) -> bool:
    """Check for an error of a missing name or argument, raised or caught, in a statement that was edited."""
    errors: list[tuple[str, Sequence[Frame]]] = [(result.error or "", result.error_stack)]
    errors += [(one.text, one.stack) for one in result.findings if one.kind == HandledError.KIND]
    errors += [(one.text, one.stack) for one in result.earlier_exceptions]
    frames = [frame for text, stack in errors if _NOT_THERE.search(text) and (frame := own_frame(stack))]
    edited = Codebase(dict(after.workload.edits)) if frames else Codebase({})
    return any(_is_new(one, source_of(before, one.source.name)) for one in edited.positions(frames))


def _is_new(position: Position, original: bytes) -> bool:
    """Check the statement, or the head of a block. A line that was only moved or indented is not new."""
    source, statement = position.source, position.statement
    lines = source.lines(statement) if statement else range(position.line, position.line + 1)
    inner = [one for one in ast.iter_child_nodes(statement) if isinstance(one, ast.stmt)] if statement else []
    end = max(position.line + 1, source.lines(inner[0]).start) if inner else lines.stop
    old = {line.strip() for line in original.decode(source.encoding, "surrogateescape").splitlines()}
    return any(source.line(number).strip() not in {*old, ""} for number in range(lines.start, end))
