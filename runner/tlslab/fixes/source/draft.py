"""The changes to one file, collected against its original positions and applied together."""

import ast
import itertools
from collections.abc import Collection, Iterable, Iterator

from tlslab.fixes.source import names
from tlslab.fixes.source.source_file import NEWLINE, SourceFile, Unsuitable, With

Rank = tuple[object, ...]
_Splice = tuple[int, int, Rank, str]
_USUAL, _INDENTATION = (1,), (2,)


class Draft:
    """The changes to one file. New text is written with plain newlines, and gets the file's own."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.imports: dict[tuple[str, str], str] = {}  # what `imports.refer` has added
        self.referred: set[ast.alias] = set()  # the file's own imports that new text needs
        self.superseded: list[ast.expr] = []  # expressions that are gone, and may leave an import unused
        self.gaps: set[tuple[int, Rank, str]] = set()  # the blank lines that set new imports apart
        self.defined: dict[str, str] = {}  # the name of each thing that is to be defined only once
        self.introduced: set[str] = set()  # the names that `fresh` has given out
        self.members: dict[str, list[str]] = {}  # what each new `from` import names
        self.last_definition: dict[ast.stmt, str] = {}  # the text that was last defined before a statement
        self._inserted: dict[str, _Splice] = {}
        self._splices: list[_Splice] = []
        self.removed_lines: set[int] = set()
        self._removed: set[ast.stmt] = set()

    def splice(self, start: int, end: int, text: str, rank: Rank = _USUAL) -> None:
        """Replace a range. Insertions at one offset go by rank, then in the order of the calls."""
        self._splices.append((start, end, rank, text))

    def insert(self, at: int, text: str) -> None:
        self.splice(at, at, text)

    def replace(self, node: ast.AST, text: str) -> None:
        self.splice(self.source.start(node), self.source.end(node), text)

    def insert_lines(self, line: int, text: str, indent: str = "", rank: Rank = _USUAL) -> None:
        """Insert whole lines above a line."""
        at, lines = self.source.line_start(line), indented(text, indent)
        unended = at == len(self.source.text) and self.source.text[-1:] not in ("", "\n", "\r")
        self.splice(at, at, f"\n{lines}" if unended else f"{lines}\n", rank)
        self._inserted[text.strip("\n")] = self._splices[-1]

    def withdraw(self, text: str) -> None:
        """Take back the lines that were inserted with this text."""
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
        """Insert lines where an assignment or a `with` has just given the value its name."""
        statement = self.source.statement(value)
        if isinstance(statement, With):
            self.insert_before(statement.body[0], text)
        else:
            self.insert_after(statement, text)

    def remove(self, node: ast.stmt) -> None:
        """Remove a statement, with the comments on it."""
        self._removed.add(node)

    def remove_items(self, spans: list[tuple[int, int]], kept: list[int]) -> None:
        """Remove all but the kept items, at least one, from a list with commas."""
        for index in set(range(len(spans))) - set(kept):
            if index < kept[-1]:
                self.splice(spans[index][0], spans[index + 1][0], "")
            else:
                self.splice(spans[index - 1][1], spans[index][1], "")

    def reindent(self, lines: Iterable[int], old: str, new: str) -> None:
        """Swap the start of each line's indentation. The text of string literals stays as it is."""
        for line in lines:
            text, start = self.source.line(line), self.source.line_start(line)
            if text.strip() and text.startswith(old) and not self.source.in_string(line):
                self.splice(start, start + len(old), new, _INDENTATION)

    def fresh(self, *wishes: str, besides: Collection[ast.AST] = ()) -> str:
        """Return the first of the names that nothing in the file has, numbered if all are in use."""
        taken = names.taken(self.source, besides) | self.introduced
        numbered = (f"{wishes[0]}_{number}" for number in range(2, len(taken) + 3))
        name = next(name for name in (*wishes, *numbered) if name not in taken)
        self.introduced.add(name)
        return name

    def result(self) -> bytes:
        """Return the edited file. It is parsed again, so that no edit gives a broken one."""
        source = self.source
        removals, gone = self._removals()
        kept = [s for s in self._splices if s[2] != _INDENTATION or source.line_at(s[0]) not in gone]
        pieces, done = [], 0
        for start, end, _, text in sorted(kept + removals, key=lambda splice: splice[:3]):
            if start < done:
                raise Unsuitable(f"two changes overlap at {source.name}:{source.line_at(start)}")
            pieces += [source.text[done:start], NEWLINE.sub(source.newline, text)]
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

    def _removals(self) -> tuple[list[_Splice], set[int]]:
        """Return the splices that remove statements and lines, and the lines that go whole."""
        source, lines = self.source, set(self.removed_lines)
        splices: list[_Splice] = []
        for node in self._removed:
            block = source.block(node)
            on_its_line = [other for other in block if set(source.lines(other)) & set(source.lines(node))]
            needs_pass = block is not source.tree.body and set(block) <= self._removed
            if needs_pass and node is block[0]:
                splices.append((source.start(node), source.end(node), _USUAL, "pass"))
            elif not (source.starts_line(on_its_line[0]) and set(on_its_line) <= self._removed):
                splices += self._cut_from_line(node, on_its_line)
            elif not (needs_pass and on_its_line[0] is block[0]):
                lines.update(source.lines_with_comments(node))
        lines |= self._spare_blank_lines(lines)
        return splices + [(source.line_start(n), source.line_start(n + 1), _USUAL, "") for n in lines], lines

    def _cut_from_line(self, node: ast.stmt, line: list[ast.stmt]) -> Iterator[_Splice]:
        """Yield the splice that removes a statement, and one semicolon, from a line that stays."""
        source, index = self.source, line.index(node)
        if set(line[:index]) - self._removed:
            yield source.end(line[index - 1]), source.end(node), _USUAL, ""
        elif node is not line[-1]:
            yield source.start(node), source.start(line[index + 1]), _USUAL, ""

    def _spare_blank_lines(self, removed: set[int]) -> set[int]:
        """Return the lines of all gaps but the widest, where removed lines leave several side by side."""
        source, spare = self.source, set()
        lines = range(1, source.line_count + 1)
        for _, group in itertools.groupby(lines, lambda n: n in removed or not source.line(n).strip()):
            if removed.intersection(stretch := list(group)):
                spare |= set(stretch) - set(self._gap_to_keep(stretch, removed))
        return spare

    def _gap_to_keep(self, stretch: list[int], removed: set[int]) -> list[int]:
        source = self.source
        first, last = source.line_start(stretch[0]), source.line_start(stretch[-1])
        starts_a_block = not first or source.code[:first].rstrip().endswith(":")
        is_refilled = any(first < start <= last for start, *_ in self._splices)
        if (starts_a_block and not is_refilled) or stretch[-1] == source.line_count:
            return []
        gone = sorted(removed.intersection(stretch))
        return max([n for n in stretch if n < gone[0]], [n for n in stretch if n > gone[-1]], key=len)


def moved_text(source: SourceFile, node: ast.stmt, comments: bool = True) -> str:
    """Return a statement's text, without its indentation, to be inserted elsewhere."""
    if not source.has_own_lines(node):
        return dedented(source, node)
    lines = source.lines_with_comments(node) if comments else source.lines(node)
    _check_movable(source, node)
    return "\n".join(source.line(line).removeprefix(source.indent(node)) for line in lines)


def dedented(source: SourceFile, node: ast.AST) -> str:
    """Return a node's text, with its later lines relative to the indentation of its first."""
    _check_movable(source, node)
    first, *rest = NEWLINE.split(source.of(node))
    return "\n".join([first, *(line.removeprefix(source.indent(node)) for line in rest)])


def indented(text: str, indent: str) -> str:
    return "\n".join(indent + line if line else "" for line in text.split("\n"))


def _check_movable(source: SourceFile, node: ast.AST) -> None:
    if any(source.in_string(line) for line in source.lines(node)[1:]):
        raise Unsuitable(f"moving {source.place(node)} would change the text of its string")
