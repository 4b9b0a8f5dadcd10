"""Moves a statement that patches to the top of its file, with its imports and its conditions."""

import ast
from collections.abc import Collection

from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.draft import Draft, dedented, indented, moved_text
from tlslab.fixes.source.source_file import Function, Import, Loop, SourceFile, Unsuitable

# Importing these binds nothing that a patch replaces.
_HARMLESS = {"os", "sys", "platform", "warnings"}
GREEN = ("gevent", "eventlet", "grequests")


def top_of(source: SourceFile, behind: Collection[ast.stmt] = (), standard_too: bool = True) -> int:
    """The index in the file's body of the first statement that a patch has to precede.

    Settings of the environment and of sys.path stay ahead, and so do the statements in `behind`.
    Without `standard_too`, so do the standard library's imports, other than those that use ssl.
    """
    index = 0
    for position, node in enumerate(source.body):
        if _is_setting(source, node) or node in behind:
            index = position + 1
        elif isinstance(node, Import) and is_harmless(node, standard_too):
            index = index if standard_too else position + 1
        elif not (isinstance(node, Import) and any(node.lineno < later.lineno for later in behind)):
            break
    return index


def hoist(draft: Draft, patch: ast.stmt, index: int, comment: str) -> None:
    """Moves the statement before the one at `index` in the file's body, unless it is there already."""
    source = draft.source
    libraries = _libraries(source, patch)
    moved = _with_its_block(source, patch, libraries)
    conditions = _conditions(source, moved)
    needed: list[ast.AST] = []
    for node in (moved, *(test for test, _ in conditions)):
        _collect(source, node, libraries, needed)
    needed += [node for node in _settings_for(source, patch, libraries) if node not in needed]
    for node in list(needed):
        _collect(source, node, libraries, needed)
    passed = source.body[index : source.body.index(source.top(moved))]
    needed = sorted((n for n in needed if source.top(n) not in source.body[:index]), key=source.start)
    own = [node for node in passed if isinstance(node, Import) and _libraries(source, node) <= libraries]
    in_time = all(node in own or set(getattr(node, "names", [node])) <= set(needed) for node in passed)
    if moved in source.body and in_time:
        return
    if source.body.index(source.top(moved)) < index:
        return

    outside = [node for node in needed if source.parent(source.statement(node)) is source.tree]
    inside = [node for node in needed if node not in outside]
    text = "\n".join([*(_text(source, node) for node in inside), moved_text(source, moved)])
    if comment and "#" not in moved_text(source, moved):
        text = f"# {comment}\n{text}" if not conditions else text
    for test, holds in conditions:
        condition = dedented(source, test)
        text = f"if {condition if holds else f'not ({condition})'}:\n{indented(text, source.indent_step)}"
    if conditions and comment and "#" not in text:
        text = f"# {comment}\n{text}"
    if len(outside) == 1 and _share_a_line(source, outside[0], moved):
        text = source.line(moved.lineno).strip()
    elif outside:
        text = _paragraphs(source, outside) + "\n\n" + text
    definitions.insert_paragraph(draft, source.body[index], text)
    imports.remove_alias(draft, [node for node in needed if isinstance(node, ast.alias)])
    for node in (moved, *needed):
        if isinstance(node, ast.stmt):
            draft.remove(node)


def is_conditional(source: SourceFile, patch: ast.stmt) -> bool:
    return any(isinstance(outer, ast.If | ast.Try | Function | Loop) for outer in source.ancestors(patch))


def _share_a_line(source: SourceFile, alias: ast.AST, patch: ast.stmt) -> bool:
    on_line = [node for node in source.body if patch.lineno in source.lines(node)]
    return on_line == [source.statement(alias), patch] and getattr(on_line[0], "names", None) == [alias]


def _paragraphs(source: SourceFile, nodes: list[ast.AST]) -> str:
    """The nodes' texts, with a blank line between standard imports, other imports and statements."""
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
    """The top-level modules that the statement imports or calls."""
    if isinstance(patch, Import):
        return {names.package(module.lstrip(".")) for module in imports.modules_of(patch)}
    calls = source.find(ast.Call, patch)
    return {names.package(names.qualified(source, call.func).lstrip(".")) for call in calls[:1]}


def is_harmless(node: Import, standard_too: bool) -> bool:
    modules = [names.package(module) for module in imports.modules_of(node)]
    if standard_too:
        return set(modules) <= _HARMLESS
    return all(imports.is_standard(module) and module not in ("ssl", "urllib", "http") for module in modules)


