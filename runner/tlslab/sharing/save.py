"""`repro --save`: a stage folder that gives someone else the same run, and none of its secrets."""

import os
import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w
from packaging.requirements import Requirement

from tlslab.analysis.judgement import Judgement
from tlslab.base import outputs
from tlslab.base.errors import UsageError
from tlslab.base.masking import secrets
from tlslab.base.masking.credentials import is_secret_name
from tlslab.base.text import plural, printable
from tlslab.engine.session import Session
from tlslab.engine.user_environment import UserEnvironment
from tlslab.environments.lock_format import Lock, write_lock
from tlslab.sharing.saved_routes import masked_routes
from tlslab.sharing.stage_files import Listing, copy_files
from tlslab.sharing.untrusted import suggestion
from tlslab.spec.cell import Cell, Recipe, Request
from tlslab.spec.load_request import header_lines, masked_header, with_texts_changed
from tlslab.spec.own_secrets import variables_in
from tlslab.spec.repository import repository_of, suits_strangers
from tlslab.spec.services import stand_ins
from tlslab.spec.shareable import ENV_FILE, Chooser, FileChoice

_CAUTION = "A secret with no telling name or shape cannot be detected: read the folder before you share it."
_ROUTES = "stage.routes"
_LARGEST_BODY = 512 * 1024
_OWN = ("stage.toml", "locks", _ROUTES)
_REQUIRED_VARIABLE = re.compile(r"""(?:environ\[|\w\()\s*["']([A-Z_]\w*)["']\s*(?:[\])]|, *cast=\w+\))""")
"""A variable that is asked for with no default."""
_REQUIRED_FIELD = re.compile(r"(?m)^ +(\w+): [\w.\[\]]+\s*$")
"""A field with no default, which pydantic's settings fill from a variable."""
_OPTIONAL_VARIABLE = re.compile(r"""(?:getenv|\.get)\(\s*["'](\w+)["']\s*\)""")


def check_destination(folder: Path, cell: Cell) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"--save {folder}: it exists already. Name a new or empty folder.")
    for flag, path in outputs.declared:
        if path.resolve().is_relative_to(folder.resolve()) or path.resolve() in folder.resolve().parents:
            raise UsageError(f"{flag} {path} is in the way of --save {folder}. Write it elsewhere.")
    body = cell.load.request.body or b""
    if len(body) > _LARGEST_BODY or body.decode(errors="ignore").encode() != body:
        raise UsageError(
            f"--save can hold a body of -d only if it is UTF-8, of {_LARGEST_BODY // 1024} KB at most."
        )
    for name, _ in cell.workload.files:
        if Path(name).parts[0] in _OWN:
            raise UsageError(
                f"--save needs the name {name!r} for itself. Rename it, or leave it out of --with."
            )


def save(session: Session, folder: Path, given: UserEnvironment, cell: Cell, result: Judgement) -> None:
    """Write the stage, and list what went into it and what did not."""
    assert isinstance(cell.environment, Recipe)
    lock, opened = session.builder.locker.lock(cell.environment), _opened(session, result)
    entries = _entries(given, cell, opened)
    secrets.declare_public(name for entry in entries for name in secrets.names_of_file(entry.name))
    secrets.declare_public(lock.packages)
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    entries = [entry for entry in entries if not Path(os.path.realpath(entry.path)).is_relative_to(target)]
    variables = dict(cell.workload.settings)
    variables |= _of_env_files(entries, opened or set()) | variables
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tlslab-draft-") as parent:
        draft = Path(parent, "stage")
        draft.mkdir()
        listing = copy_files(entries, opened or set(), draft)
        _write_own_files(draft, cell, list(variables), lock, result, listing)
        draft.replace(target)

    needed = _needed_variables(variables, target, cell)
    session.log.results.stage_command = command = suggestion(
        folder, needed, cell.load.url, cell.workload.services
    )
    lines = [
        f"Saved {folder}, with {plural(len(listing.copied + listing.masked), 'file')}.",
        *listing.lines(is_whole_folder=bool(cell.workload.command and not given.extras)),
    ]
    if variables:
        lines.append(f"It has the names, and no values, of {', '.join(variables)}.")
    lines.append(_CAUTION)
    lines.append(f"Anyone with it can run: {command}")
    if private := _from_private_repositories(cell.environment):
        lines[-1] = f"--untrusted refuses {private[0]}, whose repository has no plain HTTPS address."
        session.log.results.stage_command = command = command.replace(" --untrusted", "", 1)
        lines.append(f"Anyone who trusts it, and can reach that, can run: {command}")
    session.listener.note("\n".join(map(printable, lines)))


