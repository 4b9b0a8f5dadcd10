"""Refers to a module's member as the file already does, or adds the import where a person would."""

import ast
import sys

from tlslab.fixes.source import names
from tlslab.fixes.source.draft import Draft, Rank
from tlslab.fixes.source.source_file import Function, Import, SourceFile

_PYTHON_2_MODULES = {"urllib2", "httplib", "urlparse", "Queue", "thread", "StringIO", "ConfigParser"}


def is_standard(module: str) -> bool:
    return names.package(module) in sys.stdlib_module_names | _PYTHON_2_MODULES


def modules_of(node: Import) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return ["." * node.level + (node.module or "")]
    return [alias.name for alias in node.names]


def packages_of(node: Import) -> list[str]:
    return [names.package(module.lstrip(".")) for module in modules_of(node)]


def is_import_of(source: SourceFile, binder: ast.AST, dotted: str) -> bool:
    return isinstance(binder, ast.alias) and names.imported(source, binder) == dotted


def refer(draft: Draft, module: str, member: str, at: ast.AST, bare: bool = False) -> str:
    """Return the expression for `module.member` at a node. With `bare`, a new import binds the member."""
    source = draft.source
    if found := _existing(draft, module, member, at):
        return found
    if (module, member) in draft.imports:
        return draft.imports[module, member]
    if (module, "") not in draft.imports:
        parent, _, last = module.rpartition(".")
        head = names.package(member)
        if bare and head not in names.taken(source) | draft.introduced:
            _add(draft, module, draft.fresh(head), at)
            draft.imports[module, member] = member
            return member
        name = last if _only_imported_as(source, last, module) else draft.fresh(last, f"{last}_module")
        _add(draft, parent, last if name == last else f"{last} as {name}", at)
        draft.imports[module, ""] = name
    return f"{draft.imports[module, '']}.{member}"


def remove_alias(draft: Draft, aliases: list[ast.alias]) -> None:
    """Remove names from their import statements, and each statement that is left with none."""
    source = draft.source
    for statement in dict.fromkeys(source.statement(alias) for alias in aliases):
        assert isinstance(statement, Import)
        if kept := [index for index, alias in enumerate(statement.names) if alias not in aliases]:
            draft.remove_items([(source.start(one), source.end(one)) for one in statement.names], kept)
        else:
            draft.remove(statement)


def remove_unused(draft: Draft) -> None:
    """Remove each import that only the draft's superseded expressions used."""
    source = draft.source
    gone = [name for node in draft.superseded for name in source.find(ast.Name, node)]
    binders = dict.fromkeys(binder for name in gone for binder in names.resolve(source, name))
    aliases = [one for one in binders if isinstance(one, ast.alias) and one not in draft.referred]
    at_top = [alias for alias in aliases if source.statement(alias) in source.tree.body]
    remove_alias(draft, [alias for alias in at_top if set(names.uses(source, alias)) <= set(gone)])


def alias_text(source: SourceFile, alias: ast.alias) -> str:
    """Return an import statement for this name alone."""
    statement = source.statement(alias)
    assert isinstance(statement, Import)
    origin = f"from {modules_of(statement)[0]} " if isinstance(statement, ast.ImportFrom) else ""
    return f"{origin}import {source.of(alias)}"


def _existing(draft: Draft, module: str, member: str, at: ast.AST) -> str | None:
    source, wanted = draft.source, f"{module}.{member}"
    for alias in source.find(ast.alias):
        name, bound = names.bound_name(alias) or "", names.imported(source, alias)
        loaded = alias.name if isinstance(source.parent(alias), ast.Import) else bound
        related = f"{wanted}.".startswith(f"{bound}.") and f"{loaded}.".startswith(f"{module}.")
        binders = names.bindings(source, name, at)
        unconditional = isinstance(source.parent(source.statement(alias)), ast.Module | Function)
        in_time = source.end(alias) <= source.start(at) or source.function(at) is not source.function(alias)
        only_imported = all(isinstance(binder, ast.alias) for binder in binders)
        if related and alias in binders and unconditional and in_time and only_imported:
            draft.referred.add(alias)
            return name + wanted[len(bound) :]
    return None


