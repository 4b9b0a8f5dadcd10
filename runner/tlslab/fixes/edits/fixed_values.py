"""Tells from the source whether an expression has the same value for every caller, and at every time."""

import ast
from collections.abc import Collection

from tlslab.fixes.edits import call_sites
from tlslab.fixes.source import definitions, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile, Unsuitable, Wait

# What these give depends on their arguments alone.
_PURE = (
    *("ssl", "gevent.ssl", "truststore", "certifi", "urllib3", "httpx", "botocore", "boto3.client"),
    *("os.path", "pathlib.Path"),
)
_PURE_BUILTINS = ("str", "int", "float", "bool", "dict")
_ENVIRONMENT = ("os.environ", "os.getenv")
_SETS_VARIABLES = ("os.environ.update", "os.environ.pop", "os.environ.clear", "os.putenv")
_PREPARES = ("os.environ.setdefault", "os.chdir", "dotenv", "environ", "truststore.inject_into_ssl")
_READS_A_CONTAINER = ("get", "items", "keys", "values", "copy")


def check(project: Codebase, source: SourceFile, node: ast.AST, known: Collection[ast.AST] = ()) -> None:
    """Refuse unless the node is fixed. `known` are the binders of local names that are."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        if not _is_fixed(project, source, node, known):
            raise Unsuitable(f"{source.cite(node)} may differ from one call to the next")
        parts = [*getattr(node, "args", ()), *getattr(node, "keywords", ()), getattr(node, "slice", None)]
    elif isinstance(node, Wait | ast.Lambda):
        raise Unsuitable(f"{source.cite(node)} may differ from one call to the next")
    else:
        parts = list(ast.iter_child_nodes(node))
    for part in filter(None, parts):
        check(project, source, part, known)


def is_fixed(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    try:
        check(project, source, node)
    except Unsuitable:
        return False
    return True


def _is_fixed(project: Codebase, source: SourceFile, node: ast.expr, known: Collection[ast.AST]) -> bool:
    """Check the node itself, without its arguments or its index."""
    head = (
        node.func if isinstance(node, ast.Call) else node.value if isinstance(node, ast.Subscript) else node
    )
    if _belongs_to(source, head, known):
        return True
    dotted = names.qualified(source, head)
    if names.is_under(dotted, _ENVIRONMENT):
        return changed_variable(project) is None
    if names.is_under(dotted, _PURE):
        return True
    if isinstance(head, ast.Name) and not names.resolve(source, head):
        return head.id in ("__file__", *_PURE_BUILTINS)
    return head is node and _is_a_constant(project, source, node)


def _belongs_to(source: SourceFile, node: ast.expr, known: Collection[ast.AST]) -> bool:
    """Check for one of the known names, or an attribute of one."""
    if isinstance(node, ast.Name):
        return any(binder in known for binder in names.resolve(source, node))
    is_known = any(source.of(node) == source.of(one) for one in known)
    return isinstance(node, ast.Attribute) and (is_known or _belongs_to(source, node.value, known))


def _is_a_constant(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Check for a name that a module binds once, or a setting in capitals, which nothing changes."""
    name = names.last_name(node)
    stores = (one for _, one in project.find(ast.Attribute) if not isinstance(one.ctx, ast.Load))
    if definitions.first_variable(source, node) or any(one.attr == name for one in stores):
        return False
    binders = project.binders(source, node)
    if len(binders) == 1 and names.scope(*binders[0]) is binders[0].source.tree:
        home, binder = binders[0]
        is_assigned = names.assigned(home, binder) and home.statement(binder) in home.tree.body
        return bool(is_assigned) and not any(_changes(*use) for use in project.references(home, binder))
    is_setting = isinstance(node, ast.Attribute) and name.isupper() and not source.find(ast.Call, node)
    return is_setting and not any(isinstance(binder.node, Function) for binder in binders)


def _changes(source: SourceFile, use: ast.expr) -> bool:
    """Check for a store into the object, or a call of a method whose result is not wanted."""
    outer = source.parent(use)
    if not isinstance(outer, ast.Subscript | ast.Attribute) or outer.value is not use:
        return False
    call = names.call_of(source, outer)
    is_a_command = call is not None and isinstance(source.parent(call), ast.Expr)
    return not isinstance(outer.ctx, ast.Load) or (
        is_a_command and names.last_name(outer) not in _READS_A_CONTAINER
    )


def changed_variable(project: Codebase, prefixes: tuple[str, ...] = ("",)) -> Located[ast.AST] | None:
    """Return a place that may give an environment variable with such a name one value after another."""
    writes = [site for site, name in _writes(project) if name is None or name.upper().startswith(prefixes)]
    texts = [source.of(node) for source, node in writes]
    again = (one for one in writes if texts.count(one.source.of(one.node)) > 1)
    return next(again, None) or next((one for one in writes if call_sites.is_repeated(project, *one)), None)


def _writes(project: Codebase) -> list[tuple[Located[ast.AST], str | None]]:
    """Return what sets environment variables, each with the variable's name if that is written out."""
    found: list[tuple[Located[ast.AST], str | None]] = []
    for source, item in project.find(ast.Subscript):
        if not isinstance(item.ctx, ast.Load) and names.qualified(source, item.value) == "os.environ":
            name = str(item.slice.value) if isinstance(item.slice, ast.Constant) else None
            found.append((Located(source, item), name))
    calls = (site for site in project.calls() if project.callee(*site) in _SETS_VARIABLES)
    return found + [(site, None) for site in calls]


def preparations(project: Codebase) -> list[Located[ast.AST]]:
    """Return what sets a variable, changes folder or patches, which an import might precede."""
    prepares = [site for site in project.calls() if names.is_under(project.callee(*site), _PREPARES)]
    return [*prepares, *(site for site, _ in _writes(project)), *project.patch_calls()]


def is_ready_at_import(project: Codebase) -> bool:
    return not preparations(project)
