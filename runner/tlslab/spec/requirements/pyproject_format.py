"""pyproject.toml: the dependencies that a project declares."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import Condition, Freeze, parsed
from tlslab.spec.requirements.index_order import add_indexes, index_named
from tlslab.spec.requirements.project import PyProject, Workspace, member_named, read_project, workspace_of
from tlslab.spec.requirements.uv_choice import add_choice, overridden

_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"pyproject\.toml", r"^\[(project|tool\.poetry|dependency-groups)[].]")


def read(path: Path, freeze: Freeze) -> None:
    project = read_project(path)
    has_tables = {"project", "dependency_groups"} & project.model_fields_set
    if not (has_tables or project.tool.poetry.model_fields_set or project.tool.uv.workspace):
        raise UsageError(f"{path} has no [project] or [tool.poetry], so it lists no dependencies.")
    add_project(project, freeze)
    if lock := next(filter(os.path.isfile, map(path.with_name, _LOCKS)), None):
        freeze.warnings.append(f"{path} leaves versions open. For the locked ones, give -r {lock}")


def file_of_member(path: Path, name: str) -> Path:
    """Return the pyproject.toml of a member of the workspace that this one belongs to."""
    members = workspace_of(read_project(path)).members
    return members[member_named(name, path, members)].path


def add_project(project: PyProject, freeze: Freeze) -> None:
    """Add what a project or a script declares, with the members of its workspace that it needs."""
    workspace = workspace_of(project)
    chosen = _chosen_members(project, workspace, freeze)
    parts = _chosen_parts(project.path, chosen, freeze)
    add_indexes(workspace.root, freeze)
    add_choice(workspace.root, freeze)
    for part in parts:
        for other in _add_part(part, workspace, freeze):
            parts += [] if other in parts else [other]
    used = {part.project.path: part.project for part in parts}
    for one in used.values():
        _add_python(one, freeze)
        is_installed = _is_a_package(one) or one not in chosen
        freeze.projects += [one.path.parent] if is_installed else []
    freeze.files += [(path, False) for path in dict.fromkeys([*used, workspace.root.path])]


def _is_a_package(project: PyProject) -> bool:
    """Check whether its tool installs the project itself, and not only its dependencies."""
    if project.tool.uv.package is not None:
        return project.tool.uv.package
    return bool(project.build_system or project.tool.poetry.name) and project.tool.poetry.package_mode


class _Part(NamedTuple):
    """A project's own dependencies, or those of one extra or group."""

    project: PyProject
    extra: str | None
    group: str | None


def _chosen_parts(path: Path, members: list[PyProject], freeze: Freeze) -> list[_Part]:
    all_extras = {extra for one in members for extra in (*one.extras, *_dynamic_files(one)) if extra}
    extras, groups = freeze.chosen_parts(path, all_extras, {g for one in members for g in one.groups}, ())
    asked = [(None, None), *((extra, None) for extra in sorted(extras)), *((None, g) for g in sorted(groups))]
    return [_Part(one, extra, group) for one in members for extra, group in asked]


def _chosen_members(project: PyProject, workspace: Workspace, freeze: Freeze) -> list[PyProject]:
    members = workspace.members
    if (name := freeze.parts.package) and not project.is_script:
        freeze.has_members = True
        return [members[member_named(name, project.path, members)]]
    if project is not workspace.root:
        return [members[project.name]]
    others = [one for one in members.values() if one is not project]
    if others and not project.project.dependencies and not project.project.dynamic:
        freeze.notes.append(f"{project.path} itself needs nothing, so every member is installed")
        return [*others, project]
    return [project]


def _add_part(part: _Part, workspace: Workspace, freeze: Freeze) -> Iterator[_Part]:
    """Add the part's packages, and yield the parts of the workspace's own that it asks for."""
    from tlslab.spec.requirements import pip_format

    project, where = part.project, str(part.project.path)
    for one in project.dependencies():
        if (one.extra, one.group) != (part.extra, part.group):
            continue
        asked = parsed(where, one.text)
        if member := workspace.members.get(canonicalize_name(asked.name)):
            extras = sorted(map(canonicalize_name, asked.extras))
            yield from (_Part(member, extra, None) for extra in (None, *extras))
            continue
        for text in overridden(one.text, freeze):
            name = freeze.require(where, text)
            if one.index and documents.may_hold(documents.for_parts(where, str(asked.marker or ""), ())):
                freeze.pin_to_index(name, index_named(one.index, [project, workspace.root]))
    for file in () if part.group else _dynamic_files(project).get(part.extra or "", ()):
        pip_format.read(project.path.parent / file, freeze)


def _dynamic_files(project: PyProject) -> dict[str, list[str]]:
    """Return the requirements files that setuptools reads for each extra, and for "", the project itself."""
    dynamic: Any = project.tool.setuptools.get("dynamic", {})
    try:
        tables = {"": dynamic.get("dependencies"), **dynamic.get("optional-dependencies", {})}
        names = {str(canonicalize_name(extra)): table["file"] for extra, table in tables.items() if table}
        files = {key: [one] if isinstance(one, str) else list(map(str, one)) for key, one in names.items()}
    except (AttributeError, LookupError, TypeError):
        raise UsageError(
            f"{project.path}: [tool.setuptools.dynamic] should give each list a `file`."
        ) from None
    if "dependencies" in project.project.dynamic and "" not in files and not project.tool.poetry.dependencies:
        raise UsageError(
            f"{project.path} has dynamic dependencies, which only a build can tell. "
            "Give its lock or requirements file, or a `pip freeze`."
        )
    return files


def _add_python(project: PyProject, freeze: Freeze) -> None:
    path = project.path
    if python := project.project.requires_python:
        marker = documents.python_marker(path, python)
    elif isinstance(versions := project.tool.poetry.dependencies.get("python"), str):
        from tlslab.spec.requirements.poetry_syntax import python_marker

        python, marker = versions, python_marker(path, versions)
    else:
        return
    freeze.conditions.append(Condition(marker, f"{path} is for Python {python}"))
