"""Finds a timeout of the user's that may give up on a new thread, which then goes on sending."""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, With
from tlslab.fixes.state import calls, http_methods

_DEADLINE = re.compile(
    r"asyncio\.(wait_for|timeout|timeout_at)|async_timeout\.timeout|anyio\.(move_on_after|fail_after)"
    r"|(gevent|eventlet)(\.timeout)?\.(Timeout|with_timeout)|tornado\.gen\.with_timeout"
)
_ACTS = ("post", "put", "patch", "delete")


def _acts(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    """Check for what may send a request that changes something, or for the name of such a method."""
    name = node.value.lower() if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
    is_a_method = name in _ACTS and calls.is_argument(source, node)
    return (
        is_a_method or names.last_name(node) in _ACTS or http_methods.is_unrepeatable(project, source, node)
    )


def outlived(project: Codebase, handing: Located[ast.AST], code: ast.AST) -> Iterator[str]:
    """Yield a caution if `code`, which `handing` gives to a thread, changes things under a timeout.

    While it blocked, no timeout could end the task before it had seen the answer. Trio waits for its threads.
    """
    source, node = handing
    moved = calls.reached_from(project, source, code)
    if not any(_acts(project, file, one) for file, part in moved for one in ast.walk(part)):
        return
    function = source.function(node)
    callers = calls.leading_to(project, [Located(source, function)]) if function else []
    for other, start in [handing, *(site for one in callers for site in calls.mentions(project, *one))]:
        for outer in other.ancestors(start):
            heads = [item.context_expr for item in outer.items] if isinstance(outer, With) else [outer]
            for call in (one for one in heads if isinstance(one, ast.Call)):
                if _DEADLINE.fullmatch(names.qualified(other, call.func)):
                    yield (
                        f"The timeout at {other.place(call)} can now end the task while the thread at "
                        f"{handing} still sends its request, and what follows that is then skipped"
                    )
                    return
