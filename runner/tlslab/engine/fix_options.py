"""The options of a search for a fix, and the user's own ideas for one: pins and diffs."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.base.masking import secrets
from tlslab.base.text import last_lines
from tlslab.spec.cell import Cell, package_name
from tlslab.spec.change import Change, Pin, Removal, SourceEdit, source_of
from tlslab.spec.requirements import read_freeze
from tlslab.spec.stage import Remedy

DEFAULT_BUDGET = 120.0


@dataclass(frozen=True)
class DiagnosisOptions:
    """How far a diagnosis goes, and what it tries beside the lab's own candidates."""

    budget: float = DEFAULT_BUDGET
    wants_patch: bool = False
    ideas: Mapping[str, tuple[Change, ...]] = field(default_factory=dict)
    """The changes of each --try."""
    remedies: Sequence[Remedy] = ()
    """The stage's own."""
    rebuild: Callable[[Cell], Cell] | None = None
    """Gives a copy of an environment that is not the lab's to change."""
    test: str | None = None
    """The shell command of the user's own tests."""


@dataclass(frozen=True)
class FixOptions:
    budget: float | None = None
    tries: Sequence[str] = ()
    write_fix: Path | None = None
    allows_side_effects: bool = False
    allows_unsafe: bool = False
    """Whether `write_fix` may get an unsafe fix."""
    test: str | None = None

    def check(self, cell: Cell, requirements: Sequence[Path]) -> None:
        if self.test is not None:
            _check_test(self.test)
        if (output := self.write_fix) and output.is_file():
            inputs = [cell.workload.script, *requirements, *map(Path, self.tries)]
            is_an_input = any(path and path.exists() and path.samefile(output) for path in inputs)
            if output.suffix == ".py" or is_an_input:
                raise UsageError(f"--write-fix {output} would replace one of your files. Name a new one.")

    def for_diagnosis(self, cell: Cell, requirements: Sequence[Path] = ()) -> DiagnosisOptions:
        """Check the options against the cell's own files, and read the ideas."""
        self.check(cell, requirements)
        return DiagnosisOptions(
            budget=DEFAULT_BUDGET if self.budget is None else self.budget,
            wants_patch=bool(self.write_fix),
            ideas={word: _idea(word, cell, requirements) for word in self.tries},
            test=self.test,
        )


def _check_test(command: str) -> None:
    """Refuse a command that no shell would take, and remember its secrets."""
    if not command.strip():
        raise UsageError("--test is empty. Give the command that runs your tests, such as --test 'pytest -q'")
    secrets.remember_command(["--test", command])
    with suppress(ValueError):
        secrets.remember_command(shlex.split(command))
    if shutil.which("sh"):
        parsed = subprocess.run(["sh", "-n", "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
        if parsed.returncode:
            said = last_lines(parsed.stderr.decode(errors="replace"), 2)
            raise UsageError(f"--test is not a command that `sh` can read: {said}")


def _idea(word: str, cell: Cell, requirements: Sequence[Path]) -> tuple[Change, ...]:
    if os.path.isfile(word) or word.endswith((".diff", ".patch")):
        return _changes_in(Path(word), cell, requirements)
    with suppress(InvalidRequirement):
        if not Requirement(word).url:
            return (Pin(word),)
    raise UsageError(f"--try {word!r} is neither a diff file nor a pin such as urllib3==1.26.18")


def _changes_in(diff: Path, cell: Cell, requirements: Sequence[Path]) -> tuple[Change, ...]:
    """Apply the diff to copies of the files that it names, and return what that changed."""
    content = read_input(diff)
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name)
        listed = _git_apply(diff, content, copy, "--numstat", "-z").split(b"\0")
        names = [os.fsdecode(line.split(b"\t", 2)[-1]) for line in listed if line]
        inside = {path.resolve(): os.path.relpath(path) for path in requirements}
        for file in {*names, *inside.values()}:
            if os.path.isfile(file) and (copy / file).resolve().is_relative_to(copy.resolve()):
                (copy / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy / file)
        _git_apply(diff, content, copy)
        changes: list[Change] = []
        for file in names:
            if not (copy / file).is_file():
                raise UsageError(f"--try {diff} deletes {file}. The lab tries only changed and new files.")
            if Path(file).resolve() in inside:
                changes += _pins_moved(Path(file), copy / file)
            if Path(file).resolve() not in inside or Path(os.path.abspath(file)) == cell.workload.script:
                changes.append(_edit(diff, cell, file, (copy / file).read_bytes()))
    if not changes:
        raise UsageError(f"--try {diff} changes nothing that the script runs with")
    return tuple(changes)


def _git_apply(diff: Path, content: bytes, folder: Path, *options: str) -> bytes:
    if not shutil.which("git"):
        raise UsageError(f"--try {diff} needs git, to read the diff")
    variables = os.environ | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    command = ["git", "apply", "--whitespace=nowarn", *options]
    done = subprocess.run(command, input=content, cwd=folder, env=variables, capture_output=True)
    if done.returncode:
        said = last_lines(done.stderr.decode(errors="replace"), 2)
        raise UsageError(f"--try {diff}: `git apply` does not take it in this folder:\n{said}")
    return done.stdout


def _pins_moved(before: Path, after: Path) -> list[Change]:
    was, now = (read_freeze([path]).requirements for path in (before, after))
    gone = set(map(package_name, was)) - set(map(package_name, now))
    return [*map(Removal, sorted(gone)), *(Pin(text) for text in now if text not in was)]


def _edit(diff: Path, cell: Cell, file: str, content: bytes) -> SourceEdit:
    name = cell.workload.name_of(Path(os.path.abspath(file)))
    if not name:
        raise UsageError(
            f"--try {diff} changes {file}, which the script does not run with. Add it with --with."
        )
    return SourceEdit(name, source_of(cell, name), content, f"edit {file}")
