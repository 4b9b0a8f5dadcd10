"""Moves a `with` or a loop that blocks into a nested function, which a thread then runs."""

import ast

from tlslab.fixes.edits.offloading import ThreadCall
from tlslab.fixes.source import blocks, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Comprehension, Loop, SourceFile, Unsuitable, Wait, own_nodes

_STAYS = Wait | ast.AsyncWith | ast.AsyncFor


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
        name = names.last_name(node.func)
        return name in ("super", "locals", "exc_info") or name.endswith("_nowait")
    if isinstance(node, ast.Raise) and node.exc is None:
        handler = next((one for one in source.ancestors(node) if isinstance(one, ast.ExceptHandler)), None)
        return not (handler and source.within(handler, moved))
    return isinstance(node, _STAYS)


def run_in_thread(draft: Draft, statement: ast.stmt, how: ThreadCall, python: tuple[int, ...]) -> None:
    source = draft.source
    declared: list[str] = []
    results: list[str] = []
    unsure: list[str] = []
    own = (node for node in own_nodes(statement) if not isinstance(names.scope(source, node), Comprehension))
    bound = {name: node for node in own if (name := names.bound_name(node))}
    for name, node in bound.items():
        binders = names.bindings(source, name, node)
        if binders == names.bindings(source, name, source.tree):
            declared.append(f"global {name}")
        elif not all(source.within(binder, statement) for binder in binders):
            declared.append(f"nonlocal {name}")
        elif not all(source.within(use, statement) for use in names.uses(source, node)):
            (results if _is_always_bound(source, node, statement) else unsure).append(name)
    if unsure and python < (3, 6):
        raise Unsuitable(
            f"{source.place(statement)} may leave {unsure[0]} unset, which a thread cannot pass on"
        )
    for name in unsure:  # the annotation makes it a variable of the outer function, and leaves it unset
        draft.insert_before(statement, f"{name}: object")
        declared.append(f"nonlocal {name}")
    function, step = draft.fresh("blocking_part"), source.indent_step
    blocks.wrap(draft, [statement], f"\n{step}".join([f"def {function}():", *declared]))
    call = how.text(", ".join([*how.leading, function, *how.trailing]))
    if _returns(statement):
        draft.insert_after(statement, f"\nreturn {call}")
    elif results:
        draft.insert_after(statement, f"{step}return {', '.join(results)}\n\n{', '.join(results)} = {call}")
    else:
        draft.insert_after(statement, f"\n{call}")


def _is_always_bound(source: SourceFile, binder: ast.AST, moved: ast.stmt) -> bool:
    """Check that whatever runs after the statement finds the name bound by it."""
    is_tried = any(isinstance(outer, ast.Try) for outer in source.ancestors(moved))
    own = source.statement(binder)
    is_direct = own is moved or (source.parent(own) is moved and isinstance(own, ast.Assign))
    return isinstance(moved, ast.With | ast.Assign) and is_direct and not is_tried


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in (statement, *own_nodes(statement)))
