"""What a build is given, and what more it should get after an attempt. Nothing is given unasked."""

from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from tlslab.environments.lock import Lock
from tlslab.environments.sdists import libraries
from tlslab.environments.sdists.attempt import Attempt
from tlslab.environments.sdists.project import Project
from tlslab.environments.sdists.requirements import needs_in

# Packages that make extensions. Old releases import them without declaring them.
_EXTENSION_TOOLS = {"cffi", "cython", "nanobind", "numpy", "pybind11", "setuptools-rust"}
_RUST_TOOLS = {"maturin", "setuptools-rust"}


@dataclass(frozen=True)
class Supplies:
    """With none of these, a build has setuptools alone."""

    requires: tuple[str, ...] = ()
    compiler: bool = False
    libraries: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.requires or self.compiler)

    def needs_rust(self, lock: Lock) -> bool:
        return bool(_names(self.requires, lock) & _RUST_TOOLS)


def _names(texts: tuple[str, ...], lock: Lock) -> set[str]:
    return {need.name for need in needs_in(texts, lock)}


def declared(project: Project, lock: Lock) -> Supplies:
    """What is known to be needed before the first attempt."""
    names = _names(project.requires, lock)
    if project.uses_setuptools and names <= {"setuptools", "wheel"}:
        return Supplies()
    supplies = Supplies(project.requires or ("setuptools",))
    return _with_compiler(supplies, project) if project.has_c and names & _EXTENSION_TOOLS else supplies


def after(attempt: Attempt, given: Supplies, project: Project, lock: Lock) -> Supplies:
    """The supplies for another attempt. If they are the same as those given, this attempt stands."""
    asked = attempt.requires
    if attempt.has_succeeded and not (attempt.needs_compiler or _names(asked, lock) & _EXTENSION_TOOLS):
        asked = ()  # a test runner or the like, which it did well without
    asked += tuple(_undeclared(attempt, lock))
    more = replace(given, requires=tuple(dict.fromkeys((*given.requires, *asked))))
    if given.compiler:
        lacking = libraries.providing([*attempt.missing_headers, *attempt.missing_libraries])
        more = replace(more, libraries=tuple(dict.fromkeys((*given.libraries, *lacking))))
    elif attempt.needs_compiler or (project.has_c and not attempt.has_succeeded and more == given):
        more = _with_compiler(more, project)
    if not given and (more or not attempt.has_succeeded):
        more = replace(more, requires=tuple(dict.fromkeys((*project.requires, *more.requires))))
    return more


def _undeclared(attempt: Attempt, lock: Lock) -> list[str]:
    """What setup.py imported in vain, if it is a known tool or the environment has it."""
    pins = {file.key: file.pin for file in lock.pypi if file.key != "setuptools" and file.is_wheel}
    names = map(canonicalize_name, attempt.missing_modules)
    found = [n if n in _EXTENSION_TOOLS else pins[n] for n in names if n in _EXTENSION_TOOLS or n in pins]
    return found + ["setuptools<58"] * ("use_2to3 is invalid" in attempt.log)


def _with_compiler(supplies: Supplies, project: Project) -> Supplies:
    return replace(supplies, compiler=True, libraries=tuple(libraries.named_in(project.scripts)))