def _from_private_repositories(recipe: Recipe) -> list[str]:
    requirements = (Requirement(text) for text in recipe.requirements if "git+" in text)
    found = {one.name: repository_of(one) for one in requirements if one.name not in recipe.skip}
    return [name for name, repository in found.items() if repository and not suits_strangers(repository.url)]


def _opened(session: Session, result: Judgement) -> set[str] | None:
    """Return what the subject read, and what it read once it was fixed, which may take it further."""
    if result.opened is None:
        return None
    fixes = (fix for cell in session.log.results.cells for fix in cell.fixes if fix.worked or fix.helped)
    runs = [result, *(session.log.judgements[fix.cell] for fix in fixes if fix.cell)]
    return {name for run in runs for name in run.opened or ()}


def _entries(given: UserEnvironment, cell: Cell, opened: set[str] | None) -> list[FileChoice]:
    script = cell.workload.script
    files = [*([(script.name, script)] if script else []), *cell.workload.files]
    chooser = Chooser([*filter(None, [script]), *(given.extras or [Path.cwd()])], opened, given.run.env_files)
    return list({entry.name: entry for name, path in files for entry in chooser.entries(name, path)}.values())


def _of_env_files(entries: Sequence[FileChoice], opened: set[str]) -> dict[str, str]:
    """Return the variables of the env files that the run read for itself, and that the stage lacks."""
    read = (entry.path for entry in entries if entry.objection == ENV_FILE and entry.name in opened)
    found = {name: value for path in read for name, value in variables_in(path).items()}
    return {name: found[name] for name in found if name.isidentifier() and not name.startswith("TLSLAB_")}


def _needed_variables(variables: dict[str, str], folder: Path, cell: Cell) -> dict[str, str]:
    """Return the variables that the saved code cannot do without, as far as that shows.

    Any other is best left unset, since the code's own default is likelier to work than a stand-in.
    """
    code = "".join(path.read_text("latin-1") for path in folder.rglob("*.py") if path.is_file())
    required = set(_REQUIRED_VARIABLE.findall(code))
    required |= set(map(str.upper, _REQUIRED_FIELD.findall(code) if "BaseSettings" in code else ()))
    # Where None will do, a stand-in could switch something on. An address or a number is there to be used.
    is_usable = re.compile(r"[a-z][a-z\d+]*://.*|\d{2,}").fullmatch
    required -= {name for name in _OPTIONAL_VARIABLE.findall(code) if not is_usable(variables.get(name, ""))}
    request, load = _shareable(cell), cell.load.url
    typed = [*header_lines(request), os.fsdecode(request.body or b"")]
    typed += [_shareable_command(cell, one) for one in (cell.load.drive or "", *cell.workload.setup_commands)]
    required |= set(re.findall(r"\$\{?(\w+)", " ".join(typed)))
    required |= {name for one in cell.workload.services for name, _ in stand_ins(one, variables)}
    required |= {name for name, value in variables.items() if load and value == str(urlsplit(load).port)}
    return {name: value for name, value in variables.items() if name in required or is_secret_name(name)}


def _with_names(cell: Cell, text: str, is_for_a_shell: bool = False) -> str:
    """Put `${NAME}` for each secret that is a variable's value, so that the two still agree."""
    settings = sorted(cell.workload.settings, key=lambda pair: -len(pair[1]))
    names = {
        value: name for name, value in settings if name.isidentifier() and secrets.redact(value) != value
    }

    def name(found: re.Match[str]) -> str:
        unclosed = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", text[: found.start()])
        is_literal = is_for_a_shell and re.match(r"""[^"']*'""", unclosed)
        return ("'\"${%s}\"'" if is_literal else "${%s}") % names[found[0]]

    return re.sub("|".join(map(re.escape, names)) or "(?!)", name, text)


