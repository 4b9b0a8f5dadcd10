"""Which other releases of one package are worth a try, judged from dates and declared requirements.

Two packages break each other when one changes after the other was written. So the best guesses take
the newer one back to the other's day, or the older one on to a little after the newer one's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from packaging.version import Version

from tlslab.fixes.versions.suspects import Suspect, are_linked, seen_link
from tlslab.spec.release import Package, Release, current_on, is_after, is_dated, python_date

CATCHING_UP = timedelta(days=180)
"""How long a maintained package takes to cope with a new Python, or a new release of another."""
YEAR = timedelta(days=365)

_HOTFIX = timedelta(days=21)
_HALFWAY = 0.24
_MOST_SMALLER = 15
_UNSEEN_AND_AT_FAULT = 0.75


@dataclass(frozen=True)
class Guess:
    version: Version
    score: float
    reason: str


def guesses_for(
    suspect: Suspect, releases: Sequence[Release], suspects: Mapping[str, Suspect], python: str
) -> list[Guess]:
    """Return the guesses, the best first and each release once. No score is above the suspect's weight.

    A package that the run does not point at has only those that dates suggest, beside one that it does.
    """
    package = suspect.package
    found = list(_from_conflicts(package, releases, suspects)) if suspect.conflict else []
    found += _from_neighbours(suspect, releases, suspects)
    is_outdated = is_after(python_date(python) - CATCHING_UP, package.day)
    if suspect.observation or (is_outdated and seen_link(suspect, suspects)):
        found += _from_python(package, releases, python)
    if suspect.observation:
        own = 1 if suspect.is_seen else _UNSEEN_AND_AT_FAULT
        found += [
            (release, score * own, reason) for release, score, reason in _from_series(package, releases)
        ]
    found += [(release, _HALFWAY, "") for release in halfway(suspect, releases)]
    scale = suspect.weight * (0.4 if is_dated(package.version) and not suspect.is_seen else 1)
    guesses = [
        Guess(release.version, score * scale * _chance_to_run(release, package, python), reason)
        for release, score, reason in found
        if release and release.version != package.version
    ]
    best: dict[Version, Guess] = {}
    for guess in sorted(guesses, key=lambda guess: -guess.score):
        best.setdefault(guess.version, guess)
    return list(best.values())


def halfway(suspect: Suspect, releases: Sequence[Release]) -> list[Release]:
    """Return the middle release in each direction, if the package raised: a good range may lie there."""
    version = suspect.package.version
    sides = (
        [one for one in releases if one.version < version],
        [one for one in releases if one.version > version],
    )
    return [side[len(side) // 2] for side in sides if side and suspect.weight == 1]


def _chance_to_run(release: Release, package: Package, python: str) -> float:
    """Estimate whether a release suits the script and its Python. One from years before seldom does."""
    if not (release.day and package.day):
        return 1
    years = (min(package.day, python_date(python)) - release.day) / YEAR
    for_python = 1 if years < 2 else 0.75 if years < 4 else 0.35 if years < 6 else 0.1
    return min(for_python, 0.65 if package.day - release.day > 4 * YEAR else 1)


def steps_between(start: Version, end: Version, versions: Sequence[Version]) -> list[Version]:
    """Return the versions between the two, nearest to `start` first, few enough for a short bisection."""
    between = sorted((v for v in versions if min(start, end) < v < max(start, end)), reverse=end < start)
    if len(between) > _MOST_SMALLER:
        last_of_series = {_minor(version): version for version in sorted(between)}.values()
        between = sorted({between[0], *last_of_series}, reverse=end < start)
    count = min(len(between), _MOST_SMALLER)
    return [between[step * len(between) // count] for step in range(count)]


def caught_up(releases: Sequence[Release], day: date) -> Release | None:
    """Return the release that should cope with what came out that day: one a little later, or the next."""
    later = [release for release in releases if release.day and release.day >= day]
    current = current_on(releases, day + CATCHING_UP)
    if current in later:
        return current
    # A repair of an old series may be published later than the series that followed it.
    newer = (release for release in later if not current or release.version > current.version)
    return next(newer, current)


_Found = Iterator[tuple[Release | None, float, str]]


def _minor(version: Version) -> tuple[int, int]:
    return version.major, version.minor


def _major(version: Version) -> tuple[int, int]:
    """Return the numbers that an incompatible release changes. Before 1.0 that is the second number."""
    return version.major, 0 if version.major else version.minor


def _jump(one: Version, other: Version) -> float:
    """Estimate how likely it is that something broke between two releases."""
    return 1 if _major(one) != _major(other) else 0.8 if _minor(one) != _minor(other) else 0.6


def _last(releases: Sequence[Release], test: Callable[[Version], bool] = lambda _: True) -> Release | None:
    return next((release for release in reversed(releases) if test(release.version)), None)


def _from_conflicts(package: Package, releases: Sequence[Release], suspects: Mapping[str, Suspect]) -> _Found:
    for other in (suspect.package for suspect in suspects.values()):
        if not other.suits(package.name, package.version):
            is_required = not other.accepts(package.name, package.version)
            fits, score = (other.accepts, 1) if is_required else (other.suits, 0.9)
            fitting = [release for release in releases if fits(package.name, release.version)]
            reason = f"{other.name} {other.version} declares a range that leaves out {package.version}"
            yield _last([release for release in fitting if release.version < package.version]), score, reason
            yield next((r for r in fitting if r.version > package.version), None), score, reason


def _are_related(one: Suspect, other: Suspect) -> bool:
    is_declared = are_linked(one.package, other.package) and bool(one.observation or other.is_seen)
    return one.package is not other.package and (is_declared or (one.is_seen and other.is_seen))


def _from_neighbours(
    suspect: Suspect, releases: Sequence[Release], suspects: Mapping[str, Suspect]
) -> _Found:
    package = suspect.package
    for neighbour in (one for one in suspects.values() if _are_related(suspect, one)):
        other = neighbour.package
        is_used, is_user = other.declares(package.name), package.declares(other.name)
        is_only_data = is_dated(other.version) or (is_dated(package.version) and not suspect.observation)
        if not (package.day and other.day) or is_only_data:
            continue
        share = 0.4 + 0.6 * neighbour.weight
        if package.day > other.day:
            release = current_on(releases, other.day)
            if release and release.version < package.version:
                score = share * (1 if is_used else 0.65) * _jump(release.version, package.version)
                yield release, score, f"the newest when {other.name} {other.version} came out"
        elif (release := caught_up(releases, other.day)) and release.version > package.version:
            is_far_behind = other.day - package.day > CATCHING_UP
            score = share * (0.85 if is_user else 0.75) * (1 if is_far_behind else 0.8)
            if suspect.observation or (is_user and is_far_behind):
                yield release, score, f"from after {other.name} {other.version} came out"


def _from_python(package: Package, releases: Sequence[Release], python: str) -> _Found:
    day = python_date(python)
    release = caught_up(releases, day)
    if package.day and package.day < day and release and release.version > package.version:
        yield release, 0.95, f"{package.version} is older than this series of Python"


def _from_series(package: Package, releases: Sequence[Release]) -> _Found:
    """Guess for a fault of the package's own, which an earlier or a later release does not have."""
    version = package.version
    older = [release for release in releases if release.version < version]
    newer = [release for release in releases if release.version > version]
    patches = [release for release in newer if _minor(release.version) == _minor(version)]
    is_withdrawn = len(older) + len(newer) == len(releases)
    is_soon_repaired = any(r.day and package.day and r.day - package.day < _HOTFIX for r in patches)
    yield _last(patches), 0.8 if is_withdrawn or is_soon_repaired else 0.6, "the last of its series"
    yield _last(newer), 0.7, "the newest for this Python"
    yield _last(newer, lambda v: _major(v) == _major(version)), 0.55, "the last of its major version"
    yield next(iter(newer), None), 0.35, "the next release"
    yield _last(older, lambda v: _minor(v) != _minor(version)), 0.62, "the last of the series before"
    yield _last(older, lambda v: _major(v) != _major(version)), 0.56, "the major version before"
    yield _last(older), 0.7 if is_withdrawn else 0.5, "the release before"
    if package.day:
        yield current_on(newer, package.day + YEAR), 0.5, "from a year later"
        yield current_on(newer, package.day + 3 * YEAR), 0.35, "from three years later"
        yield current_on(older, package.day - YEAR), 0.4, "from a year earlier"
        yield current_on(older, package.day - 3 * YEAR), 0.25, "from three years earlier"
