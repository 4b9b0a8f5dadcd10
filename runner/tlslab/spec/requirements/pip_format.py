"""A requirements file, read with pip's own rules."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pip_requirements_parser as pip
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.base.masking import secrets
from tlslab.spec.pins import with_extras
from tlslab.spec.repository import Repository, is_git
from tlslab.spec.requirements.freeze import (
    EDITABLE,
    LOCAL_PATH,
    NOT_A_REQUIREMENT,
    URL,
    VERSION_CONTROL,
    Freeze,
    RequirementLine,
    is_project,
    release_at,
    with_marker,
)
from tlslab.spec.requirements.other_formats import refuse_other_format

MAX_LINES = 40_000
MAX_LINE_LENGTH = 100_000
MAX_FILES = 100
_LONGEST_NAME = 255
"""A wheel's file name begins with it."""

# Debian and Ubuntu put this in every freeze. No such release exists.
_STRAY = "pkg-resources"
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
# pip's search for a comment takes quadratic time in a run of spaces.
_LONG_GAP = re.compile(r"[^\S\r\n]{20,}")
# The parser takes `-e NAME @ URL` for the folder NAME.
_NAMED_EDITABLE = re.compile(r"^(?:-e|--editable)[ =]+(?=[\w.-]+(?:\[[^\]]*\])? *@ *(?:git\+|file:))")
# Newer than the parser. None of them changes what a pin installs.
_LATER_OPTIONS = re.compile(
    r"(?<!\S)(?:(?:--config-settings?|-C|--all-releases|--only-final)[= ]\s*(?:\S*\"[^\"]*\"|\S+)"
    r"|--no-require-hashes)"
)


class LogicalLine(NamedTuple):
    number: int
    text: str
    """As it is written, with its variables."""
    parsed: Any
    """The parser's `InstallRequirement` or `OptionLine`, or None for a line that pip refuses."""


def reads(path: Path) -> bool:
    """Accept every file, since pip takes one of any name."""
    return True


def read(path: Path, freeze: Freeze, constraint: bool = False) -> None:
    """Add the file, and those that it includes, to the freeze."""
    if (path.resolve(), constraint) in {(known.resolve(), kind) for known, kind in freeze.files}:
        return
    freeze.files.append((path, constraint))
    if len(freeze.files) > MAX_FILES:
        raise UsageError(f"{path}: more than the limit of {MAX_FILES} included files")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give its lock, its pyproject.toml or its requirements file.")
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file. Save the freeze to one: pip freeze > freeze.txt")
    for line in logical_lines(path):
        where = f"{path}, line {line.number}"
        if unset := [name for name in _VARIABLE.findall(line.text) if not os.environ.get(name)]:
            freeze.warnings.append(f"{where} uses the variable {unset[0]}, which is not set")
        if isinstance(line.parsed, pip.OptionLine):
            _add_options(freeze, line.parsed.options, path, where)
        else:
            _add_requirement(freeze, line, path, where, constraint)


def logical_lines(path: Path) -> Iterator[LogicalLine]:
    """Yield each line that is no comment, with those that continue it."""
    try:
        content = pip.auto_decode(read_input(path))
    except (UnicodeError, LookupError) as error:
        raise UsageError(f"cannot read {path}: {error}. Save it again as UTF-8.") from None
    if "\0" in content:
        raise UsageError(f"cannot read {path}: it is not text, or is UTF-16 with no mark. Save it as UTF-8.")
    refuse_other_format(path, content)
    lines = content.splitlines()
    if len(lines) > MAX_LINES:
        raise UsageError(f"{path} has more than the limit of {MAX_LINES} lines")
    shortened = (_LONG_GAP.sub(" ", _within_limit(path, n, line)) for n, line in enumerate(lines, 1))
    for number, line in pip.join_lines(enumerate(shortened, 1)):
        text = pip.COMMENT_RE.sub("", _LONG_GAP.sub(" ", _within_limit(path, number, line))).strip()
        expanded = _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[0], text)
        secrets.remember_package_urls(expanded)
        if known := _NAMED_EDITABLE.sub("", _LATER_OPTIONS.sub("", expanded)).strip():
            yield LogicalLine(number, text, _parsed(known, number, path))


def _within_limit(path: Path, number: int, line: str) -> str:
    if len(line) > MAX_LINE_LENGTH:
        raise UsageError(f"{path}, line {number} is longer than the limit of {MAX_LINE_LENGTH} characters")
    return line


def _parsed(text: str, number: int, path: Path) -> Any:
    try:
        requirement, options, _ = pip.get_line_parser()(text)
        line = pip.ParsedLine(pip.RequirementLine(text, number, str(path)), requirement, options, False)
        found = next(pip.handle_line(line))
        return found if isinstance(found, pip.OptionLine) else pip.build_req_from_parsedreq(found)
    except Exception:  # the parser has no one class for a line that it refuses
        return None


