"""Cautions for the removal of a name that other code still uses."""

import ast
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile


def find(cure: Cure) -> Iterator[str]:
    for file in cure.edited:
        if (was := cure.before.project.sources.get(file)) and (now := cure.after.sources.get(file)):
            for removed in sorted(_names_in(was) - _names_in(now)):
                yield from _uses_of_removed(cure, file, *removed)


def _names_in(source: SourceFile) -> set[tuple[str, bool]]:
    """Return the names of the module, and those of its classes and their instances, marked True."""
    found = set()
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            found |= {(node.attr, True)} if names.last_name(node.value) in ("self", "cls") else set()
        elif name := names.bound_name(node):
            if node in names.bindings(source, name, source.tree):
                found.add((name, False))
            elif isinstance(names.scope(source, node), ast.ClassDef):
                found.add((name, True))
    return found


def _uses_of_removed(cure: Cure, file: str, name: str, is_member: bool) -> Iterator[str]:
    project = cure.files.mentioning(name).overlaid_with(cure.after)
    home = project.sources[file]
    uses = _of_a_member(project, name) if is_member else _of_a_global(project, home, name)
    if site := next(uses, None):
        yield f"It removes `{name}` from {file}, which {site} still uses"
    elif not cure.files.is_whole and not name.startswith("_"):
        yield f"It removes `{name}` from {file}, and not all files could be searched for its uses"


def _of_a_member(project: Codebase, name: str) -> Iterator[Located[ast.AST]]:
    for source, node in project.find(ast.Attribute):
        if node.attr == name and not names.qualified(source, node) and not project.binders(source, node):
            makers = project.origins(source, node.value)
            if not makers or not all(callees.library_name(project, one, call.func) for one, call in makers):
                yield Located(source, node)


def _of_a_global(project: Codebase, home: SourceFile, name: str) -> Iterator[Located[ast.AST]]:
    if any(alias.name == "*" for alias in home.find(ast.alias)):
        return
    for source in project.sources.values():
        stars = [names.imported(source, alias) for alias in source.find(ast.alias) if alias.name == "*"]
        sees_all = source is home or any(project.module(one[:-2], source) is home for one in stars)
        for node in (*source.find(ast.alias), *source.find(ast.expr)):
            if isinstance(node, ast.Name):
                is_used = sees_all and node.id == name and not names.resolve(source, node)
            else:
                is_used = _leads_to(project, Located(source, node), home, name)
            if is_used:
                yield Located(source, node)


def _leads_to(project: Codebase, site: Located[ast.AST], home: SourceFile, name: str) -> bool:
    """Check for the name in an import, as an attribute of its module, or in a text such as "app:main"."""
    source, node = site
    if isinstance(node, ast.Constant):
        dotted = node.value.replace(":", ".") if isinstance(node.value, str) else ""
    else:
        dotted = (
            names.imported(source, node) if isinstance(node, ast.alias) else names.qualified(source, node)
        )
    module, found, _ = f"{dotted}.".rpartition(f".{name}.")
    is_a_name = all(part.isidentifier() for part in module.lstrip(".").split(".")) or not module.strip(".")
    return bool(found and module and is_a_name) and project.module(module, source) is home
