"""A user's requirements files.

Each format is a module `NAME_format.py` beside this one, with `reads(path)`, which tells whether a
file is of that format, and `read(path, freeze)`. A file that no other format claims is pip's.
All may be asked about a file, so they import third-party libraries only to read.

Markers stay on the requirements, to be judged once the exact Python is known.
"""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from tlslab.base.errors import UsageError
from tlslab.base.files import MAX_INPUT_BYTES, head_of
from tlslab.base.text import decoded
from tlslab.spec.requirements.freeze import Freeze, Parts, RequirementLine

__all__ = ["Freeze", "Parts", "RequirementLine", "format_of", "read_freeze"]

_FIRST, _FALLBACK = "script_format", "pip_format"
"""A script may quote any other format."""
_NOT_PIPS = re.compile(r"^[ \t]*[\[{]|^[\w-]+ *=[^=]|/// script", re.MULTILINE)
"""Signs of TOML, JSON or a script. A .txt file with none is pip's, so no other format need be imported."""


def format_of(path: Path) -> ModuleType:
    if path.suffix == ".txt" and not _NOT_PIPS.search(decoded(head_of(path, MAX_INPUT_BYTES))):
        return importlib.import_module(f"{__name__}.{_FALLBACK}")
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
