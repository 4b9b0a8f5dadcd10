"""Stages from outside the lab: confined to Docker under `--untrusted`, and otherwise announced."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement

from tlslab.base.errors import LabError, UsageError
from tlslab.base.masking.credentials import STAND_IN, is_secret_name
from tlslab.engine.session import Session
from tlslab.environments.locking import committed_locks
from tlslab.spec.cell import Cell, Recipe, Service
from tlslab.spec.load_request import with_texts_changed
from tlslab.spec.services import KINDS, stand_ins
from tlslab.spec.settings import read_settings
from tlslab.spec.stage import Stage


def backend_for(choice: str, is_untrusted: bool) -> str:
    if is_untrusted and choice == "local":
        raise UsageError("--untrusted runs a stage in Docker alone, so it cannot have --backend local.")
    return "docker" if is_untrusted else choice


def prepared(cells: Sequence[Cell], env: Sequence[str], is_untrusted: bool) -> list[Cell]:
    """Return the cells with the variables that the command line gives, and an untrusted one's network."""
    if is_untrusted and any("=" not in word for word in env):
        raise UsageError("--untrusted passes on none of your variables. Give --env a value: NAME=VALUE.")
    given = dict(read_settings(env, ()))

    def prepare(cell: Cell) -> Cell:
        settings = tuple((dict(cell.workload.settings) | given).items())
        server = cell.server.but(network="lab") if is_untrusted else cell.server
        fill_in = partial(re.sub, r"\$\{(\w+)\}", lambda found: dict(settings).get(found[1], found[0]))
        load = cell.load.but(request=with_texts_changed(cell.load.request, fill_in))
        return cell.but(workload=cell.workload.but(settings=settings), server=server, load=load)

    return list(map(prepare, cells))


def admit(session: Session, stages: Sequence[Stage], cells: Sequence[Cell]) -> None:
    """Make sure of Docker for an untrusted stage, or say what the host will run. Call it before any run."""
    for stage in stages:
        if stage.is_untrusted:
            _require_docker(session)
        own = [cell for cell in cells if cell.label.subject == stage.name]
        if own and not stage.is_built_in:
            _announce(session, stage, own, is_alone=len(stages) == 1)


def _require_docker(session: Session) -> None:
    session.cache.is_for_strangers = True
    try:
        _ = session.builder.backend
    except LabError as error:
        why = str(error).partition("\n")[0].partition(". ")[0]
        raise LabError(f"--untrusted needs Docker, and runs nothing without it: {why}") from None


def _announce(session: Session, stage: Stage, cells: Sequence[Cell], is_alone: bool) -> None:
    """Say what a stage can reach and which variables it lacks, and note the command that runs it safely."""
    has = dict(pair for cell in cells for pair in cell.workload.settings)
    if not stage.is_untrusted and (risks := list(_risks(session, stage, cells))):
        hint = " If it is a stranger's, stop and add --untrusted." if stage.data.python else ""
        session.progress.say(f"note: {stage.name} is not the lab's own, and {' and '.join(risks)}.{hint}")
    provided = [KINDS[service.kind].variable for service in cells[0].workload.services]
    if lacking := [name for name in stage.variables if name not in (*has, *provided)]:
        session.progress.say(f"{stage.name} runs without {', '.join(lacking)}; --env NAME=VALUE sets one")
    if stage.data.python and is_alone:
        relative = os.path.relpath(stage.folder)
        folder = stage.folder if relative.startswith(os.pardir) else Path(relative)
        needed = dict.fromkeys(filter(is_secret_name, stage.variables), "") | has
        session.log.results.stage_command = suggestion(
            folder, needed, cells[0].load.url, cells[0].workload.services
        )


def _risks(session: Session, stage: Stage, cells: Sequence[Cell]) -> Iterator[str]:
    yield from _code_on_the_host(session, stage, cells)
    if taken := [name for name in stage.variables if name in os.environ]:
        yield f"gets your {', '.join(taken)}"
    paths = [path.resolve() for cell in cells for _, path in cell.workload.files]
    if outside := [path for path in paths if not path.is_relative_to(stage.folder)]:
        yield f"takes {outside[0]} from outside its folder"
    if any(Requirement(text).url for table in stage.tables for text in table.packages):
        yield "fetches from git with your log-in"
    if any(cell.server.network == "host" for cell in cells):
        yield "has the real network"


def _code_on_the_host(session: Session, stage: Stage, cells: Sequence[Cell]) -> Iterator[str]:
    requests = {cell.environment.request for cell in cells if isinstance(cell.environment, Recipe)}
    if not requests or not session.builder.backend.is_isolated:
        yield "runs on this host, with your rights"
    elif requests - committed_locks(stage.folder / "locks").keys():
        yield "has no lock, so choosing its packages may run their code on this host"
    elif any(remedy.install for remedy in stage.data.remedy):
        yield "has remedies whose packages may run their code on this host as they are chosen"


def suggestion(
    folder: Path, variables: Mapping[str, str], load: str | None = None, services: Sequence[Service] = ()
) -> str:
    """Return the command that runs a stage safely, with a stand-in for the value of each variable.

    With its slash, the path is no built-in stage's name.
    """
    path = str(folder) if folder.is_absolute() or folder.parts[:1] == (os.pardir,) else f"./{folder}"
    port = str(urlsplit(load).port) if load else None  # the service must listen where the load goes
    given = {name: value if value == port else _stand_in(value) for name, value in variables.items()}
    given |= {name: value for one in services for name, value in stand_ins(one, variables)}
    dummies = [word for name, value in given.items() for word in ("--env", f"{name}={value}")]
    return shlex.join(["tlslab", "run", "--untrusted", path, *dummies])


def _stand_in(value: str) -> str:
    """Return a value that parses as this one does, and tells no more of it than its kind."""
    if url := re.match(r"([a-z][a-z\d+]*://)(/?)", value):
        return f"{url[0]}{STAND_IN}" if url[2] else f"{url[1]}{STAND_IN}.example"
    if value == "localhost" or re.fullmatch(r"\d+(\.\d+){3}", value):
        return "127.0.0.1"
    if value.lower() in ("true", "false", "yes", "no", "on", "off"):
        return "false"
    return "1" if re.fullmatch(r"[\d.]+", value) else STAND_IN
