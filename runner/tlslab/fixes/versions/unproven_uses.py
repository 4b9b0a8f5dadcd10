"""Finds code that uses a package and that the run never reached, so that no proof speaks for it."""

import ast
import re
from collections.abc import Collection

from packaging.version import Version

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import imports, names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import Import, SourceFile
from tlslab.fixes.versions import references
from tlslab.fixes.versions.references import Reference
from tlslab.spec.release import is_dated

_IS_NOT_DEPLOYED = re.compile(
    r"(^|/)(tests?/|docs?/|test_[^/]*$|[^/]*_test\.py$|(conftest|tests|setup)\.py$)"
)


def is_an_earlier_series(installed: Version, target: Version) -> bool:
    """Check for a lower major version or, below 1.0, a lower minor one. Dates have no series."""
    length = 1 if installed.major else 2
    return not is_dated(installed) and (target.major, target.minor)[:length] < installed.release[:length]


def first(cure: Cure, modules: Collection[str]) -> Reference | None:
    """Return a use in a file that did not run, or in a function that only such a file calls."""
    uses = [one for one in references.in_python(cure.files, modules) if one.is_code]
    if not (uses := [one for one in uses if not _IS_NOT_DEPLOYED.search(one.file)]):
        return None
    ran = _files_run(cure)
    return next((one for one in uses if one.file not in ran.sources or _is_for_others(cure, ran, one)), None)


def _files_run(cure: Cure) -> Codebase:
    """Return the files that either run shows, and those that they import as they load."""
    python, fault = cure.files.python, cure.fault
    seen = {fault.script, *(frame.file for stack in cure.before.stacks for frame in stack)}
    for result in (fault.result, cure.result):
        seen |= {name for name, lines in (result.lines_run or {}).items() if lines}
        seen |= {path for module in result.modules for path in _paths(module.split("."))}
    reached = [name for name in python if name in seen]
    for name in reached:
        for source in Codebase({name: python[name]}).sources.values():
            reached += [
                one for one in dict.fromkeys(_imported(source)) if one in python and one not in reached
            ]
    return Codebase({name: python[name] for name in reached})


def _paths(parts: list[str]) -> list[str]:
    """Return the files that a module, and each package above it, may be."""
    stems = ("/".join(parts[:length]) for length in range(1, len(parts) + 1))
    return [path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py")]


def _imported(source: SourceFile) -> list[str]:
    folders, found = source.name.split("/")[:-1], []
    for node in source.find(ast.stmt):
        if not isinstance(node, Import) or source.function(node):
            continue
        for dotted in (*imports.modules_of(node), *(names.imported(source, one) for one in node.names)):
            level = len(dotted) - len(dotted.lstrip("."))
            for depth in [len(folders) + 1 - level] if level else range(len(folders) + 1):
                found += _paths([*folders[:depth], *dotted.lstrip(".").split(".")])
    return found


def _is_for_others(cure: Cure, ran: Codebase, use: Reference) -> bool:
    """Check that the use is in a function or a class which no file of the run names, and another does."""
    source = ran.sources[use.file]
    for node in source.find(ast.stmt):
        name = names.bound_name(node)
        if name and use.line in source.lines(node) and not (name.startswith("__") or ran.mentions_of(name)):
            callers = {one.source.name for one in cure.files.mentioning(name).mentions_of(name)}
            if any(not _IS_NOT_DEPLOYED.search(caller) for caller in callers):
                return True
    return False
