"""Cautions for a change to code that the run never reached, of which no comparison says anything."""

import ast
import re
from collections.abc import Iterator, Sequence

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import instances
from tlslab.fixes.source import counterparts, names, statement_changes
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Import, SourceFile
from tlslab.fixes.source.statement_changes import Statement, parts, shape, words
from tlslab.fixes.suite_edits import OF_TESTS

_MOST = 3
_UNKNOWN = "which the run never reached, so nothing shows that it behaves the same"


def find(cure: Cure) -> Iterator[str]:
    files = [name for name in cure.edited if not OF_TESTS.search(name)]
    if not (files and cure.before.knows_lines):
        return
    known = cure.fault.files.python
    before = Codebase({name: known[name] for name in files if name in known})
    gone, new = (
        [one for one in statement_changes.only_in(*sides, files) if _does_something(one.node)]
        for sides in ((before, cure.after), (cure.after, before))
    )
    remade = _variables_of([one for one in gone if cure.before.has_run(*one)])
    changed = [one for one in gone if _is_unreached(cure, *one) and not _follows_from(one, remade, new)]
    for site in changed[:_MOST]:
        yield f"It changes {site}, {_UNKNOWN}"
    for site in _added_to_unreached(cure, before, new, gone)[:_MOST]:
        yield f"It adds {site} to code {_UNKNOWN}"


def _does_something(node: ast.stmt) -> bool:
    is_a_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_a_declaration = isinstance(node, ast.AnnAssign) and node.value is None
    is_inert = isinstance(node, Import | ast.Pass | ast.Global | ast.Nonlocal)
    return not (is_a_docstring or is_a_declaration or is_inert)


def _is_unreached(cure: Cure, source: SourceFile, node: ast.stmt) -> bool:
    """Check that the statement did not run. If the run failed, check that its end is not the reason."""
    run = cure.before
    if run.has_run(source, node):
        return False
    if not run.broken:
        return True
    for outer in source.ancestors(node):
        if isinstance(outer, ast.If) and run.has_run(source, outer):
            return not run.has_run(source, source.child_holding(outer, node)) and _is_passed_over(
                cure, source, outer, node
            )
    function = source.outermost_function(node)
    if function is None or function.decorator_list or function.name.startswith("__"):
        return False
    is_of_a_subclass = bool(getattr(source.parent(function), "bases", None))  # a library may call it
    is_entered = any(run.has_run(source, one) for one in function.body)
    return not (is_of_a_subclass or is_entered or run.project.mentions_of(function.name))


def _is_passed_over(cure: Cure, source: SourceFile, choice: ast.If, node: ast.stmt) -> bool:
    """Check that the run went past the `if` without entering the branch that holds the node."""
    branch = source.block(source.child_holding(choice, node))
    others = [one for one in (*choice.body, *choice.orelse, *source.following(choice)) if one not in branch]
    is_entered, went_on = (any(cure.before.has_run(source, s) for s in block) for block in (branch, others))
    return went_on and not is_entered


def _variables_of(statements: Sequence[Statement]) -> list[str]:
    """Return the names and attributes to which the statements give what a call makes."""
    calls = (
        Located(source, call)
        for source, node in statements
        for part in parts(node)
        for call in ast.walk(part)
        if isinstance(call, ast.Call)
    )
    return [source.of(target) for source, call in calls if (target := names.target_of(source, call))]


def _follows_from(site: Statement, remade: Sequence[str], new: Sequence[Statement]) -> bool:
    """Check that all which changes is the name of an object that is now made elsewhere, or its closing."""
    source, node = site
    match node:
        case (
            ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method)))
            | ast.Expr(value=ast.Await(value=ast.Call(func=ast.Attribute(value=owner, attr=method))))
        ) if method in instances.CLOSES and source.of(owner) in remade:
            return True
    own = [word for part in parts(node) for word in words(source, part, remade)]
    pattern = "\n".join(re.escape(word) if word else r"(?s:.+?)" for word in own)
    alike = (shape(*one) for one in new if shape(*one)[:2] == shape(*site)[:2])
    return "" in own and any(re.fullmatch(pattern, "\n".join(one[2:])) for one in alike)


def _added_to_unreached(
    cure: Cure, before: Codebase, new: Sequence[Statement], gone: Sequence[Statement]
) -> list[Statement]:
    """Return the new statements in blocks that only gained, and of whose old statements none ran."""
    unreached: dict[object, bool] = {}
    for one in statement_changes.statements(before, list(before.sources)):
        unreached[_key(*one)] = unreached.get(_key(*one), True) and _is_unreached(cure, *one)
    rewritten = {counterparts.scope_name(*one) for one in gone if not cure.before.has_run(*one)}
    found = []
    for source, node in (one for one in new if counterparts.scope_name(*one) not in rewritten):
        beside = [_key(source, one) for one in source.block(node) if _does_something(one)]
        old = [unreached[key] for key in beside if key in unreached]
        if old and all(old) and not hasattr(node, "name"):
            found.append(Located(source, node))
    return found


def _key(source: SourceFile, node: ast.stmt) -> object:
    return counterparts.scope_name(source, node), shape(source, node)
