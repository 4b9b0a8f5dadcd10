"""What the names in one file mean: where each is bound, and which import it stands for."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache

from tlslab.fixes.source.source_file import Comprehension, Function, SourceFile

_PATCHING = re.compile(r"(monkey_?)?patch(_\w+)?|inject_into_\w+|init_gevent")
_TEMPORARY_PATCHING = ("unittest", "mock", "requests", "httpx")  # whose patch() is another thing


def scope(source: SourceFile, node: ast.AST) -> ast.AST:
    """The function, class, comprehension or module in which a name at this node is looked up first."""
    child = node
    for outer in source.ancestors(node):
        if isinstance(outer, Function | ast.Lambda | ast.ClassDef):
            body = outer.body if isinstance(outer.body, list) else [outer.body]
            if child in body or (isinstance(node, ast.arg) and isinstance(child, ast.arguments)):
                return outer
        elif isinstance(outer, Comprehension):
            return outer
        child = outer
    return source.tree


def bound_name(node: ast.AST) -> str | None:
    """The name that this node binds, if it binds one."""
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    if isinstance(node, Function | ast.ClassDef | ast.ExceptHandler):
        return node.name
    return node.arg if isinstance(node, ast.arg) else None


@lru_cache(maxsize=256)
def _tables(source: SourceFile) -> dict[ast.AST, dict[str, list[ast.AST]]]:
    tables: dict[ast.AST, dict[str, list[ast.AST]]] = defaultdict(dict)
    nodes = list(ast.walk(source.tree))
    globals_ = {(scope(source, n), name) for n in nodes if isinstance(n, ast.Global) for name in n.names}
    for node in sorted(filter(bound_name, nodes), key=source.start):
        name, owner = bound_name(node) or "", scope(source, node)
        tables[source.tree if (owner, name) in globals_ else owner].setdefault(name, []).append(node)
    return tables


def bindings(source: SourceFile, name: str, at: ast.AST) -> list[ast.AST]:
    """The nodes that bind the name as it is seen from a node."""
    tables = _tables(source)
    owner = first = scope(source, at)
    while owner is not source.tree:
        if name in tables[owner] and (owner is first or not isinstance(owner, ast.ClassDef)):
            break
        owner = scope(source, owner)
    return tables[owner].get(name, [])


def reads(source: SourceFile, node: ast.AST) -> list[ast.Name]:
    """The names that the node reads and does not itself bind."""
    return [
        name
        for name in source.find(ast.Name, node)
        if isinstance(name.ctx, ast.Load)
        and not any(source.within(binder, node) for binder in bindings(source, name.id, name))
    ]


def uses(source: SourceFile, binder: ast.AST) -> list[ast.Name]:
    """The reads of the name that this node binds."""
    name = bound_name(binder)
    return [
        node
        for node in source.find(ast.Name)
        if node.id == name and isinstance(node.ctx, ast.Load) and binder in bindings(source, node.id, node)
    ]


def imported(source: SourceFile, alias: ast.alias) -> str:
    """The dotted name of what the alias binds. A relative import keeps its dots."""
    statement = source.parent(alias)
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + ".".join(filter(None, [statement.module, alias.name]))
    return alias.name if alias.asname else alias.name.partition(".")[0]


def qualified(source: SourceFile, node: ast.AST) -> str:
    """The dotted name that an expression has through the file's imports, or "" if it has none."""
    if isinstance(node, ast.Attribute):
        base = qualified(source, node.value)
        return base and f"{base}.{node.attr}"
    if isinstance(node, ast.Name):
        aliases = [found for found in bindings(source, node.id, node) if isinstance(found, ast.alias)]
        return imported(source, aliases[0]) if aliases else ""
    return ""


def last_name(node: ast.AST) -> str:
    """`get` of `session.get` and of `get`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def package(dotted: str) -> str:
    return dotted.partition(".")[0]


def assigned(source: SourceFile, target: ast.AST) -> ast.expr | None:
    """The value that an assignment or a `with` gives to this target."""
    parent = source.parent(target)
    if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and parent.value is not target:
        return parent.value
    if isinstance(parent, ast.withitem) and parent.optional_vars is target:
        return parent.context_expr
    return None


def target_of(source: SourceFile, value: ast.AST) -> ast.expr | None:
    """The one name or attribute that an assignment or a `with` gives this value to."""
    parent = source.parent(value)
    target = None
    if isinstance(parent, ast.Assign) and len(parent.targets) == 1:
        target = parent.targets[0]
    elif isinstance(parent, ast.AnnAssign):
        target = parent.target
    elif isinstance(parent, ast.withitem):
        target = parent.optional_vars
    return target if isinstance(target, ast.Name | ast.Attribute) and target is not value else None


def taken(source: SourceFile, besides: Collection[ast.AST] = ()) -> set[str]:
    """Every name that the file binds or reads, apart from at the given nodes."""
    nodes = [node for node in ast.walk(source.tree) if node not in besides]
    return {node.id if isinstance(node, ast.Name) else bound_name(node) or "" for node in nodes}


def patch_calls(source: SourceFile, inside: ast.AST | None = None) -> Iterator[ast.Call]:
    """The statements that call an imported function whose name says that it monkey-patches."""
    for call in source.find(ast.Call, inside):
        name = qualified(source, call.func)
        if (
            isinstance(source.parent(call), ast.Expr)
            and _PATCHING.fullmatch(name.rpartition(".")[2])
            and not (name.endswith(".patch") and package(name) in _TEMPORARY_PATCHING)
        ):
            yield call
