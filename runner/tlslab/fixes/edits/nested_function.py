"""Moves a `with` or a loop that blocks into a nested function, which a thread then runs."""

import ast
import re

from tlslab.fixes.edits.offloading import ThreadCall
from tlslab.fixes.source import blocks, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Loop, SourceFile, Unsuitable, own_nodes

_STAYS = ast.Await | ast.Yield | ast.YieldFrom | ast.AsyncWith | ast.AsyncFor
_OF_THE_LOOP = re.compile(r"\w+_nowait|set_result|set_exception|create_task|start_soon|call_\w+|super|finish")


def movable(source: SourceFile, statement: ast.stmt) -> ast.stmt:
    """Return the statement, or the one around it that its `return` ends. Refuse if no thread can run it."""
    function = source.function(statement)
    if function and _returns(statement):
        statement = source.child_holding(function, statement)
    reason = f"{source.place(statement)} blocks in a `with`, a loop or a lazy generator"
    if function is None or (_returns(statement) and statement is not function.body[-1]):
        raise Unsuitable(f"{reason}, which may return before the rest of its function")
    for node in (statement, *own_nodes(statement)):
        if _cannot_move(source, node, statement):
            raise Unsuitable(f"{reason}, and {source.place(node)} in it would not work in another thread")
    return statement


def _cannot_move(source: SourceFile, node: ast.AST, moved: ast.stmt) -> bool:
    if isinstance(node, ast.Break | ast.Continue):
        return not source.within(next(one for one in source.ancestors(node) if isinstance(one, Loop)), moved)
    if isinstance(node, ast.Call):
        library = names.package(names.qualified(source, node.func))
        return library in ("asyncio", "trio") or bool(_OF_THE_LOOP.fullmatch(names.last_name(node.func)))
    return isinstance(node, _STAYS)


def run_in_thread(draft: Draft, statement: ast.stmt, how: ThreadCall) -> None:
    source = draft.source
    declared, results = [], []
    bound = {name: node for node in own_nodes(statement) if (name := names.bound_name(node))}
    for name, node in bound.items():
        binders = names.bindings(source, name, node)
        if binders == names.bindings(source, name, source.tree):
            declared.append(f"global {name}")
        elif not all(source.within(binder, statement) for binder in binders):
            declared.append(f"nonlocal {name}")
        elif not all(source.within(use, statement) for use in names.uses(source, node)):
            results.append(name)
    function, step = draft.fresh("blocking_part"), source.indent_step
    blocks.wrap(draft, [statement], f"\n{step}".join([f"def {function}():", *declared]))
    call = how.text(", ".join([*how.leading, function, *how.trailing]))
    if _returns(statement):
        draft.insert_after(statement, f"\nreturn {call}")
    elif results:
        draft.insert_after(statement, f"{step}return {', '.join(results)}\n\n{', '.join(results)} = {call}")
    else:
        draft.insert_after(statement, f"\n{call}")


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in (statement, *own_nodes(statement)))
