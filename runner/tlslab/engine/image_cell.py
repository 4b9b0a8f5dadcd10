"""`--image` and `--compose`: a cell in the user's own Docker image."""

import filecmp
import glob
import itertools
import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tlslab.base.errors import UsageError
from tlslab.base.masking import secrets
from tlslab.base.masking.credentials import inside, is_secret_name
from tlslab.base.text import plural
from tlslab.engine import compose_cell
from tlslab.engine.image_origin import origin_of
from tlslab.engine.session import Session
from tlslab.engine.user_environment import UserEnvironment
from tlslab.spec import own_secrets
from tlslab.spec.cell import Cell, Image
from tlslab.spec.user_script import UserRun, with_lab_fetch

if TYPE_CHECKING:
    from tlslab.backends.docker.user_image.image import UserImage

_OWN_SOURCE = "."


def cell_in_image(session: Session, given: UserEnvironment) -> Cell:
    """Return the cell, with the image's own source among its files, where the search can edit it."""
    cell, run = given.cell, given.run
    assert isinstance(cell.environment, Image)
    if given.stack and cell.workload.needs_preparing:
        cell = cell.but(environment=cell.environment.but(stack=replace(given.stack, is_saved=True)))
    image = session.builder.build(cell).image
    assert image
    _remember_secrets(image, dict(given.stack.subject.variables) if given.stack else ())
    assert isinstance(cell.environment, Image)
    declare_folders(image.survey.modes)
    own_secrets.learn([image.survey.source], [], " ".join(run.words or image.definition.command))
    environment = _located(cell.environment, image, session.progress.say_once)
    if (cell.load.is_service or environment.stack) and not run.words:
        if not (command := image.definition.command):
            raise UsageError(
                f"the image {image.definition.name} has no command to start. Give one after `--`."
            )
        secrets.remember_command(command)
        cell = given.cell_of(replace(run, words=tuple(command), is_command=True))
    cell = cell.but(environment=environment)
    if environment.stack:
        cell = compose_cell.as_service(cell, environment.stack, session.progress.say_once, not run.words)
    session.builder.start_server(cell)
    for remark in _remarks(image, cell, is_own_command=not run.words):
        session.progress.say_once(remark)
    if cell.workload.command or run.words:
        session.progress.say_once(session.runs.seals.describe(cell))
    return _with_variables_and_source(cell, image, run)


def _located(environment: Image, image: "UserImage", say: Callable[[str], None]) -> Image:
    """Tell the environment where its source is, and came from. Warn if that has changed since the build."""
    environment, copy = environment.but(folder=image.survey.folder), image.survey.source
    if not (context := image.definition.service.context):
        return environment
    built_in = [Path(name) for name in image.survey.modes if not environment.mounted(name)]
    if not (origin := origin_of(copy, built_in, context)):
        return environment
    if origin.changed and environment.stack:
        more = f" and {plural(len(origin.changed) - 1, 'more file')}" if origin.changed[1:] else ""
        build = shlex.join([*environment.stack.compose, "build", environment.stack.subject.name])
        say(
            f"warning: the image has another version of {os.path.relpath(origin.changed[0])}{more}. "
            f"The verdict and the patch are of the image's. To examine yours, run: {build}"
        )
    return environment.but(origin=origin.folder)


def _with_variables_and_source(cell: Cell, image: "UserImage", run: UserRun) -> Cell:
    # The lab's server opens the ports that these name.
    variables = image.definition.variables | (
        image.definition.proxies if cell.server.network == "host" else {}
    )
    workload = cell.workload.but(variables=tuple(variables.items()))
    if not (workload.command or workload.script):
        return with_lab_fetch(cell.but(workload=workload), image.survey.packages, run.choices)
    if workload.command[:1] and workload.command[0].endswith(".py") and not image.survey.has_program:
        workload = workload.but(command=(image.python, *workload.command))
    if image.survey.folder != "/" or not (workload.script or workload.files):
        workload = workload.but(files=(*workload.files, (_OWN_SOURCE, image.survey.source)))
    return cell.but(workload=workload)


