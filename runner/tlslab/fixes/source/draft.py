"""The changes to one file, collected against its original positions and applied together."""

import ast
import re
from collections.abc import Collection, Iterable

from tlslab.fixes.source import names
from tlslab.fixes.source.source_file import SourceFile, Unsuitable, With


class Draft:
    """New text is written with plain newlines and gets the file's own."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.imports: dict[tuple[str, str], str] = {}  # what `imports.refer` has added
        self.referred: set[ast.alias] = set()  # the file's own imports that new text needs
        self.gaps: set[tuple[int, str]] = set()  # the blank lines that set new imports apart
        self.defined: dict[str, str] = {}  # the name that `definitions.define` gave to each value
        self.introduced: set[str] = set()
        self.members: dict[str, list[str]] = {}  # what each new `from` import names
        self.last_definition: dict[ast.stmt, str] = {}  # the text that was last defined before a statement
        self._inserted: dict[str, tuple[int, int, tuple[object, ...], str]] = {}
        self._splices: list[tuple[int, int, tuple[object, ...], str]] = []
        self._removed_lines: set[int] = set()
        self._removed: list[ast.stmt] = []

    def splice(self, start: int, end: int, text: str, rank: tuple[object, ...] = (1,)) -> None:
        """Replaces a range. Insertions at one offset go by rank, then in the order of the calls."""
        self._splices.append((start, end, rank, text))

    def replace(self, node: ast.AST, text: str) -> None:
        self.splice(self.source.start(node), self.source.end(node), text)

    def insert_lines(self, line: int, text: str, indent: str = "", rank: tuple[object, ...] = (1,)) -> None:
        """Inserts whole lines above a line."""
        lines = [indent + one if one else "" for one in text.split("\n")]
        at = self.source.line_start(line)
        unended = at == len(self.source.text) and self.source.text[-1:] not in ("", "\n", "\r")
        self.splice(at, at, "\n" + "\n".join(lines) if unended else "\n".join(lines) + "\n", rank)
        self._inserted[text.strip("\n")] = self._splices[-1]

    def withdraw(self, text: str) -> None:
        """Takes back the lines that were inserted with this text."""
        self._splices.remove(self._inserted.pop(text))

    def insert_before(self, node: ast.stmt, text: str) -> None:
        source = self.source
        if not source.starts_line(node) or source.of(node).startswith("elif"):
            raise Unsuitable(f"no statement fits in before {source.place(node)}")
        self.insert_lines(source.lines_with_comments(node).start, text, source.indent(node))

    def insert_after(self, node: ast.stmt, text: str) -> None:
        source = self.source
        if not source.starts_line(source.block(node)[0]):
            raise Unsuitable(f"no statement fits in after {source.place(node)}")
        self.insert_lines(source.lines(node).stop, text, source.indent(node))

    def insert_once_bound(self, value: ast.expr, text: str) -> None:
        """Inserts lines where an assignment or a `with` has just given the value its name."""
        statement = self.source.statement(value)
        if isinstance(statement, With):
            self.insert_before(statement.body[0], text)
        else:
            self.insert_after(statement, text)

    def remove(self, node: ast.stmt) -> None:
        """Removes a statement, with the comments on it."""
        if node not in self._removed:
            self._removed.append(node)

    def remove_lines(self, lines: Iterable[int]) -> None:
        self._removed_lines.update(lines)

    def reindent(self, lines: Iterable[int], old: str, new: str) -> None:
        """Swaps the start of each line's indentation. The text of string literals stays as it is."""
        for line in lines:
            text, start = self.source.line(line), self.source.line_start(line)
            if text.strip() and text.startswith(old) and not self.source.in_string(line):
                self.splice(start, start + len(old), new, rank=(2,))

    def fresh(self, *wishes: str, besides: Collection[ast.AST] = ()) -> str:
        """The first of the names that nothing in the file has, numbered if all are in use."""
        taken = names.taken(self.source, besides) | self.introduced
        numbered = (f"{wishes[0]}_{number}" for number in range(2, len(taken) + 3))
        name = next(name for name in (*wishes, *numbered) if name not in taken)
        self.introduced.add(name)
        return name

    def result(self) -> bytes:
        """The edited file. It is parsed again, so that no edit hands on a broken one."""
        source = self.source
        removals, gone = self._removals()
        kept = [s for s in self._splices if s[2] != (2,) or source.line_at(s[0]) not in gone]
        pieces, done = [], 0
        for start, end, _, text in sorted(kept + removals, key=lambda splice: splice[:3]):
            if start < done:
                raise Unsuitable(f"two changes overlap at {source.name}:{source.line_at(start)}")
            pieces += [source.text[done:start], re.sub(r"\r\n|\r|\n", source.newline, text)]
            done = end
        text = "".join(pieces) + source.text[done:]
        text = text if source.text.startswith(("\n", "\r")) else text.lstrip("\r\n")
        if source.text and not source.text.endswith(("\n", "\r")):
            text = text.rstrip("\r\n")
        try:
            data = text.encode(source.encoding, "surrogateescape")
        except UnicodeError as error:
            raise Unsuitable(f"the change cannot be written in {source.name}'s encoding") from error
        SourceFile(source.name, data)
        return data

    def _removals(self) -> tuple[list[tuple[int, int, tuple[object, ...], str]], set[int]]:
        source = self.source
        splices: list[tuple[int, int, tuple[object, ...], str]] = []
        lines = set(self._removed_lines)
        for node in self._removed:
            block = source.block(node)
            beside = [other for other in block if set(source.lines(other)) & set(source.lines(node))]
            emptied = block is not source.tree.body and all(other in self._removed for other in block)
            if emptied and node is block[0]:
                splices.append((source.start(node), source.end(node), (1,), "pass"))
            elif source.starts_line(beside[0]) and all(other in self._removed for other in beside):
                if not (emptied and beside[0] is block[0]):
                    lines.update(source.lines_with_comments(node))
            elif any(other not in self._removed for other in beside[: beside.index(node)]):
                splices.append((source.end(beside[beside.index(node) - 1]), source.end(node), (1,), ""))
            elif node is not beside[-1]:
                splices.append((source.start(node), source.start(beside[beside.index(node) + 1]), (1,), ""))
        lines |= self._spare_blank_lines(lines)
        return splices + [(source.line_start(n), source.line_start(n + 1), (1,), "") for n in lines], lines

    def _spare_blank_lines(self, removed: set[int]) -> set[int]:
        """Where removed lines leave several gaps side by side, all but the widest."""
        source, spare = self.source, set()
        stretch: list[int] = []
        for line in range(1, source.line_count + 2):
            if line <= source.line_count and (line in removed or not source.line(line).strip()):
                stretch.append(line)
                continue
            if removed.intersection(stretch):
                gaps: list[list[int]] = [[]]
                for one in stretch:
                    gaps.append([]) if one in removed else gaps[-1].append(one)
                above = source.code[: source.line_start(stretch[0])].rstrip()
                at_an_edge = not source.text[: source.line_start(stretch[0])] or above.endswith(":")
                first, last = source.line_start(stretch[0]), source.line_start(stretch[-1])
                is_refilled = any(first < start <= last for start, *_ in self._splices)
                widest = (
                    []
                    if (at_an_edge and not is_refilled) or line > source.line_count
                    else max(gaps[0], gaps[-1], key=len)
                )
                spare |= set(stretch) - set(widest)
            stretch = []
        return spare


def moved_text(source: SourceFile, node: ast.stmt, comments: bool = True) -> str:
    """A statement's text, without its indentation, to be inserted elsewhere."""
    if not (source.starts_line(node) and source.ends_line(node)):
        return dedented(source, node)
    lines = source.lines_with_comments(node) if comments else source.lines(node)
    _check_movable(source, node)
    return "\n".join(source.line(line).removeprefix(source.indent(node)) for line in lines)


def dedented(source: SourceFile, node: ast.AST) -> str:
    """A node's text, with its later lines relative to the indentation of its first."""
    _check_movable(source, node)
    first, *rest = re.split(r"\r\n|\r|\n", source.of(node))
    return "\n".join([first, *(line.removeprefix(source.indent(node)) for line in rest)])


def indented(text: str, indent: str) -> str:
    return "\n".join(indent + line if line else "" for line in text.split("\n"))


def _check_movable(source: SourceFile, node: ast.AST) -> None:
    if any(source.in_string(line) for line in source.lines(node)[1:]):
        raise Unsuitable(f"moving {source.place(node)} would change the text of its string")
