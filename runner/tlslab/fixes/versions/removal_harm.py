"""Says what the removal of a package may break outside the run."""

import itertools
import re
from collections.abc import Iterator

from tlslab.fixes.project_files import ProjectFiles
from tlslab.fixes.versions import references
from tlslab.fixes.versions.missing_names import Missing
from tlslab.fixes.versions.package_change import PackageChange, needs_in, top_modules
from tlslab.fixes.versions.references import Reference
from tlslab.spec.cell import Cell
from tlslab.spec.release import Hooks, Package

# Distributions that ship one of these by mistake share no namespace by it.
_STRAY = {"test", "tests", "doc", "docs", "examples", "setup"}


def cautions(change: PackageChange, cell: Cell, files: ProjectFiles) -> Iterator[str]:
    """Yield the first reason against each removal."""
    for package in change.removed:
        for reason in itertools.islice(_reasons(change, package, cell, files), 1):
            yield f"it removes {package.name}, {reason}"


def _reasons(change: PackageChange, package: Package, cell: Cell, files: ProjectFiles) -> Iterator[str]:
    kept = {module for other in change.after.values() for module in other.modules}
    lost = {module for module in package.modules - kept if module.partition(".")[0] not in _STRAY}
    hooks = change.catalog.hooks(package.name, package.version)
    for use in references.in_project(cell, files, top_modules(lost) | hooks.programs):
        if use.is_under(lost) or use.dotted in hooks.programs:
            yield f"which {use.place} {'imports' if use.is_code else 'names'}"
    for other, need in needs_in(change.after, cell):
        if need.name == package.name:
            yield f"which {other.name}{f'[{need.extra}]' if need.extra else ''} requires"
    yield from _as_a_plugin(hooks, top_modules(lost) & kept)
    yield from _through_others(change, package, top_modules(lost), files)
    if not files.is_whole:
        yield "and the project is too large to check that no file imports it"


def _as_a_plugin(hooks: Hooks, namespaces: set[str]) -> Iterator[str]:
    for group in sorted(hooks.groups):
        yield f"which acts as a plugin with no import, by its entry point in `{group}`"
    for file in sorted(hooks.start_up_files):
        yield f"which acts as a plugin with no import, since Python runs its {file} at start-up"
    for namespace in sorted(namespaces):
        yield f"which may act as a plugin, since it adds modules to another package's `{namespace}`"


def _through_others(
    change: PackageChange, package: Package, tops: set[str], files: ProjectFiles
) -> Iterator[str]:
    """Find an import of another package's optional module, where that cannot load without this package."""
    imports_it = rf"(?m)^(import|from) +({'|'.join(map(re.escape, sorted(tops)))})\b"
    for other in (one for one in change.after.values() if tops and one.declares(package.name)):
        uses = references.in_python(files, top_modules(other.modules))
        needed = (use for use in uses if use.is_code and not use.is_optional)
        places = {module: use.place for use in reversed(list(needed)) for module in _submodules(use, other)}
        for module, place in sorted(places.items()):
            if change.catalog.contains(
                other.name, other.version, Missing(module=module).files(), [imports_it]
            ):
                yield f"which {place} imports by way of `{module}`"


def _submodules(use: Reference, package: Package) -> list[str]:
    parts = use.dotted.split(".")
    return [name for length in (2, 3) if (name := ".".join(parts[:length])) in package.modules]