def no_copy(_: Cell) -> Cell:
    """Refuse the rebuilding that a change of packages needs, since an image cannot be rebuilt."""
    from tlslab.fixes.problem import NoCopy

    raise NoCopy("the lab does not change an image's packages or Python; to try that, use -r and --python")


def names_of_sources(cell: Cell, paths: Iterable[Path]) -> dict[Path, str]:
    """Return the name, for a patch, of each path that is a copy of a file in the image.

    That is the name of the user's file, if Compose mounted or copied it there, and else its name in the
    image's working folder. If the user's folder has the same file deeper down, as after `COPY src .`, it is
    that file's.
    """
    image = cell.environment
    if not (isinstance(image, Image) and (copy := dict(cell.workload.files).get(_OWN_SOURCE))):
        return {}
    return {path: _in_checkout(path, copy, image) for path in paths if path.is_relative_to(copy)}


def _in_checkout(path: Path, copy: Path, image: Image) -> str:
    name = path.relative_to(copy)
    if image.stack and (own := image.users_file(str(name))) and own.exists() == path.exists():
        own = own.resolve()
        tops = Path.cwd(), image.stack.folder, image.stack.subject.context or Path.cwd()
        return os.path.relpath(own, next(filter(own.is_relative_to, map(Path.resolve, tops)), os.curdir))
    shorter = [Path(*name.parts[start:]) for start in range(len(name.parts))]  # as after `COPY . /app/src`
    pattern = glob.escape(str(name))
    deeper = (found for depth in ("*", "*/*") for found in sorted(Path().glob(f"{depth}/{pattern}")))
    for found in itertools.chain(shorter, deeper) if path.exists() else ():
        if found.is_file() and filecmp.cmp(found, path, shallow=False):
            return str(found)
    return str(name)


def declare_folders(names: Iterable[str]) -> None:
    """Keep the source's folders readable, though a setting such as POSTGRES_DB=app has the same value."""
    secrets.declare_public(part for name in names for part in Path(name).parent.parts)


def _remember_secrets(image: "UserImage", known: Collection[str]) -> None:
    """Hide the secrets among the image's variables, less those that are `known` already."""
    for name, value in (image.definition.variables | image.definition.proxies).items():
        if name in known:
            continue
        if is_secret_name(name):
            secrets.remember_setting(name, value)
        for password in inside(value):
            secrets.remember(password)


def _remarks(image: "UserImage", cell: Cell, is_own_command: bool) -> Iterator[str]:
    survey, definition = image.survey, image.definition
    packages = plural(len(survey.packages), "package")
    python = f"Python {survey.python} ({image.python})"
    yield f"environment: the image {definition.name}, with {python} and {packages}"
    if cell.workload.command and is_own_command:
        is_the_images = isinstance(cell.environment, Image) and not cell.environment.stack
        whose = (
            "the service is the image's own" if is_the_images else f"{definition.service.name} runs its own"
        )
        yield f"{whose} command: {shlex.join(secrets.redact_command(definition.command))}"
    elif definition.entrypoint and list(cell.workload.command[:1]) != definition.entrypoint[:1]:
        how = "first" if survey.entrypoint_wraps else "only if your command starts with it"
        yield f"the image's entry point, {definition.entrypoint[0]}, is run {how}"
    if definition.proxies and cell.server.network != "host":
        names = " and ".join(definition.proxies)
        yield f"the image's {names} is left out, since the lab's network needs no proxy"
    if survey.missing_store:
        yield (
            f"warning: the image has no system store of CAs. The lab gives its container one, "
            f"{survey.missing_store}, so a fault that comes from that lack will not show."
        )
    if not survey.has_all_source:
        yield f"warning: {survey.folder} holds too much source. Only a part of it can be searched for a fix."
