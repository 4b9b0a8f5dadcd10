"""Finds where a program writes a file or changes a setting while it runs."""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.source import arguments, callees, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, results

_WRITES_ITS_LAST = re.compile(
    r"os\.(replace|renames?|symlink|link)|shutil\.(copy\w*|move|unpack_archive)|.*\.urlretrieve"
)
_METHODS_THAT_WRITE_THEIR_LAST = ("download_file", "download_to_filename", "extractall", "rename", "replace")
_METHODS_THAT_WRITE_THEIR_OWNER = ("write_text", "write_bytes", "symlink_to", "hardlink_to")
_RUNS_A_COMMAND = ("subprocess", "os.system", "asyncio.create_subprocess_exec")
_WRITING_COMMAND = re.compile(r"\b(cp|mv|ln|install|rsync|scp|tee|wget|certbot|renew)\b|-(key)?out\b|-o\b|>")
_READS_A_VARIABLE = ("os.getenv", "os.environ.get")
_CHANGES_A_CONTAINER = ("update", "pop", "clear", "read", "read_file", "reload", "refresh", "load", "set")
_FILE_NAME = re.compile(r"[\w.-]*\w(?=['\"]*$)")
_MOST_STEPS = 100


def marks(project: Codebase, source: SourceFile, path: ast.AST, with_folders: bool = False) -> set[str]:
    """Return what identifies a path: the settings and variables that hold it, and its last part."""
    found: set[str] = set()
    reached: list[Located[ast.AST]] = [Located(source, path)]
    for file, node in reached:
        found.update(_own_marks(file, node))
        onward = [Located(file, one) for one in _pieces(file, node, with_folders)]
        onward += project.values(file, node) if names.is_read(node) else []
        for home, function in callees.own_functions(project, file, getattr(node, "func", node)):
            onward += [Located(home, one) for one in results(function)]
        reached += [one for one in onward if one not in reached and len(reached) < _MOST_STEPS]
    return found


def _own_marks(source: SourceFile, node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant | ast.List) and source.of(node)[-1:] in "'\"":
        yield from _FILE_NAME.findall(source.of(node))[:1]
    elif isinstance(node, ast.Call) and names.qualified(source, node.func) == "certifi.where":
        yield "certifi"
    elif isinstance(node, ast.Attribute) and node.attr not in ("name", "path", "parent"):
        yield node.attr
    elif isinstance(node, ast.Name) and _is_global(source, node):
        yield node.id


def _is_global(source: SourceFile, name: ast.Name) -> bool:
    binders = names.resolve(source, name)
    return bool(binders) and binders == names.bindings(source, name.id, source.tree)


def _pieces(source: SourceFile, node: ast.AST, with_folders: bool) -> list[ast.AST]:
    """Return the expressions that a path is put together from, or only those that end it."""
    match node:
        case ast.BinOp(left=left, right=right):
            return [left, right] if with_folders else [left] if isinstance(node.op, ast.Mod) else [right]
        case ast.BoolOp(values=choices) | ast.Tuple(elts=choices):
            return [*choices]
        case ast.IfExp(body=first, orelse=second):
            return [first, second]
        case ast.Subscript(slice=key):
            return [key]
        case ast.List(elts=fields):  # or an f-string
            return [*fields] if with_folders else [*fields[-1:]] * source.of(node).rstrip("'\"").endswith("}")
        case ast.Call(func=function, args=given):
            if names.last_name(function) in ("get", "getenv") or (with_folders and given):
                return [*given]
            return [*given[-1:]] or ([function.value] if isinstance(function, ast.Attribute) else [])
    return []


def written_paths(project: Codebase) -> Iterator[Located[ast.expr]]:
    for source, call in project.calls():
        yield from (Located(source, path) for path in _written_by(source, call))


