"""A requirements file, read with pip's own rules."""

import os
from pathlib import Path
from typing import Any

import pip_requirements_parser as pip
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError, redact
from tlslab.base.files import read_input
from tlslab.spec.cell import Indexes
from tlslab.spec.requirements.freeze import MAX_PACKAGES, Freeze, Line

MAX_LINES = 40_000
MAX_FILES = 100

# Debian and Ubuntu put this in every freeze. No such release exists.
_STRAY = "pkg-resources"


def reads(path: Path) -> bool:
    """pip takes a file of any name."""
    return True


def read(path: Path, freeze: Freeze, constraint: bool = False) -> None:
    """Add the file, and those that it includes, to the freeze."""
    if (path.resolve(), constraint) in {(known.resolve(), kind) for known, kind in freeze.files}:
        return
    freeze.files.append((path, constraint))
    if len(freeze.files) > MAX_FILES:
        raise UsageError(f"{path}: more than the limit of {MAX_FILES} included files")
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file. Save the freeze to one: pip freeze > freeze.txt")
    if read_input(path).count(b"\n") > MAX_LINES:
        raise UsageError(f"{path} has more than the limit of {MAX_LINES} lines")
    try:
        for entry in pip.RequirementsFile.parse(str(path), include_nested=False):
            _add(freeze, entry, path, constraint)
            if len(freeze.requirements) + len(freeze.unrebuildable) > MAX_PACKAGES:
                raise UsageError(f"{path} has more than the limit of {MAX_PACKAGES} packages")
    except (UnicodeError, LookupError, pip.PipError) as error:
        raise UsageError(f"cannot read {path}: {error}. Save it again as UTF-8.") from None


def _add(freeze: Freeze, entry: Any, path: Path, constraint: bool) -> None:
    where, text = f"{path}, line {entry.line_number}", redact(entry.line.strip())
    if isinstance(entry, pip.OptionLine):
        _add_options(freeze, entry.options, path, where)
    elif isinstance(entry, pip.InstallRequirement):
        name = canonicalize_name(entry.name) if entry.name else None
        if problem := why_unrebuildable(entry):
            freeze.unrebuildable.append(Line(where, text, name, problem))
        elif name and name != _STRAY:
            (freeze.constraints if constraint else freeze.requirements).append(requirement_of(entry))
            if not constraint:
                freeze.lines.setdefault(name, Line(where, text.split(" --hash")[0].strip(), name))
    elif type(entry) is pip.InvalidRequirementLine:
        problem = "not a requirement; the file should hold NAME==VERSION lines, as `pip freeze` writes"
        freeze.unrebuildable.append(Line(where, text, None, problem))


def _add_options(freeze: Freeze, options: dict[str, Any], path: Path, where: str) -> None:
    for key in ("requirements", "constraints"):
        for name in options.get(key, []):
            if not (path.parent / name).is_file():
                raise UsageError(f"{where} includes {name}, which is not a file here. Copy it along.")
            read(path.parent / name, freeze, constraint=key == "constraints")
    known = freeze.indexes
    links = [link if "://" in link else str(path.parent / link) for link in options.get("find_links", [])]
    freeze.indexes = Indexes(
        os.path.expandvars(options.get("index_url") or "") or known.main,
        (*known.extra, *map(os.path.expandvars, options.get("extra_index_urls", []))),
        (*known.find_links, *links),
    )


def requirement_of(entry: Any) -> str:
    return f"{entry.req} ; {entry.marker}" if entry.marker else str(entry.req)


def why_unrebuildable(entry: Any) -> str | None:
    if entry.is_editable:
        return "an editable install"
    if entry.link:
        if entry.is_vcs_url:
            return "a version-control URL"
        return "a URL" if entry.link.scheme.startswith("http") else "a local path"
    try:
        Requirement(str(entry.req))
    except InvalidRequirement:
        return "a version that today's packaging rules reject"
    return None
