"""A user's requirements files.

Each format is a module `NAME_format.py` beside this one, with `reads(path)`, which tells whether a
file is of that format, and `read(path, freeze)`. A file that no other format claims is pip's. Every
run asks each of them, so they import third-party libraries only to read.

Markers stay on the requirements, to be judged once the exact Python is known.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from tlslab.base.errors import UsageError
from tlslab.spec.requirements.freeze import Freeze, Parts, RequirementLine

__all__ = ["Freeze", "Parts", "RequirementLine", "format_of", "read_freeze"]

_FIRST, _FALLBACK = "script_format", "pip_format"
"""A script may quote any other format."""


def format_of(path: Path) -> ModuleType:
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name.endswith("_format")]
    names.sort(key=lambda name: (name == _FALLBACK, name != _FIRST))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return next(module for module in modules if module.reads(path))


def read_freeze(paths: Iterable[Path], parts: Parts | None = None) -> Freeze:
    freeze = Freeze(parts or Parts())
    for path in paths:
        format_of(path).read(path, freeze)
    if (freeze.parts.extras or freeze.parts.groups) and not freeze.has_parts:
        raise UsageError(
            "--extra and --group choose parts of a project, so -r must name its lock or pyproject.toml."
        )
    if freeze.parts.package and not freeze.has_members:
        raise UsageError(
            "--package chooses a member of a uv workspace, so -r must name its uv.lock or pyproject.toml."
        )
    return freeze
