"""Refers to a module's member as the file already does, or adds the import where a person would."""

import ast
import sys

from tlslab.fixes.source import names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Function, Import, SourceFile

_PYTHON_2_MODULES = {"urllib2", "httplib", "urlparse", "Queue", "thread", "StringIO", "ConfigParser"}


def is_standard(module: str) -> bool:
    return names.package(module) in sys.stdlib_module_names | _PYTHON_2_MODULES


def modules_of(node: Import) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return ["." * node.level + (node.module or "")]
    return [alias.name for alias in node.names]


def refer(draft: Draft, module: str, member: str, at: ast.AST, bare: bool = False) -> str:
    """The expression for `module.member` at a node. With `bare`, a new import binds the member itself."""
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
    """Removes names from their import statements, and each statement that is left with none."""
    source = draft.source
    for statement in dict.fromkeys(source.statement(alias) for alias in aliases):
        assert isinstance(statement, Import)
        kept = [alias for alias in statement.names if alias not in aliases]
        if not kept:
            draft.remove(statement)
            continue
        for index, alias in enumerate(statement.names):
            if alias in kept:
                continue
            if index < statement.names.index(kept[-1]):
                draft.splice(source.start(alias), source.start(statement.names[index + 1]), "")
            else:
                draft.splice(source.end(statement.names[index - 1]), source.end(alias), "")


def remove_if_unused(draft: Draft, replaced: list[ast.expr]) -> None:
    """Removes each import that only the replaced expressions used."""
    source = draft.source
    gone = [name for node in replaced for name in source.find(ast.Name, node)]
    binders = dict.fromkeys(binder for name in gone for binder in names.bindings(source, name.id, name))
    unused = [
        binder
        for binder in binders
        if isinstance(binder, ast.alias)
        and source.parent(source.statement(binder)) is source.tree
        and set(names.uses(source, binder)) <= set(gone)
        and binder not in draft.referred
    ]
    remove_alias(draft, unused)


def alias_text(source: SourceFile, alias: ast.alias) -> str:
    """An import statement for this name alone."""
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
        if related and alias in binders and unconditional and in_time and _all_imports(binders):
            draft.referred.add(alias)
            return name + wanted[len(bound) :]
    return None


def _all_imports(binders: list[ast.AST]) -> bool:
    return all(isinstance(binder, ast.alias) for binder in binders)


def _only_imported_as(source: SourceFile, name: str, module: str) -> bool:
    """True if the file imports the module under this name somewhere, and gives the name no other meaning."""
    binders = [node for node in ast.walk(source.tree) if names.bound_name(node) == name]
    return bool(binders) and all(
        isinstance(binder, ast.alias) and names.imported(source, binder) == module for binder in binders
    )


def _order(node: ast.stmt) -> tuple[bool, str]:
    assert isinstance(node, Import)
    return isinstance(node, ast.ImportFrom), modules_of(node)[0].lower()


def _add(draft: Draft, origin: str, name: str, at: ast.AST) -> None:
    """Adds `from origin import name`, or `import name`, in sorted order and never ahead of a patch."""
    source = draft.source
    text = f"from {origin} import {name}" if origin else f"import {name}"
    key = (bool(origin), (origin or name).lower())
    earlier = source.body[: source.body.index(source.top(at))]
    patches = [n for n in earlier if not isinstance(n, Function) and any(names.patch_calls(source, n))]
    allowed = earlier[earlier.index(patches[-1]) + 1 :] if patches else earlier
    present = [n for n in allowed if isinstance(n, Import) and source.starts_line(n) and source.ends_line(n)]
    for node in present:
        if isinstance(node, ast.ImportFrom) and modules_of(node) == [origin] and node.names[0].name != "*":
            if later := [alias for alias in node.names if alias.name > name]:
                draft.splice(source.start(later[0]), source.start(later[0]), f"{name}, ")
            else:
                draft.splice(source.end(node.names[-1]), source.end(node.names[-1]), f", {name}")
            return
    if origin:
        if members := draft.members.setdefault(origin, []):
            draft.withdraw(f"from {origin} import {', '.join(sorted(members))}")
        members.append(name)
        text = f"from {origin} import {', '.join(sorted(members))}"
    standard = is_standard(origin or name)
    group = [node for node in present if is_standard(modules_of(node)[0]) == standard]
    if not standard:  # a library that patches on import must stay first, so a new one never leads
        family = [n for n in group if names.package(_order(n)[1]) == names.package(key[1])]
        before = [node for node in _first_paragraph(source, group) if _order(node) <= key]
        group = family[-1:] if family and not before else before[-1:] or group[:1]
    if before := [node for node in group if _order(node) <= key or not standard]:
        line, gap = source.lines(before[-1]).stop, ""
    elif group:
        line, gap = source.lines_with_comments(group[0]).start, ""
    elif present and not standard:
        line, gap = source.lines(present[-1]).stop, "above"
    else:
        following = present[0] if present else (allowed or [source.top(at)])[0]
        line, gap = source.lines_with_comments(following).start, "below"
        gap += " twice" if isinstance(following, Function | ast.ClassDef) else ""
    draft.insert_lines(line, text, rank=(0, 1, not standard, *key))
    if gap and (line, gap) not in draft.gaps:
        draft.gaps.add((line, gap))
        blank = "\n" if gap.endswith("twice") else ""
        draft.insert_lines(line, blank, rank=(0, 1, True, False, "") if gap == "above" else (0, 2))


def _first_paragraph(source: SourceFile, imports: list[Import]) -> list[Import]:
    """The imports up to the first blank line: those after it are usually the project's own."""
    for index, node in enumerate(imports[1:], 1):
        if source.lines_with_comments(node).start > source.lines(imports[index - 1]).stop:
            return imports[:index]
    return imports
