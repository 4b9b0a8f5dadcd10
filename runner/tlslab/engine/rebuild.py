"""Rebuilds a user's environment, and names at once every line that cannot be rebuilt."""

from collections.abc import Callable, Mapping, Sequence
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
    others = [line for line in unrebuildable if line not in chosen]
    cell, own, problems = _with_own_code(builder, cell, freeze, others)
    if _is_another_kind_of_file(freeze, problems) and not skip_unavailable:
        raise UsageError(_listing(problems))

    while True:
        cell = cell.but(environment=replace(recipe, skip=tuple(sorted(names))))
        unavailable = _unavailable(builder, cell, names, has_to_stop=bool(problems) and not skip_unavailable)
        if not unavailable:
            break
        problems += [_asking_line(freeze, holds, name, why) for name, why in unavailable.items()]
        names |= unavailable.keys()

    _report(builder, problems, skip_unavailable)
    unnamed = [line.text for line in chosen + problems if not line.name]
    return cell.but(remarks=cell.remarks.but(skipped=(*sorted(names - own), *unnamed)))


def _is_another_kind_of_file(freeze: Freeze, problems: Sequence[RequirementLine]) -> bool:
    return [line.problem for line in problems].count(NOT_A_REQUIREMENT) > len(freeze.requirements)


def _unavailable(builder: Builder, cell: Cell, skipped: set[str], has_to_stop: bool) -> Mapping[str, str]:
    """Build, and return what else is unavailable, with why. Known problems hide any other error."""
    try:
        builder.build(cell)
    except Unavailable as error:
        if skipped >= error.problems.keys():
            raise
        return error.problems
    except LabError:
        if not has_to_stop:
            raise
    return {}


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


def _report(builder: Builder, problems: Sequence[RequirementLine], skip_unavailable: bool) -> None:
    if problems and not skip_unavailable:
        raise LabError(_listing(problems))
    for line in problems[:MOST_LISTED]:
        builder.progress.say(f"skipping {line} ({line.problem})")
    if more := problems[MOST_LISTED:]:
        builder.progress.say(f"skipping {len(more)} more, which the result file names")


def _with_own_code(
    builder: Builder, cell: Cell, freeze: Freeze, lines: Sequence[RequirementLine]
) -> tuple[Cell, set[str | None], list[RequirementLine]]:
    """Return the cell with the project's own packages on its path, their names, and the other lines."""
    folders = {line: line.folder for line in lines if line.folder and is_provided(cell.workload, line.folder)}
    workload = importing(cell.workload, [*freeze.projects, *folders.values()])
    if workload != cell.workload:
        added = additions(cell.workload, workload)
        builder.progress.say_once(f"your own packages come from their source: {added}")
    others = [line for line in lines if line not in folders]
    return cell.but(workload=workload), {line.name for line in folders}, others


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
