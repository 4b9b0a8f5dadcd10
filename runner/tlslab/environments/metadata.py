"""Reads the metadata of a wheel or an sdist, without running any of its code."""

import contextlib
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from tlslab.base.cache import remove_tree
from tlslab.base.errors import LabError
from tlslab.base.tar import unpack_tar
from tlslab.spec.own_project import ProjectFacts

_MODULE = re.compile(r"(?:[^/]+\.data/(?:pure|plat)lib/)?([\w/]+)(?:\.py|(?:\.[\w-]+)?\.so)")
_IF_OLDER = re.compile(
    r"^(?P<indent> *)if sys\.version_info(?:\[0?:2\])? *< *\((?P<major>\d),? *(?P<minor>\d+)?\):.*\n"
    r"(?P<body>(?:(?P=indent) +.*\n)+)",
    re.MULTILINE,
)
_ADDS = re.compile(
    r"^ *(?:install_)?requires(?:\.append\(|\.extend\(| *\+=)([^#\n]*)", re.MULTILINE | re.IGNORECASE
)
_QUOTED = re.compile(r"""["']([^"']+)["']""")


@dataclass(frozen=True)
class Metadata:
    name: str | None
    requires: tuple[Requirement, ...]
    modules: frozenset[str] = frozenset()


def unpack_sdist(archive: Path, into: Path) -> Path:
    """Unpack the project's folder as `source` in that one, and return it."""
    if archive.is_dir():
        return shutil.copytree(archive, into / "source", symlinks=True)
    scratch = into / "unpacked"
    scratch.mkdir(parents=True)
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, scratch, "zip")
        else:
            with archive.open("rb") as file:
                unpack_tar(file, scratch, archive.name)
    except zipfile.BadZipFile as error:
        raise LabError(f"{archive.name} cannot be unpacked: {error}") from None
    entries = list(scratch.iterdir())
    source = (entries[0] if len(entries) == 1 and entries[0].is_dir() else scratch).rename(into / "source")
    remove_tree(scratch)
    return source


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[PathDistribution, frozenset[str]]]:
    """Give a wheel's metadata and its modules."""
    try:
        with zipfile.ZipFile(path) as wheel:
            names = wheel.namelist()
            about = next(top for name in names if (top := name.split("/")[0]).endswith(".dist-info"))
            folder: Any = zipfile.Path(wheel, f"{about}/")
            yield PathDistribution(folder), _modules(names)
    except (zipfile.BadZipFile, StopIteration):
        raise LabError(f"{path.name} is not a valid wheel") from None


def of_wheel(path: Path) -> Metadata:
    with _opened(path) as (distribution, modules):
        return _read(distribution, modules)


def facts_of(wheel: Path) -> ProjectFacts:
    with _opened(wheel) as (distribution, modules):
        headers = {name.lower(): distribution.metadata[name] for name in distribution.metadata}
        return ProjectFacts(
            headers.get("name", ""),
            headers.get("version", ""),
            " ".join(headers.get("summary", "").split()),
            tuple((entry.group, entry.name, entry.value) for entry in distribution.entry_points),
            tuple(map(str, _read(distribution, modules).requires)),
            tuple(sorted(module for module in modules if "." not in module)),
        )


def of_sdist(path: Path, scratch: Path) -> Metadata:
    project = unpack_sdist(path, scratch)
    # setuptools lists dependencies in the egg-info; other tools list them in PKG-INFO.
    folder = next((found for glob in ("*.egg-info", "*/*.egg-info") for found in project.glob(glob)), project)
    roots = {project / "src", project if folder == project else folder.parent}
    modules = _modules(str(file.relative_to(root)) for root in roots for file in root.rglob("*.py"))
    if (listed := folder / "top_level.txt").is_file():
        tops = listed.read_text(errors="replace").split()
        modules = frozenset({*tops, *(module for module in modules if module.split(".")[0] in tops)})
    if not (folder / "PKG-INFO").exists():
        return Metadata(None, (), modules)
    about = _read(PathDistribution(folder), modules)
    return replace(about, requires=(*about.requires, *_for_older_pythons(project / "setup.py")))


def _for_older_pythons(setup: Path) -> Iterator[Requirement]:
    """Yield what setup.py adds for older Pythons. The egg-info has only what its author's Python got."""
    code = setup.read_text(errors="replace") if setup.is_file() else ""
    for block in _IF_OLDER.finditer(code):
        marker = f'python_version < "{block["major"]}.{block["minor"] or 0}"'
        for text in (text for line in _ADDS.findall(block["body"]) for text in _QUOTED.findall(line)):
            with contextlib.suppress(InvalidRequirement):
                yield Requirement(f"{text}; {marker}")


def members(archive: Path, wanted: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file whose name matches."""
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                yield from ((name, zipped.read(name)) for name in filter(wanted.search, zipped.namelist()))
        else:
            with tarfile.open(archive) as tar:
                chosen = (member for member in tar if member.isfile() and wanted.search(member.name))
                yield from ((one.name, file.read()) for one in chosen if (file := tar.extractfile(one)))
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise LabError(f"{archive.name} cannot be read: {error}") from None


def _modules(files: Iterable[str]) -> frozenset[str]:
    """Return the dotted names that these files give, at most three deep."""
    paths = [found[1].split("/") for found in map(_MODULE.fullmatch, files) if found]
    names = {".".join(parts[:depth]) for parts in paths for depth in (1, 2, 3)}
    return frozenset(name for name in names if not name.endswith("__init__"))


def _read(distribution: PathDistribution, modules: frozenset[str]) -> Metadata:
    try:
        name, texts = distribution.metadata["Name"], distribution.requires
    except UnicodeDecodeError:
        return Metadata(None, (), modules)
    requires = []
    for text in texts or []:
        with contextlib.suppress(InvalidRequirement):  # old metadata may break today's rules, yet installs
            requires.append(Requirement(text))
    return Metadata(name, tuple(requires), modules)
