"""Poetry's own way to write a dependency, read by poetry-core."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poetry.core.constraints.version import parse_constraint
from poetry.core.factory import Factory
from poetry.core.packages.dependency import Dependency
from poetry.core.packages.utils.utils import create_nested_marker

from tlslab.base.errors import UsageError
from tlslab.spec.requirements.documents import ALWAYS
from tlslab.spec.requirements.freeze import with_marker

_KEYS = ("version", "python", "platform", "markers", "extras", "optional")


def poetry_dependency(where: Path, name: str, value: str | Mapping[str, Any]) -> Dependency:
    """Return the versions, the extras and the marker. Where it comes from is left aside."""
    table = {"version": value} if isinstance(value, str) else value
    keys = {key: table[key] for key in _KEYS if key in table}
    try:
        versions = keys.get("version", "*").strip("() ")  # Poetry 1.1 let them stand in parentheses
        return Factory.create_dependency(name, keys | {"version": versions})
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"{where}: the dependency {name} is not valid: {error}") from None


def requirement_of(where: Path, name: str, keys: Mapping[str, Any], url: str | None) -> str:
    dependency = poetry_dependency(where, name, keys)
    marker = None if dependency.marker.is_any() else str(dependency.marker)
    if url:
        return with_marker(f"{dependency.complete_name} @ {url}", marker)
    if "||" in (text := dependency.base_pep_508_name):  # the standard has no "or": take the newest range
        text = dependency.with_constraint(dependency.constraint.flatten()[-1]).base_pep_508_name
    return with_marker(text, marker)


def python_marker(where: Path, versions: str) -> str:
    """Turn a range such as ^3.9 into a marker."""
    try:
        return create_nested_marker("python_version", parse_constraint(versions)) or ALWAYS
    except ValueError:
        raise UsageError(f"{where}: {versions!r} is not a range of Python's versions") from None
