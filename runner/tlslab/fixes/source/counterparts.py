"""Matches code before a change with code after it, though its lines may have moved."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile

Item = TypeVar("Item")
ScopeName = tuple[str, ...]


class _HasSite(Protocol):
    @property
    def site(self) -> Located[ast.AST]: ...


Sited = TypeVar("Sited", bound=_HasSite)


def scope_name(source: SourceFile, node: ast.AST) -> ScopeName:
    """Return the file's name, then those of the classes and functions that are or hold the node."""
    around = (one for one in (node, *source.ancestors(node)) if isinstance(one, Function | ast.ClassDef))
    return source.name, *[one.name for one in around][::-1]


def home(source: SourceFile, node: ast.AST) -> ScopeName:
    """Return the names of the file and the outermost function, which a move into a thread leaves alone."""
    return source.name, getattr(source.outermost_function(node), "name", "")


def functions(project: Codebase) -> dict[ScopeName, Located[Function]]:
    """Return each function by its name. Of several with one name, the last holds."""
    found = (Located(source, node) for source, node in project.find(ast.stmt) if isinstance(node, Function))
    return {scope_name(*site): site for site in found}


def _with_importers(project: Codebase, edited: Sequence[str]) -> list[SourceFile]:
    """Return the edited files and those that import them, directly or through a package."""
    found = project.named(edited)
    for source in found:
        if source.name in edited or source.name.endswith("__init__.py"):
            found += dict.fromkeys(
                site.source for site in project.importers(source) if site.source not in found
            )
    return found


def affected(before: Codebase, after: Codebase, edited: Sequence[str]) -> list[str]:
    """Return the names of the files whose meaning a change may alter."""
    return sorted({source.name for project in (before, after) for source in _with_importers(project, edited)})


def unmatched(items: Sequence[Item], others: Sequence[Item], *keys: Callable[[Item], Hashable]) -> list[Item]:
    """Pair the items off with the others, by each key in turn, and return those that are left."""
    for key in keys:
        items, others = _surplus(items, others, key), _surplus(others, items, key)
    return list(items)


def missing_from(
    others: Sequence[Sited], items: Sequence[Sited], key: Callable[[Sited], Hashable]
) -> list[Sited]:
    """Return the items that no other is paired with by key, in the same scope or failing that anywhere."""
    return unmatched(items, others, lambda one: (scope_name(*one.site), key(one)), key)


def _surplus(items: Sequence[Item], others: Sequence[Item], key: Callable[[Item], Hashable]) -> list[Item]:
    spare, left = Counter(map(key, others)), []
    for item in items:
        spare[found := key(item)] -= 1
        if spare[found] < 0:
            left.append(item)
    return left
