"""Rebuilds a user's environment, and names at once every line that cannot be rebuilt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import LabError, UsageError
from tlslab.base.masking import secrets
from tlslab.base.text import plural
from tlslab.base.threads import parallel_map
from tlslab.engine.builder import Builder
from tlslab.environments.downloads import AT_ONCE
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Cell, Recipe, package_name
from tlslab.spec.repository import repository_of
from tlslab.spec.requirements import Freeze, RequirementLine
from tlslab.spec.requirements.freeze import BUILD_FOLDER, NOT_A_REQUIREMENT
from tlslab.spec.requirements.own_code import is_provided

MOST_LISTED = 20


def rebuilt(
    builder: Builder,
    cell: Cell,
    freeze: Freeze,
    skip: Sequence[str],
    skip_unavailable: bool,
    check: Callable[[Cell], object] | None = None,
) -> Cell:
    """Return the cell with an environment that builds, or passes `check`. Its recipe has no packages yet.

    A line that cannot be rebuilt is the lab's failure, so that `git bisect run` skips the commit.
    """
    assert isinstance(cell.environment, Recipe)
    bare = cell.environment.but(indexes=freeze.indexes)
    holds = _checked_markers(builder, bare, freeze)
    unrebuildable = [line for line in freeze.unrebuildable if holds(line.marker)]
    chosen, names = _skipped(unrebuildable, skip)
    names |= _skipped_by_url(freeze, skip)
    others = [line for line in unrebuildable if line not in chosen]
    folders = [line for line in others if line.folder and is_provided(cell.workload, line.folder)]
    problems = [line for line in others if line not in folders]
    if _is_another_kind_of_file(freeze, problems) and not skip_unavailable:
        raise UsageError(_listing(problems))

    def fetched(freeze: Freeze) -> tuple[str, ...]:
        """Return the requirements with their commits. One that cannot be had stops the rebuild at once."""
        requirements, unfetched = _at_commits(builder, freeze, holds, names)
        problems.extend(_asking_line(freeze, holds, name, why) for name, why in unfetched.items())
        names.update(unfetched)
        if unfetched and not skip_unavailable:
            raise LabError(_listing(problems))
        return requirements

    recipe, own = bare.but(requirements=fetched(freeze)), set[str]()
    if folders or freeze.projects:
        from tlslab.engine.own_projects import OwnProjects

        projects = OwnProjects(builder, bare, cell.workload, freeze := freeze.copy(), holds)
        projects.add(folders, skipped=set(map(canonicalize_name, skip)))
        workload, installed = projects.installed()
        cell, own = cell.but(workload=workload), projects.names
        problems += projects.problems
        names |= own | {line.name for line in projects.problems if line.name}
        recipe = bare.but(requirements=fetched(freeze), indexes=freeze.indexes, projects=installed)
    recipe = recipe.but(constraints=tuple(freeze.constraints), lock_file=freeze.lock_file)

    while True:
        cell = cell.but(environment=replace(recipe, skip=tuple(sorted(names))))
        has_to_stop = bool(problems) and not skip_unavailable
        unavailable = _unavailable(builder, cell, names, has_to_stop, check or builder.build)
        if not unavailable:
            break
        problems += [_asking_line(freeze, holds, name, why) for name, why in unavailable.items()]
        names |= unavailable.keys()

    _report(builder, problems, skip_unavailable)
    unnamed = [line.text for line in chosen + problems if not line.name]
    return cell.but(remarks=cell.remarks.but(skipped=(*sorted(names - own), *unnamed)))


def _at_commits(
    builder: Builder, freeze: Freeze, holds: Callable[[str | None], bool], skipped: set[str]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Fetch from each repository. Return the requirements with their commits, and why any has none."""
    unfetched: dict[str, str] = {}

    def at_commit(text: str) -> str:
        requirement, name = Requirement(text), package_name(text)
        repository = repository_of(requirement)
        if repository and name not in skipped and holds(str(requirement.marker or "")):
            try:
                requirement.url = str(builder.locker.pinned(name, repository, freeze.indexes))
            except Unavailable as error:
                unfetched.update(error.problems)
        return str(requirement)

    from_git = list(filter(_is_from_git, freeze.requirements))
    pinned = dict(zip(from_git, parallel_map(at_commit, from_git, AT_ONCE), strict=True))
    return tuple(pinned.get(text, text) for text in freeze.requirements), unfetched


def _is_from_git(requirement: str) -> bool:
    return "git+" in requirement and bool(Requirement(requirement).url)


def _skipped_by_url(freeze: Freeze, skip: Sequence[str]) -> set[str]:
    """Return the packages whose URLs --skip names, as it may for a line with no name."""
    urls = {secrets.redact(word) for word in skip if "/" in word}
    return {
        name for name, lines in freeze.lines.items() for one in lines if urls & {one.text, *one.text.split()}
    }


def _is_another_kind_of_file(freeze: Freeze, problems: Sequence[RequirementLine]) -> bool:
    return [line.problem for line in problems].count(NOT_A_REQUIREMENT) > len(freeze.requirements)


def _unavailable(
    builder: Builder, cell: Cell, skipped: set[str], has_to_stop: bool, check: Callable[[Cell], object]
) -> Mapping[str, str]:
    """Return what else is unavailable, and why. With known problems, build nothing and hide other errors."""
    recipe = cell.environment
    assert isinstance(recipe, Recipe)
    try:
        if has_to_stop:
            unbuilt = map(package_name, filter(_is_from_git, recipe.requirements))
            builder.locker.lock(recipe.but(skip=tuple(sorted({*recipe.skip, *unbuilt}))))
        else:
            check(cell)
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
    others = {name for name in others if "/" not in name}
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
