"""The cell that a grid varies, from a user's files or from a stage, with the axes that it is varied over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.engine.builder import Builder
from tlslab.engine.user_environment import UserEnvironment
from tlslab.environments.grids.defaults import default_axes
from tlslab.environments.grids.given import lines_on, pins_among
from tlslab.environments.grids.values import expanded
from tlslab.environments.lock_format import Lock
from tlslab.environments.target import Target
from tlslab.spec.axes import DEFAULT_SERVER, NONE, OPENSSL, PYTHON, SERVER, VARIANT, Axis, check_size
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.expand import Choices
from tlslab.spec.requirements.freeze import Condition


@dataclass(frozen=True)
class Subject:
    cell: Cell
    axes: Sequence[Axis]
    own: Lock | None
    """The environment as it was given. With no --python there is none."""
    variants: Mapping[str, Cell] = field(default_factory=dict)
    conditions: Sequence[Condition] = ()
    """What the user's files ask of a Python."""
    fetch: Choices | None = None
    """The settings of the lab's own fetch, if that is what runs."""

    @property
    def recipe(self) -> Recipe:
        assert isinstance(self.cell.environment, Recipe)
        return self.cell.environment

    @property
    def own_packages(self) -> dict[str, str]:
        """The packages of the environment as it was given, or with no --python the user's pins."""
        if self.own:
            return {file.key: file.version for file in self.own.pypi}
        pins = pins_among(lines_on(Target(self.recipe.python), self.recipe.requirements))
        return {name: str(version) for name, version in pins.items()}

    def own_value(self, axis: Axis) -> str | None:
        """Return what the user has on an axis, spelled as the axis does if it has that value."""
        version = self._own_version(axis)
        return version and (axis.value_for(version) or version)

    def _own_version(self, axis: Axis) -> str | None:
        if axis.key == SERVER:
            return self.cell.server.name or (NONE if NONE in axis.values else DEFAULT_SERVER)
        if axis.key == VARIANT:
            return self.cell.label.variant
        if not axis.is_package:
            return self.own.conda_version(axis.key) if self.own else None
        if self.own:
            return self.own_packages.get(axis.key, NONE)
        return self.own_packages.get(axis.key)


def of_user(builder: Builder, given: UserEnvironment, axes: Sequence[Axis], has_python: bool) -> Subject:
    """Check the axes and read the user's requirements. Without `has_python`, theirs is only a stand-in."""
    _check_names(axes, [*given.skip, *given.freeze.excluded])
    if any(axis.key == VARIANT for axis in axes):
        raise UsageError("--vary variant goes with a STAGE that has variants.")
    axes = _checked(builder, given.cell.but(environment=Recipe("", indexes=given.freeze.indexes)), axes)
    if not has_python:
        given = _on_a_python_that_suits(builder, given, axes)
    is_locked = has_python or given.skip_unavailable

    def check(cell: Cell) -> None:
        if is_locked and isinstance(cell.environment, Recipe):
            builder.locker.lock(cell.environment)

    cell = given.with_packages(builder, check)
    assert isinstance(cell.environment, Recipe)
    _check_names(axes, cell.environment.skip)
    own = builder.locker.lock(cell.environment) if has_python else None
    fetch = None if given.run.words else given.run.choices
    return _with_axes(builder, Subject(cell, axes, own, conditions=given.freeze.conditions, fetch=fetch))


def of_stage(builder: Builder, cell: Cell, variants: Sequence[Cell], axes: Sequence[Axis]) -> Subject:
    assert isinstance(cell.environment, Recipe)
    _check_names(axes, cell.environment.skip)
    by_name = {one.label.variant: one for one in variants if one.label.variant}
    for name in (value for axis in axes if axis.key == VARIANT for value in axis.values):
        if name not in by_name:
            raise UsageError(f"unknown variant {name!r}. The choices are: {', '.join(by_name) or 'none'}")
        if by_name[name].environment != cell.environment:
            raise UsageError(f"the variant {name} has other packages than {cell.id}. Vary those instead.")
    axes = _checked(builder, cell, axes)
    builder.start_server(cell)
    return _with_axes(builder, Subject(cell, axes, builder.locker.lock(cell.environment), by_name))


def unmet_condition(conditions: Sequence[Condition], python: str) -> str | None:
    """Return what one of the user's files claims to be for, if that is not this Python."""
    return next((claim for marker, claim in conditions if not Target(python).holds(Marker(marker))), None)


def _check_names(axes: Sequence[Axis], skipped: Sequence[str]) -> None:
    for axis in axes:
        if any(axis.key == canonicalize_name(name) for name in skipped):
            raise UsageError(f"{axis.name} is left out, or is your own project, so it cannot be varied.")


def _checked(builder: Builder, cell: Cell, axes: Sequence[Axis]) -> list[Axis]:
    assert isinstance(cell.environment, Recipe)
    if cell.server.proto == "http" and any(axis.key == SERVER for axis in axes):
        raise UsageError("a profile changes only HTTPS, so --vary server does not go with --proto http.")
    return expanded(builder.downloads, cell.environment.indexes, axes)


def _on_a_python_that_suits(
    builder: Builder, given: UserEnvironment, axes: Sequence[Axis]
) -> UserEnvironment:
    """Return the environment with the newest Python of the axis that its files allow."""
    for python in reversed(next(axis.values for axis in axes if axis.key == PYTHON)):
        if not unmet_condition(given.freeze.conditions, builder.locker.interpreter(python, None).python):
            return replace(given, python=python)
    return given


def _with_axes(builder: Builder, subject: Subject) -> Subject:
    if subject.axes:
        return subject
    assert subject.own

    def allows(python: str) -> bool:
        return not unmet_condition(subject.conditions, python)

    axes = default_axes(builder.downloads, subject.recipe.indexes, subject.own, allows)
    is_held = subject.recipe.openssl and not subject.cell.label.is_stage
    axes = [axis for axis in axes if not (is_held and axis.key == OPENSSL)]
    check_size(axes)
    builder.progress.say(f"varying: {' '.join(f'--vary {one.name}=' + ','.join(one.values) for one in axes)}")
    return replace(subject, axes=axes)
