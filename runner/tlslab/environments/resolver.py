"""Finds releases that accept each other, keeping what is installed and taking the rest from one date.

resolvelib does the backtracking. To it, `name[extra]` is a package of its own that requires `name`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import resolvelib
from packaging.version import Version
from resolvelib.structs import RequirementInformation

from tlslab.environments.releases import Releases
from tlslab.spec.release import Dependency, Package, Release, exactly, is_after

_MOST_ROUNDS = 300
_NEAREST = 4


@dataclass(frozen=True)
class ResolutionRequest:
    wanted: Sequence[Dependency]
    installed: Mapping[str, Package] = field(default_factory=dict)
    """Each stays if it can. A conflict that they have among themselves may stay too."""
    limits: Sequence[Dependency] = ()
    """These hold for a package that is needed, and ask for none."""
    ignored: Collection[str] = ()
    """What packages declare of these does not count."""
    day: date | None = None
    """With none, the newest releases are preferred."""
    tiers: Callable[[str], Iterable[Sequence[Release]]] | None = None
    """A package's releases in each tier of indexes. The first tier that has a fitting one serves."""
    last_resort: Callable[[str, Version], bool] | None = None
    """Whether a release should be tried only after all others, of whatever date."""


class Unresolvable(Exception):
    def __init__(self, causes: Iterable[tuple[Dependency, str | None]]) -> None:
        """Keep each requirement that could not be met, with the release that declares it."""
        self.causes = list(dict.fromkeys(causes))


def resolve(source: Releases, request: ResolutionRequest) -> dict[str, Package]:
    resolver = resolvelib.Resolver(_Provider(source, request), resolvelib.BaseReporter())
    rounds = _MOST_ROUNDS + 2 * len(request.installed)
    try:
        result = resolver.resolve([part for dep in request.wanted for part in _split(dep)], rounds)
    except resolvelib.ResolutionImpossible as error:
        raise Unresolvable(
            (cause.requirement, cause.parent and f"{cause.parent.name} {cause.parent.version}")
            for cause in error.causes
        ) from None
    except resolvelib.ResolutionTooDeep:
        raise Unresolvable((dep, None) for dep in request.wanted) from None
    return {candidate.name: candidate.package for candidate in result.mapping.values()}


def pinned_version(dep: Dependency) -> Version | None:
    exact = (s.version for s in dep.specifier if s.operator == "==" and "*" not in s.version)
    return next(map(Version, exact), None)


class _Candidate(NamedTuple):
    name: str
    version: Version
    extras: frozenset[str]
    package: Package


_Key = tuple[str, frozenset[str]]
_Information = RequirementInformation[Dependency, _Candidate]


def _split(dep: Dependency) -> list[Dependency]:
    return [replace(dep, extras=frozenset(part)) for part in ([], *([extra] for extra in sorted(dep.extras)))]


def _thinned(releases: Sequence[Release]) -> Iterator[Release]:
    """Yield the first few, then ever fewer, and the last: to look at a release costs a download."""
    at = 0
    while at < len(releases) - 1:
        yield releases[at]
        at = at + 1 if at < _NEAREST else 2 * at
    yield from releases[-1:]


def _by_nearness(releases: list[Release], day: date | None, installed: Package | None) -> list[list[Release]]:
    """Group releases in the order to try: those out by the day, newest first, then the later ones."""
    later = [release for release in releases if is_after(release.day, day)]
    earlier = [release for release in reversed(releases) if not is_after(release.day, day)]
    if not (installed and day and installed.day and installed.day <= day):
        return [earlier, later]
    # It predates the release that it must suit, and one that is older still would suit it less.
    older = [release for release in earlier if release.version < installed.version]
    return [[release for release in earlier if release.version > installed.version], later, older]


class _Provider(resolvelib.AbstractProvider[Dependency, _Candidate, _Key]):
    def __init__(self, source: Releases, request: ResolutionRequest) -> None:
        self._source = source
        self._request = request
        self._rank = {dep.name: rank for rank, dep in reversed(list(enumerate(request.wanted)))}

    def identify(self, requirement_or_candidate: Dependency | _Candidate) -> _Key:
        return requirement_or_candidate.name, requirement_or_candidate.extras

    def get_preference(
        self,
        identifier: _Key,
        resolutions: Mapping[_Key, _Candidate],
        candidates: Mapping[_Key, Iterator[_Candidate]],
        information: Mapping[_Key, Iterator[_Information]],
        backtrack_causes: Sequence[_Information],
    ) -> tuple[bool, int, str]:
        name = identifier[0]
        is_pinned = any(pinned_version(known.requirement) for known in information[identifier])
        return not is_pinned, self._rank.get(name, len(self._rank)), name

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[Dependency]],
        incompatibilities: Mapping[_Key, Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        name, extras = identifier
        deps = [*requirements[identifier], *(limit for limit in self._request.limits if limit.name == name)]
        deps += requirements.get((name, frozenset()), ()) if extras else ()
        rejected = {candidate.version for candidate in incompatibilities[identifier]}

        def matches() -> Iterator[_Candidate]:
            installed = self._request.installed.get(name)
            for version in self._versions(name, deps):
                if version not in rejected and all(dep.accepts(version) for dep in deps):
                    is_kept = installed and installed.version == version
                    if package := installed if is_kept else self._source.package(name, version):
                        yield _Candidate(name, version, extras, package)

        return matches

    def _versions(self, name: str, deps: Sequence[Dependency]) -> Iterator[Version]:
        """Yield the installed version, and then the pinned one or else the others, best first."""
        installed, is_last_resort = self._request.installed.get(name), self._request.last_resort
        if installed:
            yield installed.version
        if pinned := next(filter(None, map(pinned_version, deps)), None):
            yield pinned
            return
        releases = self._fitting(name, deps)
        last = {release for release in releases if is_last_resort and is_last_resort(name, release.version)}
        groups = _by_nearness(releases, self._request.day, installed)
        usual = [[release for release in group if release not in last] for group in groups]
        for group in (*usual, *([release for release in group if release in last] for group in groups)):
            yield from (release.version for release in _thinned(group))

    def _fitting(self, name: str, deps: Sequence[Dependency]) -> list[Release]:
        """Return the releases that all of `deps` accept, from the first tier that has any."""
        tiers = self._request.tiers(name) if self._request.tiers else [self._source.releases(name)]
        fitting = ([r for r in tier if all(dep.accepts(r.version) for dep in deps)] for tier in tiers)
        return next(filter(None, fitting), [])

    def is_satisfied_by(self, requirement: Dependency, candidate: _Candidate) -> bool:
        return requirement.accepts(candidate.version)

    def get_dependencies(self, candidate: _Candidate) -> list[Dependency]:
        installed, package = self._request.installed, candidate.package
        deps = [dep for dep in package.dependencies if dep.extra in (candidate.extras or {None})]
        if package is installed.get(package.name):
            deps = [n for n in deps if n.name in installed or n.extra]
            deps = [n for n in deps if n.name not in installed or n.accepts(installed[n.name].version)]
        itself = [exactly(candidate.name, candidate.version)] if candidate.extras else []
        return itself + [part for n in deps if n.name not in self._request.ignored for part in _split(n)]
