"""Rebuilds a user's environment, and names at once every line that cannot be rebuilt."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from tlslab.base.errors import LabError, UsageError
from tlslab.base.text import plural
from tlslab.engine.builder import Builder
from tlslab.environments.unavailable import Unavailable, Unbuildable
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.requirements import Freeze, Line


def rebuilt(
    builder: Builder, cell: Cell, freeze: Freeze, skip: Sequence[str], skip_unavailable: bool
) -> Cell:
    """Return the cell with an environment that builds. Its recipe must have no packages yet.

    The failure is the lab's when sdists that do not build are all that is wrong, else the user's.
    """
    assert isinstance(cell.environment, Recipe)
    asked = {*skip, *map(canonicalize_name, skip)}
    chosen = [line for line in freeze.unrebuildable if {line.name, line.text, line.text.split()[-1]} & asked]
    problems = [line for line in freeze.unrebuildable if line not in chosen]
    names = {line.name for line in freeze.unrebuildable if line.name}
    names |= {canonicalize_name(word) for word in skip if not any(word in line.text for line in chosen)}
    recipe = replace(
        cell.environment,
        requirements=tuple(freeze.requirements),
        constraints=tuple(freeze.constraints),
        indexes=freeze.indexes,
    )

    only_sdists = not problems
    while True:
        cell = cell.but(environment=replace(recipe, skip=tuple(sorted(names))))
        try:
            builder.build(cell)
            break
        except Unavailable as error:
            only_sdists &= isinstance(error, Unbuildable)
            if names >= error.problems.keys():
                raise
            for name, why in error.problems.items():
                problems.append(
                    replace(freeze.lines.get(name) or Line("a dependency", name, name), problem=why)
                )
            names |= error.problems.keys()
        except LabError:
            if skip_unavailable or not problems:
                raise
            break

    if problems and not skip_unavailable:
        raise (LabError if only_sdists else UsageError)(_listing(problems))
    for line in problems:
        builder.progress.say(f"skipping {line} ({line.problem})")
    unnamed = [line.text for line in chosen + problems if not line.name]
    return cell.but(remarks=cell.remarks.but(skipped=(*sorted(names), *unnamed)))


def _listing(problems: Sequence[Line]) -> str:
    in_order = sorted(
        problems, key=lambda line: (line.where.rstrip("0123456789"), len(line.where), line.where)
    )
    return "\n".join(
        [
            f"{plural(len(problems), 'line')} cannot be rebuilt:",
            *(f"  {line}\n      {line.problem}" for line in in_order),
            "To go on without them, add --skip NAME for each, or --skip-unavailable.",
        ]
    )
