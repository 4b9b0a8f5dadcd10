"""pyproject.toml: the dependencies that a project declares."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import Condition, Freeze, parsed

if TYPE_CHECKING:
    from tlslab.spec.requirements.project import Project

_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"pyproject\.toml", r"^\[(project|tool\.poetry|dependency-groups)[].]")


def read(path: Path, freeze: Freeze) -> None:
    from tlslab.spec.requirements.project import read_project

    freeze.files.append((path, False))
    project = read_project(path)
    if not (
        {"project", "dependency_groups"} & project.model_fields_set or project.tool.poetry.model_fields_set
    ):
        raise UsageError(f"{path} has no [project] or [tool.poetry], so it lists no dependencies.")
    files = _dynamic_files(project)
    extras, groups = freeze.chosen_parts(path, project.extras | (files.keys() - {""}), project.groups, ())
    freeze.projects += [path.parent] if project.build_system and project.tool.poetry.package_mode else []
    _add_python(project, freeze)
    _add_indexes(project, freeze)

    dependencies = [(one, parsed(str(path), one.text)) for one in project.dependencies()]
    for _ in range(len(project.extras)):  # an extra or a group may ask for the project's other extras
        for one, asked in dependencies:
            if canonicalize_name(asked.name) == project.name and one.extra in (None, *extras):
                extras |= set(map(canonicalize_name, asked.extras)) if one.group in (None, *groups) else set()
    for one, asked in dependencies:
        is_chosen = one.extra in (None, *extras) and one.group in (None, *groups)
        if is_chosen and canonicalize_name(asked.name) != project.name:
            name = freeze.require(str(path), one.text)
            if (url := project.named_indexes.get(one.index or "")) and not documents.is_public(url):
                freeze.add_sources(own_index=[(name, url)])
    for extra in sorted({"", *extras} & files.keys()):
        from tlslab.spec.requirements import pip_format

        for name in files[extra]:
            pip_format.read(path.parent / name, freeze)

    freeze.constraints += [str(parsed(str(path), text)) for text in project.tool.uv.constraint_dependencies]
    if project.tool.uv.override_dependencies:
        freeze.warnings.append(f"{path} has override-dependencies, which count only through uv.lock")
    if lock := next(filter(os.path.isfile, map(path.with_name, _LOCKS)), None):
        freeze.warnings.append(f"{path} leaves versions open. For the locked ones, give -r {lock}")


def _dynamic_files(project: "Project") -> dict[str, list[str]]:
    """Return the requirements files that setuptools reads for each extra, and for "", the project itself."""
    dynamic: Any = project.tool.setuptools.get("dynamic", {})
    try:
        tables = {"": dynamic.get("dependencies"), **dynamic.get("optional-dependencies", {})}
        names = {canonicalize_name(extra): table["file"] for extra, table in tables.items() if table}
        files = {
            extra: [one] if isinstance(one, str) else list(map(str, one)) for extra, one in names.items()
        }
    except (AttributeError, LookupError, TypeError):
        raise UsageError(
            f"{project.path}: [tool.setuptools.dynamic] should give each list a `file`."
        ) from None
    if "dependencies" in project.project.dynamic and "" not in files and not project.tool.poetry.dependencies:
        raise UsageError(
            f"{project.path} has dynamic dependencies, which only a build can tell. "
            "Give its lock or requirements file, or a `pip freeze`."
        )
    return {str(extra): found for extra, found in files.items()}


def _add_python(project: "Project", freeze: Freeze) -> None:
    path = project.path
    if python := project.project.requires_python:
        marker = documents.python_marker(path, python)
    elif isinstance(versions := project.tool.poetry.dependencies.get("python"), str):
        from tlslab.spec.requirements.poetry_syntax import python_marker

        python, marker = versions, python_marker(path, versions)
    else:
        return
    freeze.conditions.append(Condition(marker, f"{path} is for Python {python}"))


def _add_indexes(project: "Project", freeze: Freeze) -> None:
    uv, poetry, urls = project.tool.uv, project.tool.poetry.source, project.named_indexes
    shared = [one for one in uv.index if not one.explicit]
    main = [urls[one.name or one.url] for one in shared if one.default] + [*filter(None, [uv.index_url])]
    extra = [urls[one.name or one.url] for one in shared if not one.default and one.format != "flat"]
    links = [urls[one.name or one.url] for one in shared if one.format == "flat"]
    # A primary source turns Poetry's use of PyPI off, unless that is named too, with no URL.
    primary = [
        one for one in poetry if one.url and one.priority in ("default", "primary") and not one.secondary
    ]
    main += [urls[one.name] for one in primary] if all(one.url for one in poetry) else []
    extra += [urls[one.name] for one in poetry if one.url and one.priority != "explicit"]
    if main and not documents.is_public(main[0]):
        freeze.use_index(main[0])
    freeze.add_sources(
        extra=[*extra, *uv.extra_index_url],
        find_links=[*links, *(documents.url_of(link, project.path.parent) for link in uv.find_links)],
        credentials=project.index_urls,
    )
    freeze.sources = replace(freeze.sources, no_index=freeze.sources.no_index or uv.no_index)
