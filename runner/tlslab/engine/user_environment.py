"""An environment that a user brings, with the script to run in it."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.engine.builder import Builder
from tlslab.engine.rebuild import rebuilt
from tlslab.engine.session import Session
from tlslab.environments.environment import Environment
from tlslab.execution.service import check_port_is_free
from tlslab.spec.cell import Cell, Image, Label, Recipe, Sampling
from tlslab.spec.compose.stack import Stack
from tlslab.spec.release import OPENSSL_VERSION, PYTHON_VERSION
from tlslab.spec.requirements import Freeze, Parts, format_of, read_freeze
from tlslab.spec.user_script import UserRun, with_lab_fetch


@dataclass(frozen=True)
class UserEnvironment:
    run: UserRun
    python: str | None = None
    image: str | None = None
    requirements: Sequence[Path] = ()
    parts: Parts = Parts()  # noqa: RUF009
    openssl: str | None = None
    as_of: date | None = None
    repeat: int = 1
    extras: Sequence[Path] = ()
    skip: Sequence[str] = ()
    skip_unavailable: bool = False
    notes: Sequence[str] = ()
    """The choices that were made for the user."""
    compose: str | None = None
    """FILE:SERVICE. The service's image takes the place of `image`."""

    def __post_init__(self) -> None:
        """Check all that can be checked without the network."""
        if self.image is not None and self.compose is not None:
            raise UsageError("--compose takes the service's own image. Leave out --image.")
        if self.is_in_image:
            if self.python or self.requirements or self.openssl or self.as_of or self.skip:
                whose = "--image" if self.compose is None else "the image of --compose"
                raise UsageError(
                    f"{whose} has its own Python and packages. "
                    "Leave out --python, -r, --openssl, --as-of and --skip."
                )
        elif self.python is None:
            raise UsageError(
                "Missing option '--python'. Give a version such as 3.12, or else --image, "
                "or a script with inline metadata (`# /// script`)."
            )
        elif not PYTHON_VERSION.fullmatch(self.python):
            raise UsageError(f"--python {self.python!r} should be a version, such as 2.7 or 3.12.4")
        if self.openssl is not None and not OPENSSL_VERSION.fullmatch(self.openssl):
            raise UsageError(f"--openssl {self.openssl!r} should be a version, such as 1.1.1w or 3.0")
        _ = self.freeze
        if not self.stack:  # whose own containers may well be up, and are never reached
            check_port_is_free(self.cell.load)

    @property
    def is_in_image(self) -> bool:
        return self.image is not None or self.compose is not None

    @cached_property
    def stack(self) -> Stack | None:
        if self.compose is None:
            return None
        from tlslab.spec.compose.services import read_stack

        return read_stack(self.compose)

    @cached_property
    def cell(self) -> Cell:
        """The cell without its packages."""
        return self.cell_of(self.run)

    def cell_of(self, run: UserRun) -> Cell:
        extras = self.extras
        if run.is_command or self.stack:  # from the host's network, a script could reach the user's own stack
            run = replace(run, server=run.server.but(network=run.server.network or "lab"))
        if run.is_command:
            extras = extras or ([] if self.is_in_image else [Path.cwd()])
        label = Label(run.name, python=self.python)
        if run.is_command and run.words[0].endswith(".py") and not self.is_in_image:
            read_input(Path(run.words[0]))
            run = replace(run, words=("python", *run.words))  # its first line may name a Python of the host's
        environment: Recipe | Image
        if self.python:
            environment = Recipe(self.python, self.openssl, as_of=self.as_of or self.freeze.as_of)
        else:
            program = run.words[0] if run.is_command else None
            brings_files = bool(extras or (run.words and not run.is_command))
            environment = Image(self.image or "", program, self.stack, brings_files)
        files = tuple(Path(os.path.abspath(path)) for path in self.requirements)
        cell = run.cell(label, environment, extras)
        return cell.but(sampling=Sampling(self.repeat), requirement_files=files)

    @cached_property
    def freeze(self) -> Freeze:
        return read_freeze(self.requirements, self.parts)

    def with_packages(self, builder: Builder, check: Callable[[Cell], object] | None = None) -> Cell:
        """Return the cell with its requirements. Their environment is built, unless `check` replaces that."""
        say = builder.progress.say_once
        for note in (*self.notes, *self.freeze.notes):
            say(note)
        is_empty = not (self.freeze.requirements or self.freeze.unrebuildable)
        if self.requirements and is_empty and not self.freeze.has_parts:
            say(f"warning: {', '.join(map(str, self.requirements))} names no package. Did `pip freeze` fail?")
        builder.check_services(self.cell)
        builder.start_server(self.cell)
        skip = [*self.skip, *self.freeze.excluded]
        return rebuilt(builder, self.cell, self.freeze, skip, self.skip_unavailable, check)

    def rebuilt(self, session: Session) -> Cell:
        builder, say = session.builder, session.progress.say_once
        cell = self.with_packages(builder)
        built = builder.build(cell)
        assert built.environment
        say(f"environment: {self._interpreter_in_words(built.environment)}")
        if not self.run.words:
            return with_lab_fetch(cell, built.packages, self.run.choices)
        say(session.runs.seals.describe(cell))
        return cell

    def _interpreter_in_words(self, environment: Environment) -> str:
        python, locked = environment.lock.python, environment.lock.conda_version("openssl")
        if (inside := environment.linked_in_openssl) not in (None, locked):
            return (
                f"Python {python} with OpenSSL {inside}, which is built into its ssl module; "
                f"packages that the lab compiles get {locked}"
            )
        why = "" if self.openssl else ", the lab's default for it (--openssl picks another)"
        return f"Python {python} with OpenSSL {locked}{why}"


def sources_of(
    run: UserRun, python: str | None, requirements: Sequence[Path], package: str | None
) -> tuple[str | None, list[Path], list[str]]:
    """Return --python and -r, completed from a script's inline metadata, and a note of each such choice."""
    from tlslab.spec.requirements import script_format

    files, notes = list(requirements), []
    if package:
        from tlslab.spec.requirements import pyproject_format

        files = [
            pyproject_format.file_of_member(path, package) if format_of(path) is pyproject_format else path
            for path in files
        ]
    script = next(filter(script_format.reads, [*files, *_script_of(run)]), None)
    if script and not files:
        files = [script]
        notes.append(f"the packages come from the inline metadata of {script}")
    elif script and script not in files:
        notes.append(f"-r replaces the packages in the inline metadata of {script}")
    if script and python is None:
        python = script_format.python_for(script)
        notes.append(f"Python {python} suits {script} (--python picks another)")
    return python, files, notes


def _script_of(run: UserRun) -> list[Path]:
    """Return the script that runs, also where a command is `python SCRIPT`."""
    is_python = run.is_command and bool(re.fullmatch(r"python[\d.]*", run.words[0]))
    return [Path(word) for word in (run.words[1:2] if is_python else run.words[:1])]


def exactly(session: Session, cell: Cell) -> Cell:
    """Return the cell with a pin for each package that it has, so that changing one line moves no other."""
    assert isinstance(cell.environment, Recipe)
    lock = session.builder.locker.lock(cell.environment)
    pins = tuple(sorted(file.pin for file in lock.pypi))
    return cell.but(environment=cell.environment.but(requirements=pins, constraints=(), as_written=True))
