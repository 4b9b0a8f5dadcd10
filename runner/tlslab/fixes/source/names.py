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
    """Return the function, class, comprehension or module in which a name at this node is looked up first."""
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
    """Return the name that this node binds, if it binds one."""
    if isinstance(node, ast.alias):
        return node.asname or package(node.name)
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    if isinstance(node, Function | ast.ClassDef | ast.ExceptHandler):
        return node.name
    return node.arg if isinstance(node, ast.arg) else None


FILES_REMEMBERED = 10_000
"""More than a project may have. With fewer, each pass over a large one would index every file again."""


@lru_cache(maxsize=FILES_REMEMBERED)
def _tables(source: SourceFile) -> dict[ast.AST, dict[str, list[ast.AST]]]:
    tables: dict[ast.AST, dict[str, list[ast.AST]]] = defaultdict(dict)
    nodes = list(ast.walk(source.tree))
    globals_ = {(scope(source, n), name) for n in nodes if isinstance(n, ast.Global) for name in n.names}
    for node in sorted(filter(bound_name, nodes), key=source.start):
        name, owner = bound_name(node) or "", scope(source, node)
        tables[source.tree if (owner, name) in globals_ else owner].setdefault(name, []).append(node)
    return tables


def bindings(source: SourceFile, name: str, at: ast.AST) -> list[ast.AST]:
    """Return the nodes that bind the name as it is seen from a node."""
    tables = _tables(source)
    owner = first = scope(source, at)
    while owner is not source.tree:
        if name in tables[owner] and (owner is first or not isinstance(owner, ast.ClassDef)):
            break
        owner = scope(source, owner)
    return tables[owner].get(name, [])


def resolve(source: SourceFile, name: ast.Name) -> list[ast.AST]:
    """Return the nodes that bind the name where it stands."""
    return bindings(source, name.id, name)


def needed_by(source: SourceFile, node: ast.AST) -> list[ast.AST]:
    """Return the nodes that bind the names which the node reads."""
    return [binder for name in reads(source, node) for binder in resolve(source, name)]


def is_read(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)


def reads(source: SourceFile, node: ast.AST) -> list[ast.Name]:
    """Return the names that the node reads and does not itself bind."""
    found = filter(is_read, source.find(ast.Name, node))
    return [name for name in found if not any(source.within(one, node) for one in resolve(source, name))]


def uses(source: SourceFile, binder: ast.AST) -> list[ast.Name]:
    """Return the reads of the name that this node binds."""
    name = bound_name(binder)
    return [n for n in source.find(ast.Name) if n.id == name and is_read(n) and binder in resolve(source, n)]


def imported(source: SourceFile, alias: ast.alias) -> str:
    """Return the dotted name of what the alias binds. A relative import keeps its dots."""
    statement = source.parent(alias)
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + ".".join(filter(None, [statement.module, alias.name]))
    return alias.name if alias.asname else package(alias.name)


def qualified(source: SourceFile, node: ast.AST) -> str:
    """Return the dotted name that an expression has through the file's imports, or "" if it has none."""
    if isinstance(node, ast.Attribute):
        base = qualified(source, node.value)
        return base and f"{base}.{node.attr}"
    if isinstance(node, ast.Name):
        aliases = [found for found in resolve(source, node) if isinstance(found, ast.alias)]
        return imported(source, aliases[0]) if aliases else ""
    return ""


def last_name(node: ast.AST) -> str:
    """Return `get` for `session.get` and for `get`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def root(node: ast.expr) -> ast.expr:
    """Return `a` for `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node


def call_of(source: SourceFile, node: ast.AST) -> ast.Call | None:
    """Return the call in which the node is what is called."""
    parent = source.parent(node)
    return parent if isinstance(parent, ast.Call) and parent.func is node else None


def package(dotted: str) -> str:
    return dotted.partition(".")[0]


def member(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def is_under(dotted: str, prefixes: Collection[str]) -> bool:
    """Check that a dotted name is one of the prefixes, or a name inside one."""
    return any(f"{dotted}.".startswith(f"{prefix}.") for prefix in prefixes)


def assigned(source: SourceFile, target: ast.AST) -> ast.expr | None:
    """Return the value that an assignment or a `with` gives to this target."""
    parent = source.parent(target)
    if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and parent.value is not target:
        return parent.value
    if isinstance(parent, ast.withitem) and parent.optional_vars is target:
        return parent.context_expr
    return None


def target_of(source: SourceFile, value: ast.AST) -> ast.expr | None:
    """Return the one name or attribute that an assignment or a `with` gives this value to."""
    match source.parent(value):
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) | ast.withitem(optional_vars=target):
            return target if isinstance(target, ast.Name | ast.Attribute) and target is not value else None
    return None


def taken(source: SourceFile, besides: Collection[ast.AST] = ()) -> set[str]:
    """Return every name that the file binds or reads, apart from at the given nodes."""
    nodes = [node for node in ast.walk(source.tree) if node not in besides]
    return {node.id if isinstance(node, ast.Name) else bound_name(node) or "" for node in nodes}


def patch_calls(source: SourceFile, inside: ast.AST | None = None) -> Iterator[ast.Call]:
    """Yield the calls, each a statement, of an imported function whose name says that it monkey-patches."""
    for call in source.find(ast.Call, inside):
        name = qualified(source, call.func)
        is_other_patch = name.endswith(".patch") and package(name) in _TEMPORARY_PATCHING
        is_patch = _PATCHING.fullmatch(member(name)) and not is_other_patch
        if is_patch and isinstance(source.parent(call), ast.Expr):
            yield call
