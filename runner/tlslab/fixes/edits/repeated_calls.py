"""Finds the calls that built a client, a pool or a context again and again, and checks an edit of them."""

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tlslab.analysis.made import Making
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.source_file import Function, SourceFile, Unsuitable

# These sign a connection in, and not a request. Whoever reuses the connection is that user.
_CONNECTION_AUTH = ("ntlm", "kerberos", "gssapi", "sspi", "spnego")


@dataclass(frozen=True, eq=False)
class Repeat:
    site: CallSite
    making: Making
    kind: str

    @property
    def source(self) -> SourceFile:
        return self.site.source

    @property
    def call(self) -> ast.Call:
        return self.site.node

    def given(self, *keywords: str) -> list[ast.keyword]:
        return arguments.keywords(self.call, *keywords)

    def refuse_with(self, keywords: Collection[str]) -> None:
        """Refuse if the call has one of these arguments, or arguments that cannot be read."""
        if not arguments.are_written_out(self.call):
            raise Unsuitable(f"the arguments at {self.site} are not written out")
        given = [*(one.arg for one in self.call.keywords), *self.making.arguments]
        if name := next((one for one in given if one in keywords), None):
            raise Unsuitable(f"{self.site} has its own `{name}`")

    def refuse_if_varying(self, *keywords: str) -> None:
        if varying := sorted(self.making.varying.intersection(keywords or self.making.varying)):
            raise Unsuitable(f"the calls at {self.site} differed in `{varying[0]}`")

    def refuse_without_plain_import(self) -> None:
        if not self.has_plain_import:
            raise Unsuitable(f"what {self.site} calls is not imported at the top of the module")

    @property
    def has_plain_import(self) -> bool:
        """True unless the module puts off the import of what is called, or can do without it."""
        root = self.source.find(ast.Name, self.call.func)[:1]
        binders = [binder for name in root for binder in names.resolve(self.source, name)]
        statements = (self.source.statement(one) for one in binders if isinstance(one, ast.alias))
        return all(statement in self.source.tree.body for statement in statements)


def find(run: FaultyRun, least: int = 2) -> list[Repeat]:
    """Return the calls that built something at least so often, in the order of the source."""
    found = [
        Repeat(site, making, call_sites.kind_made(run.project, site, making))
        for site, making in call_sites.makings(run).items()
        if making.count >= least and making.built and _calls_it_directly(run, site)
    ]
    return sorted(found, key=lambda one: (one.source.name, one.source.start(one.call)))


def _calls_it_directly(run: FaultyRun, site: CallSite) -> bool:
    """Check that the call is not a function of the user's, nor one such as `map` that calls the library."""
    source, call = site
    is_builtin = isinstance(call.func, ast.Name) and not names.resolve(source, call.func)
    return not is_builtin and not run.project.functions(source, call.func)


def has_own_constructor(run: FaultyRun, repeat: Repeat) -> bool:
    """Check for a subclass of the user's whose arguments may not be those of the library's class."""
    own = {
        names.member(name)
        for name in repeat.making.classes
        if call_sites.is_own(run.project, repeat.source, name)
    }
    classes = (node for _, node in run.project.find(ast.ClassDef) if node.name in own)
    return any(
        isinstance(member, Function) and member.name == "__init__" for one in classes for member in one.body
    )


def suitable(found: Sequence[Repeat], check: Callable[[Repeat], object]) -> list[Repeat]:
    """Return those that `check` does not refuse. If it refuses all, raise the reason for the commonest."""
    kept, reasons = [], []
    for repeat in found:
        try:
            check(repeat)
            kept.append(repeat)
        except Unsuitable as reason:
            reasons.append((repeat.making.count, reason))
    if reasons and not kept:
        raise max(reasons, key=lambda pair: pair[0])[1]
    return kept


def check_connections_are_anonymous(run: FaultyRun) -> None:
    """Refuse to share connections where one may be signed in as a caller."""
    imported = [names.imported(*alias) for alias in run.project.find(ast.alias)]
    for module in sorted({*map(names.package, [*run.result.modules, *imported])}):
        if any(word in module for word in _CONNECTION_AUTH):
            raise Unsuitable(f"{module} signs in a whole connection, which callers must then not share")
