"""A uv workspace, as its pyproject.toml files describe it."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.project import PyProject, read_project

_FILE = "pyproject.toml"


@dataclass(frozen=True)
class Workspace:
    root: PyProject
    members: Mapping[str, PyProject]
    """By name. The root is one of them if it has a name."""


def workspace_of(project: PyProject) -> Workspace:
    """Return the workspace that the project is the root or a member of, or else one of it alone."""
    own = {project.name: project} if project.name else {}
    if project.tool.uv.workspace:
        return Workspace(project, _members(project) | own)
    folder = Path(os.path.abspath(project.path)).parent
    above = (Path(os.path.relpath(parent / _FILE)) for parent in folder.parents)
    path = next(filter(os.path.isfile, above), None) if project.path.name == _FILE else None
    if path and "workspace" in documents.text_of(path):
        root = read_project(path)
        if root.tool.uv.workspace and folder in _folders(root):
            return Workspace(root, _members(root) | ({root.name: root} if root.name else {}))
    return Workspace(project, own)


def member_named(name: str, path: Path, members: Mapping[str, object]) -> str:
    """Return the canonical form of the name that --package gives, or refuse it."""
    if (key := canonicalize_name(name)) not in members:
        others = f"Its members are {', '.join(sorted(members))}." if members else "It has no members."
        raise UsageError(f"--package {name}: {path} has no such member. {others}")
    return key


def _folders(root: PyProject) -> list[Path]:
    table, top = root.tool.uv.workspace, Path(os.path.abspath(root.path)).parent
    assert table

    def matching(patterns: list[str]) -> set[Path]:
        found = (name for pattern in patterns for name in glob.glob(pattern, root_dir=top, recursive=True))
        return {Path(os.path.abspath(top / name)) for name in found}

    folders = matching(table.members) - matching(table.exclude) - {top}
    return sorted(folder for folder in folders if os.path.isfile(folder / _FILE))


def _members(root: PyProject) -> dict[str, PyProject]:
    projects = (read_project(Path(os.path.relpath(folder / _FILE))) for folder in _folders(root))
    return {project.name: project.with_sources_of(root) for project in projects if project.name}
