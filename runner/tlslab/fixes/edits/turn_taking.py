"""Puts a semaphore before a request of aiohttp's, so that it waits its turn before its timeout begins."""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites, responses
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.results.model import Frame

_BINDS_LATE = (3, 10)
"""From this Python on, a semaphore that is made at import serves the first loop that waits at it."""


def add_semaphore(run: FaultyRun, stack: Sequence[Frame], size: int, drafts: Drafts) -> None:
    """Add the semaphore to the `async with` of the request on the stack, if that is how it is sent."""
    for position in run.project.positions(stack)[-1:]:
        source, block = position.source, position.statement
        if run.python < _BINDS_LATE or not isinstance(block, ast.AsyncWith) or len(block.items) != 1:
            return
        request, answer = block.items[0].context_expr, block.items[0].optional_vars
        if not (
            isinstance(request, ast.Call) and responses.is_of_aiohttp(run.project, Located(source, request))
        ):
            return
        if not _only_reads(source, block, answer):
            raise Unsuitable(f"the block at {source.place(block)} waits for more than its own answer")
        if not _has_one_loop_and_session(run.project):
            raise Unsuitable("one semaphore would be shared by several sessions or event loops")
        draft, before = drafts[source], definitions.anchor(source, block)
        semaphore = f"{imports.refer(draft, 'asyncio', 'Semaphore', before)}({size})"
        name = definitions.constant(draft, before, semaphore, "CONNECTION_SLOTS")
        draft.insert(source.start(request), f"{name}, ")


def _only_reads(source: SourceFile, block: ast.AsyncWith, answer: ast.expr | None) -> bool:
    """Check that the block awaits only its answer's methods. Anything else might need a turn itself."""
    inner = [node for statement in block.body for node in ast.walk(statement)]
    if any(isinstance(node, ast.AsyncWith | ast.AsyncFor | ast.Yield | ast.YieldFrom) for node in inner):
        return False
    awaited = [source.of(node.value) for node in inner if isinstance(node, ast.Await)]
    return all(answer and text.startswith(f"{source.of(answer)}.") for text in awaited)


def _has_one_loop_and_session(project: Codebase) -> bool:
    calls = project.calls()
    loops = [site for site in calls if _starts_a_loop(site)]
    sessions = [site for site in calls if call_sites.kind(project, site) == "aiohttp.ClientSession"]
    is_single = len(loops) == len(sessions) == 1
    return is_single and not any(call_sites.is_repeated(project, *site) for site in loops + sessions)


def _starts_a_loop(site: CallSite) -> bool:
    is_run = names.qualified(site.source, site.node.func) in ("asyncio.run", "uvloop.run")
    return is_run or names.last_name(site.node.func) in ("run_until_complete", "run_forever", "run_app")
