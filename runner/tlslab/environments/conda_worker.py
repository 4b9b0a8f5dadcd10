"""Runs rattler as a process of its own: one JSON request in, one reply out.

Apart, it can be stopped at any moment, takes the user's proxy and CA through its environment,
and cannot crash the runner as its threads are torn down.
"""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rattler
from rattler import BuildString, GenericVirtualPackage, PackageName, RepoDataRecord, Version
from rattler.exceptions import SolverError

from tlslab.environments.target import GLIBC_MINOR
from tlslab.spec.release import is_within, openssl_series

SUBDIRS: Any = ["linux-64", "noarch"]
# Wheels expect these of the system. The host's copies would hide their absence on the local backend.
RUNTIME = ["libstdcxx", "libgcc"]
# The series of OpenSSL that was current when each series of Python was, newest first.
_OPENSSL_SINCE = {"3.14": "3.5", "3.11": "3.0", "3.6": "1.1.1", "3": "1.0.2", "2.7": "1.1.1", "0": "1.0.2"}


class _Unsatisfiable(Exception):
    """The request cannot be met. The arguments are a kind (unknown or impossible) and a message."""


def _order(version: str) -> tuple[Any, ...]:
    return Version(version.rstrip("abcdefghijklmnopqrstuvwxyz")), version


def _nearest(wanted: str, versions: list[str], count: int = 2) -> list[str]:
    below = [version for version in versions if _order(version) < _order(wanted)]
    return below[-count:] + versions[len(below) :][:count]


class _CondaChannel:
    def __init__(self, url: str, cache: str) -> None:
        self._url = url
        self._gateway = rattler.Gateway(cache_dir=Path(cache))
        self.pythons: dict[str, list[RepoDataRecord]] = {}
        self.openssls: dict[str, RepoDataRecord] = {}

    async def load(self) -> None:
        found = await self._gateway.query([self._url], SUBDIRS, ["python >=2.6", "openssl"], recursive=False)
        records = [record for subdir in found for record in subdir]
        for record in sorted(records, key=lambda record: record.build_number, reverse=True):
            version, build = str(record.version), str(record.build)
            if record.name.normalized == "openssl":
                self.openssls.setdefault(version, record)
            elif version.replace(".", "").isdigit() and _is_plain_cpython(build):
                self.pythons.setdefault(version, []).append(record)

    def versions(self, name: str) -> list[str]:
        return sorted(self.pythons if name == "python" else self.openssls, key=_order)

    async def solve(self, specs: list[str], constraints: Sequence[str] = ()) -> list[RepoDataRecord]:
        system = {"__glibc": f"2.{GLIBC_MINOR}", "__unix": "0", "__linux": "4.18"}
        build = BuildString("0")
        virtual = [GenericVirtualPackage(PackageName(name), Version(v), build) for name, v in system.items()]
        return await rattler.solve(
            [self._url],
            specs,
            gateway=self._gateway,
            platforms=SUBDIRS,
            virtual_packages=virtual,
            constraints=constraints,
        )

    async def release(self, name: str, wanted: str | None, title: str) -> list[RepoDataRecord]:
        found = await self._gateway.query([self._url], SUBDIRS, [name], recursive=False)
        numbers = {str(record.version) for subdir in found for record in subdir}
        versions = sorted((one for one in numbers if one.replace(".", "").isdigit()), key=_order)
        if not (matches := [version for version in versions if not wanted or is_within(version, wanted)]):
            nearest = ", ".join(_nearest(wanted or "0", versions))
            raise _Unsatisfiable(
                "unknown", f"conda-forge has no {title} {wanted}. The nearest are {nearest}."
            )
        for version in reversed(matches):
            with contextlib.suppress(SolverError):
                return await self.solve([f"{name} =={version}"])
        raise _Unsatisfiable("impossible", f"no build of {title} {wanted} on conda-forge can be installed")

    async def beside(self, installed: dict[str, str], specs: list[str]) -> dict[str, Any]:
        """Solve for the installed versions if that is possible, else for their OpenSSL and Python alone."""
        every = [f"{name} =={version}" for name, version in installed.items()]
        least = [pin for pin in every if pin.split()[0] in ("openssl", "python")]

        async def solved(wanted: list[str]) -> list[RepoDataRecord] | None:
            for constraints in (every, least):
                with contextlib.suppress(SolverError):
                    return await self.solve(wanted, constraints)
            return None

        met = specs
        if (records := await solved(specs) if specs else []) is None:
            met, records = [], []
            for spec in specs:
                if more := await solved([*met, spec]):
                    met, records = [*met, spec], more
        return {"files": list(map(_entry, records)), "unmet": [spec for spec in specs if spec not in met]}

    def pairs(self) -> dict[str, list[str]]:
        newest = {openssl_series(version): version for version in self.versions("openssl")}.values()
        return {
            python: [
                openssl
                for openssl in newest
                if any(_accepts(record, self.openssls[openssl]) for record in self.pythons[python])
            ]
            for python in self.versions("python")
        }

    async def pair(self, python: str, openssl: str) -> list[RepoDataRecord] | None:
        for record in self.pythons[python]:
            if _accepts(record, self.openssls[openssl]):
                specs = [f"python =={python} {record.build}", f"openssl =={openssl}", *RUNTIME]
                with contextlib.suppress(SolverError):
                    return await self.solve(specs)
        return None

    def matching(self, name: str, wanted: str) -> list[str]:
        """Return the versions of that series, newest first."""
        versions = self.versions(name)
        if matches := [version for version in versions if is_within(version, wanted)]:
            return matches[::-1]
        title = "Python" if name == "python" else "OpenSSL"
        nearest = ", ".join(_nearest(wanted, versions))
        raise _Unsatisfiable("unknown", f"conda-forge has no {title} {wanted}. The nearest are {nearest}.")

    def preferred_openssls(self, python: str) -> list[str]:
        """Order the series: that of the Python's time, later ones, earlier ones. In each, newest first."""
        series = next(Version(v) for first, v in _OPENSSL_SINCE.items() if Version(python) >= Version(first))
        newest_first = self.versions("openssl")[::-1]
        later = [version for version in newest_first if Version(openssl_series(version)) >= series]
        later.sort(key=lambda version: Version(openssl_series(version)))
        return later + newest_first[len(later) :]

    async def interpreter(self, python: str, openssl: str | None) -> list[RepoDataRecord]:
        pythons = self.matching("python", python)
        openssls = self.matching("openssl", openssl) if openssl else None
        for candidate in pythons:
            for library in openssls or self.preferred_openssls(candidate):
                if records := await self.pair(candidate, library):
                    return records
        if not openssls:
            raise _Unsatisfiable("impossible", f"no build of Python {python} on conda-forge can be installed")
        libraries = [v for v in self.versions("openssl") if await self.pair(pythons[0], v)]
        pairs = [(pythons[0], library) for library in _nearest(openssls[0], libraries, 1)]
        everything = self.versions("python")
        position = everything.index(pythons[0])
        for direction in (everything[:position][::-1], everything[position + 1 :]):
            for other in direction:
                if await self.pair(other, openssls[0]):
                    pairs.append((other, openssls[0]))
                    break
        nearest = "; ".join(f"Python {p} with OpenSSL {o}" for p, o in pairs) or "none"
        problem = f"conda-forge has no build of Python {python} for OpenSSL {openssl}"
        raise _Unsatisfiable("impossible", f"{problem}. The nearest pairs: {nearest}.")


