"""Moves a statement that patches to the top of its file, with its imports and its conditions."""

import ast
from collections.abc import Collection

from tlslab.fixes.edits import monkey_patches
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.definitions import Assignment
from tlslab.fixes.source.draft import Draft, dedented, indented, moved_text
from tlslab.fixes.source.source_file import Function, Import, Loop, SourceFile, Unsuitable

# Importing these binds nothing that a patch replaces.
_HARMLESS = {"os", "sys", "platform", "warnings", "dotenv"}
_SETTINGS = ("os.environ", "os.putenv", "os.chdir", "sys.path", "site.addsitedir", "warnings.", "dotenv.")
_Conditions = list[tuple[ast.expr, bool]]


def top_of(source: SourceFile, behind: Collection[ast.stmt] = (), standard_too: bool = True) -> int:
    """Return the index in the file's body of the first statement that a patch has to precede.

    Settings of the environment and of sys.path stay ahead, and so do the statements in `behind`.
    Without `standard_too`, so do the standard library's imports, other than those that use ssl.
    """
    index = 0
    for position, node in enumerate(source.body):
        if is_setting(source, node) or node in behind:
            index = position + 1
        elif isinstance(node, Import) and is_harmless(node, standard_too):
            index = index if standard_too else position + 1
        elif not (isinstance(node, Import) and any(node.lineno < later.lineno for later in behind)):
            break
    return index


def hoist(draft: Draft, patch: ast.stmt, index: int, comment: str) -> None:
    """Move the statement before the one at `index` in the file's body, unless it is there already."""
    source = draft.source
    libraries = _libraries(source, patch)
    moved = _with_its_block(source, patch, libraries)
    conditions = _conditions(source, moved)
    found = _prerequisites(source, patch, [moved, *(test for test, _ in conditions)], libraries)
    needed = [node for node in found if source.top(node) not in source.body[:index]]
    passed = source.body[index : source.top_index(moved)]
    is_first = moved in source.body and all(_belongs(node, needed, libraries) for node in passed)
    if is_first or source.top_index(moved) < index:
        return
    definitions.insert_paragraph(draft, index, _hoisted_text(source, moved, needed, conditions, comment))
    imports.remove_alias(draft, [node for node in needed if isinstance(node, ast.alias)])
    for node in (moved, *needed):
        if isinstance(node, ast.stmt):
            draft.remove(node)


def _prerequisites(
    source: SourceFile, patch: ast.stmt, parts: list[ast.AST], libraries: set[str]
) -> list[ast.AST]:
    """Return the imports, constants and settings that must move up with the parts, in the file's order."""
    needed: list[ast.AST] = []
    for node in parts:
        _collect(source, node, libraries, needed)
    needed += [node for node in _settings_for(source, patch, libraries) if node not in needed]
    for node in list(needed):
        _collect(source, node, libraries, needed)
    return sorted(needed, key=source.start)


def _belongs(node: ast.stmt, needed: list[ast.AST], libraries: set[str]) -> bool:
    """Check that the patch needs the statement, or that it imports only the patch's own libraries."""
    return _imports_only(node, libraries) or set(getattr(node, "names", [node])) <= set(needed)


def _imports_only(node: ast.stmt, libraries: set[str]) -> bool:
    return isinstance(node, Import) and set(imports.packages_of(node)) <= libraries


def _hoisted_text(
    source: SourceFile, moved: ast.stmt, needed: list[ast.AST], conditions: _Conditions, comment: str
) -> str:
    outside = [node for node in needed if source.parent(source.statement(node)) is source.tree]
    inside = [_text(source, node) for node in needed if node not in outside]
    text = "\n".join([*inside, moved_text(source, moved)])
    for test, holds in conditions:
        condition = dedented(source, test)
        text = f"if {condition if holds else f'not ({condition})'}:\n{indented(text, source.indent_step)}"
    if "#" not in (text if conditions else moved_text(source, moved)):
        text = f"# {comment}\n{text}"
    if len(outside) == 1 and _share_a_line(source, outside[0], moved):
        return source.line(moved.lineno).strip()
    return f"{_paragraphs(source, outside)}\n\n{text}" if outside else text


def _share_a_line(source: SourceFile, alias: ast.AST, patch: ast.stmt) -> bool:
    on_line = [node for node in source.body if patch.lineno in source.lines(node)]
    return on_line == [source.statement(alias), patch] and getattr(on_line[0], "names", None) == [alias]


def _paragraphs(source: SourceFile, nodes: list[ast.AST]) -> str:
    """Return the nodes' texts, with a blank line between standard imports, other imports and statements."""
    text, last = "", None
    for node in nodes:
        kind = imports.is_standard(names.imported(source, node)) if isinstance(node, ast.alias) else None
        text += ("" if not text else "\n" if kind == last else "\n\n") + _text(source, node)
        last = kind
    return text


def _text(source: SourceFile, node: ast.AST) -> str:
    statement = source.statement(node)
    if isinstance(node, ast.alias) and getattr(statement, "names", None) != [node]:
        return imports.alias_text(source, node)
    return moved_text(source, statement)


def _libraries(source: SourceFile, patch: ast.stmt) -> set[str]:
    """Return the top-level modules that the statement imports or calls."""
    if isinstance(patch, Import):
        return set(imports.packages_of(patch))
    calls = source.find(ast.Call, patch)
    return {names.package(names.qualified(source, call.func).lstrip(".")) for call in calls[:1]}


