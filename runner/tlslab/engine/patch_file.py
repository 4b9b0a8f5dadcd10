"""`--write-fix`: the best safe fix, as a diff of the user's own files."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tlslab.base.diffs import unified
from tlslab.base.errors import UsageError
from tlslab.base.files import write_whole
from tlslab.base.masking.secrets import redact_file
from tlslab.engine.diagnosis import Diagnosis
from tlslab.engine.fix_options import FixOptions
from tlslab.engine.image_cell import names_of_sources
from tlslab.engine.session import Session
from tlslab.spec.cell import Recipe, package_name
from tlslab.spec.change import needs_building
from tlslab.spec.pins import spelled

if TYPE_CHECKING:
    from tlslab.fixes.trial import FixTrial

_MOST_ROUNDS = 3


@contextlib.contextmanager
def writing(
    session: Session, diagnosis: Diagnosis, options: FixOptions, requirements: Sequence[Path] = ()
) -> Iterator[None]:
    """Write the patch when the block ends. After Ctrl-C, a fix that was proven by then is still written.

    An allowed fix is written as soon as it leads, since what follows the search can take as long again.
    """

    def write_early() -> None:
        path, best = options.write_fix, diagnosis.fixes[0]
        if path and (best.safety.is_safe or options.allows_unsafe) and _is_a_file(path):
            with contextlib.suppress(UsageError):
                _save(path, _patch(session, best, requirements).diff)

    diagnosis.on_fix = write_early
    try:
        yield
    except KeyboardInterrupt:
        if diagnosis.fixes:
            write(session, diagnosis.fixes, options, requirements)
        raise
    write(session, diagnosis.fixes, options, requirements)


def write(
    session: Session, fixes: Sequence["FixTrial"], options: FixOptions, requirements: Sequence[Path]
) -> None:
    """Write the first of the fixes that is allowed and that a diff can hold, or say why there is none."""
    if not (path := options.write_fix):
        return
    reasons = []
    for fix in fixes:
        try:
            patch = _patch(session, fix, requirements)
        except UsageError as why:
            reasons.append(f'a diff cannot hold "{fix.name}", because {str(why).rstrip(".")}')
            continue
        if fix.safety.is_safe or options.allows_unsafe:
            _save(path, patch.diff)
            _announce(session, fix, path, patch)
            return
        reasons.append(f'"{fix.name}" is unsafe. Read its cautions; --unsafe-fixes writes it')
    stale = " The file that is there is from before this run." if path.is_file() else ""
    session.listener.note(f"{path} was not written: {reasons[0] if reasons else 'no fix was proven'}.{stale}")


class _Patch(NamedTuple):
    diff: bytes
    is_for_this_folder: bool
    """False if it names files as an image has them."""


def _patch(session: Session, fix: "FixTrial", requirements: Sequence[Path]) -> _Patch:
    """Make the diff of a fix. Raise UsageError if none can hold it."""
    files = _files(session, fix, requirements)
    names = names_of_sources(fix.cell, files)
    diff = b"".join(_diff(file, after, names.get(file)) for file, after in files.items())
    return _Patch(diff, all(map(os.path.exists, names.values())))


def _is_a_file(path: Path) -> bool:
    """Check that a second writing would replace the first, as it would not in a pipe or on /dev/stdout."""
    return not path.is_symlink() and (path.is_file() or not path.exists())


def _save(path: Path, diff: bytes) -> None:
    if not (_is_a_file(path) and path.exists() and path.read_bytes() == diff):
        write_whole(path, diff)


def _announce(session: Session, fix: "FixTrial", path: Path, patch: _Patch) -> None:
    how = f"git apply {shlex.quote(str(path))}"
    if not patch.is_for_this_folder:
        how += ", in the folder that is copied to the image's working folder"
    rest = "".join(f"\nThen: {command}" for command in _lock_commands(session, fix))
    what = f'"{fix.name}"' if fix.safety.is_safe else f'the unsafe fix "{fix.name}"'
    session.listener.note(f"Wrote {path}, with {what}. To apply it: {how}{rest}")
    if redact_file(patch.diff) != patch.diff:
        session.progress.say(f"warning: {path} holds a secret, unmasked so that it applies. Keep it private.")


def _diff(path: Path, after: bytes, name: str | None) -> bytes:
    name = name or os.path.relpath(path.resolve())
    if Path(name).parts[0] == os.pardir:
        raise UsageError(f"{path} is outside the working folder")
    return unified(name, path.read_bytes() if path.exists() else None, after)


def _files(session: Session, fix: "FixTrial", requirements: Sequence[Path]) -> dict[Path, bytes]:
    if fix.changes_interpreter:
        raise UsageError("it changes the interpreter")
    if fix.runs_code_first:
        raise UsageError("its code was not proven in a script of yours")
    workload = fix.cell.workload
    files = {path: content for name, content in workload.edits if (path := workload.path_of(name))}
    if commands := _lock_commands(session, fix):
        if not files:
            steps = ", then ".join(f"`{command}`" for command in commands)
            raise UsageError(f"a generated lock is for its own tool to change. Run {steps}")
        return files
    if not needs_building(fix.changes):
        return files
    edited = {path.resolve(): content for path, content in files.items()}
    pinned = _requirements(session, fix, requirements, edited)
    return edited | {path.resolve(): content for path, content in pinned.items()}


def _lock_commands(session: Session, fix: "FixTrial") -> list[str]:
    """Return the commands that give a package manager's lock the pins that were proven."""
    before, proven = fix.baseline.cell.environment, fix.cell.environment
    if not (isinstance(before, Recipe) and isinstance(proven, Recipe) and before.lock_file):
        return []
    if not before.lock_file.is_generated:
        return []
    locker = session.builder.locker
    return before.lock_file.commands(locker.changed_pins(before, proven), locker.pins(before))


def _requirements(
    session: Session, fix: "FixTrial", paths: Sequence[Path], edited: Mapping[Path, bytes]
) -> dict[Path, bytes]:
    """Return requirements files that lock to the packages that were proven."""
    from tlslab.environments.index_catalog import IndexCatalog
    from tlslab.environments.target import Target
    from tlslab.spec.requirements.rewrite import rewritten

    if not paths:
        raise UsageError("it changes packages, and no requirements file was given")
    builder, locker = session.builder, session.builder.locker
    before, proven = fix.baseline.cell.environment, fix.cell.environment
    assert isinstance(before, Recipe) and isinstance(proven, Recipe)
    pins: dict[str, str | None] = {}
    patched = before
    # Where the files leave versions open, a new pin may move others. Those are pinned too.
    for _ in range(_MOST_ROUNDS):
        moved = locker.changed_pins(patched, proven)
        if not moved:
            lock = locker.lock(proven)
            catalog = IndexCatalog(builder.downloads, proven, lock)
            return rewritten(paths, pins, catalog.hashes, Target(lock.python).wants, catalog.released, edited)
        pins |= moved
        patched = _with_pins(before, pins)
    raise UsageError(f"requirements cannot keep {', '.join(moved)} as they were proven")


def _with_pins(recipe: Recipe, pins: dict[str, str | None]) -> Recipe:
    def others(lines: Sequence[str]) -> list[str]:
        return [line for line in lines if package_name(line) not in pins]

    new = [spelled(name, version) for name, version in pins.items() if version]
    return recipe.but(
        requirements=(*others(recipe.requirements), *new), constraints=tuple(others(recipe.constraints))
    )
