"""Closes a streamed response on the paths on which the user's code is done with it."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tlslab.fixes.edits import responses, status_errors
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import blocks, callees, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.source_file import Comprehension, Exit, SourceFile, Unsuitable

# urllib3 would hand on a connection with the body still in it, and its `close` does not free the slot.
CLOSE = {
    "aiohttp": "{0}.release()",
    "requests": "{0}.close()",
    "httpx": "{0}.close()",
    "httpx2": "{0}.close()",
    "urllib3": "{0}.close()\n{0}.release_conn()",
}
# These have read all that they are given when they return.
_CONSUMERS = ("join", "list", "tuple", "sum", "sorted", "set", "next", "load", "copyfileobj", "writelines")


def close_code(library: str, is_awaited: bool) -> str:
    """Return the code that closes a library's response, which {0} stands for."""
    return "await {0}.aclose()" if is_awaited and library.startswith("httpx") else CLOSE[library]


@dataclass(frozen=True)
class Bound:
    """A statement `name = request`."""

    run: FaultyRun
    source: SourceFile
    statement: ast.Assign
    target: ast.Name
    library: str

    @property
    def close(self) -> str:
        return close_code(self.library, isinstance(self.statement.value, ast.Await)).format(self.target.id)

    @property
    def reader_of_errors(self) -> Located[ast.AST] | None:
        """A place that may read the response through the error for its status. aiohttp's carries none."""
        return None if self.library == "aiohttp" else status_errors.reader(self.run.project)

    @cached_property
    def later(self) -> list[ast.stmt]:
        """The statements that run next if the request succeeds, and only then."""
        source, outer = self.source, self.source.parent(self.statement)
        following = source.following(self.statement)
        if following or not isinstance(outer, ast.Try) or self.statement not in outer.body or outer.finalbody:
            return following
        are_left = all(isinstance(handler.body[-1], Exit) for handler in outer.handlers)
        return outer.orelse or (source.following(outer) if are_left else [])

    @cached_property
    def needs(self) -> list[ast.expr]:
        """The uses of the name that may need the body, or that hand the response on."""
        source, found = self.source, []
        for other, read in self.run.project.references(source, self.target):
            parent = other.parent(read)
            if other is not source or source.function(read) is not source.function(self.target):
                raise Unsuitable(f"{other.place(read)} may use the response later")
            if not self._only_looks(parent) and not self._is_of_another_request(read):
                found.append(read)
        return found

    def _only_looks(self, parent: ast.AST | None) -> bool:
        if not isinstance(parent, ast.Attribute):
            return isinstance(parent, ast.If | ast.Compare | ast.UnaryOp)
        is_check = parent.attr == "raise_for_status" and not self.reader_of_errors
        return is_check or parent.attr in responses.WITHOUT_THE_BODY

    def _is_of_another_request(self, read: ast.expr) -> bool:
        """Check that another assignment to the name comes just before the use, in a block around it."""
        source = self.source
        for binder in names.resolve(source, self.target):
            other = source.statement(binder)
            is_plain = (
                isinstance(other, ast.Assign) and binder in other.targets and other is not self.statement
            )
            after = source.following(other) if is_plain else []
            if _any_holds(source, after, read) and not _any_holds(source, after, self.statement):
                return True
        return False

    def needed_in(self, statements: Sequence[ast.AST]) -> list[ast.expr]:
        return [read for read in self.needs if _any_holds(self.source, statements, read)]

    def check_is_not_rebound(self, statements: Sequence[ast.stmt]) -> None:
        for binder in names.resolve(self.source, self.target):
            if _any_holds(self.source, statements, binder):
                raise Unsuitable(f"{self.source.place(binder)} gives `{self.target.id}` another value")


def _any_holds(source: SourceFile, statements: Sequence[ast.AST], node: ast.AST) -> bool:
    return any(source.within(node, statement) for statement in statements)


def after_its_uses(bound: Bound, drafts: Drafts) -> None:
    """Close the response however the statements that use it end. Refuse if anything may use it later."""
    source, draft, later = bound.source, drafts[bound.source], bound.later
    for read in bound.needs:
        if getattr(source.parent(read), "attr", "") == "raise_for_status":
            raise Unsuitable(f"its error carries the response, which {bound.reader_of_errors} may use later")
        if not (_any_holds(source, later, read) and _is_done_at_once(bound, read)):
            raise Unsuitable(f"the response is used at {source.place(read)}, perhaps later")
    if not bound.needs:
        draft.insert_after(bound.statement, bound.close)
        return
    using = later[: max(n for n, one in enumerate(later) if bound.needed_in([one])) + 1]
    bound.check_is_not_rebound(using)
    if not (source.has_own_lines(bound.statement) and source.has_own_lines(using[-1])):
        raise Unsuitable(f"{source.place(bound.statement)} shares its line")
    request, is_beside = _enterable(bound), using[0] in source.block(bound.statement)
    if request and is_beside:
        _enter(bound, request, using[-1], drafts)
    elif request and bound.library == "requests":
        blocks.wrap(draft, using, f"with {bound.target.id}:")
    else:
        blocks.wrap(draft, using, "try:")
        body = "\n".join(source.indent_step + line for line in bound.close.split("\n"))
        draft.insert_lines(source.lines(using[-1]).stop, f"finally:\n{body}", source.indent(using[0]))


