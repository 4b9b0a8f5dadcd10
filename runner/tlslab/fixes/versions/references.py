"""Finds where the project names a module or a program: in imports, in strings, and in settings."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tlslab.fixes.project_files import MAX_FILES, ProjectFiles
from tlslab.fixes.source import names
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.spec.cell import Cell

# As in "pkg.module:app", "postgresql+driver://host", or "program --option".
_IN_A_STRING = re.compile(r"(?P<name>[\w.-]+)(:[\w.]+| +-.*)?|\w+\+(?P<driver>\w+)://.*", re.DOTALL)
_IN_JSON = re.compile(r'"([A-Za-z_]\w*(?:\.\w+)+)(?::[\w.]+)?"')
_IN_A_SETTING = re.compile(r"(?<![\w.-])([A-Za-z_][\w.-]*)(?![\w./-]|(?:\[.*\])? *[<>=!~]=)")
_COMMENT = re.compile(r"(^|\s)[#;].*")
_IMPORT = re.compile(r"\s*(?:from +([\w.]+) +import\b|import +([\w., ]+))")
_CAUGHT = re.compile(r"Import|ModuleNotFound|Attribute|Exception")
_CONDITION = re.compile(r"(?i)version|TYPE_CHECKING|hasattr|\bPY[23]")


@dataclass(frozen=True)
class Reference:
    dotted: str
    file: str
    line: int
    is_code: bool = False
    """An import or a use of what it binds, and no string or setting."""
    is_optional: bool = False
    """The code around it copes with its absence."""
    is_at_top: bool = False
    """It is evaluated whenever its file is."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def is_under(self, modules: Collection[str]) -> bool:
        parts = self.dotted.split(".")
        return any(".".join(parts[:length]) in modules for length in range(1, len(parts) + 1))


def in_project(cell: Cell, files: ProjectFiles, words: Collection[str]) -> Iterator[Reference]:
    """Yield the references that start with one of the top-level modules or programs, those in code first."""
    yield from in_python(files, words)
    yield from (one for one in _outside_python(cell, files, words) if one.is_under(words))


def in_python(files: ProjectFiles, words: Collection[str]) -> Iterator[Reference]:
    """Yield those in Python files. A module of the project's own hides an installed one of its name."""
    python = files.python
    words = {word for word in words if f"{word}.py" not in python and f"{word}/__init__.py" not in python}
    mention = re.compile(rf"\b({'|'.join(map(re.escape, sorted(words)))})\b".encode())
    for name, code in python.items():
        if words and mention.search(code):
            yield from (one for one in _in_file(name, code) if one.is_under(words))


@lru_cache(maxsize=MAX_FILES)
def _in_file(name: str, code: bytes) -> tuple[Reference, ...]:
    try:
        source = SourceFile(name, code)
    except Unsuitable:
        return tuple(_in_unparsed(name, code))
    return (*_in_code(source), *_in_strings(source))


def _outside_python(cell: Cell, files: ProjectFiles, words: Collection[str]) -> Iterator[Reference]:
    workload = cell.workload
    variables = [(f"the variable {name}", value) for name, value in (*workload.variables, *workload.settings)]
    for place, text in [("the command", " ".join(workload.command)), *variables]:
        yield from (Reference(word, place, 0) for word in _IN_A_SETTING.findall(text))
    declaring = {path.name for path in cell.requirement_files}
    for name, content in files.configuration.items():
        if any(word.encode() in content for word in words):
            # The file that lists the packages may have settings too, and those are dotted.
            lists_packages = Path(name).name in declaring
            yield from (one for one in _in_settings(name, content) if "." in one.dotted or not lists_packages)


def _in_settings(name: str, content: bytes) -> Iterator[Reference]:
    """Yield the words that may name a module or a program. A pin is no use of one, nor is prose in JSON."""
    pattern = _IN_JSON if ".json" in name else _IN_A_SETTING
    for number, line in enumerate(content.decode(errors="replace").splitlines(), 1):
        yield from (Reference(word, name, number) for word in pattern.findall(_COMMENT.sub("", line)))


def _in_code(source: SourceFile) -> Iterator[Reference]:
    for node, dotted in _named(source):
        is_at_top = isinstance(source.statement(node), ast.Import | ast.ImportFrom)
        is_at_top &= source.statement(node) in source.tree.body
        line = source.lines(node).start
        yield Reference(dotted, source.name, line, True, _is_optional(source, node), is_at_top)


def _named(source: SourceFile) -> Iterator[tuple[ast.AST, str]]:
    for alias in source.find(ast.alias):
        statement = source.parent(alias)
        if not isinstance(statement, ast.ImportFrom):
            yield alias, alias.name
        elif not statement.level:
            yield alias, f"{statement.module}.{alias.name}".removesuffix(".*")
    for node in source.find(ast.Attribute):
        if isinstance(node.ctx, ast.Load) and not isinstance(source.parent(node), ast.Attribute):
            yield node, names.qualified(source, node)


def _is_optional(source: SourceFile, node: ast.AST) -> bool:
    is_import = isinstance(node, ast.alias)
    for outer in source.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and _CONDITION.search(source.of(outer.test)):
            return True
        if isinstance(outer, ast.Try):
            caught = " ".join(source.of(one.type) if one.type else "Exception" for one in outer.handlers)
            # A handler of every error around a call is there for other failures.
            if _CAUGHT.search(caught) if is_import else "AttributeError" in caught:
                return True
    return False


def _in_strings(source: SourceFile) -> Iterator[Reference]:
    for node in source.find(ast.Constant):
        text = source.of(node).lstrip("uUrRbB").strip("'\"")
        call = source.parent(node)
        is_a_logger = isinstance(call, ast.Call) and names.last_name(call.func) in ("getLogger", "get_logger")
        if isinstance(node.value, str) and not is_a_logger and (found := _IN_A_STRING.fullmatch(text)):
            yield Reference(found["name"] or found["driver"], source.name, source.lines(node).start)


def _in_unparsed(name: str, code: bytes) -> Iterator[Reference]:
    """Yield the imports of a file that does not parse here, as one for a newer Python may not."""
    for number, line in enumerate(code.decode(errors="replace").splitlines(), 1):
        if found := _IMPORT.match(line):
            modules = (part.split() for part in (found[1] or found[2]).split(","))
            yield from (Reference(words[0], name, number, is_code=True) for words in modules if words)
