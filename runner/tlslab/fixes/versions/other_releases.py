"""Other releases of the installed packages: one package at a time, and groups moved to one date.

A move forward comes before an equally likely move back, and a move too far back to be safe comes later
still. In its place comes the furthest safe one. A move is bisected only among releases as safe as itself.
Only a package that the run points at is moved, or one with a declared link to it whose dates do not fit.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

from packaging.version import Version

from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.safety import Safety
from tlslab.fixes.versions import going_back
from tlslab.fixes.versions.fruitless import is_given_up
from tlslab.fixes.versions.guesses import CATCHING_UP, Guess, guesses_for, halfway, steps_between
from tlslab.fixes.versions.missing_names import missing_in, nearest_holder
from tlslab.fixes.versions.moves import Moves, Pins
from tlslab.fixes.versions.package_change import is_unchanged
from tlslab.fixes.versions.suspects import Suspect, best_priority, seen_link, suspects_of
from tlslab.search.frontier import Frontier
from tlslab.spec.change import Pin
from tlslab.spec.release import Package, is_dated, python_date

BEST = Priority(Tier.LIKELY)

_EACH_FURTHER_GUESS = 0.92
_GOES_BACK = 0.75
_GOES_TOO_FAR_BACK = 0.8
_MOVES_DEPENDENTS = 0.7
_LACKS_THE_NAME = 0.3
_LEAVES_A_CONFLICT = 0.4
_LARGEST_GROUP = 12
_MOST_FOR_A_DEADLINE = 4
_LEAST_WEIGHT_IN_A_GROUP = 0.2
_SAME_TIME = timedelta(days=14)

Make = Callable[[float], Candidate | None]
"""Makes a candidate from its score. That may cost downloads, so it waits for its turn."""


def propose(context: FaultContext) -> Iterator[Candidate]:
    if context.catalog and context.result.python and context.result.packages:
        planner = _Planner(context, context.catalog, context.result.python)
        yield from planner.newest() if NoDeadline.among(context.result.findings) else planner


def _texts(pins: Pins) -> list[str]:
    return [f"{name}=={version}" for name, version in pins.items()]


class _Planner:
    """Yields the candidates in the order of their scores, and asks the index no sooner than it must."""

    def __init__(self, context: FaultContext, catalog: IndexCatalog, python: str) -> None:
        installed = catalog.installed(context.result.packages)
        missing = missing_in(context.result)
        self._catalog = catalog
        self._python = python
        self._fruitless = context.fruitless
        self._is_first_step = is_unchanged(context.cell)
        self._suspects = suspects = suspects_of(context, installed)
        self._best = best_priority(context.result)
        self._holder = nearest_holder(catalog, suspects, missing) if missing else None
        self._moves = Moves(catalog, {name: suspect.package for name, suspect in suspects.items()}, python)
        self._waiting: Frontier[Callable[[], Candidate | None]] = Frontier()

    def __iter__(self) -> Iterator[Candidate]:
        self._add(self._groups())
        if holder := self._holder:
            guess = Guess(holder.version, 1, f"its code has {holder.missing}")
            is_accepted = any(r.version == holder.version for r in self._moves.accepted(holder.name))
            package = self._suspects[holder.name].package
            share = (1 if is_accepted else _MOVES_DEPENDENTS) * self._for_direction(package, guess.version)
            self._add([(share, partial(self._move, package, guess))])
        for suspect in self._suspects.values():  # no move of it scores above its weight
            if self._observation(suspect.package.name):
                self._waiting.later((-suspect.weight, 1), partial(self._add, self._moves_of(suspect)))
        proposed = set()
        while self._waiting:
            candidate = make() if (make := self._waiting.take()) else None
            if candidate and (pins := frozenset(candidate.name.split())) not in proposed:
                proposed.add(pins)
                yield candidate

    def newest(self) -> Iterator[Candidate]:
        """Yield only the newest release of the likeliest few. A library seldom loses a deadline."""
        seen = (suspect for suspect in self._suspects.values() if suspect.is_seen)
        for suspect in itertools.islice(seen, _MOST_FOR_A_DEADLINE):
            package, releases = suspect.package, self._catalog.releases(suspect.package.name)
            if releases and releases[-1].version > package.version:
                guess = Guess(releases[-1].version, suspect.weight, "the newest for this Python")
                yield from filter(None, [self._with_others(package, guess, suspect.weight)])

    def _observation(self, name: str) -> str:
        """Say what makes a package a suspect, or return "" if nothing does."""
        suspect, holder = self._suspects[name], self._holder
        if holder and holder.name == name:
            return f"the run missed {holder.missing}, which another release of {name} has"
        if suspect.observation:
            return suspect.observation
        link = seen_link(suspect, self._suspects)
        return f"{link.seen}, and {name} has a declared link to it" if link else ""

    def _add(self, plans: Iterable[tuple[float, Make]]) -> None:
        for score, make in plans:
            self._waiting.add((-score, 0), partial(make, score))

    def _moves_of(self, suspect: Suspect) -> Iterator[tuple[float, Make]]:
        package = suspect.package
        releases, accepted = self._catalog.releases(package.name), self._moves.accepted(package.name)
        refused = {release.version for release in set(releases) - set(accepted)}
        scored: dict[Version, tuple[float, Guess]] = {}
        for choice in (releases, accepted):
            for guess in guesses_for(suspect, choice, self._suspects, self._python):
                share = _MOVES_DEPENDENTS if guess.version in refused else 1
                share *= self._for_direction(package, guess.version)
                share *= _LACKS_THE_NAME if self._lacks_the_name(package, guess.version) else 1
                if guess.score * share > scored.get(guess.version, (0, guess))[0]:
                    scored[guess.version] = (guess.score * share, guess)
        for rank, (score, guess) in enumerate(sorted(scored.values(), key=lambda pair: -pair[0])):
            yield score * _EACH_FURTHER_GUESS**rank, partial(self._move, package, guess)

    def _for_direction(self, package: Package, version: Version) -> float:
        """Put off a move back, unless it ends a conflict. Moving the objector would bring it along."""
        is_back = version < package.version and not self._moves.satisfied_by(package.name, version)
        return _GOES_BACK if is_back else 1

    def _lacks_the_name(self, package: Package, version: Version) -> bool:
        """Check whether the release is on the installed one's side of the nearest that has the name."""
        holder = self._holder
        if not holder or holder.name != package.name or version == holder.version:
            return False
        return (version < holder.version) == (package.version < holder.version)

    def _too_far(self, name: str, version: Version) -> str:
        """Return the caution on going back to a release. After a first step, the user's own is not known."""
        suspect = self._suspects.get(name)
        if not (self._is_first_step and suspect and version < suspect.package.version):
            return ""
        return going_back.caution(name, self._catalog.history(name), suspect.package.version, version)

    def _move(self, package: Package, guess: Guess, score: float) -> Candidate | None:
        """Make the move if its release could be safe. Else put it off, and make the furthest that could."""
        if self._is_given_up(package, guess):
            return None
        if not self._too_far(package.name, guess.version):
            return self._with_others(package, guess, score)
        self._add([(score * _GOES_TOO_FAR_BACK, partial(self._with_others, package, guess))])
        nearer = (v for v in self._versions(package, guess.version) if guess.version < v < package.version)
        safe = next((version for version in nearer if not self._too_far(package.name, version)), None)
        return self._with_others(package, Guess(safe, score, ""), score) if safe else None

    def _with_others(self, package: Package, guess: Guess, score: float) -> Candidate | None:
        moved = not self._is_given_up(package, guess) and self._catalog.package(package.name, guess.version)
        if not moved:
            return None
        if not (pins := self._moves.with_others(moved)):
            alone = partial(self._candidate, package, guess, {package.name: guess.version})
            self._add([(score * _LEAVES_A_CONFLICT, alone)])
            return None
        make = partial(self._candidate, package, guess, pins)
        if self._too_far(package.name, guess.version) or not self._any_too_far(pins):
            return make(score)
        self._add([(score * _GOES_TOO_FAR_BACK, make)])
        return None

    def _is_given_up(self, package: Package, guess: Guess) -> bool:
        holder = self._holder
        has_the_name = holder and (holder.name, holder.version) == (package.name, guess.version)
        middles = halfway(self._suspects[package.name], self._catalog.releases(package.name))
        is_kept = has_the_name or guess.version in (release.version for release in middles)
        return not is_kept and is_given_up(package, guess.version, self._fruitless)

    def _any_too_far(self, pins: Pins) -> bool:
        return any(self._too_far(name, version) for name, version in pins.items())

    def _pinning(self, pins: Pins) -> Candidate:
        """Declare the caution of the first pin only: a lesser move may leave the others where they are."""
        first, *others = texts = _texts(pins)
        safety = Safety.caution(self._too_far(*next(iter(pins.items()))))
        return Candidate(" ".join(texts), (Pin(first, tuple(others)),), safety=safety)

    def _candidate(self, package: Package, guess: Guess, pins: Pins, score: float) -> Candidate:
        smaller = partial(self._smaller, package, pins)
        move = replace(self._pinning(pins), priority=self._best.scaled(score), smaller=smaller)
        return replace(move, note=guess.reason, observation=self._observation(package.name))

    def _versions(self, package: Package, end: Version) -> list[Version]:
        """Return the releases that may do in place of `end`. None keeps a conflict that it ends."""
        content = self._moves.satisfied_by(package.name, end)
        return [
            release.version
            for release in self._catalog.releases(package.name)
            if all(other.accepts(package.name, release.version) for other in content)
            and not self._lacks_the_name(package, release.version)
        ]

    def _smaller(self, package: Package, whole: Pins) -> Iterator[Candidate]:
        """Yield shorter moves in the same direction. They go too far back just if the whole move does."""
        name, end, moves_others = package.name, whole[package.name], len(whole) > 1
        accepted = {release.version for release in self._moves.accepted(name)}
        is_unsafe = bool(self._too_far(name, end))
        versions = [
            version
            for version in self._versions(package, end)
            if min(end, package.version) < version < max(end, package.version)
            and (moves_others or version in accepted)
            and bool(self._too_far(name, version)) == is_unsafe
        ]
        if not is_unsafe and (brought := self._moves.brought_by(package, whole)):
            yield self._pinning(brought)
        for step in steps_between(package.version, end, versions):
            if step in accepted:
                yield self._pinning({name: step})
            elif (moved := self._catalog.package(name, step)) and (pins := self._moves.with_others(moved)):
                yield self._pinning(pins)

    def _groups(self) -> Iterator[tuple[float, Make]]:
        """Plan moves of the suspects together, to the day of a seen one. Reduction drops the needless."""
        dated = [s for s in self._suspects.values() if s.package.day and not is_dated(s.package.version)]
        seen = [(suspect, day) for suspect in dated if suspect.is_seen and (day := suspect.package.day)]
        for (suspect, day), share in zip(seen, (0.52, 0.42), strict=False):
            note = f"as when {suspect.package.name} {suspect.package.version} came out"
            yield share * suspect.weight * _GOES_BACK, partial(self._group, suspect, day, False, note)
        if seen:
            first, later = seen[0][0], max(*(day for _, day in seen), python_date(self._python)) + CATCHING_UP
            yield 0.3, partial(self._group, first, later, True, f"as of {later}")
            yield 0.27, partial(self._group, first, date.max, True, "the newest for this Python")

    def _group(self, seen: Suspect, day: date, upward: bool, note: str, score: float) -> Candidate | None:
        members = [
            package
            for name, suspect in self._suspects.items()
            if suspect.weight >= _LEAST_WEIGHT_IN_A_GROUP
            and (suspect.observation if upward else self._observation(name))
            and (package := suspect.package).day
            and not is_dated(package.version)
            and (package.day < day if upward else package.day > day + _SAME_TIME)
        ]
        pins = self._moves.to_day(members[:_LARGEST_GROUP], day, upward)
        if len(pins) == 1:
            ((name, version),) = pins.items()
            return self._move(self._suspects[name].package, Guess(version, score, note), score)
        texts, priority = _texts(pins), self._best.scaled(score)
        group = Candidate(" ".join(texts), tuple(map(Pin, texts)), priority, note=note, observation=seen.seen)
        return group if texts else None
