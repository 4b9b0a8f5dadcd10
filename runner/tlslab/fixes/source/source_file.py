"""One parsed file of the user's: its tree, the position of each node, and its style."""

import ast
import bisect
import io
import re
import tokenize
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from tlslab.fixes.source.syntax import MaskedText

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Import = ast.Import | ast.ImportFrom
With = ast.With | ast.AsyncWith
Loop = ast.For | ast.AsyncFor | ast.While
Exit = ast.Return | ast.Raise | ast.Continue | ast.Break
Wait = ast.Await | ast.Yield | ast.YieldFrom
Node = TypeVar("Node", bound=ast.AST)

_FILE_HEADER = re.compile(r"#!|#.*?coding[:=]")
_USUAL_WIDTH = 100
NEWLINE = re.compile(r"\r\n|\r|\n")


class Unsuitable(Exception):
    """The edit cannot be made safely. The message says why, for the user."""


class SourceFile:
    """A parsed file. Positions are offsets into `text`, and into `code`, its masked form: see `syntax`."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.data = name, data
        try:
            # tokenize would refuse a first line that is not UTF-8, even if the second names its encoding.
            readable = io.BytesIO(data.decode(errors="ignore").encode())
            self.encoding, _ = tokenize.detect_encoding(readable.readline)
            self.text = data.decode(self.encoding, "surrogateescape")
            masked = MaskedText(self.text)
            self.code, self._strings = "".join(masked.out), masked.strings
            self._starts = [0, *(match.end() for match in NEWLINE.finditer(self.text))]
            self._lines = NEWLINE.split(self.code)
            self._parsed = [_tabs_expanded(line) for line in self._lines]
            self.tree = ast.parse("\n".join(self._parsed))
        except (SyntaxError, ValueError, LookupError, RecursionError) as error:
            raise Unsuitable(f"{name} cannot be read as Python: {error}") from error
        self._found: dict[tuple[type, ast.AST], list[Any]] = {}
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def offset(self, line: int, column: int) -> int:
        """Return the offset of a position as `ast` gives it, with the column in bytes."""
        parsed = self._parsed[line - 1]
        characters = len(parsed.encode()[:column].decode(errors="ignore"))
        return self._starts[line - 1] + max(0, characters - len(parsed) + len(self._lines[line - 1]))

    def start(self, node: ast.AST) -> int:
        if decorators := getattr(node, "decorator_list", None):
            return self.code.rindex("@", 0, self.start(decorators[0]))
        return self.offset(node.lineno, node.col_offset)  # type: ignore[attr-defined]

    def end(self, node: ast.AST) -> int:
        return self.offset(node.end_lineno, node.end_col_offset)  # type: ignore[attr-defined]

    def of(self, node: ast.AST) -> str:
        return self.text[self.start(node) : self.end(node)]

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self._starts, offset)

    def line_start(self, line: int) -> int:
        return self._starts[line - 1] if line <= len(self._starts) else len(self.text)

    def line(self, line: int) -> str:
        return self.text[self.line_start(line) : self.line_start(line + 1)].rstrip("\r\n")

    @property
    def line_count(self) -> int:
        return self.line_at(len(self.text) - 1)

    def lines(self, node: ast.AST) -> range:
        return range(self.line_at(self.start(node)), self.line_at(self.end(node)) + 1)

    def lines_with_comments(self, node: ast.stmt) -> range:
        """Return the statement's lines, with the comment right above it unless that heads the file."""
        lines = self.lines(node)
        first = lines.start
        while first > 1 and self.line(first - 1).lstrip().startswith("#") and not self.in_string(first - 1):
            first -= 1
        if first == 1 or _FILE_HEADER.match(self.line(first)):
            return lines
        return range(first, lines.stop)

    def in_string(self, line: int) -> bool:
        """Check that the line starts inside a string literal, so that its indentation is data."""
        return any(start < self.line_start(line) < end for start, end in self._strings)

    def in_formatted_string(self, node: ast.AST) -> bool:
        return any(start < self.start(node) < end for start, end in self._strings)

    def indent(self, node: ast.AST) -> str:
        line = self.line(self.lines(node).start)
        return line[: len(line) - len(line.lstrip())]

    def starts_line(self, node: ast.AST) -> bool:
        return not self.code[self.line_start(self.lines(node).start) : self.start(node)].strip()

    def has_own_lines(self, node: ast.AST) -> bool:
        rest = self.code[self.end(node) : self.line_start(self.lines(node).stop)]
        return self.starts_line(node) and not rest.strip(" \t\r\n;")

    def place(self, node: ast.AST) -> str:
        return f"{self.name}:{self.lines(node).start}"

    def cite(self, node: ast.AST) -> str:
        return f"`{self.of(node)}` at {self.place(node)}"

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around this one, the innermost first."""
        while node in self._parents:
            node = self._parents[node]
            yield node

    def within(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(found for found in (node, *self.ancestors(node)) if isinstance(found, ast.stmt))

    def child_holding(self, outer: ast.AST, node: ast.AST) -> ast.stmt:
        """Return the statement of `outer`'s own body that holds the node."""
        return self.statement(next(n for n in (node, *self.ancestors(node)) if self.parent(n) is outer))

    def top(self, node: ast.AST) -> ast.stmt:
        return self.child_holding(self.tree, node)

    def top_index(self, node: ast.AST) -> int:
        """Return the index in `body` of the statement that holds the node."""
        return self.body.index(self.top(node))

    def function(self, node: ast.AST) -> Function | None:
        """Return the function of this file whose body holds the node."""
        for outer in self.ancestors(node):
            if isinstance(outer, Function) and node in outer.body:
                return outer
            node = outer
        return None

    def outermost_function(self, node: ast.AST) -> Function | None:
        """Return the module's function, or the method, that the node is a part of."""
        functions = [outer for outer in self.ancestors(node) if isinstance(outer, Function)]
        return functions[-1] if functions else None

    def block(self, node: ast.stmt) -> list[ast.stmt]:
        """Return the statement and its siblings."""
        blocks = (getattr(self.parent(node), name, []) for name in ("body", "orelse", "finalbody"))
        return next(block for block in blocks if node in block)

    def following(self, node: ast.stmt) -> list[ast.stmt]:
        """Return the statements after this one in its block."""
        block = self.block(node)
        return block[block.index(node) + 1 :]

    def find(self, kind: type[Node], inside: ast.AST | None = None) -> list[Node]:
        """Return the nodes of a kind, in the order of the text."""
        key = (kind, inside or self.tree)
        if key not in self._found:
            self._found[key] = sorted((n for n in ast.walk(key[1]) if isinstance(n, kind)), key=self.start)
        return list(self._found[key])

    @cached_property
    def body(self) -> list[ast.stmt]:
        """The module's statements after its docstring and its __future__ imports."""
        body = after_docstring(self.tree.body)
        futures = [n for n in body if isinstance(n, ast.ImportFrom) and n.module == "__future__"]
        return body[body.index(futures[-1]) + 1 :] if futures else body

    @cached_property
    def newline(self) -> str:
        return _commonest(NEWLINE.findall(self.text), "\n")

    @cached_property
    def indent_step(self) -> str:
        blocks = [getattr(node, "body", None) for node in self.tree.body]
        return _commonest([self.indent(b[0]) for b in blocks if b and self.starts_line(b[0])], "    ")

    @cached_property
    def width(self) -> int:
        """How long a new line may be."""
        return max(_USUAL_WIDTH, min(120, max(len(line.rstrip()) for line in self._lines)))

    def quoted(self, text: str) -> str:
        literals = [self.text[start:end] for start, end in self._strings]
        quote = _commonest([one[-1] for one in literals if not one.endswith(one[-1] * 3)], '"')
        return f"{quote}{text}{quote}"


def after_docstring(body: list[ast.stmt]) -> list[ast.stmt]:
    documented = body and isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Constant)
    return body[1:] if documented else body


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what is below the node, without the insides of functions and classes defined there."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef):
            yield from own_nodes(child)


@lru_cache(maxsize=50_000)
def is_generator(function: ast.AST) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


@lru_cache(maxsize=50_000)
def results(function: ast.AST) -> list[ast.expr]:
    """Return what the function returns or yields."""
    return [one.value for one in own_nodes(function) if isinstance(one, ast.Return | ast.Yield) and one.value]


def _tabs_expanded(line: str) -> str:
    """Expand the tabs of a line's indentation, since Python 2 lets tabs and spaces mix."""
    code = line.lstrip(" \t")
    return line[: len(line) - len(code)].expandtabs() + code


def _commonest(seen: list[str], default: str) -> str:
    return Counter(seen).most_common(1)[0][0] if seen else default
