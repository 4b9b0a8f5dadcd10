"""Compares two versions of a Python file, statement by statement.

Every pair holds the faulty release's part, then the fixed release's. Any choice of hunks can be moved from
one version to the other, and the file stays valid Python.
"""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tlslab.fixes.library_change import shapes
from tlslab.fixes.library_change.shapes import Definition
from tlslab.fixes.source.source_file import Function, SourceFile

FAULTY, FIXED = 0, 1
SIDES = (FAULTY, FIXED)


@dataclass(frozen=True, eq=False)
class Module:
    package: str
    name: str
    """Its path below site-packages."""
    sources: tuple[SourceFile | None, ...]
    """None in a release that lacks the file."""

    @property
    def is_in_both(self) -> bool:
        return all(self.sources)

    @property
    def dotted(self) -> str:
        return dotted_name(self.name)


def dotted_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


@dataclass(frozen=True)
class Part:
    """A hunk in one version. Where that has nothing, the lines are empty and start where it would be."""

    lines: range
    indent: str = ""
    nodes: Sequence[ast.AST] = ()
    function: Function | None = None
    """The function of the module, or the method, that it is or lies in."""


@dataclass(frozen=True, eq=False)
class Hunk:
    module: Module
    unit: str
    """The qualified name of its function, class or variable. Empty if it has none."""
    parts: tuple[Part, ...]
    is_inside: bool = False
    """It is a piece of a definition that both versions have."""

    @cached_property
    def is_import(self) -> bool:
        nodes = [node for part in self.parts for node in part.nodes]
        return not self.is_inside and all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)

    def text(self, side: int) -> str:
        source = self.module.sources[side]
        return "\n".join(map(source.line, self.parts[side].lines)) if source else ""


Unit = tuple[Hunk, ...]
"""The hunks of one function or class header, or a single statement of a module or a class."""


def units_of(hunks: Sequence[Hunk]) -> list[Unit]:
    """Group hunks by their units, in the order of each one's first hunk."""
    groups: dict[object, list[Hunk]] = {}
    for hunk in hunks:
        groups.setdefault((hunk.module, hunk.unit) if hunk.unit else hunk, []).append(hunk)
    return [tuple(group) for group in groups.values()]


def hunks_of(module: Module) -> list[Hunk]:
    faulty, fixed = module.sources
    if faulty and fixed:
        comparison = _Comparison(module, (faulty, fixed))
        bodies = [faulty.tree.body, fixed.tree.body]
        if comparison.has_own_lines(bodies):
            return list(comparison.of_blocks(bodies, _Scope()))
        if shapes.shape(faulty, faulty.tree) == shapes.shape(fixed, fixed.tree):
            return []
    return [Hunk(module, "", tuple(map(_whole, module.sources)))]


def _whole(source: SourceFile | None) -> Part:
    return Part(range(1, source.line_count + 1), nodes=[source.tree]) if source else Part(range(1, 1))


@dataclass(frozen=True)
class _Scope:
    names: tuple[str, ...] = ()
    functions: Sequence[Function | None] = (None, None)

    @property
    def is_function(self) -> bool:
        return any(self.functions)

    def inside(self, nodes: Sequence[ast.stmt]) -> "_Scope":
        first = nodes[FAULTY]
        if self.is_function or not isinstance(first, Definition):
            return self
        functions = [node if isinstance(node, Function) else None for node in nodes]
        return _Scope((*self.names, first.name), functions)


