"""The interface through which a backend runs builds. A package's own code runs nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Toolchain:
    compilers: Path
    prefix: Path
    """The interpreter with its headers, and the libraries to build against."""


@dataclass(frozen=True)
class BuildPlace:
    interpreter: Path
    prepare: Callable[[Path], None]
    """Runs `prepare.py packages jobs` in a folder, with that interpreter."""
    compile: Callable[[Toolchain, Path], None]
    """Does the same with a toolchain."""
