"""Joins the given packages with those of each value of a cell, or finds the conflict between them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tlslab.base.threads import Once
from tlslab.environments.dependencies import pins_in
from tlslab.environments.grids.companions import Companions
from tlslab.environments.grids.given import Given
from tlslab.environments.grids.support import Impossible
from tlslab.spec.cell import Recipe
from tlslab.spec.release import Dependency, Package

Values = Mapping[str, Version | None]
"""The release of each varied package. None leaves it out."""


@dataclass(eq=False)
class _Member:
    """A release in a cell. A large grid asks the same of it many times, so it remembers its answers."""

    package: Package
    title: str
    pin: str
    needs: tuple[Dependency, ...]
    depth: int
    """How many requirements lie between it and what was asked for."""
    is_given: bool
    """It is in the user's environment, whose own conflicts do not count."""
    _refusals: dict["_Member", Dependency | None] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.title} {self.package.version}"

    def refusal_of(self, other: "_Member") -> Dependency | None:
        """Return the requirement of this release that the other one fails."""
        if other not in self._refusals:
            of_other = (dep for dep in self.needs if dep.name == other.package.name)
            unmet = next((dep for dep in of_other if not dep.accepts(other.package.version)), None)
            self._refusals[other] = None if self.is_given and other.is_given else unmet
        return self._refusals[other]


_Members = dict[str, _Member]