def _add_requirement(freeze: Freeze, line: LogicalLine, path: Path, where: str, constraint: bool) -> None:
    found, shown = line.parsed, line.text.split(" --hash")[0].strip()
    if found is None or len(found.name or "") > _LONGEST_NAME:
        freeze.leave_out(RequirementLine(where, shown, None, NOT_A_REQUIREMENT))
        return
    name = canonicalize_name(found.name) if found.name else None
    marker = str(found.marker) if found.marker else None
    if not constraint and (folder := _own_folder(found, name, path)):
        extras = tuple(sorted(found.extras))
        freeze.leave_out(RequirementLine(where, shown, name, LOCAL_PATH, marker, folder, extras))
    elif not constraint and (direct := _direct_reference(found, name)):
        freeze.require(where, with_marker(direct, marker), found.hash_options, shown)
    elif problem := why_unpinnable(found):
        freeze.leave_out(RequirementLine(where, shown, name, problem, marker))
    elif constraint:
        freeze.constraints.append(requirement_of(found))
        freeze.add_hashes(Requirement(requirement_of(found)), found.hash_options)
    elif name != _STRAY:
        freeze.require(where, requirement_of(found), found.hash_options, shown)


def _own_folder(found: Any, name: str | None, path: Path) -> Path | None:
    """Return the project that a line installs from a folder.

    `pip freeze` shows an editable checkout by its origin's URL, so that may be the project at hand.
    """
    url = found.link.url if found.link else ""
    if is_git(url) and found.is_editable and name:
        from tlslab.spec.requirements.project_facts import is_named

        with contextlib.suppress(ValueError):
            inner = Repository.parse(url).subdirectory
            near = (folder for top in (Path(), path.parent) for folder in (top / inner, top))
            return next((folder for folder in near if is_named(folder, name)), None)
    if not url or (":" in url and not url.startswith("file:")):
        return None
    place = unquote(urlsplit(url).path) if ":" in url else os.path.expanduser(url.partition("#")[0])
    return next(filter(is_project, (Path(place), path.parent / place)), None)


def _likely_name(url: str) -> str:
    with contextlib.suppress(ValueError):
        return Repository.parse(url).likely_name
    return "repository"


def _direct_reference(found: Any, name: str | None) -> str | None:
    """Return a line that gives a URL or a path as `NAME @ URL`, if it tells the name."""
    if found.link and is_git(found.link.url):
        return f"{with_extras(name or _likely_name(found.link.url), found.extras)} @ {found.link.url}"
    if not found.link or found.is_editable:
        return None
    url = found.link.url if ":" in found.link.url else Path(found.link.url).absolute().as_uri()
    release = release_at(url)
    name = name or (release[0] if release else None)
    return f"{with_extras(name, found.extras)} @ {url}" if name else None


def _add_options(freeze: Freeze, options: dict[str, Any], path: Path, where: str) -> None:
    for key in ("requirements", "constraints"):
        for name in options.get(key, []):
            if not os.path.isfile(path.parent / name):
                raise UsageError(f"{where} includes {name}, which is not a file here. Copy it along.")
            read(path.parent / name, freeze, constraint=key == "constraints")
    if url := options.get("index_url"):  # as in pip, it replaces all that were named before
        secrets.remember_package_urls(url)
        freeze.sources = replace(freeze.sources, main=url, extra=())
    kinds = ("no-binary", "only-binary")
    freeze.add_sources(
        extra=options.get("extra_index_urls", ()),
        find_links=[_place(link, path) for link in options.get("find_links", ())],
        trusted_hosts=options.get("trusted_hosts", ()),
        formats=[(kind, value) for kind in kinds for value in options.get(kind.replace("-", "_"), ())],
    )
    if "no_index" in options:
        freeze.sources = replace(freeze.sources, no_index=True)
    if "pre" in options:
        freeze.sources = replace(freeze.sources, allows_prereleases=True)


def _place(link: str, path: Path) -> str:
    """Resolve a relative path as pip does: from the file if something is there, else the working folder."""
    if "://" in link or link.startswith("file:/"):
        return link
    link = os.path.expanduser(link.removeprefix("file:"))
    return os.path.abspath(path.parent / link if os.path.exists(path.parent / link) else link)


def requirement_of(found: Any) -> str:
    return with_marker(str(found.req), found.marker and str(found.marker))


def why_unpinnable(found: Any) -> str | None:
    if found.is_editable:
        return EDITABLE
    if found.link:
        if found.is_vcs_url:
            return VERSION_CONTROL
        return URL if found.link.scheme.startswith("http") else LOCAL_PATH
    try:
        Requirement(requirement_of(found))
    except InvalidRequirement:
        return "a version that today's packaging rules reject"
    return None
