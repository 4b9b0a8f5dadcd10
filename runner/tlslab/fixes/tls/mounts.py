"""Finds the adapters that a session of requests has already, so that a new one loses nothing of theirs."""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import arguments, callees, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls.origins import UrlOrigin, loops_over, origins_of

_ALL_OF_HTTPS = {"https://", "https:", "https"}


def on(run: FaultyRun, session: CallSite) -> list[CallSite]:
    """Return the calls that mount an adapter for HTTPS on the session. Refuse if there may be others."""
    project, found = run.project, []
    _check_no_library_mounts(run, session)
    for source, node in project.find(ast.Attribute):
        if node.attr in ("mount", "adapters", "get_adapter") and _may_be_of(
            project, Located(source, node), session
        ):
            call = names.call_of(source, node)
            if node.attr != "mount" or not call or len(call.args) != 2:
                raise Unsuitable(f"{source.place(node)} may change the adapters of the session of {session}")
            found.append(Located(source, call))
    return [mount for mount in found if not all(one.startswith("http:") for one in _prefixes(project, mount))]


def _may_be_of(project: Codebase, member: Located[ast.Attribute], session: CallSite) -> bool:
    source, node = member
    if any(source.within(node, one.node) for one in project.classes(*session)):
        return True
    makers = project.origins(source, node.value)
    return session in makers if makers else not names.qualified(source, node)


def _check_no_library_mounts(run: FaultyRun, session: CallSite) -> None:
    """Refuse a session that a library makes with adapters of its own, or is given and may mount one on."""
    project, seen = run.project, call_sites.makings(run)
    if call_sites.kind(project, session).startswith("requests_futures.") and (
        session.node.args or session.node.keywords
    ):
        raise Unsuitable(f"the session of {session} may have adapters of its own")
    for site in project.calls():
        source, call = site
        library = callees.library_name(project, source, call.func)
        given = arguments.values(call)
        if (
            library
            and not imports.is_standard(library)
            and any(session in project.origins(source, one) for one in given)
        ):
            is_watched = run.knows_lines and run.has_run(source, call)
            if not is_watched or (site in seen and seen[site].of("requests.HTTPAdapter")):
                raise Unsuitable(f"{library} at {site} may mount an adapter of its own on the session")


def _prefixes(project: Codebase, mount: CallSite) -> list[str]:
    """Return the texts that a mount's prefix may be. One that is no literal is ""."""
    source, prefix = mount.source, mount.node.args[0]
    values = [*project.values(source, prefix), *loops_over(project, source, prefix)] or [
        Located(source, prefix)
    ]
    items = (
        item
        for _, node in values
        for item in (node.elts if isinstance(node, ast.List | ast.Tuple) else [node])
    )
    return [str(item.value).lower() if isinstance(item, ast.Constant) else "" for item in items] or [""]


def is_general(project: Codebase, mount: CallSite) -> bool:
    return bool(_ALL_OF_HTTPS.intersection(_prefixes(project, mount)))


def serving(project: Codebase, mounts: Sequence[CallSite], origins: Sequence[UrlOrigin]) -> list[CallSite]:
    """Return the mounts whose adapters the origins' requests get today. Refuse if that cannot be told."""
    keys, own = {origin.key for origin in origins}, []
    for mount in (one for one in mounts if not is_general(project, one)):
        theirs = origins_of(project, Located(mount.source, mount.node.args[0])) or []
        if theirs and keys == {one.key for one in theirs}:
            own.append(mount)
        elif (
            not theirs
            or keys & {one.key for one in theirs}
            or not all(one.host for one in (*theirs, *origins))
        ):
            raise Unsuitable(f"it cannot be told which requests get the adapter that {mount} mounts")
    return own or [one for one in mounts if is_general(project, one)]


def adapters_of(project: Codebase, mount: CallSite) -> list[CallSite]:
    return project.origins(mount.source, mount.node.args[1])
