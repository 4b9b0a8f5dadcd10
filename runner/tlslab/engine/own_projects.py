"""Installs the user's own projects in a cell as editable, as `uv sync` or `pip install -e` would."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from tlslab.base.errors import Failure, UsageError
from tlslab.engine.builder import Builder
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe, Workload
from tlslab.spec.own_project import OwnProject, ProjectFacts
from tlslab.spec.requirements import Freeze, RequirementLine, own_code
from tlslab.spec.requirements.documents import for_parts
from tlslab.spec.requirements.freeze import parsed
from tlslab.spec.requirements.project_facts import is_named, stated_facts, stated_roots


@dataclass
class OwnProjects:
    builder: Builder
    recipe: Recipe
    workload: Workload
    freeze: Freeze
    """It gains what a project requires, where no lock lists that."""
    holds: Callable[[str | None], bool]
    problems: list[RequirementLine] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    """Of the projects that lines name. No package of an index may take their place."""
    _facts: dict[Path, ProjectFacts] = field(default_factory=dict)

    def add(self, lines: Iterable[RequirementLine], skipped: set[str]) -> None:
        """Add the projects of these lines, those that they require from folders, and the freeze's own."""

        def is_wanted(folder: Path) -> bool:
            return not any(is_named(folder, name) for name in skipped)

        waiting, done = list(lines), set()
        for line in waiting:
            assert line.folder
            folder = Path(os.path.abspath(line.folder))
            if (key := (folder, line.extras and frozenset(line.extras))) not in done and is_wanted(folder):
                done.add(key)
                more = [one for one in self._add_line(line, folder) if one.name not in skipped]
                waiting += [one for one in more if is_own(self.workload, one)]
                self.problems += [one for one in more if not is_own(self.workload, one)]
        for project in self.freeze.projects if self._is_used else ():
            if own_code.is_provided(self.workload, project) and is_wanted(project):
                self._describe(Path(os.path.abspath(project)), None, with_requirements=False)

    @property
    def _is_used(self) -> bool:
        return bool(self.workload.script or self.workload.command)

    def _add_line(self, line: RequirementLine, folder: Path) -> list[RequirementLine]:
        """Add a line's project. Return those of its requirements that no index or repository has."""
        if line.extras is None and not self._is_used:
            self.names |= {line.name} if line.name else set()
            return []
        try:
            facts = self._describe(folder, line.name, with_requirements=line.extras is not None)
        except Unavailable as error:
            self.problems.append(replace(line, problem=_why(error)))
            return []
        self.names |= {canonicalize_name(name) for name in (line.name, facts.name) if name}
        if line.extras is None:
            return []
        known = len(self.freeze.unrebuildable)
        extras = set(map(canonicalize_name, line.extras))
        for text in facts.requires:
            requirement = parsed(line.where, text)
            if self.holds(for_parts(line.where, str(requirement.marker or ""), extras)):
                requirement.marker = None
                if canonicalize_name(requirement.name) == canonicalize_name(facts.name):  # its other extras
                    self.freeze.leave_out(replace(line, extras=tuple(requirement.extras)))
                else:
                    self.freeze.require(f"{line.where}, for {facts.name}", str(requirement))
        return self.freeze.unrebuildable[known:]

    def _describe(self, folder: Path, name: str | None, with_requirements: bool) -> ProjectFacts:
        """Read a project's files, and build a copy if they leave something open."""
        if folder in self._facts and not with_requirements:
            return self._facts[folder]
        facts, needs_a_build = stated_facts(folder, with_requirements)
        facts = facts._replace(name=facts.name or name or "")
        if needs_a_build:
            try:
                folders = self.builder.locker.source_folders(self.recipe)
                facts = folders.of_project(facts.name or "project", folder, self.recipe.as_of)
            except Failure as error:
                if with_requirements:
                    raise Unavailable({facts.name: _why(error)}) from None
                self.builder.progress.say_once(
                    f"warning: {facts.name or folder.name} lacks the version and the scripts that only a "
                    f"build can tell, since {_why(error)}"
                )
        self._facts[folder] = facts
        return facts

    def installed(self) -> tuple[Workload, tuple[OwnProject, ...]]:
        """Return the workload with the files that it needs for the projects, and the projects."""
        workload, projects, said = self.workload, [], []
        for folder, facts in self._facts.items() if self._is_used else ():
            roots = own_code.import_roots(folder, facts, stated_roots(folder))
            if workload.script:
                modules = [*facts.modules, *(target.partition(":")[0] for _, _, target in facts.entry_points)]
                workload = own_code.beside_script(workload, roots, [facts.name, *modules])
            places = {root: "." if workload.script else own_code.place_of(workload, root) for root in roots}
            workload = workload.but(files=(*workload.files, *self._generated(facts, places)))
            projects.append(_project(folder, facts, tuple(dict.fromkeys(filter(None, places.values())))))
            release = f"{facts.name} {facts.version} in " if facts.name else ""
            said.append(release + " and ".join(map(os.path.relpath, roots)))
        if said:
            self.builder.progress.say_once(f"your own packages come from their source: {', '.join(said)}")
        return workload, tuple(projects)

    def _generated(
        self, facts: ProjectFacts, places: Mapping[Path, str | None]
    ) -> Iterator[tuple[str, Path]]:
        """Yield the modules that an editable install would have written into the project's packages."""
        for name, text in facts.generated:
            place = next((place for root, place in places.items() if (root / name).parent.is_dir()), None)
            if place:
                path = self.builder.cache.scratch() / Path(name).name
                path.write_text(text, encoding="utf-8")
                yield os.path.normpath(f"{place}/{name}"), path


def is_own(workload: Workload, line: RequirementLine) -> bool:
    return bool(line.folder and own_code.is_provided(workload, line.folder))


def _why(error: Exception) -> str:
    return next(iter(error.problems.values())) if isinstance(error, Unavailable) else str(error)


def _project(folder: Path, facts: ProjectFacts, roots: tuple[str, ...]) -> OwnProject:
    name, version, summary, entry_points, *_ = facts
    try:
        return OwnProject(name=name, version=version, summary=summary, roots=roots, entry_points=entry_points)
    except ValidationError as error:
        value = error.errors()[0]["input"]
        raise UsageError(f"the project in {folder} has {value!r}, which is no name or entry point.") from None
