"""Chooses the packages that one value of an axis needs, for that value alone.

They come from the day of its release, since a later one may break it in ways that it cannot declare.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, partial

from packaging.version import Version

from tlslab.environments.dependencies import pins_in
from tlslab.environments.grids.given import Given, lines_on
from tlslab.environments.grids.support import Impossible, why_unsupported
from tlslab.environments.resolver import ResolutionRequest, Unresolvable, resolve
from tlslab.environments.selection import WITH_PKG_RESOURCES
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe
from tlslab.spec.release import SUBJECTS, Dependency, Package, exactly, is_after, is_dated, python_date


class Companions:
    """The choices on one Python."""

    def __init__(self, given: Given, recipe: Recipe, varied: Collection[str]) -> None:
        self._given = given
        self._releases = given.releases
        self._installed = given.packages
        self._varied = varied
        self._skipped = recipe.skip
        self._tiers = cache(lambda name: list(given.releases.by_tier(name, compiles=True)))
        self._is_last_resort = cache(partial(given.releases.is_last_resort, day=None))
        loose = (dep for name, dep in given.lines.items() if not pins_in(dep) and name not in varied)
        constraints = lines_on(given.releases.target, recipe.constraints).values()
        self._limits = [
            *(exactly(name, one.version) for name, one in self._installed.items() if name in given.firm),
            *loose,
            *(dep for dep in constraints if dep.name not in varied),
            *([] if WITH_PKG_RESOURCES.name in (*given.lines, *varied) else [WITH_PKG_RESOURCES]),
        ]

    def of(self, name: str, version: Version, extras: frozenset[str]) -> dict[str, Package]:
        """Return the release and all that it needs, less the other varied packages."""
        is_own = self._given.is_own_python and self._given.own.get(name) == version
        if not is_own and (reason := why_unsupported(self._releases, name, version)):
            raise Impossible(reason)
        day = self._releases.day(name, version)
        wanted = [replace(exactly(name, version), extras=extras)]
        ignored = {*self._varied, *self._skipped} - {name}
        if self._given.is_pinned(name, version):  # the user's pins stand as written beside their own release
            ignored |= {
                key for key, one in self._installed.items() if self._given.is_pinned(key, one.version)
            }
        request = ResolutionRequest(wanted, self._kept_for(name, version, day), self._limits, ignored, day)
        chosen = self._resolved(request)
        if is_after(python := python_date(self._releases.target.python), day):
            chosen = self._with_later_pure_python(request, chosen, python)
        return chosen

    def meeting(
        self, deps: Sequence[Dependency], beside: Collection[str], day: date | None
    ) -> dict[str, Package]:
        """Return a release that several packages accept, and what else it needs."""
        ignored = {*beside, *self._varied, *self._skipped}
        return self._resolved(ResolutionRequest(deps, {}, self._limits, ignored, day))

    def _kept_for(self, name: str, version: Version, day: date | None) -> dict[str, Package]:
        """Return the given packages that stay if the release accepts them.

        What came with the user's own release does not stay for an older one that it was never tried with.
        """
        given = self._given
        is_older = version < given.own.get(name, version)

        def stays(other: Package) -> bool:
            line = given.lines.get(other.name)
            if other.name in given.firm or other.name in SUBJECTS or (line and not pins_in(line)):
                return True
            is_too_new = is_older and is_after(other.day, day) and not is_dated(other.version)
            return given.is_pinned(other.name, other.version) and not is_too_new

        return {other.name: other for other in self._installed.values() if stays(other)}

    def _with_later_pure_python(
        self, request: ResolutionRequest, chosen: Mapping[str, Package], day: date
    ) -> dict[str, Package]:
        """Choose again for a Python that is newer than the release. Only what is compiled keeps its day."""
        compiled = [
            exactly(name, one.version) for name, one in chosen.items() if self._keeps_its_day(one, request)
        ]
        return self._resolved(replace(request, limits=[*request.limits, *compiled], day=day))

    def _keeps_its_day(self, package: Package, request: ResolutionRequest) -> bool:
        """Check for a compiled package, but not a later one whose wheel may be for this Python's beta."""
        file = self._releases.file(package.name, package.version)
        if not file or file.git or (is_after(package.day, request.day) and "-abi3-" not in file.file):
            return False
        dists = self._releases.index.listed_files(package.name, package.version)
        return any(dist.is_compiled_for_linux for dist in dists)

    def _resolved(self, request: ResolutionRequest) -> dict[str, Package]:
        releases = self._releases
        try:
            chosen = resolve(releases, replace(request, tiers=self._tiers, last_resort=self._is_last_resort))
        except Unresolvable as error:
            raise Impossible(self._why_unmet(error.causes)) from None
        except Unavailable as error:
            raise Impossible(str(error).partition("\n")[0]) from None
        asked = {dep.name for dep in request.wanted if pins_in(dep)}
        for name, package in chosen.items():
            is_new = name not in asked and package != self._installed.get(name)
            if is_new and (reason := why_unsupported(releases, name, package.version)):
                raise Impossible(reason)
        return chosen

    def _why_unmet(self, causes: Iterable[tuple[Dependency, str | None]]) -> str:
        by_parent = sorted(causes, key=lambda cause: cause[1] is None)
        dep, parent = by_parent[0]
        needs = f"{parent} requires {dep}" if parent else f"{dep} is needed"
        if dep.name in self._given.firm and dep.name in self._installed:
            return f"{needs}, and you pin {self._installed[dep.name].version}"
        return f"{needs}, and no release that fits installs on Python {self._releases.target.python}"
