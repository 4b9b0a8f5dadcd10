"""An object that the user's code makes: where it is named, set up, used and closed."""

import ast
import dataclasses
import re
from collections.abc import Iterator, Sequence

from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.source import blocks, definitions, imports, names
from tlslab.fixes.source.arguments import in_order
from tlslab.fixes.source.draft import Draft, dedented
from tlslab.fixes.source.source_file import SourceFile, Unsuitable, With
from tlslab.results.model import Frame

CONTEXTS = frozenset(
    [f"{module}.SSLContext" for module in ("ssl", "gevent", "truststore")]
    + ["ssl.create_default_context", "ssl._create_unverified_context", "ssl._create_stdlib_context"]
    + ["gevent.create_default_context", "urllib3.create_urllib3_context", "httpx.create_ssl_context"]
    + ["urllib3.PyOpenSSLContext"]
)
# A run may fail before it makes its client, or make one in C. So these kinds count without being seen.
_CLIENTS = frozenset(
    [f"urllib3.{name}" for name in ("PoolManager", "ProxyManager", "HTTPSConnectionPool")]
    + ["requests.Session", "requests.session", "httpx.Client", "httpx.AsyncClient", "aiohttp.ClientSession"]
    + ["boto3.client", "boto3.resource", "httplib2.Http", "pycurl.Curl"]
    + [f"{module}.{name}Connection" for module in ("http", "httplib") for name in ("HTTP", "HTTPS")]
)
SAFE_TO_SHARE = ("urllib3.PoolManager", "urllib3.ProxyManager", "urllib3.HTTPSConnectionPool", "boto3.client")
"""These are thread-safe, and keep nothing of a caller's. No run can show that of a client."""
VERBS = ("get", "post", "put", "patch", "delete", "head", "options", "request", "stream")
_SETS_UP = re.compile(r"mount|setopt|(load|set|add|register)(_\w+)?")
_CHANGES_A_PART = ("update", "append", "pop", "clear", "setdefault")
CLOSES = ("close", "aclose", "clear")
_VARYING = ("time", "datetime", "uuid", "random", "secrets")


@dataclasses.dataclass(frozen=True)
class Instance:
    source: SourceFile
    call: ast.Call
    target: ast.expr | None
    uses: Sequence[ast.expr]
    setup: Sequence[ast.stmt]
    closes: Sequence[ast.stmt]

    @property
    def text(self) -> str:
        return dedented(self.source, self.call)

    @property
    def parts(self) -> list[ast.AST]:
        return [self.call.func, *in_order(self.source, self.call)]

    @property
    def statement(self) -> ast.stmt:
        return self.source.statement(self.call)

    @property
    def label(self) -> str:
        return self.source.of(self.target or self.call)

    @property
    def targets(self) -> list[ast.expr]:
        return [self.target] if self.target else []

    @property
    def is_entered(self) -> bool:
        return isinstance(self.source.parent(self.call), ast.withitem)


def instance(source: SourceFile, call: ast.Call) -> Instance:
    target = names.target_of(source, call)
    uses: list[ast.expr] = []
    if isinstance(target, ast.Name):
        uses += names.uses(source, target)
    elif target:
        same = (n for n in source.find(ast.Attribute, source.top(call)) if source.of(n) == source.of(target))
        uses += (node for node in same if isinstance(node.ctx, ast.Load))
    roles = [(source.statement(use), _role(source, use)) for use in uses]
    setup, closes = ([step for step, role in roles if role == wanted] for wanted in ("setup", "close"))
    return Instance(source, call, target, uses, setup, closes)


def clients(run: FaultyRun, stacks: Sequence[Sequence[Frame]]) -> list[tuple[Instance, str]]:
    """Return the named clients, those of the stacks first, then other objects that they call, with kinds."""
    project, seen = run.project, call_sites.makings(run)
    traced = [site for stack in stacks for site in call_sites.objects(project, stack)]
    libraries = {package_of(frame) for stack in stacks for frame in stack} - {""}
    found: list[tuple[Instance, str]] = []
    others: list[tuple[Instance, str]] = []
    for site in dict.fromkeys([*traced, *project.calls()]):
        if making := seen.get(site):
            kind = call_sites.kind_made(project, site, making)
            is_client = making.has("client", "pool", "connection") and not making.sends
            is_client = is_client and not isinstance(site.source.parent(site.node), ast.Await)
        else:
            kind = call_sites.kind(project, site)
            is_client = kind in _CLIENTS and run.has_run(*site)
        called_into = site in traced and names.package(kind) in libraries and not imports.is_standard(kind)
        if (is_client or called_into) and (made := instance(*site)).target:
            (found if is_client else others).append((made, kind))
    return found + others


def sharing(run: FaultyRun, findings: Sequence[SharedConnection]) -> list[tuple[Instance, str]]:
    """Return the clients behind shared connections or, if none was seen, behind the fault."""
    stacks = [stack for one in findings for stack in (one.stack, one.opened_stack)]
    return clients(run, stacks or run.stacks)