def _enterable(bound: Bound) -> ast.expr | None:
    """Return the request, if a `with` on it closes its response."""
    value = bound.statement.value
    if bound.library == "aiohttp" and isinstance(value, ast.Await) and isinstance(value.value, ast.Call):
        is_direct = responses.is_of_aiohttp(bound.run.project, Located(bound.source, value.value))
        is_own = callees.own_functions(bound.run.project, bound.source, value.value.func)
        return value.value if is_direct and not is_own else None
    return value if bound.library == "requests" and bound.run.version("requests") >= (2, 18) else None


def _enter(bound: Bound, request: ast.expr, last: ast.stmt, drafts: Drafts) -> None:
    """Turn `name = request` into a `with` that goes as far as the last statement."""
    source, draft, statement = bound.source, drafts[bound.source], bound.statement
    indent, keyword = source.indent(statement), "async with " if bound.library == "aiohttp" else "with "
    draft.splice(source.start(statement), source.start(request), keyword)
    draft.splice(source.end(request), source.end(statement), f" as {bound.target.id}:")
    lines = range(source.lines(statement).stop, source.lines(last).stop)
    draft.reindent(lines, indent, indent + source.indent_step)


def _is_done_at_once(bound: Bound, read: ast.expr) -> bool:
    """Check that the use has finished with the body by the end of its statement."""
    source = bound.source
    use: ast.AST | None = source.parent(read)
    if any(isinstance(outer, ast.Lambda) for outer in source.ancestors(read)):
        return False
    if not isinstance(use, ast.Attribute):
        return _is_consumed(source, read)
    is_whole = responses.reads_it_all(source, use, bound.library == "aiohttp")
    while isinstance(outer := source.parent(use), ast.Attribute) and not is_whole:
        use = outer  # as in `raw.read`
    call = names.call_of(source, use)
    is_a_read = isinstance(use, ast.Attribute) and use.attr in responses.READS_IT_ALL
    if isinstance(use, ast.Attribute) and isinstance(use.ctx, ast.Store):
        return True
    if is_whole or (call and is_a_read):
        is_put_off = isinstance(use, ast.Attribute) and use.attr == "aread"
        return not _is_in_a_generator(source, read) and (
            not is_put_off or isinstance(source.parent(call or use), ast.Await)
        )
    return _is_consumed(source, call or use)


def _is_in_a_generator(source: SourceFile, node: ast.AST) -> bool:
    lazy = (outer for outer in source.ancestors(node) if isinstance(outer, ast.GeneratorExp))
    return not all(_is_consumed(source, one) for one in lazy)


def _is_consumed(source: SourceFile, iterable: ast.AST) -> bool:
    """Check that a loop or a function goes through the iterable there and then."""
    parent = source.parent(iterable)
    if isinstance(parent, ast.For | ast.AsyncFor):
        return parent.iter is iterable
    if isinstance(parent, ast.comprehension) and isinstance(source.parent(parent), Comprehension):
        return not _is_in_a_generator(source, iterable)
    if isinstance(parent, ast.Call) and names.last_name(parent.func) == "enumerate":
        return _is_consumed(source, parent)
    is_given = isinstance(parent, ast.Call) and iterable in parent.args
    return is_given and isinstance(parent, ast.Call) and names.last_name(parent.func) in _CONSUMERS


def where_it_is_given_up(bound: Bound, drafts: Drafts) -> None:
    """Close a response that is handed on if it is good, on the paths that leave it behind."""
    source, draft = bound.source, drafts[bound.source]
    is_used_elsewhere = len(bound.needed_in(bound.later)) < len(bound.needs)
    for index, statement in enumerate(bound.later):
        bound.check_is_not_rebound([statement])
        if _is_a_check(bound, statement) and not bound.reader_of_errors and not is_used_elsewhere:
            blocks.wrap(draft, [statement], "try:")
            body = "\n".join(source.indent_step + line for line in [*bound.close.split("\n"), "raise"])
            draft.insert_lines(
                source.lines(statement).stop, f"except Exception:\n{body}", source.indent(statement)
            )
        elif isinstance(statement, ast.If) and not bound.needed_in([statement.test]):
            rest = bound.later[index + 1 :]
            is_needed_below = is_used_elsewhere or bool(bound.needed_in(rest))
            for branch in _branches(bound, statement):
                leaves = isinstance(branch[-1], Exit) and not is_used_elsewhere
                if not bound.needed_in(branch) and (leaves or not is_needed_below):
                    draft.insert_before(branch[0], bound.close)
            if not bound.needed_in([statement]):
                continue
            if not statement.orelse and isinstance(statement.body[-1], Exit) and not is_needed_below:
                draft.insert_after(statement, bound.close)
            return
        elif bound.needed_in([statement]):
            return


def _is_a_check(bound: Bound, statement: ast.stmt) -> bool:
    return bound.source.of(statement) == f"{bound.target.id}.raise_for_status()"


def _branches(bound: Bound, choice: ast.If) -> Iterator[list[ast.stmt]]:
    """Yield the blocks of an `if`, as far as no test before them uses the body."""
    yield choice.body
    match choice.orelse:
        case [ast.If() as further] if bound.source.of(further).startswith("elif"):
            yield from () if bound.needed_in([further.test]) else _branches(bound, further)
        case [_, *_]:
            yield choice.orelse