def _written_by(source: SourceFile, call: ast.Call) -> list[ast.expr]:
    name, dotted = names.last_name(call.func), names.qualified(source, call.func)
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    if name == "open":
        modes = [*call.args[:2], *(one.value for one in arguments.keywords(call, "mode", "flags"))]
        is_a_mode = re.compile(r"['\"][rbt]*[wax+][bt+]*['\"]|.*O_(WRONLY|RDWR).*", re.DOTALL).fullmatch
        written = [one for one in modes if is_a_mode(source.of(one))]
        return ([one for one in call.args[:1] if one not in written] or owner) if written else []
    if _WRITES_ITS_LAST.fullmatch(dotted):
        return call.args[1:2] or [one.value for one in arguments.keywords(call, "dst", "filename")]
    if name in _METHODS_THAT_WRITE_THEIR_LAST and (name != "replace" or len(call.args) == 1):
        return arguments.values(call)[-1:]
    if names.is_under(dotted, _RUNS_A_COMMAND) and _WRITING_COMMAND.search(source.of(call)):
        return [one for given in call.args for one in getattr(given, "elts", [given])]
    return owner if name in _METHODS_THAT_WRITE_THEIR_OWNER else []


def variable_read(source: SourceFile, node: ast.AST) -> str:
    """Return the name of the environment variable that the node reads or sets, or ""."""
    match node:
        case ast.Subscript(value=owner, slice=ast.Constant(value=str(name))):
            return name if names.qualified(source, owner) == "os.environ" else ""
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            return name if names.qualified(source, function) in _READS_A_VARIABLE else ""
    return ""


def changes_of_variable(project: Codebase, name: str) -> Iterator[Located[ast.AST]]:
    for source, item in project.find(ast.Subscript):
        if not isinstance(item.ctx, ast.Load) and names.qualified(source, item.value) == "os.environ":
            yield from [Located(source, item)] if variable_read(source, item) in (name, "") else []
    for source, call in project.calls():
        dotted, text = names.qualified(source, call.func), source.of(call)
        is_a_reload = dotted == "dotenv.load_dotenv" and "override" in text
        names_it = name in text or not source.find(ast.Constant, call)
        if is_a_reload or (dotted in ("os.environ.update", "os.environ.pop", "os.putenv") and names_it):
            yield Located(source, call)


def changes_of_setting(project: Codebase, source: SourceFile, read: ast.expr) -> Iterator[Located[ast.AST]]:
    """Yield what gives a global or an attribute another value, or changes the container that it holds."""
    name, binders = names.last_name(read), project.binders(source, read)
    if isinstance(read, ast.Name) and not _is_global(source, read):
        return
    for file, binder in binders:
        function = file.function(binder)
        if function and function.name != "__init__" and isinstance(binder, ast.Name | ast.Attribute):
            yield Located(file, binder)
    module = names.qualified(source, read).rpartition(".")[0] if isinstance(read, ast.Attribute) else ""
    homes = {one.source for one in binders if names.scope(*one) is one.source.tree}
    for file, store in project.find(ast.Attribute):
        is_of_a_module = bool(names.qualified(file, store)) and bool(module or homes)
        if store.attr == name and not isinstance(store.ctx, ast.Load) and is_of_a_module:
            yield Located(file, store)
    for file, call in project.calls():
        if names.last_name(call.func) in ("reload", "setattr") and call.args:
            keys = [one.value for one in call.args[1:2] if isinstance(one, ast.Constant)]
            if project.module(names.qualified(file, call.args[0]) or "?", file) in homes and keys in (
                [],
                [name],
            ):
                yield Located(file, call)
    if any(names.assigned(*one) for one in binders):
        uses = (one for one in project.mentions_of(name) if set(project.binders(*one)) & set(binders))
        yield from (one for one in uses if _is_changed_in_place(*one) and _is_looked_into(source, read))


def _is_looked_into(source: SourceFile, read: ast.expr) -> bool:
    outer = source.parent(read)
    return isinstance(outer, ast.Subscript) or (outer is not None and names.last_name(outer) == "get")


def _is_changed_in_place(source: SourceFile, use: ast.expr) -> bool:
    outer = source.parent(use)
    if isinstance(outer, ast.Subscript):
        return outer.value is use and not isinstance(outer.ctx, ast.Load)
    is_a_command = isinstance(source.statement(use), ast.Expr)
    return isinstance(outer, ast.Attribute) and outer.attr in _CHANGES_A_CONTAINER and is_a_command
