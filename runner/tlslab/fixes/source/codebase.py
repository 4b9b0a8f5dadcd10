"""The user's files together: where a frame is in them, and where an object was made."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Generic, NamedTuple, TypeVar

from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.source_file import Function, Import, SourceFile, Unsuitable, results
from tlslab.results.model import Frame

Node = TypeVar("Node", bound=ast.AST, covariant=True)
_parsed = lru_cache(maxsize=names.FILES_REMEMBERED)(SourceFile)


class Located(NamedTuple, Generic[Node]):
    source: SourceFile
    node: Node

    def __str__(self) -> str:
        return self.source.place(self.node)


CallSite = Located[ast.Call]


class Position(NamedTuple):
    """A frame of the user's, with the frames that it called."""

    source: SourceFile
    line: int
    frame: Frame
    below: Sequence[Frame]

    @property
    def statement(self) -> ast.stmt | None:
        """The innermost statement on the line. Of several side by side, the last."""
        found = [n for n in self.source.find(ast.stmt) if self.line in self.source.lines(n)]
        return found[-1] if found else None


class Codebase:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.sources: dict[str, SourceFile] = {}
        for name, data in files.items():
            with suppress(Unsuitable):  # a file that no Python reads is not one that ran
                self.sources[name] = _parsed(name, data)

    def positions(self, stack: Sequence[Frame]) -> list[Position]:
        """Return the user's frames, innermost first. One from before an edit is found by its text."""
        found = []
        for index, frame in enumerate(stack):
            source = self.sources.get(frame.file)
            if source is None or frame.owner not in ("script", ""):
                continue
            lines = sorted(range(1, source.line_count + 1), key=lambda line: abs(line - frame.line))
            same = (line for line in lines if _ascii(source.line(line)).startswith(_ascii(frame.code)))
            if line := next(same, None):
                found.append(Position(source, line, frame, stack[index + 1 :]))
        return found[::-1]

    def overlaid_with(self, other: "Codebase") -> "Codebase":
        """Return the files of both. Of two with one name, the other's holds."""
        return Codebase({name: one.data for name, one in (self.sources | other.sources).items()})

    def named(self, files: Iterable[str]) -> list[SourceFile]:
        """Return those of the files that it has."""
        return [self.sources[name] for name in files if name in self.sources]

    def find(self, kind: type[Node]) -> list[Located[Node]]:
        return [Located(source, node) for source in self.sources.values() for node in source.find(kind)]

    def calls(self) -> list[CallSite]:
        return self.find(ast.Call)

    def patch_calls(self) -> list[CallSite]:
        return [Located(one, call) for one in self.sources.values() for call in names.patch_calls(one)]

    def reads(self) -> list[Located[ast.expr]]:
        """Return every read of a name or an attribute."""
        return [site for site in self.find(ast.expr) if names.is_read(site.node)]

    def module(self, dotted: str, importer: SourceFile) -> SourceFile | None:
        """Return the user's file that a module name means in another of their files."""
        level = len(dotted) - len(dotted.lstrip("."))
        folders = PurePosixPath(importer.name).parents
        for root in folders[level - 1 : level] if level else folders:
            path = root.joinpath(*dotted.lstrip(".").split("."))
            if found := self.sources.get(f"{path}.py") or self.sources.get(str(path / "__init__.py")):
                return found
        return None

    def importers(self, imported: SourceFile) -> Iterator[Located[ast.stmt]]:
        """Yield the statements in other files that import this one."""
        for source, node in self.find(ast.stmt):
            if isinstance(node, Import) and source is not imported:
                members = [names.imported(source, a) for a in node.names if isinstance(node, ast.ImportFrom)]
                if any(self.module(one, source) is imported for one in [*members, *imports.modules_of(node)]):
                    yield Located(source, node)

    def first_importer(self, source: SourceFile) -> SourceFile:
        """Return the file that leads to this one's import, for as long as only one does."""
        chain = [source]
        while len(above := {site.source for site in self.importers(chain[-1])} - set(chain)) == 1:
            chain += above
        return chain[-1]

    def binders(self, source: SourceFile, node: ast.AST) -> list[Located[ast.AST]]:
        """Return what binds a name or an attribute, followed through imports of the user's own modules."""
        module, _, member = names.qualified(source, node).rpartition(".")
        if member:
            if module and (other := self.module(module, source)):
                return [Located(other, binder) for binder in names.bindings(other, member, other.tree)]
            if not isinstance(node, ast.Attribute) or not self.binders(source, node.value):
                return []
        if isinstance(node, ast.Name):
            return [Located(source, binder) for binder in names.resolve(source, node)]
        return self._attribute_binders(source, node) if isinstance(node, ast.Attribute) else []

    @cached_property
    def _members(self) -> dict[str, list[Located[ast.AST]]]:
        found = defaultdict[str, list[Located[ast.AST]]](list)
        for source in self.sources.values():
            for name, binders in _members(source).items():
                found[name] += (Located(source, binder) for binder in binders)
        return found

    def _attribute_binders(self, source: SourceFile, node: ast.Attribute) -> list[Located[ast.AST]]:
        """Return what binds the attribute in any class or, for one of `self`, in its own."""
        members = list(self._members.get(node.attr, ()))
        owner = next((outer for outer in source.ancestors(node) if isinstance(outer, ast.ClassDef)), None)
        own = [site for site in members if owner and source.within(site.node, owner)]
        return own if own and names.last_name(node.value) in ("self", "cls") else members

    def origins(self, file: SourceFile, expression: ast.AST) -> list[CallSite]:
        """Return the calls that may have made the value, followed through the user's own code."""
        found: list[CallSite] = []
        reached: list[Located[ast.AST]] = [Located(file, expression)]
        for source, node in reached:
            values: list[Located[ast.AST]] = [*self.values(source, node)]
            if isinstance(node, ast.Call):
                functions = self.functions(source, node.func)
                values = [value for function in functions for value in _returned(function)]
                found += [] if functions else [Located(source, node)]
            elif isinstance(node, ast.Await | ast.IfExp | ast.BoolOp):
                values = [Located(source, child) for child in ast.iter_child_nodes(node)]
            reached += [value for value in dict.fromkeys(values) if value not in reached]
        return found

    def origin_names(self, source: SourceFile, expression: ast.AST) -> list[str]:
        """Return the dotted name of each thing that may have made the expression's value."""
        return [self.callee(*site) for site in self.origins(source, expression)]

    def functions(self, source: SourceFile, node: ast.AST) -> list[Located[ast.AST]]:
        return [binder for binder in self.binders(source, node) if isinstance(binder.node, Function)]

    def classes(self, source: SourceFile, call: ast.Call) -> list[Located[ast.ClassDef]]:
        """Return the user's classes that the call may instantiate."""
        binders = self.binders(source, call.func)
        return [Located(other, node) for other, node in binders if isinstance(node, ast.ClassDef)]

    def values(self, source: SourceFile, node: ast.AST) -> list[Located[ast.expr]]:
        """Return the expressions that a name or an attribute may have its value from."""
        found: list[Located[ast.expr]] = []
        for binder in self.binders(source, node):
            if isinstance(binder.node, ast.arg):
                found += self._passed(binder.source, binder.node)
            elif isinstance(binder.node, Function) and binder.node.decorator_list:  # a property
                found += _returned(binder)
            elif value := names.assigned(*binder):
                found.append(Located(binder.source, value))
        return found

    def references(self, source: SourceFile, binder: ast.AST) -> list[Located[ast.expr]]:
        """Return the expressions, in all files, that may read what this node binds."""
        mentions = self.mentions_of(names.bound_name(binder) or names.last_name(binder))
        return [site for site in mentions if Located(source, binder) in self.binders(*site)]

    def callee(self, source: SourceFile, call: ast.Call) -> str:
        """Return the dotted name of what is called. For a class of the user's, that of its library base."""
        for other, own in self.classes(source, call):
            return next(filter(None, (names.qualified(other, base) for base in own.bases)), "")
        return names.qualified(source, call.func)

    def mentions_of(self, name: str) -> list[Located[ast.expr]]:
        return [Located(source, node) for source in self.sources.values() for node in _mentions(source)[name]]

    def _passed(self, source: SourceFile, parameter: ast.arg) -> list[Located[ast.expr]]:
        """Return what the calls of a function pass for one of its parameters, or else its default."""
        function = names.scope(source, parameter)
        if not isinstance(function, Function):
            return []
        ordered, called = [*function.args.posonlyargs, *function.args.args], function.name
        if isinstance(owner := source.parent(function), ast.ClassDef):
            is_static = any(names.last_name(one) == "staticmethod" for one in function.decorator_list)
            ordered = ordered if is_static else ordered[1:]
            called = owner.name if called == "__init__" else called
        found: list[Located[ast.expr]] = []
        for other, node in self.mentions_of(called):
            if isinstance(call := other.parent(node), ast.Call):
                given = dict(zip(ordered, arguments.following(call, node), strict=False))
                by_name = [one.value for one in arguments.keywords(call, parameter.arg)]
                values = [given.get(parameter), *by_name]
                found += [Located(other, value) for value in values if value]
        defaults = dict(zip(ordered[::-1], function.args.defaults[::-1], strict=False))
        default = {**defaults, **dict(zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True))}
        return found or [Located(source, value) for value in [default.get(parameter)] if value]


@lru_cache(maxsize=names.FILES_REMEMBERED)
def _members(source: SourceFile) -> defaultdict[str, list[ast.AST]]:
    """Return what binds each attribute: an assignment to it, or a statement in a class."""
    found = defaultdict[str, list[ast.AST]](list)
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            found[node.attr].append(node)
        elif (name := names.bound_name(node)) and isinstance(names.scope(source, node), ast.ClassDef):
            found[name].append(node)
    return found


@lru_cache(maxsize=names.FILES_REMEMBERED)
def _mentions(source: SourceFile) -> defaultdict[str, list[ast.expr]]:
    """Return the reads of each name or attribute, also under the name that an alias stands for."""
    found = defaultdict[str, list[ast.expr]](list)
    for node in filter(names.is_read, source.find(ast.expr)):
        for name in {names.last_name(node), names.member(names.qualified(source, node))}:
            found[name].append(node)
    return found


def _returned(function: Located[ast.AST]) -> list[Located[ast.expr]]:
    return [Located(function.source, value) for value in results(function.node)]


def _ascii(text: str) -> str:
    """Strip a line to its ASCII, since a frame's text was decoded without regard to the file's encoding."""
    return "".join(character for character in text.strip() if character.isascii())
