"""What a project's own files say of its name, version and entry points, with none of its code run."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import UsageError
from tlslab.base.files import MAX_INPUT_BYTES, head_of
from tlslab.base.text import decoded
from tlslab.spec.own_project import NO_VERSION, ProjectFacts
from tlslab.spec.requirements.freeze import parsed, with_marker
from tlslab.spec.requirements.project import PyProject, read_project, workspace_of

_NAME_IN = {
    "setup.cfg": re.compile(r"^\[metadata\][^\[]*?^name *[=:] *([\w.-]+)\s*$", re.M),
    "setup.py": re.compile(r"""\bname *= *["']([\w.-]+)["']""", re.I),
}


def _pyproject(folder: Path) -> PyProject | None:
    path = folder / "pyproject.toml"
    return read_project(path) if path.is_file() else None


def name_in(folder: Path) -> str:
    """Return the project's name, if one of its files spells it out."""
    if (project := _pyproject(folder)) and project.name:
        return project.project.name or project.tool.poetry.name
    found = (one.search(decoded(head_of(folder / name, MAX_INPUT_BYTES))) for name, one in _NAME_IN.items())
    return next((match[1] for match in found if match), "")


def is_named(folder: Path, name: str) -> bool:
    with contextlib.suppress(UsageError):
        return canonicalize_name(name_in(folder)) == name
    return False


def stated_facts(folder: Path, with_requirements: bool) -> tuple[ProjectFacts, bool]:
    """Return what the files state, and whether a build would tell more."""
    project = _pyproject(folder)
    if not (project and project.name):
        return ProjectFacts(name_in(folder)), any((folder / name).is_file() for name in _NAME_IN)
    standard, poetry = project.project, project.tool.poetry
    facts = ProjectFacts(
        name_in(folder),
        _normal(standard.version or poetry.version),
        " ".join(str(standard.description or poetry.description or "").split()),
        tuple(_entry_points(project)),
        tuple(_requirements(project)) if with_requirements else (),
    )
    wanted = {"version", "scripts", "gui-scripts", "entry-points"}
    wanted |= {"dependencies", "optional-dependencies"} if with_requirements else set()
    backend = str(project.build_system.get("build-backend", "poetry."))
    if poetry.version:  # Poetry's table has what is dynamic, unless another backend replaces it
        return facts, not backend.startswith("poetry.")
    return facts, bool(wanted & set(standard.dynamic))


def stated_roots(folder: Path) -> list[str]:
    """Return the folders that the tables of Poetry and setuptools take the project's packages from."""
    if not (project := _pyproject(folder)):
        return []
    listed, setuptools = project.tool.poetry.packages, project.tool.setuptools
    roots = [_table(one).get("from", ".") for one in (listed if isinstance(listed, list) else ())]
    roots.append(_table(setuptools.get("package-dir")).get(""))
    where = _table(_table(setuptools.get("packages")).get("find")).get("where")
    return [root for root in (*roots, *(where if isinstance(where, list) else ())) if isinstance(root, str)]


def _normal(version: object) -> str:
    with contextlib.suppress(InvalidVersion):
        return str(Version(str(version)))
    return NO_VERSION


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _entry_points(project: PyProject) -> Iterator[tuple[str, str, str]]:
    standard, poetry = project.project, project.tool.poetry
    groups = [("console_scripts", poetry.scripts), *_table(poetry.plugins).items()]
    groups += [("console_scripts", standard.scripts), ("gui_scripts", standard.gui_scripts)]
    for group, entries in (*groups, *_table(standard.entry_points).items()):
        for name, value in _table(entries).items():
            table = _table(value)
            target = table.get("callable") or table.get("reference") or value
            if isinstance(target, str) and table.get("type") != "file":
                yield group, name, target.strip()


def _requirements(project: PyProject) -> Iterator[str]:
    """Yield them as a wheel would list them. A member of the workspace has its folder's URL."""
    members = workspace_of(project).members
    for one in (one for one in project.dependencies() if not one.group):
        requirement = parsed(str(project.path), one.text)
        markers = [requirement.marker, one.extra and f'extra == "{one.extra}"']
        requirement.marker = None
        if member := members.get(canonicalize_name(requirement.name)):
            requirement.url = member.path.parent.absolute().as_uri()
            requirement.specifier = type(requirement.specifier)()
        yield with_marker(str(requirement), " and ".join(f"({marker})" for marker in markers if marker))
