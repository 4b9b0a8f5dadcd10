"""Finds the threads, processes, locks and queues that a program makes before `threading` is patched."""

import ast
import re
from collections.abc import Iterable, Iterator

from tlslab.fixes.edits import monkey_patches
from tlslab.fixes.source import imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Function, Import, SourceFile
from tlslab.fixes.state import calls

_THREAD = re.compile(
    r"threading\.(Thread|Timer)|_?thread\.start_new_thread|[\w.]+\.(BackgroundScheduler|QueueListener)"
)
_OTHER = re.compile(
    r"threading\.([A-Z]\w+|local)|_?thread\.allocate_lock|[qQ]ueue\.\w*Queue|multiprocessing\.[\w.]*[A-Z]\w+"
    r"|concurrent\.futures\.[\w.]+Executor|subprocess\.Popen"
)


def loaded(project: Codebase, entry: SourceFile | None) -> list[CallSite]:
    """Return the calls that the program makes from its start, in order. Code that the lab runs is first."""
    added = [source for name, source in project.sources.items() if name.startswith("<")]
    tops = [one for one in project.sources.values() if not any(project.importers(one))]
    seen: set[ast.AST] = set()
    roots = [*added, *(project.named([entry.name]) if entry else tops)]
    return [site for root in roots for site in _run(project, root, [root.tree], seen)]


def patch_among(sites: Iterable[CallSite]) -> CallSite | None:
    """Return the first call that patches `threading`."""
    patches = (one for one in sites if names.package(monkey_patches.name_of(one)) in monkey_patches.GREEN)
    return next((one for one in patches if _patches_threads(one)), None)


def _patches_threads(site: CallSite) -> bool:
    return "patch" in names.member(monkey_patches.name_of(site)) and "thread" in monkey_patches.modules_of(
        site
    )


def made_unpatched(project: Codebase, sites: list[CallSite]) -> list[CallSite]:
    """Return what the calls make before the patch. With no patch, that is all."""
    patch = patch_among(sites)
    return [one for one in sites[: sites.index(patch) if patch else None] if _is_native(project, one)]


def made_before_patch(project: Codebase, entry: SourceFile | None) -> list[CallSite]:
    """Return what is made before a patch of the user's, or nothing if there is none."""
    sites = loaded(project, entry) if monkey_patches.calls_in(project) else []
    return made_unpatched(project, sites) if patch_among(sites) else []


def is_made_by(project: Codebase, source: SourceFile, statement: ast.stmt) -> bool:
    """Check that running the statement makes any such thing."""
    return any(_is_native(project, one) for one in _run(project, source, [statement], set()))


def is_a_thread(project: Codebase, site: CallSite) -> bool:
    return any(map(_THREAD.fullmatch, _classes(project, site)))


def _is_native(project: Codebase, site: CallSite) -> bool:
    return is_a_thread(project, site) or any(map(_OTHER.fullmatch, _classes(project, site)))


def _classes(project: Codebase, site: CallSite) -> list[str]:
    return [monkey_patches.name_of(site), *calls.library_bases(project, site.source, site.node.func)]


def _run(
    project: Codebase, source: SourceFile, nodes: Iterable[ast.AST], seen: set[ast.AST]
) -> Iterator[CallSite]:
    for node in nodes:
        if node in seen or isinstance(node, Function | ast.Lambda):
            continue
        seen.add(node)
        if isinstance(node, Import):
            for other in _files(project, source, node):
                yield from _run(project, other, [other.tree], seen)
        yield from _run(project, source, ast.iter_child_nodes(node), seen)
        if isinstance(node, ast.Call):
            yield Located(source, node)
            for other, function in calls.callees(project, source, node.func):
                yield from _run(project, other, function.body, seen)


def _files(project: Codebase, source: SourceFile, statement: Import) -> Iterator[SourceFile]:
    """Yield the user's files that an import loads, each package before its modules."""
    for dotted in (*imports.modules_of(statement), *(names.imported(source, one) for one in statement.names)):
        ends = [part.end() for part in re.finditer(r"\w+", dotted)]
        yield from filter(None, (project.module(dotted[:end], source) for end in ends))