class _Comparison:
    def __init__(self, module: Module, sources: Sequence[SourceFile]) -> None:
        self._module = module
        self._sources = sources

    def has_own_lines(self, blocks: Sequence[list[ast.stmt]]) -> bool:
        return all(self._sources[side].has_own_lines(node) for side in SIDES for node in blocks[side])

    def of_blocks(self, blocks: Sequence[list[ast.stmt]], scope: _Scope) -> Iterator[Hunk]:
        statements = [[node for node in block if not shapes.is_inert(node)] for block in blocks]
        equal, alike = self._pairs(statements, scope)
        for pair in alike:
            yield from self._of_pair(pair, scope)
        counterparts = {pair[side]: pair[1 - side] for pair in (*equal, *alike) for side in SIDES}
        gaps: dict[tuple[int, ...], list[list[ast.stmt]]] = {}
        for side in SIDES:
            starts = [self._first_line(one, blocks[one]) for one in SIDES]
            for node in statements[side]:
                if other := counterparts.get(node):
                    starts[side] = self._sources[side].lines(node).stop
                    starts[1 - side] = self._sources[1 - side].lines(other).stop
                else:
                    gaps.setdefault(tuple(starts), [[], []])[side].append(node)
        for lines, nodes in gaps.items():
            empty = [Part(range(lines[one], lines[one]), self._indent(one, blocks[one])) for one in SIDES]
            for group in [nodes] if scope.is_function else _singly(nodes):
                yield self._hunk([self._part(one, group[one]) or empty[one] for one in SIDES], scope)

    def _pairs(
        self, statements: Sequence[list[ast.stmt]], scope: _Scope
    ) -> tuple[list[tuple[ast.stmt, ...]], list[tuple[ast.stmt, ...]]]:
        """Pair the statements that are equal, and then those that stand for each other."""
        forms = {node: shapes.shape(self._sources[side], node) for side in SIDES for node in statements[side]}
        equal, gaps = _aligned(statements, [[forms[node] for node in side] for side in statements])
        alike = []
        if not scope.is_function:  # there a definition may move
            alike = _by_name([[node for gap in gaps for node in gap[side]] for side in SIDES], forms)
        paired = {node for pair in alike for node in pair}
        for gap in gaps:
            left = [[node for node in side if node not in paired] for side in gap]
            kinds = [[self._kind(side, node, scope) for node in left[side]] for side in SIDES]
            alike += _aligned(left, kinds)[0]
        moved = [pair for pair in alike if forms[pair[FAULTY]] == forms[pair[FIXED]]]
        return [*equal, *moved], [pair for pair in alike if pair not in moved]

    def _kind(self, side: int, node: ast.stmt, scope: _Scope) -> object:
        """Return what a statement has in common with one that is a changed version of it."""
        source = self._sources[side]
        if isinstance(node, Definition):
            return node.name
        if shapes.blocks(source, node):
            return shapes.clause_text(source, node)
        return node if scope.is_function or any(shapes.bound_names(node)) else type(node)

    def _of_pair(self, nodes: Sequence[ast.stmt], scope: _Scope) -> Iterator[Hunk]:
        bodies = [shapes.blocks(self._sources[side], nodes[side]) for side in SIDES]
        if not self._can_be_parted(nodes, bodies, scope):
            yield self._hunk([self._lines_of(side, [nodes[side]]) for side in SIDES], scope)
            return
        scope = scope.inside(nodes)
        if definitions := [node for node in nodes if isinstance(node, Definition)]:
            before, after = map(shapes.header_shape, self._sources, definitions)
            if before != after:
                headers = [self._header(side, definitions[side], scope) for side in SIDES]
                yield Hunk(self._module, ".".join(scope.names), tuple(headers), is_inside=True)
        for blocks in zip(*bodies, strict=True):
            yield from self.of_blocks(blocks, scope)

    def _can_be_parted(
        self, nodes: Sequence[ast.stmt], bodies: Sequence[list[list[ast.stmt]]], scope: _Scope
    ) -> bool:
        """Check for the same clauses. A top-level statement stays whole, unless it has definitions in it."""
        before, after = nodes
        if type(before) is not type(after) or not 0 < len(bodies[FAULTY]) == len(bodies[FIXED]):
            return False
        if not (scope.is_function or any(isinstance(node, Definition) for node in shapes.walk(nodes))):
            return False
        if not all(map(self.has_own_lines, zip(*bodies, strict=True))):
            return False
        return isinstance(before, Definition) or len(set(map(shapes.clause_text, self._sources, nodes))) == 1

    def _header(self, side: int, node: Definition, scope: _Scope) -> Part:
        source = self._sources[side]
        lines = range(source.lines(node).start, source.lines_with_comments(node.body[0]).start)
        return Part(lines, source.indent(node), shapes.header_nodes(node), scope.functions[side])

    def _part(self, side: int, nodes: Sequence[ast.stmt]) -> Part | None:
        return self._lines_of(side, nodes) if nodes else None

    def _lines_of(self, side: int, nodes: Sequence[ast.stmt]) -> Part:
        source = self._sources[side]
        lines = range(source.lines_with_comments(nodes[0]).start, source.lines(nodes[-1]).stop)
        return Part(lines, source.indent(nodes[0]), nodes)

    def _indent(self, side: int, block: Sequence[ast.stmt]) -> str:
        return self._sources[side].indent(block[0]) if block else ""

    def _first_line(self, side: int, block: Sequence[ast.stmt]) -> int:
        """Return where a statement goes that comes first in the block, after any docstring."""
        source = self._sources[side]
        if not block:
            return source.line_count + 1
        first = block[0]
        return source.lines(first).stop if shapes.is_inert(first) else source.lines_with_comments(first).start

    def _hunk(self, parts: Sequence[Part], scope: _Scope) -> Hunk:
        if scope.is_function:
            inside = (replace(parts[side], function=scope.functions[side]) for side in SIDES)
            return Hunk(self._module, ".".join(scope.names), tuple(inside), is_inside=True)
        nodes = [node for part in parts for node in part.nodes]
        has_name = all(isinstance(node, Definition | ast.Assign | ast.AnnAssign) for node in nodes)
        name = next(shapes.bound_names(nodes[0]), "") if has_name else ""
        return Hunk(self._module, name and ".".join((*scope.names, name)), tuple(map(_with_function, parts)))


def _with_function(part: Part) -> Part:
    return replace(part, function=next((node for node in part.nodes if isinstance(node, Function)), None))


def _singly(nodes: Sequence[list[ast.stmt]]) -> list[list[list[ast.stmt]]]:
    return [*([[node], []] for node in nodes[FAULTY]), *([[], [node]] for node in nodes[FIXED])]


def _aligned(
    nodes: Sequence[list[ast.stmt]], keys: Sequence[Sequence[object]]
) -> tuple[list[tuple[ast.stmt, ...]], list[tuple[list[ast.stmt], list[ast.stmt]]]]:
    """Return the pairs that have equal keys in the same order, and what lies between those."""
    pairs: list[tuple[ast.stmt, ...]] = []
    gaps = []
    for tag, a, b, c, d in difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes():
        if tag == "equal":
            pairs += zip(nodes[FAULTY][a:b], nodes[FIXED][c:d], strict=True)
        else:
            gaps.append((nodes[FAULTY][a:b], nodes[FIXED][c:d]))
    return pairs, gaps


def _by_name(nodes: Sequence[list[ast.stmt]], forms: dict[ast.stmt, object]) -> list[tuple[ast.stmt, ...]]:
    """Pair statements that bind the same name. One that only moved, and is no definition, stays unpaired."""
    free = {node: set(shapes.bound_names(node)) for node in nodes[FIXED]}
    pairs: list[tuple[ast.stmt, ...]] = []
    for node in nodes[FAULTY]:
        names = set(shapes.bound_names(node))
        other = max(free, key=lambda one: len(free[one] & names), default=None)
        if other and free[other] & names:
            del free[other]
            if isinstance(node, Definition) or forms[node] != forms[other]:
                pairs.append((node, other))
    return pairs
