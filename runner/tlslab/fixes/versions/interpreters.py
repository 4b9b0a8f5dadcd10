"""Another Python or OpenSSL, from the neighbouring series. `suspect_interpreter` says when to try them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tlslab.analysis.judgement import Judgement
from tlslab.base.text import version_numbers
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.safety import Safety
from tlslab.fixes.versions.missing_names import missing_in
from tlslab.spec.change import Change, OtherOpenSSL, OtherPython
from tlslab.spec.release import openssl_series

_SERIES_AWAY = (-1, 1, -2, 2)

_Changes = tuple[OtherPython | OtherOpenSSL, ...]


def neighbours(context: FaultContext) -> Iterator[Candidate]:
    result, catalog = context.result, context.catalog
    if not (catalog and result.python):
        return
    builds = catalog.interpreters()
    python, openssl = result.python, openssl_series(result.openssl or "")
    pythons, openssls = _pythons(builds, python, openssl), _openssls(builds, python, openssl)
    is_about_tls = "ssl" in (result.error or "").lower() and not missing_in(result)
    for changes in [*openssls, *pythons] if is_about_tls else [*pythons, *openssls]:
        first = changes[0]
        if isinstance(first, OtherOpenSSL) or catalog.installs_on(first.version, result.packages):
            names = (f"{'Python' if isinstance(c, OtherPython) else 'OpenSSL'} {c.version}" for c in changes)
            # Either of two changes may be dropped as needless, and a declared caution would outlive it.
            safety = Safety(tuple(cautions(result, changes)) if len(changes) == 1 else ())
            yield Candidate(" with ".join(names), changes, safety=safety)


def cautions(before: Judgement, changes: Sequence[Change]) -> Iterator[str]:
    """Yield a caution for each of Python and OpenSSL that the changes take back."""
    for kind, name, was in (
        (OtherPython, "Python", before.python),
        (OtherOpenSSL, "OpenSSL", before.openssl),
    ):
        versions = [
            one.version
            for one in changes
            if isinstance(one, OtherPython | OtherOpenSSL) and type(one) is kind
        ]
        if was and versions and (now := _parts(versions[-1])) < _parts(was)[: len(now)]:
            yield f"it goes back to {name} {versions[-1]}, which lacks later repairs and loses support sooner"


def _parts(text: str) -> list[int]:
    """Return what orders the releases of Python and OpenSSL: 1.1.1d comes before 1.1.1e."""
    letters = re.search(r"\d\.\d+([a-z]+)\b", text)
    return [*version_numbers(text), *map(ord, letters[1] if letters else "")]


def _series(python: str) -> tuple[int, ...]:
    return version_numbers(python)[:2]


def _has(libraries: Sequence[str], series: str) -> bool:
    return series in map(openssl_series, libraries)


def _pythons(builds: Mapping[str, Sequence[str]], python: str, openssl: str) -> Iterator[_Changes]:
    """Yield the last release of this series and of its neighbours. OpenSSL moves only where it must."""
    major, minor = _series(python)
    for away in (0, *_SERIES_AWAY):
        releases = [version for version in builds if _series(version) == (major, minor + away)]
        alike = [version for version in releases if _has(builds[version], openssl)]
        if alike and alike[-1] != python:
            yield (OtherPython(alike[-1]),)
        elif releases and not alike:
            yield OtherPython(releases[-1]), OtherOpenSSL(builds[releases[-1]][0])


def _openssls(builds: Mapping[str, Sequence[str]], python: str, openssl: str) -> Iterator[_Changes]:
    """Yield the series before and after, and the newest. Python moves, in its series, only if it must."""
    releases = [version for version in builds if _series(version) == _series(python)]
    newest = {openssl_series(library): library for version in releases for library in builds[version]}
    ordered = sorted(newest, key=version_numbers)
    if openssl not in ordered:
        return
    at = ordered.index(openssl)
    for series in dict.fromkeys([*ordered[at + 1 :][:1], *ordered[:at][-1:], *ordered[at + 1 :][-1:]]):
        having = [version for version in releases if _has(builds[version], series)]
        library = OtherOpenSSL(newest[series])
        yield (library,) if python in having else (OtherPython(having[-1]), library)
