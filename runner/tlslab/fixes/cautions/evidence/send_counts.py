"""Counts the requests that some code makes and that are not idempotent."""

import ast
from collections.abc import Sequence

from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import Exit, Function, SourceFile
from tlslab.fixes.state import http_methods

_DEEPEST = 8


class SendCounter:
    """Counts the requests that are not idempotent on the path through some code that has the most."""

    def __init__(self, project: Codebase) -> None:
        self._project = project
        self._counts: dict[tuple[Function, int], int] = {}

    def in_block(self, source: SourceFile, block: Sequence[ast.stmt], depth: int = 0) -> int:
        count = 0
        for statement in reversed(block):
            if isinstance(statement, ast.If):
                branches = (statement.body, statement.orelse)
                paths = [
                    self.in_block(source, one, depth) + (0 if _leaves(one) else count) for one in branches
                ]
                count = self._in(source, statement.test, depth) + max(paths)
            elif not isinstance(statement, Function | ast.ClassDef):
                count += self._in(source, statement, depth)
        return count

    def _in(self, source: SourceFile, node: ast.AST, depth: int) -> int:
        count, todo = 0, [node]
        for one in todo:
            count += self._named_by(source, one, depth) if names.is_read(one) else 0
            for _, value in ast.iter_fields(one):
                children = value if isinstance(value, list) else [value]
                if children and isinstance(children[0], ast.stmt):
                    count += self.in_block(source, children, depth)
                else:
                    todo += [child for child in children if isinstance(child, ast.AST)]
        return count

    def _named_by(self, source: SourceFile, node: ast.AST, depth: int) -> int:
        if http_methods.is_unrepeatable(self._project, source, node):
            return 1
        functions = callees.own_functions(self._project, source, node) if depth < _DEEPEST else []
        for file, function in functions:
            if (function, depth) not in self._counts:
                self._counts[function, depth] = self.in_block(file, function.body, depth + 1)
        return max((self._counts[function, depth] for _, function in functions), default=0)


def _leaves(block: Sequence[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], Exit)
