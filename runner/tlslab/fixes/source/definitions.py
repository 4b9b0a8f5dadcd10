"""Adds statements to a module: at its very top, or among its constants and after all that they need."""

import ast
from collections.abc import Sequence

from tlslab.fixes.source import names
from tlslab.fixes.source.draft import Draft, Rank, indented
from tlslab.fixes.source.source_file import Function, SourceFile, Unsuitable

Definition = Function | ast.ClassDef
Assignment = ast.Assign | ast.AnnAssign


def insert_paragraph(draft: Draft, index: int, text: str, rank: Rank = (-1,)) -> None:
    """Insert lines above the statement at this index of the module's body, or at its end."""
    source, before = draft.source, next(iter(draft.source.body[index:]), None)
    while before is not None and not source.starts_line(before):
        before = source.tree.body[source.tree.body.index(before) - 1]
    line = source.lines_with_comments(before).start if before else source.line_count + 1
    above = "\n" if line > 1 and source.line(line - 1).strip() else ""
    below = "" if before is None else "\n\n" if isinstance(before, Definition) else "\n"
    draft.insert_lines(line, above + text + below, rank=rank)


def anchor(source: SourceFile, user: ast.AST, needs: Sequence[ast.AST] = ()) -> ast.stmt:
    """Return the statement of the module that a definition goes before.

    That is the one which holds the user, or the first of the functions and classes that lead up to it.
    It is later if the definition needs a name that is bound later.
    """
    body = source.body
    index = source.top_index(user)
    while index and isinstance(body[index - 1], Definition):
        index -= 1
    for binder in (binder for node in needs for binder in names.needed_by(source, node)):
        if not any(source.within(binder, node) for node in needs) and source.top(binder) in body:
            index = max(index, source.top_index(binder) + 1)
    if index == len(body) or (index > source.top_index(user) and source.function(user) is None):
        raise Unsuitable(f"what {source.place(user)} needs is not ready before it")
    return body[index]


def define(draft: Draft, before: ast.stmt, text: str) -> None:
    """Insert a definition at an `anchor`, spaced as its neighbours call for."""
    source = draft.source
    if _ends_in_a_block(earlier := draft.last_definition.get(before, "")):
        draft.withdraw(earlier)
        text = f"{earlier}\n\n\n{text}"
    draft.last_definition[before] = text.strip("\n")
    index = source.tree.body.index(before)
    if not index or not source.starts_line(before) or _patches(source, source.tree.body[index - 1]):
        insert_paragraph(draft, source.body.index(before), text, rank=(1,))  # after new imports
        return
    previous = source.tree.body[index - 1]
    line = source.lines(previous).stop
    if isinstance(previous, Definition) or text.startswith(("def ", "class ", "async def ", "@")):
        above = 2
    else:
        above = 0 if isinstance(previous, Assignment) else 1
    present = source.lines_with_comments(before).start - line
    below = max(0, (2 if _ends_in_a_block(text) else 1) - present)
    draft.insert_lines(line, "\n" * above + text + "\n" * below)


def _patches(source: SourceFile, statement: ast.stmt) -> bool:
    return not isinstance(statement, Function) and any(names.patch_calls(source, statement))


def _ends_in_a_block(text: str) -> bool:
    return text.split("\n")[-1][:1].isspace()


def constant(draft: Draft, before: ast.stmt, value: str, *wishes: str) -> str:
    """Return the name of a module-level constant with this value, which is defined only once."""
    if value not in draft.defined:
        draft.defined[value] = draft.fresh(*wishes)
        define(draft, before, f"{draft.defined[value]} = {value}")
    return draft.defined[value]


def function(source: SourceFile, name: str, body: str, parameters: str = "") -> str:
    return f"def {name}({parameters}):\n{indented(body, source.indent_step)}"


def from_template(draft: Draft, before: ast.stmt, wish: str, template: str, **fields: str) -> str:
    """Return the name of a function or class, which is defined only once. `{name}` stands for it."""
    key = template.format(name=wish, **fields)
    if key not in draft.defined:
        name = draft.defined[key] = draft.fresh(wish)
        define(draft, before, template.format(name=name, **fields).replace("    ", draft.source.indent_step))
    return draft.defined[key]


def first_variable(source: SourceFile, node: ast.AST, known: Sequence[ast.AST] = ()) -> ast.Name | None:
    """Return the first name in the node that is not a constant of the module, or bound at one of `known`."""
    for name in names.reads(source, node):
        binders = [binder for binder in names.resolve(source, name) if binder not in known]
        if all(isinstance(binder, ast.alias) and not source.function(binder) for binder in binders):
            continue
        statement = source.statement(binders[0])
        is_defined = isinstance(binders[0], Definition) or isinstance(statement, Assignment)
        if len(binders) > 1 or source.parent(statement) is not source.tree or not is_defined:
            return name
    return None
