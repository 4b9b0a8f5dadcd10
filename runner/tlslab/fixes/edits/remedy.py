"""Writes a remedy's code into the entry script, at the moment when the lab would have run it."""

import ast
import textwrap

from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.edits import hoisting
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.draft import Draft, indented
from tlslab.fixes.source.source_file import Function, Import, SourceFile, Unsuitable
from tlslab.spec.change import SourceEdit


def remedy_edit(context: FaultContext, code: str, when: str, summary: str) -> SourceEdit | None:
    """Return the edit for a remedy's `code` and `when`. None if there is no entry script that can take it."""
    entry, drafts = FaultyRun(context).entry, Drafts()
    if entry is None:
        return None
    try:
        insert(drafts[entry], code, when)
        return next(drafts.edits(summary), None)
    except Unsuitable:
        return None


def insert(draft: Draft, code: str, when: str) -> None:
    """Insert code for `when`: "start", "first request" (after the imports and patches) or "import MODULE"."""
    source = draft.source
    remedy = SourceFile("the remedy", textwrap.dedent(code).strip("\n").encode())
    index = hoisting.top_of(source) if when == "start" else _after_imports(source)
    if when.startswith("import "):
        module = names.package(when.split()[1])
        loading = [i for i, node in enumerate(source.body) if _imports(source, node, module)]
        index = loading[0] + 1 if loading else index
    if _clashes(source, remedy):  # the lab runs a remedy in a namespace of its own
        if any(remedy.in_string(line) for line in range(1, remedy.line_count + 1)):
            raise Unsuitable("the remedy's names are in use, and its strings cannot be indented")
        name = draft.fresh("set_up")
        text = f"def {name}():\n{indented(remedy.text, source.indent_step)}\n\n\n{name}()"
    else:
        text = _one_statement_a_line(remedy)
    definitions.insert_paragraph(draft, index, text)


def _imports(source: SourceFile, node: ast.stmt, module: str) -> bool:
    found = [inner for inner in source.find(ast.stmt, node) if isinstance(inner, Import)]
    packages = {names.package(name) for inner in found for name in imports.modules_of(inner)}
    return module in packages and not isinstance(node, Function | ast.ClassDef)


def _after_imports(source: SourceFile) -> int:
    """Return the index after the last import or patch before the script defines or does its work."""
    index = 0
    for position, node in enumerate(source.body):
        if isinstance(node, Function | ast.ClassDef | ast.For | ast.While | ast.With):
            break
        tried = isinstance(node, ast.Try) and isinstance(node.body[0], Import)
        patches = isinstance(node, ast.Expr) and any(names.patch_calls(source, node))
        if isinstance(node, Import) or tried or patches:
            index = position + 1
    return index


def _clashes(source: SourceFile, remedy: SourceFile) -> bool:
    def meanings(file: SourceFile, name: str) -> set[object]:
        binders = names.bindings(file, name, file.tree)
        return {names.imported(file, one) if isinstance(one, ast.alias) else one for one in binders}

    pairs = [(meanings(source, name), meanings(remedy, name)) for name in names.taken(remedy)]
    return any(mine and theirs and mine != theirs for mine, theirs in pairs)


def _one_statement_a_line(remedy: SourceFile) -> str:
    draft = Draft(remedy)
    for first, second in zip(remedy.tree.body, remedy.tree.body[1:], strict=False):
        if not remedy.starts_line(second):
            gap = "\n\n" if isinstance(first, Import) and not isinstance(second, Import) else "\n"
            draft.splice(remedy.end(first), remedy.start(second), gap)
    return draft.result().decode()
