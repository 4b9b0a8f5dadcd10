"""What `[tool.uv]` says of which releases are chosen, for a project or a script that has no lock."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from packaging.utils import canonicalize_name

from tlslab.spec.cell import package_name
from tlslab.spec.requirements.freeze import Freeze, parsed
from tlslab.spec.requirements.project import PyProject
from tlslab.spec.requirements.uv_settings import UvSettings, moment_of
from tlslab.spec.sources import UvChoice

_NO_LIMIT = "2999-01-01T00:00:00Z"


def add_choice(project: PyProject, freeze: Freeze) -> None:
    path, own, settings = project.path, project.tool.uv, project.uv_settings
    freeze.constraints += [str(parsed(str(path), text)) for text in own.constraint_dependencies]
    freeze.excluded += [name for name in own.exclude_dependencies if isinstance(name, str)]
    if not all(isinstance(one, str) for one in (*own.override_dependencies, *own.exclude_dependencies)):
        freeze.warnings.append(f"{path} has rules for one package's dependencies, which count only in a lock")

    overrides = [str(parsed(str(path), text)) for text in own.override_dependencies if isinstance(text, str)]
    moment = moment_of(path, settings.exclude_newer) if settings.exclude_newer else None
    if moment and not freeze.as_of:
        freeze.as_of = (moment - timedelta(microseconds=1)).date()
    choice = UvChoice(_options(path, settings), tuple(overrides), moment)
    if choice != UvChoice():
        freeze.sources = replace(freeze.sources, uv=choice)

    freeze.add_sources(formats=_formats("no-binary", settings.no_binary, settings.no_binary_package))
    freeze.add_sources(formats=_formats("only-binary", settings.no_build, settings.no_build_package))


def _formats(kind: str, is_for_all: bool, names: list[str]) -> list[tuple[str, str]]:
    return [(kind, name) for name in ([":all:", *names] if is_for_all else names)]


def _options(path: Path, settings: UvSettings) -> tuple[str, ...]:
    options = [f"--resolution={settings.resolution}"] if settings.resolution else []
    options += [f"--prerelease={settings.prerelease}"] if settings.prerelease else []
    for name, value in settings.exclude_newer_package.items():
        limit = moment_of(path, value).isoformat() if value else _NO_LIMIT
        options.append(f"--exclude-newer-package={canonicalize_name(name)}={limit}")
    return tuple(options)


def overridden(requirement: str, freeze: Freeze) -> list[str]:
    """Return the overrides that replace a declared requirement, or else the requirement."""
    name = package_name(requirement)
    return [text for text in freeze.sources.uv.overrides if package_name(text) == name] or [requirement]