def _is_setting(source: SourceFile, node: ast.stmt) -> bool:
    """True for a statement that only sets the environment, the module path or the warnings filter."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
        called = names.qualified(source, node.targets[0].value)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        called = names.qualified(source, node.value.func)
    else:
        return False
    return called.startswith(("os.environ", "os.putenv", "sys.path", "warnings."))


def _settings_for(source: SourceFile, patch: ast.stmt, libraries: set[str]) -> list[ast.AST]:
    """The earlier settings that the patching library may read as it loads."""
    earlier = source.body[: source.body.index(source.top(patch))]
    words = [*libraries, *([] if libraries & set(GREEN) else ["sys.path"])]
    return [
        node
        for node in earlier
        if _is_setting(source, node) and any(word and word in source.of(node).lower() for word in words)
    ]


def _with_its_block(source: SourceFile, patch: ast.stmt, libraries: set[str]) -> ast.stmt:
    """The outermost `if` or `try` around the patch that does nothing else, or the patch itself."""
    calls = [source.statement(call) for call in names.patch_calls(source)]
    found = patch
    for outer in source.ancestors(patch):
        if isinstance(outer, Function) or (
            isinstance(outer, ast.stmt) and source.of(outer).startswith("elif")
        ):
            break
        if isinstance(outer, ast.If | ast.Try):
            for node in source.find(ast.stmt, outer):
                flag = isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
                own = isinstance(node, Import) and _libraries(source, node) <= libraries | _HARMLESS
                plain = isinstance(node, ast.If | ast.Try | ast.Pass)
                if not (
                    plain or own or node is patch or node in calls or (flag and not source.function(node))
                ):
                    return found
            found = outer
    return found


def _conditions(source: SourceFile, node: ast.AST, depth: int = 0) -> list[tuple[ast.expr, bool]]:
    """The tests that lead to the node, innermost first, each with the outcome that does."""
    found: list[tuple[ast.expr, bool]] = []
    for outer in source.ancestors(node):
        if isinstance(outer, ast.If):
            found.append((outer.test, node in outer.body))
        elif isinstance(outer, Loop | ast.ExceptHandler | ast.Match) or (
            isinstance(outer, ast.Try) and outer.handlers
        ):
            raise Unsuitable(
                f"the patch at {source.place(node)} runs only in some cases, which a move would lose"
            )
        elif isinstance(outer, Function):
            earlier = outer.body[: outer.body.index(source.statement(node))]
            if any(source.find(ast.Return, statement) for statement in earlier):
                raise Unsuitable(f"{outer.name}() may return before the patch at {source.place(node)}")
            calls = [call for call in source.find(ast.Call) if names.last_name(call.func) == outer.name]
            if len(calls) > 1 or depth > 5:
                raise Unsuitable(f"{outer.name}(), which patches, is called from several places")
            return found + (_conditions(source, calls[0], depth + 1) if calls else [])
        node = outer
    return found


def _collect(source: SourceFile, node: ast.AST, libraries: set[str], needed: list[ast.AST]) -> None:
    """Adds the imports and the constants that the node needs. Refuses if it needs anything else."""
    used = {names.qualified(source, found) for found in ast.walk(node)}
    for name in names.reads(source, node):
        binders = names.bindings(source, name.id, name)
        for binder in binders:
            statement = source.statement(binder)
            parent = source.parent(statement)
            plain = parent is source.tree or (
                isinstance(binder, ast.alias) and parent in [*source.ancestors(node)]
            )
            if plain and isinstance(binder, ast.alias):
                module = names.imported(source, binder).lstrip(".")
                if names.package(module) not in libraries | _HARMLESS:
                    raise Unsuitable(f"the patch at {source.place(node)} needs {module} to be imported first")
                dotted = isinstance(statement, ast.Import) and not binder.asname and len(binders) > 1
                wanted = not dotted or (binder.name in used and source.start(binder) < source.start(node))
                if wanted and binder not in needed:
                    needed.append(binder)
            elif plain and len(binders) == 1 and isinstance(statement, ast.Assign | ast.AnnAssign):
                if statement not in needed:
                    needed.append(statement)
                    _collect(source, statement, set(), needed)
            elif isinstance(binder, ast.alias) and source.function(binder) is source.function(node) is None:
                raise Unsuitable(f"the import of {name.id} at {source.place(binder)} runs only in some cases")
            else:
                raise Unsuitable(
                    f"the patch at {source.place(node)} needs {name.id}, which is not known earlier"
                )