def is_harmless(node: Import, standard_too: bool) -> bool:
    modules = [names.package(module) for module in imports.modules_of(node)]
    if standard_too:
        return set(modules) <= _HARMLESS
    others = set(modules) - _HARMLESS
    return all(imports.is_standard(module) and module not in ("ssl", "urllib", "http") for module in others)


def is_setting(source: SourceFile, node: ast.AST) -> bool:
    """Check that a statement only sets the environment, the module path or the warnings filter."""
    match node:
        case ast.Assign(targets=[ast.Subscript(value=changed), *_]) | ast.Expr(value=ast.Call(func=changed)):
            return names.qualified(source, changed).startswith(_SETTINGS)
        case ast.Assign(targets=[changed, *_]) | ast.AugAssign(target=changed):
            return names.qualified(source, changed) == "sys.path"
    return False


def _settings_for(source: SourceFile, patch: ast.stmt, libraries: set[str]) -> list[ast.AST]:
    """Return the earlier settings that the patching library may read as it loads."""
    earlier = source.body[: source.top_index(patch)]
    words = [*libraries, *([] if libraries & set(monkey_patches.PATCHERS) else ["sys.path"])]
    settings = (node for node in earlier if is_setting(source, node))
    return [node for node in settings if any(word and word in source.of(node).lower() for word in words)]


def _with_its_block(source: SourceFile, patch: ast.stmt, libraries: set[str]) -> ast.stmt:
    """Return the outermost `if` or `try` around the patch that does nothing else, or the patch itself."""
    patches = [patch, *map(source.statement, names.patch_calls(source))]
    found = patch
    for outer in source.ancestors(patch):
        if isinstance(outer, Function) or (isinstance(outer, ast.If) and source.of(outer).startswith("elif")):
            break
        if isinstance(outer, ast.If | ast.Try):
            others = (node for node in source.find(ast.stmt, outer) if node not in patches)
            if not all(_is_scaffolding(source, node, libraries) for node in others):
                break
            found = outer
    return found


def _is_scaffolding(source: SourceFile, node: ast.stmt, libraries: set[str]) -> bool:
    """Check that a statement only branches, sets a global flag, or imports what the patch needs."""
    if isinstance(node, ast.Assign):
        return isinstance(node.value, ast.Constant) and not source.function(node)
    return isinstance(node, ast.If | ast.Try | ast.Pass) or _imports_only(node, libraries | _HARMLESS)


def _conditions(source: SourceFile, node: ast.AST, depth: int = 0) -> _Conditions:
    """Return the tests that lead to the node, innermost first, each with the outcome that does."""
    found: _Conditions = []
    for outer in source.ancestors(node):
        if isinstance(outer, ast.If):
            found.append((outer.test, node in outer.body))
        elif isinstance(outer, Loop | ast.ExceptHandler | ast.Match) or getattr(outer, "handlers", None):
            place = source.place(node)
            raise Unsuitable(f"the patch at {place} runs only in some cases, which a move would lose")
        elif isinstance(outer, Function):
            earlier = outer.body[: outer.body.index(source.statement(node))]
            if any(source.find(ast.Return, statement) for statement in earlier):
                raise Unsuitable(f"{outer.name}() may return before the patch at {source.place(node)}")
            calls = [call for call in source.find(ast.Call) if names.last_name(call.func) == outer.name]
            if len(calls) > 1 or depth > 5:
                raise Unsuitable(f"{outer.name}(), which patches, is called from several places")
            if not calls:
                raise Unsuitable(f"{outer.name}(), which patches, runs only when another file calls it")
            return found + _conditions(source, calls[0], depth + 1)
        node = outer
    return found


def _collect(source: SourceFile, node: ast.AST, libraries: set[str], needed: list[ast.AST]) -> None:
    """Add the imports and the constants that the node needs. Refuse if it needs anything else."""
    for name in names.reads(source, node):
        binders = names.resolve(source, name)
        for binder in binders:
            statement = source.statement(binder)
            parent = source.parent(statement)
            if isinstance(binder, ast.alias) and parent in list(source.ancestors(node)):
                if _needs_import(source, node, binder, libraries, len(binders) > 1) and binder not in needed:
                    needed.append(binder)
            elif parent is source.tree and len(binders) == 1 and isinstance(statement, Assignment):
                if statement not in needed:
                    needed.append(statement)
                    _collect(source, statement, set(), needed)
            elif isinstance(binder, ast.alias) and source.function(binder) is source.function(node) is None:
                raise Unsuitable(f"the import of {name.id} at {source.place(binder)} runs only in some cases")
            else:
                place = source.place(node)
                raise Unsuitable(f"the patch at {place} needs {name.id}, which is not known earlier")


def _needs_import(
    source: SourceFile, node: ast.AST, alias: ast.alias, libraries: set[str], has_rivals: bool
) -> bool:
    """Check that the node needs this import: of `import a.b` and `import a.c`, it may use only one."""
    module = names.imported(source, alias).lstrip(".")
    if names.package(module) not in libraries | _HARMLESS:
        raise Unsuitable(f"the patch at {source.place(node)} needs {module} to be imported first")
    if not has_rivals or alias.asname or isinstance(source.parent(alias), ast.ImportFrom):
        return True
    used = {names.qualified(source, found) for found in ast.walk(node)}
    return alias.name in used and source.start(alias) < source.start(node)
