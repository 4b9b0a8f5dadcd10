"""Says what another release of a package may cost: repairs, security, a name in use, or a clean install."""

from collections.abc import Iterator, Mapping

from packaging.version import Version

from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes.cure import Cure
from tlslab.fixes.versions import going_back, references, unproven_uses
from tlslab.fixes.versions.package_change import PackageChange, needs_in, top_modules
from tlslab.fixes.versions.references import Reference
from tlslab.spec.cell import Cell
from tlslab.spec.release import Dependency, Package, is_dated, owner_of

_MOST_NAMED = 3


def cautions(change: PackageChange, cure: Cure) -> Iterator[str]:
    for old, new in change.arrivals:
        yield from _of_its_standing(change.catalog, old, new)
        yield from _of_vulnerabilities(change.catalog, old, new)
        if old:
            yield from _of_lost_names(change, old, new, cure)
            yield from _of_unproven_uses(old, new, cure)
    yield from _of_conflicts(change, cure)


def _of_its_standing(catalog: IndexCatalog, old: Package | None, new: Package) -> Iterator[str]:
    name, history = new.name, catalog.history(new.name)
    if any(one.version == new.version and one.is_withdrawn for one in history):
        yield f"{name} {new.version} was withdrawn (yanked) from the index"
    if not old:
        return
    if new.version.is_prerelease and not old.version.is_prerelease:
        yield f"{name} {new.version} is a pre-release"
    if too_far := going_back.caution(name, history, old.version, new.version):
        yield too_far
    elif new.version < old.version and _is_a_bundle_of_roots(catalog, name, old.version):
        yield f"it takes {name} back to {new.version}, which may trust authorities that were dropped since"


def _is_a_bundle_of_roots(catalog: IndexCatalog, name: str, version: Version) -> bool:
    return is_dated(version) and catalog.contains(name, version, r"\.(pem|crt)$", ["BEGIN CERTIFICATE"])


def _of_vulnerabilities(catalog: IndexCatalog, old: Package | None, new: Package) -> Iterator[str]:
    if not (listed := catalog.vulnerabilities(new.name, new.version)):
        return
    known = (
        {id_ for one in catalog.vulnerabilities(old.name, old.version) for id_ in one.ids} if old else set()
    )
    if further := sorted({one.name for one in listed if known.isdisjoint(one.ids)}):
        more = f" and {len(further) - _MOST_NAMED} more" if further[_MOST_NAMED:] else ""
        what = "known vulnerabilities" if further[1:] else "a known vulnerability"
        unlike = f" that {old.version} lacks" if old else ""
        yield f"{new.name} {new.version} has {what}{unlike}: {', '.join(further[:_MOST_NAMED])}{more}"


def _of_lost_names(change: PackageChange, old: Package, new: Package, cure: Cure) -> Iterator[str]:
    """Yield the first use in the project of a module, or a name in one, that goes with the move."""
    uses = references.in_project(cure.cell, cure.files, top_modules(old.modules)) if new.modules else ()
    wanted = [use for use in uses if _must_resolve(use, cure) and not _is_of_another(use, new, change)]
    if not (dotted := tuple(sorted({use.dotted for use in wanted}))):
        return
    now = change.catalog.defines(new.name, new.version, dotted)
    if not (absent := tuple(name for name in dotted if now[name] is False)):
        return
    was = change.catalog.defines(old.name, old.version, absent)
    if use := next((use for use in wanted if was.get(use.dotted)), None):
        yield f"{use.place} uses `{use.dotted}`, which {new.name} {old.version} has and {new.version} lacks"


def _of_unproven_uses(old: Package, new: Package, cure: Cure) -> Iterator[str]:
    """Yield a use that was written for a later series, and that neither the run nor any test has tried."""
    if cure.has_tests or not unproven_uses.is_an_earlier_series(old.version, new.version):
        return
    if use := unproven_uses.first(cure, top_modules(old.modules)):
        yield (
            f"it takes {new.name} back to {new.version}, an earlier series that may behave differently for "
            f"{use.place}, which did not run; --test can check that"
        )


def _must_resolve(use: Reference, cure: Cure) -> bool:
    """Check that the project needs the name, and that the run has not shown it to be there."""
    has_run = use.is_at_top and use.file == cure.fault.script
    return not (use.is_optional or has_run) and (use.is_code or "." in use.dotted)


def _is_of_another(use: Reference, package: Package, change: PackageChange) -> bool:
    """Check whether another distribution has the module, as after a project was split."""
    return owner_of(use.dotted, [package, *change.after.values()]) not in (package, None)


def _of_conflicts(change: PackageChange, cure: Cure) -> Iterator[str]:
    known = {(one.name, need.name) for one, need in _conflicts(change.before, cure.fault.cell)}
    for package, need in _conflicts(change.after, cure.cell):
        if (package.name, need.name) not in known:
            has = change.after[need.name].version
            yield f"{package.name} {package.version} requires {need}, and it would have {has}"


def _conflicts(packages: Mapping[str, Package], cell: Cell) -> list[tuple[Package, Dependency]]:
    needs = needs_in(packages, cell)
    return [
        (one, need)
        for one, need in needs
        if need.name in packages and not need.accepts(packages[need.name].version)
    ]
