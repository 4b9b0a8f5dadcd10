"""Reads the build settings of an unpacked source release, without running any of its code."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

_C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_SETUPTOOLS_BACKENDS = (None, "setuptools.build_meta", "setuptools.build_meta:__legacy__")


@dataclass(frozen=True)
class SourceTree:
    requires: tuple[str, ...]
    backend: str | None
    backend_path: tuple[str, ...]
    has_c: bool
    scripts: str
    """The text of its build scripts, which may name the libraries that it looks for."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        system = _build_system(folder / "pyproject.toml")
        scripts = [path for glob in ("*.py", "setup.cfg") for path in sorted(folder.glob(glob))]
        return cls(
            _texts(system.get("requires")),
            str(system.get("build-backend") or "") or None,
            _texts(system.get("backend-path")),
            any(path.suffix in _C_SOURCES for path in folder.rglob("*")),
            "\n".join(path.read_text(errors="replace") for path in scripts if path.is_file()),
        )

    @property
    def uses_setuptools(self) -> bool:
        return self.backend in _SETUPTOOLS_BACKENDS


def _build_system(path: Path) -> dict[str, Any]:
    """Read `[build-system]` leniently: an old release may hold anything in a file of that name."""
    try:
        system = tomllib.loads(path.read_text(errors="replace")).get("build-system")
    except (OSError, tomllib.TOMLDecodeError):
        return {}
    return system if isinstance(system, dict) else {}


def _texts(value: object) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()
