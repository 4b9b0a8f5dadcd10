"""Traces a URL in the user's code back to what gives it its scheme, host and port."""

import ast
import re
from dataclasses import dataclass

from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile

_WHOLE_HOST = re.compile(r"(https?://([\w.-]+)(?::\d+)?)(?:[/?#]|$)")
_STARTS_WITH_A_FIELD = re.compile(r"(?i:[rfu]*)('''|\"\"\"|'|\")(%s|\{)")
_KEEP_THE_START = ("urljoin", "Request", "URL", "str", "list", "tuple", "sorted", "iter")
_MOST_STEPS = 12
_Spellings = tuple[Located[ast.expr], ...]


@dataclass(frozen=True)
class UrlOrigin:
    key: str  # equal for two URLs that surely start alike; for a literal, the origin itself
    host: str = ""  # of a literal
    spellings: _Spellings = ()  # expressions that start with the origin; the last reads the environment

    @classmethod
    def literal(cls, url: str) -> "UrlOrigin | None":
        found = _WHOLE_HOST.match(url)
        return cls(found[1].lower(), found[2].lower()) if found else None

    @property
    def name(self) -> str:
        if self.host:
            return self.key
        constants = (one for one in self.spellings if not definitions.first_variable(*one))
        source, node = next(constants, self.spellings[-1])
        return source.of(node)

    def url(self, draft: Draft, at: ast.AST) -> str | None:
        """Return an expression, valid at the node, for a URL of this origin."""
        source = draft.source
        if self.host:
            return source.quoted(f"{self.key}/")
        for other, node in self.spellings:
            if other is source and _is_ready(source, node, at):
                return source.of(node)
        if variable := _variable(*self.spellings[-1]):
            return f"{imports.refer(draft, 'os', 'environ', at)}[{source.quoted(variable)}]"
        return None


def _is_ready(source: SourceFile, node: ast.expr, at: ast.AST) -> bool:
    """Check that the expression is made of the module's constants, and all are bound by then."""
    reads = names.reads(source, node)
    is_hidden = any(names.bindings(source, name.id, at) != names.resolve(source, name) for name in reads)
    is_early = all(source.start(binder) < source.start(at) for binder in names.needed_by(source, node))
    return is_early and not is_hidden and not definitions.first_variable(source, node)


def _variable(source: SourceFile, node: ast.expr) -> str | None:
    """Return the name of the environment variable that the expression reads, with no default."""
    key = None
    if isinstance(node, ast.Subscript) and names.qualified(source, node.value) == "os.environ":
        key = node.slice
    elif isinstance(node, ast.Call) and names.qualified(source, node.func) in ("os.getenv", "os.environ.get"):
        key = node.args[0] if len(node.args) == 1 and not node.keywords else None
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None


def origins_of(
    project: Codebase, site: Located[ast.expr], spellings: _Spellings = (), steps: int = 0
) -> list[UrlOrigin] | None:
    """Return every origin that a URL, or a list of them, may have. None if one of them cannot be told."""
    source, node = site
    if (text := _literal_start(source, node)) is not None:
        origin = UrlOrigin.literal(text)
        return [origin] if origin else None
    if steps > _MOST_STEPS:
        return None
    if parts := [Located(source, start) for start in _starts(source, node)]:
        spellings = ()  # what led here may be a list, or have a path of its own
    elif parts := [*project.values(source, node), *(looped := loops_over(project, source, node))]:
        spellings = (*spellings, site) if len(parts) == 1 and not looped else ()
    else:
        return _opaque(site, spellings)
    found: dict[str, UrlOrigin] = {}
    for part in parts:
        if (more := origins_of(project, part, spellings, steps + 1)) is None:
            return None
        found |= {origin.key: origin for origin in more}
    return list(found.values())


def _literal_start(source: SourceFile, node: ast.expr) -> str | None:
    if _is_formatted(source, node) and not _STARTS_WITH_A_FIELD.match(source.of(node)):
        return source.of(node).lstrip("rRfF").strip("'\"")
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _opaque(site: Located[ast.expr], spellings: _Spellings) -> list[UrlOrigin] | None:
    """Return the origin of a value that the text does not give: a variable's, or a named constant's."""
    source, node = site
    if variable := _variable(source, node):
        return [UrlOrigin(f"${variable}", spellings=(*spellings, site))]
    if spellings and not isinstance(node, ast.Name) and _is_named_url(spellings[-1]):
        return [UrlOrigin(f"{source.name}:{source.of(node)}", spellings=spellings)]
    return None


def _is_named_url(site: Located[ast.expr]) -> bool:
    """Check for a constant of the module that is used as text: joined to a path, or itself the URL."""
    source, node = site
    outer = source.parent(node)
    is_mapped = isinstance(outer, ast.Call) and "map" in names.last_name(outer.func)
    is_a_list = is_mapped or isinstance(outer, ast.For | ast.comprehension)
    return not is_a_list and not definitions.first_variable(source, node)


def _is_formatted(source: SourceFile, node: ast.expr) -> bool:
    """Check for an f-string, which is parsed as the list of its fields."""
    return isinstance(node, ast.List) and not source.of(node).startswith("[")


def _starts(source: SourceFile, node: ast.expr) -> list[ast.expr]:
    """Return the parts that the expression's text, or that of each of its items, begins with."""
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return items[:1] if _is_formatted(source, node) else items
        case ast.ListComp(elt=item) | ast.SetComp(elt=item) | ast.GeneratorExp(elt=item):
            return [item]
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BinOp(op=ast.Mod()) if _STARTS_WITH_A_FIELD.match(source.of(node.left)):
            return node.right.elts[:1] if isinstance(node.right, ast.Tuple) else [node.right]
        case ast.BinOp():
            return [node.left]
    return _starts_of_call(source, node) if isinstance(node, ast.Call) else []


def _starts_of_call(source: SourceFile, call: ast.Call) -> list[ast.expr]:
    name = names.last_name(call.func)
    if isinstance(call.func, ast.Attribute) and name in ("rstrip", "strip", "prepare", "format"):
        is_a_field = name == "format" and re.match(r"""['"]\{0?\}""", source.of(call.func.value))
        return call.args[:1] if is_a_field else [call.func.value]
    match name, call.args:
        case "Request", [ast.Constant(value=method), *_, url] if str(method).isupper():
            return [url]
    return call.args[:1] if name in _KEEP_THE_START else []


def loops_over(project: Codebase, source: SourceFile, node: ast.expr) -> list[Located[ast.expr]]:
    """Return what the loops that bind the name go through."""
    outers = ((other, other.parent(binder)) for other, binder in project.binders(source, node))
    return [Located(other, one.iter) for other, one in outers if isinstance(one, ast.For | ast.comprehension)]