def _shareable(cell: Cell) -> Request:
    return with_texts_changed(cell.load.request, partial(_with_names, cell))


def _shareable_command(cell: Cell, command: str) -> str:
    return secrets.redact_command(["--setup", _with_names(cell, command, is_for_a_shell=True)])[1]


def _write_own_files(
    draft: Path, cell: Cell, variables: list[str], lock: Lock, result: Judgement, listing: Listing
) -> None:
    assert isinstance(cell.environment, Recipe)
    pins = tuple(file.pin for file in sorted(lock.pypi, key=lambda file: file.key))
    recipe = Recipe(lock.python, lock.conda_version("openssl"), pins, skip=cell.environment.skip)
    notes = tuple(map(secrets.redact, lock.notes))
    path = draft / "locks" / f"py{lock.minor}.toml"
    write_lock(path, lock.model_copy(update={"request": recipe.request, "notes": notes}))
    listing.copied.append(str(path.relative_to(draft)))

    files = [name for name, _ in cell.workload.files if (draft / name).exists()]
    exact = _keys(cell, files, variables, lock) | {"skip": list(recipe.skip), "expect": result.verdict}
    exact["services"] = result.settings.services
    request, drive = _shareable(cell), cell.load.drive
    keys = exact | {
        "command": secrets.redact_command(exact["command"]),
        "args": secrets.redact_command(exact["args"]),
        "load": cell.load.url and secrets.redact(cell.load.url),
        "headers": list(map(masked_header, header_lines(request))),
        "data": None if request.body is None else secrets.redact_command(["-d", request.body.decode()])[1],
        "drive": drive and _shareable_command(cell, drive),
        "setup_commands": [_shareable_command(cell, one) for one in exact["setup_commands"]],
    }
    may_be_empty = ("delay", "data")
    document = {
        key: value for key, value in keys.items() if value or (key in may_be_empty and value is not None)
    }
    document["python"] = {lock.minor: {"version": lock.python, "openssl": recipe.openssl, "packages": pins}}
    if projects := cell.environment.projects:
        document["project"] = [project.model_dump(exclude_defaults=True) for project in projects]
    (draft / "stage.toml").write_text(tomli_w.dumps(document), encoding="utf-8", errors="replace")
    (listing.copied if keys == exact else listing.masked).append("stage.toml")
    if routes := cell.server.routes:
        shared, warnings = masked_routes(routes)
        (draft / _ROUTES).write_text(shared, encoding="utf-8")
        (listing.copied if shared == routes else listing.masked).append(_ROUTES)
        listing.cautions += warnings


def _keys(cell: Cell, files: Sequence[str], variables: list[str], lock: Lock) -> dict[str, Any]:
    workload, load, server = cell.workload, cell.load, cell.server
    assignments = [f"{name}={value}" for name, value in workload.variables]
    return {
        "format": 1,
        "title": secrets.redact(f"{cell.label.subject} on Python {lock.python}"),
        "script": workload.script and workload.script.name,
        "command": ["env", *assignments, *workload.command] if assignments else list(workload.command),
        "args": list(workload.args),
        "files": files,
        "env": variables,
        "services": [],
        "setup_commands": list(workload.setup_commands),
        "load": load.url,
        "method": load.request.method if load.request.method != "GET" or load.request.body else None,
        "headers": header_lines(load.request),
        "data": None if load.request.body is None else load.request.body.decode(),
        "drive": load.drive,
        "count": load.count,
        "overlap": load.overlap,
        "delay": load.delay,
        "timeout": load.timeout,
        "proto": server.proto if server.proto != "https" else None,
        "require_sni": server.require_sni,
        "server": server.name,
        "inject": server.inject and str(server.inject),
        "soak": load.soak,
        "network": server.network,
        "routes": server.routes and _ROUTES,
        "samples": cell.sampling.samples if cell.sampling.samples > 1 else None,
    }