def _accepts(python: RepoDataRecord, openssl: RepoDataRecord) -> bool:
    specs = [rattler.MatchSpec(spec) for spec in python.depends if spec.split()[0] == "openssl"]
    return bool(specs) and all(spec.matches(openssl) for spec in specs)


def _is_plain_cpython(build: str) -> bool:
    return not (any(word in build for word in ("pypy", "graalpy", "debug")) or build.endswith("t"))


def _entry(record: RepoDataRecord) -> dict[str, str]:
    if not record.sha256:
        raise _Unsatisfiable("impossible", f"the channel gives no SHA-256 for {record.file_name}")
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "subdir": record.subdir,
        "file": record.file_name,
        "sha256": record.sha256.hex(),
    }


async def _install(files: list[dict[str, str]], prefix: str, as_if: str, cache: str) -> None:
    records = []
    for file in files:
        name, version, build = file["name"], file["version"], BuildString(file["build"])
        sha256 = bytes.fromhex(file["sha256"])
        package = rattler.PackageRecord(name, version, build, 0, file["subdir"], sha256=sha256)
        url = Path(file["path"])
        records.append(RepoDataRecord(package, file["file"], url.as_uri(), url.parent.as_uri()))
    await rattler.install(
        records,
        prefix,
        platform=rattler.Subdir("linux-64"),
        show_progress=False,
        alternative_target_prefix=as_if,
        # Prefixes are hard links into this cache, so damage to one is damage to it: check every file.
        package_cache=rattler.PackageCache.new_layered([cache], False, rattler.ValidationMode.full()),
    )


async def _serve(request: dict[str, Any]) -> Any:
    if request["op"] == "install":
        return await _install(request["files"], request["prefix"], request["as_if"], request["cache"])
    channel = _CondaChannel(request["channel"], request["cache"])
    if request["op"] == "solve":
        return [_entry(record) for record in await channel.solve(request["specs"])]
    if request["op"] == "release":
        return list(map(_entry, await channel.release(request["name"], request["version"], request["title"])))
    if request["op"] == "beside":
        return await channel.beside(request["installed"], request["specs"])
    await channel.load()
    if request["op"] == "pairs":
        return channel.pairs()
    if request["op"] == "versions":
        return channel.versions(request["name"])
    return [_entry(record) for record in await channel.interpreter(request["python"], request["openssl"])]


async def _main() -> None:
    try:
        reply = {"result": await _serve(json.load(sys.stdin))}
    except _Unsatisfiable as error:
        reply = {"error": error.args[0], "message": error.args[1]}
    except Exception as error:
        reply = {"error": "failed", "message": str(error)}
    try:
        print(json.dumps(reply), flush=True)
    finally:
        os._exit(0)


if __name__ == "__main__":
    asyncio.run(_main())
