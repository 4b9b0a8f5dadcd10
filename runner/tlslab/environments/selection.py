"""Choosing the package files of a lock. Pins are taken as written; only uv chooses versions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import LabError, UsageError
from tlslab.base.threads import parallel_map
from tlslab.environments import metadata
from tlslab.environments.downloads import AT_ONCE, Downloads
from tlslab.environments.lock import File
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable
from tlslab.environments.uv import choose_versions
from tlslab.spec.cell import Recipe

# `pip freeze` leaves setuptools out. Later releases have no pkg_resources, which is what old packages want.
IMPLIED_SETUPTOOLS = "setuptools<81"


@dataclass(frozen=True)
class Choice:
    file: File
    requires: tuple[Requirement, ...]


def _key(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _exact(specifier: SpecifierSet) -> list[str]:
    return [s.version for s in specifier if s.operator in ("==", "===") and "*" not in s.version]


class Selection:
    def __init__(self, downloads: Downloads, recipe: Recipe, target: Target) -> None:
        self._downloads = downloads
        self._recipe = recipe
        self._target = target
        self._index = downloads.index(recipe.indexes)
        self._left_out: set[str] = set(map(canonicalize_name, (*recipe.skip, *recipe.remove)))
        self._extras: dict[str, set[str]] = {}
        self._chosen: dict[str, Choice] = {}
        self._problems: dict[str, str] = {}
        self.notes: list[str] = []

    def of_requirements(self) -> tuple[File, ...]:
        wanted = self._merge(self._recipe.requirements)
        for name, constraint in self._merge(self._recipe.constraints).items():
            if name in wanted:
                wanted[name].specifier &= constraint.specifier
        pins = {name: _exact(r.specifier) for name, r in wanted.items() if _exact(r.specifier)}
        self._take({name: versions[0] for name, versions in pins.items()})
        self._complete([r for name, r in wanted.items() if name not in pins])
        return self._finish()

    def of_changes(self, base: Iterable[File]) -> tuple[File, ...]:
        """`base` after `pip uninstall` and `pip install --upgrade`."""
        changed = self._merge(self._recipe.install)
        kept = [file for file in base if file.key not in self._left_out and file.key not in changed]
        self._chosen = {file.key: Choice(file, ()) for file in kept}
        self._take({name: self._newest(name, requirement.specifier) for name, requirement in changed.items()})
        # As pip does, move a pin that a changed package cannot work with. Without uv, pins only swap.
        conflicts = [need for _, need in self._conflicts()] if self._target.has_resolver else []
        for need in conflicts:
            if _key(need) not in changed:
                self._chosen.pop(_key(need), None)
        self._complete([])
        return self._finish()

    def builder(self) -> tuple[File, ...]:
        if all(choice.file.is_wheel for choice in self._chosen.values()):
            return ()
        choice = self._choose("setuptools", self._target.setuptools)
        if isinstance(choice, str):
            raise LabError(f"setuptools {self._target.setuptools} is needed to build an sdist: {choice}")
        return (choice.file,)

    def _merge(self, texts: Iterable[str]) -> dict[str, Requirement]:
        merged: dict[str, Requirement] = {}
        for requirement in map(Requirement, texts):
            name = _key(requirement)
            if name in self._left_out or not self._target.wants(requirement):
                continue
            requirement.marker = None
            known = merged.setdefault(name, requirement)
            known.specifier &= requirement.specifier
            known.extras |= requirement.extras
            self._extras[name] = known.extras
            pins = _exact(known.specifier)
            if len(pins) > 1 and not all(SpecifierSet(f"=={pins[0]}").contains(pin) for pin in pins):
                raise UsageError(f"{name} is pinned to both {' and '.join(sorted(pins))}. Keep one line.")
        return merged

    def _newest(self, name: str, specifier: SpecifierSet) -> str:
        if exact := _exact(specifier):
            return exact[0]
        releases = list(specifier.filter(self._index.releases(name, self._target)))
        if not releases:
            raise Unavailable({name: f"no release {specifier} is for Python {self._target.python}"})
        return str(releases[-1])

    def _take(self, versions: dict[str, str]) -> None:
        outcomes = parallel_map(lambda name: self._choose(name, versions[name]), versions, AT_ONCE)
        for name, outcome in zip(versions, outcomes, strict=True):
            if isinstance(outcome, str):
                self._problems[name] = outcome
            else:
                self._chosen[name] = outcome

    def _choose(self, name: str, wanted: str) -> Choice | str:
        """The file to install, or why there is none."""
        offers = self._index.offers(name)
        if not offers:
            return (
                "the package index has no such project; a private package needs its index in pip's settings"
            )
        try:
            version = Version(wanted)
        except InvalidVersion:
            return f"{wanted} is not a version by today's packaging rules"
        offer = self._index.best(name, version, self._target)
        if offer is None and any(other.version == version for other in offers):
            return f"release {wanted} has no file for Python {self._target.python} on Linux x86-64"
        if offer is None:
            releases = self._index.releases(name)
            nearest = [v for v in releases if v < version][-1:] + [v for v in releases if v > version][:1]
            return f"the package index has no release {wanted} (nearest: {', '.join(map(str, nearest))})"
        path = self._downloads.fetch(
            offer.link.filename, offer.sha256, lambda: offer.link.url_without_fragment
        )
        is_sdist = offer.tags is None
        about = (
            metadata.of_sdist(path, self._downloads.cache.scratch()) if is_sdist else metadata.of_wheel(path)
        )
        shown = about.name if about.name and canonicalize_name(about.name) == name else name
        file = File(name=shown, version=str(offer.version), file=path.name, sha256=path.parent.name)
        return Choice(file, about.requires)

    def _needs(self) -> Iterator[tuple[File, Requirement]]:
        for name, choice in list(self._chosen.items()):
            extras = ("", *self._extras.get(name, ()))
            for need in choice.requires:
                if _key(need) not in self._left_out and any(self._target.wants(need, e) for e in extras):
                    yield choice.file, need

    def _conflicts(self) -> Iterator[tuple[File, Requirement]]:
        for file, need in self._needs():
            other = self._chosen.get(_key(need))
            if other and not need.specifier.contains(other.file.version, prereleases=True):
                yield file, need

    def _complete(self, loose: list[Requirement]) -> None:
        """Add the loose requirements, and the dependencies that nothing asked for."""
        for requirement in loose:
            if not self._index.offers(requirement.name):
                self._take({_key(requirement): "0"})
        wanted = {str(r): "not pinned" for r in loose if _key(r) not in self._problems}
        for file, need in self._needs():
            if _key(need) not in self._chosen and _key(need) not in self._problems:
                bare = Requirement(str(need))
                bare.marker = None
                wanted.setdefault(str(bare), f"needed by {file.name}")
        if not wanted:
            return
        before = set(self._chosen)
        names = {text: _key(Requirement(text)) for text in wanted}
        if self._target.has_resolver:
            implied = "setuptools" in names.values() and "setuptools" not in map(_key, loose)
            fixed = {name: Version(choice.file.version) for name, choice in self._chosen.items()}
            asked = [*wanted, IMPLIED_SETUPTOOLS] if implied else list(wanted)
            versions = choose_versions(self._downloads, self._recipe, self._target, asked, fixed)
            self._take({name: str(version) for name, version in versions.items() if name not in fixed})
        else:
            if lacking := {names[text]: why for text, why in wanted.items() if names[text] != "setuptools"}:
                raise Unavailable(self._problems, lacking, self._target.python)
            self._take({"setuptools": self._target.setuptools})
        if added := [self._chosen[name].file.pin for name in sorted(set(self._chosen) - before)]:
            when = f", as of {self._recipe.as_of}" if self._recipe.as_of else ""
            self.notes.append(
                f"not pinned, so chosen for Python {self._target.python}{when}: {' '.join(added)}"
            )

    def _finish(self) -> tuple[File, ...]:
        if self._problems:
            raise Unavailable(self._problems)
        for file, need in self._conflicts():
            self.notes.append(
                f"conflict: {file.name} {file.version} requires {need.name}{need.specifier}, but "
                f"{self._chosen[_key(need)].file.pin} is installed, as pinned"
            )
        return tuple(choice.file for choice in self._chosen.values())
