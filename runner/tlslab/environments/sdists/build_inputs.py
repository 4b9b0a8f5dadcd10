"""Chooses compilers, libraries and tools for a build, adding each when an attempt shows the need."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.environments.lock_format import File, Lock
from tlslab.environments.sdists import libraries
from tlslab.environments.sdists.attempt import Attempt
from tlslab.environments.sdists.build_tools import dependencies_in
from tlslab.spec.release import BUILD_TOOLS

# Packages that make extensions. Old releases import them without declaring them.
_EXTENSION_TOOLS = {"cffi", "cython", "nanobind", "numpy", "pybind11", "setuptools-rust"}
_RUST_TOOLS = {"maturin", "setuptools-rust"}
_REMOVED_FROM_SETUPTOOLS = {
    "use_2to3 is invalid": "setuptools<58",
    "cannot import name 'Feature' from 'setuptools'": "setuptools<46",
}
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


@dataclass(frozen=True)
class BuildInputs:
    """What a build gets besides setuptools."""

    requires: tuple[str, ...] = ()
    compiler: bool = False
    libraries: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.requires or self.compiler)

    def has_other_tools(self, lock: Lock) -> bool:
        """Check whether it has Python packages besides setuptools and wheel."""
        return not _names(self.requires, lock) <= set(BUILD_TOOLS)

    def accepts(self, tool: File, lock: Lock) -> bool:
        deps = (dep for dep in dependencies_in(self.requires, lock) if dep.name == tool.key)
        return all(dep.accepts(Version(tool.version)) for dep in deps)

    def needs_rust(self, lock: Lock) -> bool:
        return bool(_names(self.requires, lock) & _RUST_TOOLS)


def _names(texts: tuple[str, ...], lock: Lock) -> set[str]:
    return {dep.name for dep in dependencies_in(texts, lock)}


def declared(project: SourceTree, lock: Lock, file: File) -> BuildInputs:
    """Return what is known to be needed before the first attempt."""
    names = _names(project.requires, lock)
    inputs = BuildInputs(project.requires or ("setuptools",))
    is_plain = project.uses_setuptools and names <= set(BUILD_TOOLS) and not file.is_folder
    if is_plain and inputs.accepts(lock.builder_of(file), lock):
        return BuildInputs()
    return _with_compiler(inputs, project) if project.has_c and names & _EXTENSION_TOOLS else inputs


def after(attempt: Attempt, given: BuildInputs, project: SourceTree, lock: Lock) -> BuildInputs:
    """Return the inputs for another attempt. If they equal those given, this attempt stands."""
    asked = attempt.requires
    if attempt.has_succeeded and not (attempt.needs_compiler or _names(asked, lock) & _EXTENSION_TOOLS):
        asked = ()  # a test runner or the like, which it did well without
    asked += tuple(_undeclared(attempt, lock))
    more = replace(given, requires=tuple(dict.fromkeys((*given.requires, *asked))))
    if given.compiler:
        lacking = libraries.providing([*attempt.missing_headers, *attempt.missing_libraries])
        lacking += libraries.older_ones(attempt.log)
        more = replace(more, libraries=tuple(dict.fromkeys((*given.libraries, *lacking))))
    elif attempt.needs_compiler or (project.has_c and not attempt.has_succeeded and more == given):
        more = _with_compiler(more, project)
    if not given and (more or not attempt.has_succeeded):
        more = replace(more, requires=tuple(dict.fromkeys((*project.requires, *more.requires))))
    return more


def _undeclared(attempt: Attempt, lock: Lock) -> list[str]:
    """Return what setup.py imported in vain, if it is a known tool or the environment has it."""
    pins = {file.key: file.pin for file in lock.pypi if file.key != "setuptools" and file.is_wheel}
    names = map(canonicalize_name, attempt.missing_modules)
    found = [n if n in _EXTENSION_TOOLS else pins[n] for n in names if n in _EXTENSION_TOOLS or n in pins]
    return found + [limit for sign, limit in _REMOVED_FROM_SETUPTOOLS.items() if sign in attempt.log]


def _with_compiler(inputs: BuildInputs, project: SourceTree) -> BuildInputs:
    return replace(inputs, compiler=True, libraries=tuple(libraries.named_in(project.scripts)))