def usual_names(kind: str) -> tuple[str, str]:
    if kind in CONTEXTS:
        return "ssl_context", "shared_context"
    word = "session" if kind.lower().endswith("session") else "http" if "urllib3" in kind else "client"
    return word, f"shared_{word}"


def check_constant(source: SourceFile, nodes: Sequence[ast.AST]) -> None:
    """Refuse unless the nodes mean the same at the top of the module."""
    for node in nodes:
        if name := definitions.first_variable(source, node):
            raise Unsuitable(f"{source.cite(node)} depends on `{name.id}`, which may vary")


def _role(source: SourceFile, use: ast.expr) -> str:
    node, depth = use, 0
    while isinstance(outer := source.parent(node), ast.Attribute | ast.Subscript) and outer.value is node:
        node, depth = outer, depth + 1
    if not isinstance(getattr(node, "ctx", None), ast.Load):
        return "setup"
    if not (depth and isinstance(outer, ast.Call) and isinstance(source.statement(use), ast.Expr)):
        return ""
    method = names.last_name(node)
    if _SETS_UP.fullmatch(method) or (depth > 1 and method in _CHANGES_A_PART):
        return "setup"
    return "close" if method in CLOSES else ""


def setup_steps(made: Instance, allowed: Sequence[ast.AST] = ()) -> list[ast.stmt]:
    """Return the statements that set the object up, with the variables that only they need, in order.

    Refuse if the outcome may differ from one time to the next. `allowed` are variables that do not.
    """
    source, statement = made.source, made.statement
    neighbours = [*source.block(statement), *(statement.body if isinstance(statement, With) else [])]
    if made.target and len(names.bindings(source, made.label, made.target)) > 1:
        raise Unsuitable(f"{made.label} at {source.place(statement)} is also set elsewhere")
    for step in made.setup:
        if step not in neighbours:
            raise Unsuitable(f"{source.place(step)} changes the object in some cases only")
    parts: list[ast.AST] = [*made.parts, *made.setup]
    known = [*allowed, *made.targets]
    for part in parts:  # which grows meanwhile
        parts += _assignments_for(source, part, known)
        _check_calls_are_constant(source, part)
    steps = sorted((part for part in parts if isinstance(part, ast.stmt)), key=source.start)
    if outside := next((step for step in steps if step not in neighbours), None):
        raise Unsuitable(f"{source.place(statement)} depends on {source.place(outside)}, in another block")
    return steps


def _assignments_for(source: SourceFile, part: ast.AST, known: list[ast.AST]) -> Iterator[ast.stmt]:
    """Yield the one assignment of each variable that the part reads, and add the variable to `known`."""
    while name := definitions.first_variable(source, part, known):
        binders = names.resolve(source, name)
        value = names.assigned(source, binders[0])
        if len(binders) > 1 or value is None or not isinstance(source.parent(value), ast.Assign):
            raise Unsuitable(f"what {source.place(part)} sets up depends on `{name.id}`, which may vary")
        known.append(binders[0])
        yield source.statement(value)


def _check_calls_are_constant(source: SourceFile, part: ast.AST) -> None:
    for call in source.find(ast.Call, part):
        dotted = names.qualified(source, call.func)
        is_users = isinstance(call.func, ast.Name) and not dotted and names.resolve(source, call.func)
        if is_users or names.package(dotted) in _VARYING:
            raise Unsuitable(f"{source.cite(call)} may vary")


def construction(made: Instance, steps: Sequence[ast.stmt], name: str, value: str = "") -> str:
    """Return the statements that make the object under another name. `value` stands in for its call."""
    source, lines = made.source, []
    for node in sorted([made.call, *steps], key=source.start):
        text = dedented(source, node)
        if node is made.call:
            text = f"{name} = {value or made.text}"
        elif made.target:
            text = re.sub(rf"""(?<![\w."']){re.escape(made.label)}(?=\.)""", name, text)
        lines.append(text)
    return "\n".join(lines)


def replace(draft: Draft, made: Instance, steps: Sequence[ast.stmt], name: str) -> None:
    """Have the code use the named object, and neither make, set up nor close one of its own."""
    source, statement = made.source, made.statement
    item = source.parent(made.call)
    if isinstance(statement, With) and isinstance(item, ast.withitem):
        blocks.unwrap(draft, statement, item)
    elif isinstance(made.target, ast.Name):
        draft.remove(statement)
    else:
        draft.replace(made.call, name)
    gone = [*steps, *made.closes]
    for step in gone:
        outer = source.parent(step)
        if isinstance(outer, ast.Try) and outer.finalbody == [step]:
            blocks.drop_finally(draft, outer)
        else:
            draft.remove(step)
    for use in made.uses if isinstance(made.target, ast.Name) else []:
        if source.statement(use) not in gone and source.of(use) != name:
            draft.replace(use, name)
