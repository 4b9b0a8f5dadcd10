"""Puts statements into a `with` block, or takes them out of a block."""

import ast
from collections.abc import Sequence

from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import With


def wrap(draft: Draft, statements: Sequence[ast.stmt], header: str) -> None:
    """Indent neighbouring statements under the header."""
    source = draft.source
    indent = source.indent(statements[0])
    draft.insert_before(statements[0], header)
    lines = range(source.lines_with_comments(statements[0]).start, source.lines(statements[-1]).stop)
    draft.reindent(lines, indent, indent + source.indent_step)


def unwrap(draft: Draft, block: With, item: ast.withitem) -> None:
    """Remove one item of a `with`, and the block itself if that was its only one."""
    source = draft.source
    starts = [source.start(one.context_expr) for one in block.items]
    ends = [source.end(one.optional_vars or one.context_expr) for one in block.items]
    index = block.items.index(item)
    if index:
        draft.splice(ends[index - 1], ends[index], "")
    elif len(block.items) > 1:
        draft.splice(starts[0], starts[1], "")
    else:
        _dedent(draft, block, block.body, ends[0])


def drop_finally(draft: Draft, block: ast.Try) -> None:
    """Remove the `finally` clause, and the `try` itself if it has no other."""
    source = draft.source
    last = (block.orelse or block.handlers or block.body)[-1]
    draft.removed_lines.update(range(source.lines(last).stop, source.lines(block).stop))
    if not block.handlers:
        _dedent(draft, block, block.body, source.start(block))


def _dedent(draft: Draft, block: ast.stmt, body: list[ast.stmt], before_colon: int) -> None:
    source = draft.source
    if not source.starts_line(body[0]):
        draft.splice(source.start(block), source.start(body[0]), "")
        return
    colon = source.line_at(source.code.index(":", before_colon))
    draft.removed_lines.update(range(block.lineno, colon + 1))
    lines = range(colon + 1, source.lines(body[-1]).stop)
    draft.reindent(lines, source.indent(body[0]), source.indent(block))
