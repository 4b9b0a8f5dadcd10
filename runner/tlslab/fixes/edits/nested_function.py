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
    """The statement, or the one around it that a `return` in it ends. Refuses if a thread cannot run it."""
    function = source.function(statement)
    if function and _returns(statement):
        statement = source.child_holding(function, statement)
    reason = f"{source.place(statement)} blocks in a `with`, a loop or a lazy generator"
    if function is None or (_returns(statement) and statement is not function.body[-1]):
        raise Unsuitable(f"{reason}, which may return before the rest of its function")
    for node in (statement, *own_nodes(statement)):
        called = node.func if isinstance(node, ast.Call) else None
        leaves = isinstance(node, ast.Break | ast.Continue) and not source.within(
            next(outer for outer in source.ancestors(node) if isinstance(outer, Loop)), statement
        )
        of_the_loop = called and (
            _OF_THE_LOOP.fullmatch(names.last_name(called))
            or names.package(names.qualified(source, called)) in ("asyncio", "trio")
        )
        if leaves or of_the_loop or isinstance(node, _STAYS):
            raise Unsuitable(f"{reason}, and {source.place(node)} in it would not work in another thread")
    return statement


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
    call = f"{how.prefix}{how.function}({', '.join([*how.leading, function, *how.trailing])}){how.suffix}"
    if _returns(statement):
        draft.insert_after(statement, f"\nreturn {call}")
    elif results:
        draft.insert_after(statement, f"{step}return {', '.join(results)}\n\n{', '.join(results)} = {call}")
    else:
        draft.insert_after(statement, f"\n{call}")


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in own_nodes(statement))