class CellPackages:
    """The packages of every cell of one Python. A conflict among the user's pins does not count."""

    def __init__(self, given: Given, recipe: Recipe, varied: Collection[str]) -> None:
        self._given = given
        self._varied = varied
        self._companions = Companions(given, recipe, varied)
        self._values: Once[_Members | str] = Once()
        self._meeting: Once[_Members | str] = Once()
        self._base = self._members(given.packages, given.lines.values(), is_given=True)
        self.build_day = given.build_day

    def prepare(self, name: str, version: Version) -> str | None:
        """Choose a value's companions, and return the package's own spelling of its name, if it installs."""
        members = self._of_value(name, version)
        return None if isinstance(members, str) else members[name].title

    def replaced_pins(self, value: tuple[str, Version] | None = None) -> list[str]:
        """Name the user's pins that gave way to suit a value, or else to suit this Python."""
        members = self._of_value(*value) if value else self._base
        pinned = {name for name, line in self._given.lines.items() if pins_in(line)} - set(self._varied)
        others = [] if isinstance(members, str) else [members[name] for name in pinned & members.keys()]
        moved = (one for one in others if not (value and one is self._base.get(one.package.name)))
        return [
            one.title for one in moved if not self._given.is_pinned(one.package.name, one.package.version)
        ]

    def pins(self, values: Values) -> tuple[str, ...]:
        """Return a pin for each of the cell's packages, or raise Impossible."""
        parts = [_possible(self._of_value(name, version)) for name, version in values.items() if version]
        choices = self._choices(parts)
        chosen = {name: members[0] for name, members in choices.items()}
        mends_left = len(choices)
        while conflict := next(self._conflicts(chosen), None):
            member, dep = conflict
            if not mends_left:
                raise Impossible(f"{member} requires {dep}, which no choice of companions allows")
            chosen |= self._mended(chosen, member, dep, choices)
            mends_left -= 1
        return tuple(sorted(member.pin for member in chosen.values()))

    def _choices(self, parts: Sequence[_Members]) -> dict[str, list[_Member]]:
        """List the releases that are on offer for each name: first that of the value which needs it most."""
        choices: dict[str, list[_Member]] = {}
        given = set(self._base.values())
        members = (member for part in parts for member in part.values() if member not in given)
        for member in (*sorted(members, key=lambda one: (one.depth, one.pin)), *self._base.values()):
            choices.setdefault(member.package.name, []).append(member)
        return choices

    def _conflicts(self, chosen: _Members) -> Iterator[tuple[_Member, Dependency]]:
        for member in chosen.values():
            for dep in member.needs:
                other = chosen.get(dep.name)
                if unmet := member.refusal_of(other) if other else dep.name in self._varied and dep:
                    yield member, unmet

    def _mended(
        self, chosen: _Members, member: _Member, dep: Dependency, choices: Mapping[str, list[_Member]]
    ) -> _Members:
        """Return another release of a companion, which all accept. No other package may move."""
        name = dep.name
        if name in self._varied:
            has = f"has {chosen[name].package.version}" if name in chosen else "leaves it out"
            raise Impossible(f"{member} requires {dep}, and the cell {has}")
        if name in self._given.firm:
            raise Impossible(f"{member} requires {dep}, and you pin {chosen[name].package.version}")
        asking = [one for one in chosen.values() if any(need.name == name for need in one.needs)]
        for other in choices.get(name, ()):
            if not any(one.refusal_of(other) for one in asking):
                return {name: other}
        found = self._meeting((name, *asking), partial(self._accepted_by, asking, name, set(chosen) - {name}))
        if isinstance(found, str):
            needs = (f"{one} requires {need}" for one in asking for need in one.needs if need.name == name)
            raise Impossible(f"{' and '.join(needs)}, and no release meets all of that")
        return found | {key: one for key, one in chosen.items() if key != name}

    def _accepted_by(self, asking: Sequence[_Member], name: str, beside: Collection[str]) -> _Members | str:
        deps = [dep for one in asking for dep in one.needs if dep.name == name]
        day = max(filter(None, (one.package.day for one in asking)), default=None)
        try:
            return self._members(self._companions.meeting(deps, beside, day), deps)
        except Impossible as reason:
            return str(reason)

    def _of_value(self, name: str, version: Version) -> _Members | str:
        def choose() -> _Members | str:
            declared = (dep for member in self._base.values() for dep in member.needs)
            asking = [dep for dep in (*self._given.lines.values(), *declared) if dep.name == name]
            extras = frozenset(extra for dep in asking for extra in dep.extras)
            try:
                packages = self._companions.of(name, version, extras)
            except Impossible as reason:
                return str(reason)
            members = self._members(packages, [Dependency(name, SpecifierSet(), extras=extras)])
            return {key: self._as_given(one) for key, one in members.items()}

        return self._values((name, version), choose)

    def _as_given(self, member: _Member) -> _Member:
        """Return the given package in its place, if that is the same release and the user names it."""
        given = self._base.get(member.package.name)
        member.is_given = self._given.is_pinned(member.package.name, member.package.version)
        is_same = given and given.pin == member.pin and member.package.name in self._given.lines
        return given if given and is_same else member

    def _members(
        self, packages: Mapping[str, Package], asked: Iterable[Dependency], is_given: bool = False
    ) -> _Members:
        depths, extras = _reached(packages, asked)
        members = {}
        for name, package in packages.items():
            file = self._given.releases.file(name, package.version)
            assert file
            needs = tuple(dep for dep in package.dependencies if dep.extra in (None, *extras.get(name, ())))
            members[name] = _Member(package, file.name, file.pin, needs, depths.get(name, 0), is_given)
        return members


def _reached(
    packages: Mapping[str, Package], asked: Iterable[Dependency]
) -> tuple[dict[str, int], dict[str, set[str]]]:
    """Follow the requirements, and return each package's depth and the extras that are asked of it."""
    depths: dict[str, int] = {}
    extras: dict[str, set[str]] = {}
    unread = [(dep, 0) for dep in asked]
    for dep, depth in unread:
        if dep.name in packages:
            new = {None} if dep.name not in depths else set[str | None]()
            new |= dep.extras - extras.setdefault(dep.name, set())
            depths.setdefault(dep.name, depth)
            extras[dep.name] |= dep.extras
            unread += [(one, depth + 1) for one in packages[dep.name].dependencies if one.extra in new]
    return depths, extras


def _possible(members: _Members | str) -> _Members:
    if isinstance(members, str):
        raise Impossible(members)
    return members
