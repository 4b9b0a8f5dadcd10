"""Writes the hook with which a forked child drops the connections that an edit shares."""

import ast

from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Unsuitable

_FORKING = ("gunicorn", "uwsgi", "billiard", "celery", "rq", "multiprocessing.popen_fork")
_FORKS = ("os.fork", "multiprocessing", "concurrent.futures.ProcessPoolExecutor")
FIRST_PYTHON = (3, 7)
COMMENT = "# A forked process must not use the connections of its parent."


def add(run: FaultyRun, draft: Draft, before: ast.stmt, method: str) -> None:
    """Have a forked child call the method that drops the shared connections.

    Whether a process forks depends on how it is deployed, so this needs no sign of a fork.
    """
    if run.python < FIRST_PYTHON and shows_a_fork(run):
        raise Unsuitable("a forked process would use its parent's connections, and no hook runs at a fork")
    if run.python < FIRST_PYTHON or method in draft.defined:
        return
    draft.defined[method] = method
    definitions.define(draft, before, registration(draft, before, method))


def registration(draft: Draft, at: ast.AST, method: str) -> str:
    """Return the lines that have a forked child call the method. Windows has no such hook."""
    register = imports.refer(draft, "os", "register_at_fork", at)
    module, step = register.rpartition(".")[0], draft.source.indent_step
    text = f"{register}(after_in_child={method})"
    if module:
        text = f"if hasattr({module}, {draft.source.quoted('register_at_fork')}):\n{step}{text}"
    return f"{COMMENT}\n{text}"


def shows_a_fork(run: FaultyRun) -> bool:
    imported = [names.imported(*alias) for alias in run.project.find(ast.alias)]
    used = [*imported, *(run.project.callee(*site) for site in run.project.calls())]
    return any(map(run.uses, _FORKING)) or any(name.startswith((*_FORKS, *_FORKING)) for name in used)
