"""Traces a URL in the user's code back to what gives it its scheme, host and port."""

import ast
import re
from dataclasses import dataclass

from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Comprehension, SourceFile

_WHOLE_HOST = re.compile(r"(https?://([\w.-]+)(?::\d+)?)(?:[/?#]|$)")
_STARTS_WITH_A_FIELD = re.compile(r"(?i:[rfu]*)('''|\"\"\"|'|\")(%s|\{)")
_KEEP_THE_START = ("urljoin", "Request", "URL", "str", "list", "tuple", "sorted", "iter")
_TRIMS = ("rstrip", "strip", "prepare")
_MOST_STEPS = 12


@dataclass(frozen=True)
class UrlOrigin:
    key: str
    """Equal for two URLs that surely start alike. For a literal, it is the origin itself."""
    host: str = ""
    """Of a literal."""
    spellings: tuple[Located[ast.expr], ...] = ()
    """Expressions whose value starts with the origin. The last one reads it from the environment."""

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
        """An expression, valid at the node, for a URL of this origin."""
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
    """True if the expression is made of the module's constants, and all are bound by then."""
    binders = [
        binder for name in names.reads(source, node) for binder in names.bindings(source, name.id, name)
    ]
    is_hidden = any(
        names.bindings(source, n.id, at) != names.bindings(source, n.id, n) for n in names.reads(source, node)
    )
    is_early = all(source.start(binder) < source.start(at) for binder in binders)
    return is_early and not is_hidden and not definitions.first_variable(source, node)


def _variable(source: SourceFile, node: ast.expr) -> str | None:
    """The name of the environment variable that the expression reads, with no default."""
    key = None
    if isinstance(node, ast.Subscript) and names.qualified(source, node.value) == "os.environ":
        key = node.slice
    elif isinstance(node, ast.Call) and names.qualified(source, node.func) in ("os.getenv", "os.environ.get"):
        key = node.args[0] if len(node.args) == 1 and not node.keywords else None
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None


def origins_of(project: Codebase, url: Located[ast.expr]) -> tuple[UrlOrigin, ...] | None:
    """Every origin that a URL, or a list of them, may have. None if one of them cannot be told."""
    found = _trace(project, url, (), 0)
    return None if found is None else tuple({origin.key: origin for origin in found}.values())


def _trace(
    project: Codebase, site: Located[ast.expr], spellings: tuple[Located[ast.expr], ...], steps: int
) -> list[UrlOrigin] | None:
    source, node = site
    text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
    if text is not None or (_is_formatted(source, node) and not _STARTS_WITH_A_FIELD.match(source.of(node))):
        origin = UrlOrigin.literal(text if text is not None else source.of(node).lstrip("rRfF").strip("'\""))
        return [origin] if origin else None
    if steps > _MOST_STEPS:
        return None
    if starts := _starts(source, node):
        parts = [Located(source, start) for start in starts]
        # What led here may be a list, or have a path of its own.
        spellings = ()
    elif isinstance(node, ast.Name | ast.Attribute) and (parts := _values(project, source, node)):
        spellings = (*spellings, site) if len(parts) == 1 and not _is_in_a_loop(project, site) else ()
    elif variable := _variable(source, node):
        return [UrlOrigin(f"${variable}", spellings=(*spellings, site))]
    elif spellings and not isinstance(node, ast.Name) and _is_named_url(spellings[-1]):
        return [UrlOrigin(f"{source.name}:{source.of(node)}", spellings=spellings)]
    else:
        return None
    found: list[UrlOrigin] = []
    for part in parts:
        if (more := _trace(project, part, spellings, steps + 1)) is None:
            return None
        found += more
    return found


def _is_named_url(site: Located[ast.expr]) -> bool:
    """True for a constant of the module that is used as text: joined to a path, or itself the URL."""
    source, node = site
    return not definitions.first_variable(source, node) and not (
        isinstance(outer := source.parent(node), ast.For | ast.comprehension)
        or (isinstance(outer, ast.Call) and "map" in names.last_name(outer.func))
    )


def _is_formatted(source: SourceFile, node: ast.expr) -> bool:
    """An f-string is parsed as the list of its fields."""
    return isinstance(node, ast.List) and not source.of(node).startswith("[")


def _starts(source: SourceFile, node: ast.expr) -> list[ast.expr]:
    """The parts that the expression's text, or that of each of its items, begins with."""
    if _is_formatted(source, node) and isinstance(node, ast.List):
        return node.elts[:1]
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return node.elts
    if isinstance(node, Comprehension) and not isinstance(node, ast.DictComp):
        return [node.elt]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BinOp):
        if isinstance(node.op, ast.Mod) and _STARTS_WITH_A_FIELD.match(source.of(node.left)):
            return node.right.elts[:1] if isinstance(node.right, ast.Tuple) else [node.right]
        return [node.left]
    if not isinstance(node, ast.Call):
        return []
    name = names.last_name(node.func)
    if isinstance(node.func, ast.Attribute) and name in (*_TRIMS, "format"):
        is_a_field = name == "format" and re.match(r"""['"]\{0?\}""", source.of(node.func.value))
        return node.args[:1] if is_a_field else [node.func.value]
    return (
        node.args[-1:]
        if name == "Request" and len(node.args) > 1 and _is_a_method(node.args[0])
        else (node.args[:1] if name in _KEEP_THE_START else [])
    )


def _is_a_method(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and str(node.value).isupper()


def _loops(project: Codebase, source: SourceFile, node: ast.expr) -> list[Located[ast.expr]]:
    """What the loops that bind the name go through."""
    outers = ((other, other.parent(binder)) for other, binder in project.binders(source, node))
    return [
        Located(other, outer.iter)
        for other, outer in outers
        if isinstance(outer, ast.For | ast.comprehension)
    ]


def _is_in_a_loop(project: Codebase, site: Located[ast.expr]) -> bool:
    return bool(_loops(project, *site))


def _values(project: Codebase, source: SourceFile, node: ast.expr) -> list[Located[ast.expr]]:
    return [*project.values(source, node), *_loops(project, source, node)]
