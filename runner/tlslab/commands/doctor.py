"""`tlslab doctor`: examines the user's own environment in place."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tlslab.analysis import findings
from tlslab.analysis.entries import entry_of
from tlslab.backends.host import Inventory, Missing
from tlslab.base import outputs
from tlslab.base.errors import LabError, UsageError
from tlslab.base.masking import secrets
from tlslab.base.text import printable
from tlslab.engine import patch_file, server_grid
from tlslab.engine.builder import Builder
from tlslab.engine.diagnosis import Diagnosis
from tlslab.engine.fix_options import FixOptions
from tlslab.engine.rebuild import rebuilt
from tlslab.engine.session import Session
from tlslab.engine.shown_sources import withhold_ignored
from tlslab.execution.launch import RunOptions, path_with
from tlslab.execution.process import Follower, run_process
from tlslab.execution.service import check_port_is_free
from tlslab.results.model import Results
from tlslab.search.budget import Budget
from tlslab.spec.cell import Cell, Host, Label, Recipe
from tlslab.spec.requirements import Freeze
from tlslab.spec.user_script import UserRun, files_in, with_lab_fetch

_NOT_IN_A_FREEZE = ("pip", "wheel", "tlslab")


@dataclass(frozen=True)
class DoctorRequest:
    run: UserRun = UserRun()  # noqa: RUF009
    interpreter: str | None = None
    fixing: FixOptions = FixOptions()  # noqa: RUF009
    stop_signal: Callable[[], threading.Event] = threading.Event
    """Gives the event that stops a command without a load, to have the report."""


def doctor(session: Session, request: DoctorRequest) -> Results:
    python, fixing, run = _interpreter_at(request.interpreter), request.fixing, request.run
    session.allow_side_effects(fixing.allows_side_effects)
    session.progress.has_details = run.choices.is_grid
    session.exit_budget = Budget()
    cell = _cell(python, run)
    check_port_is_free(cell.load)
    if cell.runs_once and (fixing.tries or fixing.write_fix or fixing.test is not None):
        raise UsageError(
            "a command runs once, so no fix is tried on it. "
            "--test, --try and --write-fix need a SCRIPT, --load or --drive."
        )
    if is_grid := run.choices.is_grid:
        server_grid.check_grid(cell, run.choices, fixing)
    diagnosis_options = replace(
        fixing.for_diagnosis(cell), rebuild=lambda cell: _copy_of(session.builder, cell)
    )
    try:
        inventory = session.builder.inventory(Host(python))
    except Missing as missing:
        raise UsageError(f"{missing}. Name a Python with --interpreter.") from None
    reach = f"; {session.runs.seals.describe(cell)}" if run.words else ""
    session.progress.say(f"examining {python} (Python {inventory.python}) in place{reach}")
    if cell.runs_once:
        _follow_command(session, cell, request.stop_signal())
    else:
        cell = cell if run.words else with_lab_fetch(cell, inventory.packages, run.choices)
        if is_grid:
            return server_grid.run_grid(session, cell, run.choices)
        diagnosis = Diagnosis(session, cell, diagnosis_options)
        with patch_file.writing(session, diagnosis, fixing):
            diagnosis.run()
    return session.log.results


def _interpreter_at(path: str | None) -> str:
    """Find a Python from its path or its environment's folder. The default is the active environment."""
    if path:
        found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
        if not found:
            raise UsageError(f"--interpreter {path}: no such program. Give one such as .venv/bin/python.")
        return os.path.abspath(found)
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (prefix := os.environ.get(variable)) and (python := Path(prefix, "bin", "python")).exists():
            return str(python)
    return shutil.which("python") or shutil.which("python3") or sys.executable


def _cell(python: str, run: UserRun) -> Cell:
    outputs.protect(Path(python))
    cell = run.cell(Label("doctor"), Host(python))
    if not run.words:
        return cell
    outputs.protect(Path.cwd())
    cell = cell.but(workload=cell.workload.but(folder=Path.cwd()))
    if run.is_command and not shutil.which(run.words[0], path=path_with(python)):
        raise UsageError(f"{run.words[0]!r} is not a program here. For a script, leave out the `--`.")
    return cell.but(load=cell.load.but(traffic=False)) if cell.runs_once else cell


def _follow_command(session: Session, cell: Cell, stop: threading.Event) -> None:
    """Run a command once, with every watcher: a service is not started again for each."""
    lines = secrets.Lines()

    def echo(text: str) -> None:
        sys.stderr.write(printable(lines.add(text)))
        sys.stderr.flush()

    session.progress.say("the report comes when the command ends, or at Ctrl-C")
    options = RunOptions(watch=(findings.TIMELINE, *findings.watchers()), is_first=True)
    with session.runs.launch(cell, options) as launch:
        seen = run_process(launch, Follower(lambda _: stop.is_set(), echo, interval=0.1))
    sys.stderr.write(printable(lines.rest()))
    run = session.runs.to_result(cell, seen, is_watched=True, patching=seen)
    result = entry_of(cell, run if run.python else run.but(timeline=None))
    withhold_ignored(cell, result)
    session.listener.diagnosis(session.log.record(result))


def _copy_of(builder: Builder, cell: Cell) -> Cell:
    """Return the same script in a rebuilt environment, as near to the user's as the lab can build."""
    assert isinstance(cell.environment, Host)
    builder.progress.say("rebuilding the environment, to try changes of its packages")
    inventory = builder.inventory(cell.environment)
    pins = []
    for name, version in inventory.packages.items():
        try:
            pins.append(str(Requirement(f"{name}=={version}")))
        except InvalidRequirement:
            continue  # a distribution's own patch level, which no index has
    workload = cell.workload
    if builder.backend.is_isolated:
        files = files_in(workload.folder) if workload.command and workload.folder else ()
        workload = workload.but(folder=None, files=files)
    if workload.command and "bin" in Path(workload.command[0]).parts[:-1]:  # its program is the copy's own
        workload = workload.but(command=(os.path.basename(workload.command[0]), *workload.command[1:]))
    cell = cell.but(environment=_nearest_interpreter(builder, inventory), workload=workload)
    skip = [*inventory.local_packages, *_NOT_IN_A_FREEZE]
    return rebuilt(builder, cell, Freeze(requirements=pins), skip, skip_unavailable=True)


def _nearest_interpreter(builder: Builder, inventory: Inventory) -> Recipe:
    """Keep the user's OpenSSL, or at least its series, even with another release of their Python."""
    exact = re.match(r"OpenSSL ((1\.\d+\.\d+|\d+\.\d+)[\w.]*)", inventory.openssl or "")
    pythons = [inventory.python, ".".join(inventory.python.split(".")[:2])]
    for openssl in [*(exact.groups() if exact else ()), None]:
        for python in pythons:
            try:
                builder.locker.interpreter(python, openssl)
            except (UsageError, LabError, ValueError):  # no such release, or no such pair
                continue
            return Recipe(python, openssl)
    return Recipe(pythons[-1])
