"""Cautions for connections that a change keeps open, and that a forked process would use with its parent.

Whether a process forks depends on how it is deployed, so only a script that stands alone is known not to.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from tlslab.fixes.cautions.evidence import keeping
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites, fork_hooks
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.suite_edits import OF_TESTS

_SERVED = ("app", "application", "wsgi_app", "create_app", "make_app")


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    gained = _guards(cure, cure.after) - _guards(cure, cure.before.project)
    for site in keeping.new_pools(cure) if gained <= 0 else []:
        if _may_be_forked(cure, site.source) and not _joins_a_kept_client(cure, site):
            yield (
                f"The connections of {site} now outlive a call, and nothing drops them at a fork, "
                "so the workers of a server that preloads this code would share them"
            )


def _guards(cure: Cure, project: Codebase) -> int:
    """Count the hooks for a forked child, and the uses of the process's id as a key or in a comparison."""
    count = 0
    for source in project.named(cure.edited):
        for call in source.find(ast.Call):
            name = names.last_name(call.func)
            is_a_hook = name == "register_at_fork" and cure.before.python >= fork_hooks.FIRST_PYTHON
            is_a_key = name == "getpid" and not isinstance(source.statement(call), ast.Expr)
            count += is_a_hook or is_a_key
    return count


def _may_be_forked(cure: Cure, source: SourceFile) -> bool:
    if OF_TESTS.search(source.name):
        return False
    run, module = cure.before, PurePosixPath(source.name).stem
    if run.entry is None or run.entry.name != source.name or cure.cell.load.is_service:
        return True
    if fork_hooks.shows_a_fork(run) or any(names.bindings(source, name, source.tree) for name in _SERVED):
        return True
    project = cure.files.mentioning(module).overlaid_with(cure.after)
    importers = project.importers(project.sources[source.name])
    named = re.compile(rb"\b%s:[A-Za-z_]" % re.escape(module.encode()))
    is_named = any(map(named.search, cure.files.configuration.values()))
    return is_named or any(not OF_TESTS.search(one.source.name) for one in importers)


def _joins_a_kept_client(cure: Cure, site: CallSite) -> bool:
    """Check for an adapter or a transport beside a client that was kept already, and whose pool it is."""
    kind, before = call_sites.kind(cure.after, site), cure.before.project
    kept = {call_sites.kind(before, one) for one in keeping.kept_calls(before, [site.source.name])}
    clients = {"requests.Session", "requests.session", "httpx.Client"} & kept
    return kind in keeping.PARTS_OF_CLIENTS and names.package(kind) in map(names.package, clients)
