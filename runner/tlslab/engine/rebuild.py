"""Rebuilds a user's environment, and names at once every line that cannot be rebuilt."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from tlslab.base.errors import LabError, UsageError
from tlslab.base.text import plural
from tlslab.engine.builder import Builder
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.requirements import Freeze, RequirementLine
from tlslab.spec.requirements.freeze import BUILD_FOLDER, NOT_A_REQUIREMENT
from tlslab.spec.requirements.own_code import additions, importing, is_provided

MOST_LISTED = 20


def rebuilt(
    builder: Builder, cell: Cell, freeze: Freeze, skip: Sequence[str], skip_unavailable: bool
) -> Cell:
    """Return the cell with an environment that builds. Its recipe must have no packages yet.

    A line that cannot be rebuilt is the lab's failure, so that `git bisect run` skips the commit.
    """
    assert isinstance(cell.environment, Recipe)
    recipe = replace(
        cell.environment,
        requirements=tuple(freeze.requirements),
        constraints=tuple(freeze.constraints),
        indexes=freeze.indexes,
        lock_file=freeze.lock_file,
    )
    holds = _checked_markers(builder, recipe, freeze)
    unrebuildable = [line for line in freeze.unrebuildable if holds(line.marker)]
    chosen, names = _skipped(unrebuildable, skip)
    cell, own = _with_own_code(builder, cell, freeze, [line for line in unrebuildable if line not in chosen])
    problems = [line for line in unrebuildable if line not in chosen + own]
    malformed = [line for line in problems if line.problem == NOT_A_REQUIREMENT]
    if len(malformed) > len(freeze.requirements) and not skip_unavailable:  # it is some other kind of file
        raise UsageError(_listing(problems))

    while True:
        cell = cell.but(environment=replace(recipe, skip=tuple(sorted(names))))
        try:
            builder.build(cell)
            break
        except Unavailable as error:
            if names >= error.problems.keys():
                raise
            problems += [_asking_line(freeze, holds, name, why) for name, why in error.problems.items()]
            names |= error.problems.keys()
        except LabError:
            if skip_unavailable or not problems:
                raise
            break

    if problems and not skip_unavailable:
        raise LabError(_listing(problems))
    _say_skipped(builder, problems)
    return _with_skipped(cell, names - {line.name for line in own}, chosen + problems)


def _skipped(
    unrebuildable: Sequence[RequirementLine], skip: Sequence[str]
) -> tuple[list[RequirementLine], set[str]]:
    """Return the lines that --skip names, and the packages to leave out of the first build."""
    asked = {*skip, *map(canonicalize_name, skip)}
    chosen = [line for line in unrebuildable if {line.name, line.text, *line.text.split()[-1:]} & asked]
    others = {canonicalize_name(word) for word in skip if not any(word in line.text for line in chosen)}
    return chosen, {line.name for line in unrebuildable if line.name} | others


def _asking_line(
    freeze: Freeze, holds: Callable[[str | None], bool], name: str, problem: str
) -> RequirementLine:
    """Return the line that asks for a package, marked with the package's problem."""
    asking = (line for line in freeze.lines.get(name, ()) if holds(line.marker))
    return replace(next(asking, RequirementLine("a dependency", name, name)), problem=problem)


def _say_skipped(builder: Builder, problems: Sequence[RequirementLine]) -> None:
    for line in problems[:MOST_LISTED]:
        builder.progress.say(f"skipping {line} ({line.problem})")
    if more := problems[MOST_LISTED:]:
        builder.progress.say(f"skipping {len(more)} more, which the result file names")


def _with_skipped(cell: Cell, names: set[str], lines: Sequence[RequirementLine]) -> Cell:
    unnamed = [line.text for line in lines if not line.name]
    return cell.but(remarks=cell.remarks.but(skipped=(*sorted(names), *unnamed)))


def _with_own_code(
    builder: Builder, cell: Cell, freeze: Freeze, lines: Sequence[RequirementLine]
) -> tuple[Cell, list[RequirementLine]]:
    """Return the cell with the project's own packages on its path, and the lines that this meets."""
    folders = {line: line.folder for line in lines if line.folder and is_provided(cell.workload, line.folder)}
    workload = importing(cell.workload, [*freeze.projects, *folders.values()])
    if workload != cell.workload:
        builder.progress.say_once(
            f"your own packages come from their source: {additions(cell.workload, workload)}"
        )
    return cell.but(workload=workload), list(folders)


def _checked_markers(builder: Builder, recipe: Recipe, freeze: Freeze) -> Callable[[str | None], bool]:
    """Refuse files that are not for the recipe's Python, and return the judge of markers on it."""

    def holds(marker: str | None) -> bool:
        if not marker:
            return True
        return Target(builder.locker.interpreter(recipe.python, recipe.openssl).python).holds(Marker(marker))

    for warning in freeze.warnings:
        builder.progress.say_once(f"warning: {warning}")
    for marker, claim in freeze.conditions:
        if not holds(marker):
            raise UsageError(f"{claim}, and not for Python {recipe.python} on Linux. Give another --python.")
    return holds


def _listing(problems: Sequence[RequirementLine]) -> str:
    in_order = sorted(
        problems, key=lambda line: (line.where.rstrip("0123456789"), len(line.where), line.where)
    )
    lines = [f"{plural(len(problems), 'line')} cannot be rebuilt:"]
    lines += [f"  {line}\n      {line.problem}" for line in in_order[:MOST_LISTED]]
    lines += [f"  and {len(problems) - MOST_LISTED} more"] if len(problems) > MOST_LISTED else []
    if any(line.problem == BUILD_FOLDER or line.text.startswith("-----") for line in problems):
        return "\n".join([*lines, "Save the versions instead: pip list --format=freeze > freeze.txt"])
    return "\n".join([*lines, "To go on without them, add --skip NAME for each, or --skip-unavailable."])
