"""Examining the user's own environment in place."""

import os
import shutil
import sys
import threading
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tlslab.base.errors import UsageError
from tlslab.base.text import printable
from tlslab.engine.explain import add_findings
from tlslab.engine.rebuild import rebuilt
from tlslab.engine.session import Lab
from tlslab.engine.trial import to_result
from tlslab.execution.process import Follower, attempt
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Host, Recipe
from tlslab.spec.requirements import Freeze

_NOT_IN_A_FREEZE = ("pip", "wheel", "tlslab")


def interpreter_at(path: str | None) -> str:
    """A Python or the folder of an environment; by default, the active environment."""
    if path:
        found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
        if not found:
            raise UsageError(f"--interpreter {path}: no such program. Give one such as .venv/bin/python.")
        return os.path.abspath(found)
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (prefix := os.environ.get(variable)) and (python := Path(prefix, "bin", "python")).exists():
            return str(python)
    return shutil.which("python") or shutil.which("python3") or sys.executable


def follow_command(lab: Lab, cell: Cell, stop: threading.Event) -> CellResult:
    """A service is started once, so that one run has to serve for every kind of observation."""

    def echo(text: str) -> None:
        sys.stderr.write(printable(text))
        sys.stderr.flush()

    cell = cell.but(watch=("timeline", "sampler"))
    place = lab.place(cell)
    with lab.rig(cell, place) as rig:
        seen = attempt(rig, Follower(lambda _: stop.is_set(), echo, interval=0.1))
    result = to_result(lab, cell, place, seen)
    if result.python:
        add_findings(result, seen, seen)
    else:
        result.warnings.append(
            "No Python process was seen. One that runs with -I, -E or -S keeps the probe out."
        )
    return lab.notebook.record(result)


def copy_of(lab: Lab, cell: Cell) -> Cell:
    """The same script in a rebuilt environment, as near to the user's as the lab can build."""
    assert isinstance(cell.environment, Host)
    inventory = lab.inventory(cell.environment)
    pins = []
    for name, version in inventory.packages.items():
        try:
            pins.append(str(Requirement(f"{name}=={version}")))
        except InvalidRequirement:
            continue  # a distribution's own patch level, which no index has
    python = inventory.python
    try:
        lab.locker.interpreter(python, None)
    except (UsageError, ValueError):
        python = ".".join(python.split(".")[:2])
    cell = cell.but(environment=Recipe(python), in_place=cell.in_place and lab.backend is lab.local)
    skip = [*inventory.local_packages, *_NOT_IN_A_FREEZE]
    return rebuilt(lab, cell, Freeze(requirements=pins), skip, skip_unavailable=True)
