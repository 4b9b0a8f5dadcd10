"""Gives psycopg2 a wait callback, so that its waits in libpq let other greenlets run.

The callback is written out, and needs no new package. psycopg2's own `wait_select` would not do: select()
fails from the 1,024th descriptor on.
"""

import ast
from functools import partial

from tlslab.analysis.findings.blocking import Blocking
from tlslab.fixes.edits import green_postgres
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import definitions, imports
from tlslab.fixes.source.source_file import SourceFile, after_docstring

ORDER = 4
_NAME = "give psycopg2 a wait callback"
_FUNCTION = '''\
def {name}():
    """Let other greenlets run while psycopg2 waits. Without {library}, do nothing."""
{guard}
        return
    from {module} import {waits}
    from psycopg2 import extensions

    def wait(connection):
        for state in iter(connection.poll, extensions.POLL_OK):
            if state == extensions.POLL_READ:
                {read}
            else:
                {write}

    extensions.set_wait_callback(wait)'''
_IF_PATCHED = """\
    patcher = {modules}.get({patcher})
    if not (patcher and patcher.{is_patched}({socket})):"""
_IF_IMPORTED = "    if {library} not in {modules}:"
_PATCHERS = {
    "gevent": ("gevent.monkey", "is_module_patched"),
    "eventlet": ("eventlet.patcher", "is_monkey_patched"),
}
_WAITS = {
    "gevent": {
        "module": "gevent.socket",
        "waits": "wait_read, wait_write",
        "read": "wait_read(connection.fileno())",
        "write": "wait_write(connection.fileno())",
    },
    "eventlet": {
        "module": "eventlet.hubs",
        "waits": "trampoline",
        "read": "trampoline(connection.fileno(), read=True)",
        "write": "trampoline(connection.fileno(), write=True)",
    },
}


def propose(run: FaultyRun) -> Candidates:
    for finding in run.findings(Blocking):
        positions = run.project.positions(finding.stack) if green_postgres.blocks(run, finding) else []
        if positions and (statement := positions[0].statement):
            source, library = positions[0].source, finding.scheduler or ""
            write = partial(_write, run, source, statement, library)
            yield from offer(_NAME, Priority(Tier.EVIDENT), partial(write, None))
            if function := source.function(statement):  # the file may be loaded before the patch
                first = after_docstring(function.body)[0]
                yield from offer(
                    f"{_NAME} in {function.name}()", Priority(Tier.LIKELY), partial(write, first)
                )
            return


def _write(
    run: FaultyRun, source: SourceFile, blocked: ast.stmt, library: str, at: ast.stmt | None, drafts: Drafts
) -> None:
    """Define the function, and call it before a statement, or else as the file loads."""
    draft, before = drafts[source], definitions.anchor(source, blocked)
    name, quoted = draft.fresh("make_psycopg2_green"), source.quoted
    patcher, is_patched = _PATCHERS[library]
    has_patched_sockets = any(step.name.startswith("socket.") for step in run.result.timeline or ())
    guard = (_IF_PATCHED if has_patched_sockets else _IF_IMPORTED).format(
        modules=imports.refer(draft, "sys", "modules", before),
        patcher=quoted(patcher),
        is_patched=is_patched,
        socket=quoted("socket"),
        library=quoted(library),
    )
    text = _FUNCTION.format(name=name, library=library, guard=guard, **_WAITS[library])
    text = text.replace("    ", source.indent_step)
    definitions.define(draft, before, text if at else f"{text}\n\n\n{name}()")
    if at:
        draft.insert_before(at, f"{name}()")