def _only_imported_as(source: SourceFile, name: str, module: str) -> bool:
    """Check that the file imports the module under this name, and gives the name no other meaning."""
    binders = [node for node in ast.walk(source.tree) if names.bound_name(node) == name]
    return bool(binders) and all(is_import_of(source, binder, module) for binder in binders)


def _order(node: Import) -> tuple[bool, str]:
    return isinstance(node, ast.ImportFrom), modules_of(node)[0].lower()


def _add(draft: Draft, origin: str, name: str, at: ast.AST) -> None:
    """Add `from origin import name`, or `import name`, in sorted order and never ahead of a patch."""
    source = draft.source
    allowed = _since_last_patch(source, at)
    present = [node for node in allowed if isinstance(node, Import) and source.has_own_lines(node)]
    for node in present:
        if isinstance(node, ast.ImportFrom) and modules_of(node) == [origin] and node.names[0].name != "*":
            _extend(draft, node, name)
            return
    standard, key = is_standard(origin or name), (bool(origin), (origin or name).lower())
    if group := [node for node in present if is_standard(modules_of(node)[0]) == standard]:
        line = _line_in_group(source, group, key, standard)
    else:
        line = _start_a_group(draft, present, [*present, *allowed, source.top(at)][0], standard)
    draft.insert_lines(line, _new_statement(draft, origin, name), rank=(0, 1, not standard, *key))


def _since_last_patch(source: SourceFile, at: ast.AST) -> list[ast.stmt]:
    """Return the module's statements above the node, back to the last one that patches."""
    earlier = source.body[: source.top_index(at)]
    patches = [n for n in earlier if not isinstance(n, Function) and any(names.patch_calls(source, n))]
    return earlier[earlier.index(patches[-1]) + 1 :] if patches else earlier


def _extend(draft: Draft, node: ast.ImportFrom, name: str) -> None:
    if later := [alias for alias in node.names if alias.name > name]:
        draft.insert(draft.source.start(later[0]), f"{name}, ")
    else:
        draft.insert(draft.source.end(node.names[-1]), f", {name}")


def _new_statement(draft: Draft, origin: str, name: str) -> str:
    """Return the import's text. It takes the place of one that the draft has for the same module."""
    if not origin:
        return f"import {name}"
    if members := draft.members.setdefault(origin, []):
        draft.withdraw(f"from {origin} import {', '.join(sorted(members))}")
    members.append(name)
    return f"from {origin} import {', '.join(sorted(members))}"


def _line_in_group(source: SourceFile, group: list[Import], key: tuple[bool, str], standard: bool) -> int:
    """Return the line in sorted order. The first third-party import stays first, since it may patch."""
    peers = group if standard else _first_paragraph(source, group)
    before = [node for node in peers if _order(node) <= key]
    if standard and not before:
        return source.lines_with_comments(group[0]).start
    family = [node for node in group if names.package(_order(node)[1]) == names.package(key[1])]
    return source.lines((before or family or group[:1])[-1]).stop


def _start_a_group(draft: Draft, present: list[Import], first: ast.stmt, standard: bool) -> int:
    """Return the line for the first import of its kind, and set it apart with blank lines."""
    rank: Rank
    if present and not standard:  # below the standard ones, with the gap above it
        line, rank, blank = draft.source.lines(present[-1]).stop, (0, 1, True, False, ""), ""
    else:
        line, rank = draft.source.lines_with_comments(first).start, (0, 2)
        blank = "\n" if isinstance(first, Function | ast.ClassDef) else ""
    if (line, rank, blank) not in draft.gaps:
        draft.gaps.add((line, rank, blank))
        draft.insert_lines(line, blank, rank=rank)
    return line


def _first_paragraph(source: SourceFile, imports: list[Import]) -> list[Import]:
    """Return the imports up to the first blank line: those after it are usually the project's own."""
    for index, node in enumerate(imports[1:], 1):
        if source.lines_with_comments(node).start > source.lines(imports[index - 1]).stop:
            return imports[:index]
    return imports
