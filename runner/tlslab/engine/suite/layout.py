"""Makes the cell in which the user's tests run: their working folder, with a fix's files and packages."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from tlslab.base.errors import UsageError
from tlslab.base.folders import flaw_of
from tlslab.engine.image_cell import names_of_sources
from tlslab.spec.cell import SHORT_DELAY, Cell, Host, Image, Label, Load, Sampling, Setup, Workload
from tlslab.spec.requirements.own_code import source_folder
from tlslab.spec.user_script import files_in

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_IMAGES_SOURCE = "."

Files = tuple[tuple[str, Path], ...]


@dataclass(frozen=True)
class Layout:
    """How the tests get their files. Both sides of a comparison have the same."""

    command: str
    folder: Path
    is_in_place: bool
    """They run in the folder itself, under a local seal. Otherwise they run in a copy."""

    def cell(self, program: Cell, seconds: float, python: str | None = None) -> Cell:
        """Return the tests' cell for a cell of the user's program. `python` is an image's own."""
        own = program.workload
        edits = dict(self._edits(program))
        shell = "; ".join([*self._preparations(program, edits, python), 'exec sh -c "$0"'])
        workload = Workload(
            command=("sh", "-c", shell, self.command),
            folder=self.folder if self.is_in_place else None,
            files=() if self.is_in_place else self._files(program),
            edits=tuple((name, after) for name, (_, after) in sorted(edits.items())),
            setup=(_importing(edits), *own.setup),
            variables=own.variables,
            settings=own.settings,
            services=own.services,
            setup_commands=own.setup_commands,
        )
        delay = min(SHORT_DELAY, SHORT_DELAY if program.load.delay is None else program.load.delay)
        load = Load(program.load.count, delay, traffic=False, timeout=seconds)
        return Cell(Label("your tests"), program.environment, workload, program.server, load, Sampling())

    def _name_of(self, name: str, path: Path) -> str:
        """Return the name that one of the program's files has for the tests."""
        if path.is_relative_to(self.folder):
            return str(path.relative_to(self.folder))
        return str(path) if self.is_in_place else os.path.basename(name) if os.path.isabs(name) else name

    def _edits(self, program: Cell) -> Iterator[tuple[str, tuple[Path, bytes]]]:
        """Yield each edited file's name, with the original and the new content."""
        for name, content in program.workload.edits:
            path = program.workload.path_of(name) or self.folder / name
            if in_checkout := names_of_sources(program, [path]).get(path):
                yield from ((each, (path, content)) for each in (name, in_checkout))
            else:
                yield self._name_of(name, path), (path, content)

    def _files(self, program: Cell) -> Files:
        """Return what to copy: the folder, and what the program has from outside it."""
        own, files = program.workload, copied_files(self.folder)
        if source := dict(own.files).get(_IMAGES_SOURCE):
            files = tuple(entry for name, path in files for entry in _not_in_image(name, path, source))
        script = [(own.script.name, own.script)] if own.script and program.is_users_code else []
        outside = [
            (name, path) for name, path in (*script, *own.files) if not path.is_relative_to(self.folder)
        ]
        return tuple((dict(outside) | dict(files)).items())

    def _preparations(
        self, program: Cell, edits: dict[str, tuple[Path, bytes]], python: str | None
    ) -> Iterator[str]:
        """Yield the shell's steps before the user's command."""
        if python:
            yield f'export PATH={shlex.quote(os.path.dirname(python))}:"$PATH"'
        yield 'export TLSLAB_SUITE="$(command -v python || echo "$TLSLAB_SUITE")"'
        for root in dict.fromkeys(self._import_roots(program)):
            start = "" if os.path.isabs(root) else '"$PWD"/'
            yield f'export PYTHONPATH="$PYTHONPATH":{start}{shlex.quote(root)}'
        if programs := [name for name, (path, _) in edits.items() if os.access(path, os.X_OK)]:
            yield shlex.join(["chmod", "+x", "--", *programs])  # a sandbox's edited file has lost its mode

    def _import_roots(self, program: Cell) -> Iterator[str]:
        """Yield the folders that stand in for an installation of the user's own code."""
        is_installed = isinstance(program.environment, Image) or (
            isinstance(program.environment, Host) and self.is_in_place
        )
        if not is_installed and any((self.folder / name).is_file() for name in _PROJECT_FILES):
            yield str(source_folder(self.folder).relative_to(self.folder))
        for name, path in program.workload.files if program.workload.script else ():
            if name != _IMAGES_SOURCE and (path.suffix == ".py" or path.is_dir()):
                yield self._name_of(os.curdir, path.parents[len(PurePath(name).parts) - 1])


def copied_files(folder: Path) -> Files:
    try:
        return files_in(folder)
    except UsageError as error:
        why = str(error).partition(". Name only")[0]
        raise UsageError(
            f"--test needs a copy of the working folder here, and {why}. Work in a smaller folder, "
            "or use --backend local without --allow-side-effects, which copies nothing."
        ) from None


def _not_in_image(name: str, path: Path, source: Path) -> Iterator[tuple[str, Path]]:
    """Yield the parts of a file or a folder that do not replace the image's own Python files."""
    if not (source / name).exists():
        yield name, path
    elif path.is_dir():
        for child in sorted(child for child in path.iterdir() if not flaw_of(child)):
            yield from _not_in_image(f"{name}/{child.name}", child, source)


def _importing(edits: dict[str, tuple[Path, bytes]]) -> Setup:
    """Return the step that makes each Python import the edited modules, wherever it finds a copy of them."""
    modules = [
        (name, path.read_bytes() if path.is_file() else b"", after)
        for name, (path, after) in sorted(edits.items())
        if name.endswith(".py")
    ]
    code = f"from tlslab_probe.suite import edited_modules\nedited_modules.install({modules!a})\n"
    return Setup(".tlslab-edits", code.encode())
