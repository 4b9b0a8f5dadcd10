"""`repro --save`: a stage folder that gives someone else the same run, and none of its secrets."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from tlslab.base import outputs, secrets
from tlslab.base.credentials import is_secret_name
from tlslab.base.errors import UsageError
from tlslab.base.text import plural, printable
from tlslab.commands.environment import UserEnvironment
from tlslab.commands.untrusted import suggestion
from tlslab.engine.session import Session
from tlslab.environments.lock import Lock, write_lock
from tlslab.reports.format import listed
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.shareable import Chooser, Entry

_ROUTES = "stage.routes"
_OWN = ("stage.toml", "locks", _ROUTES)
_MOST_LISTED = 200
_YAML_ALIAS = re.compile(r"^( *(?:- +|(?:- +)?[\w.-]+: +))(\*{4}\S*)(?= +#| *\r?$)", re.M)
"""YAML would take a value that begins with a mask for an alias."""
_REQUIRED_VARIABLE = re.compile(rb"""environ\[["'](\w+)["']\]""")


@dataclass
class _Listing:
    copied: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Names, by the reason."""
    cautions: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        groups = {"copied": self.copied, "copied with secrets masked as ****": self.masked}
        groups |= {f"left out ({why})": names for why, names in self.left_out.items()}
        lines = [
            f"  {title}: {listed(names, _MOST_LISTED, ', ')}" for title, names in groups.items() if names
        ]
        lines += ["To save one that was left out, name it with --with."] if self.left_out else []
        return [*lines, *self.cautions]


def check_destination(folder: Path, cell: Cell) -> None:
    if not isinstance(cell.environment, Recipe):
        raise UsageError("--save writes an environment that the lab can rebuild, so it cannot have --image.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"--save {folder}: it exists already. Name a new or empty folder.")
    for flag, path in outputs.declared():
        if path.resolve().is_relative_to(folder.resolve()) or path.resolve() in folder.resolve().parents:
            raise UsageError(f"{flag} {path} is in the way of --save {folder}. Write it elsewhere.")
    for name, _ in cell.workload.files:
        if Path(name).parts[0] in _OWN:
            raise UsageError(
                f"--save needs the name {name!r} for itself. Rename it, or leave it out of --with."
            )


def save(session: Session, folder: Path, given: UserEnvironment, cell: Cell, result: CellResult) -> None:
    """Write the stage, and list what went into it and what did not."""
    assert isinstance(cell.environment, Recipe)
    lock, entries = session.builder.locker.lock(cell.environment), _entries(given, cell)
    secrets.declare_public(name for entry in entries for name in secrets.names_of_file(entry.name))
    secrets.declare_public(lock.packages)
    listing, target = _Listing(), folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tlslab-draft-") as parent:
        draft = Path(parent, "stage")
        draft.mkdir()
        for entry in entries:
            if not entry.path.resolve().is_relative_to(target):
                _copy(entry, draft / entry.name, listing)
        _write_own_files(draft, cell, lock, result, listing)
        draft.replace(target)

    variables = [name for name, _ in cell.workload.settings]
    session.log.results.stage_command = command = suggestion(folder, _needed_variables(cell, target))
    lines = [
        f"Saved {folder}, with {plural(len(listing.copied + listing.masked), 'file')}.",
        *listing.lines(),
    ]
    lines += [f"It has the names, and no values, of {', '.join(variables)}."] if variables else []
    lines += ["A secret in your own source or data cannot be detected: read the folder before you share it."]
    session.listener.note("\n".join(map(printable, [*lines, f"Anyone with it can run: {command}"])))


def _entries(given: UserEnvironment, cell: Cell) -> list[Entry]:
    script = cell.workload.script
    files = [*([(script.name, script)] if script else []), *cell.workload.files]
    chooser = Chooser([*filter(None, [script]), *(given.extras or [Path.cwd()])], given.run.env_files)
    return list({entry.name: entry for name, path in files for entry in chooser.entries(name, path)}.values())


def _copy(entry: Entry, copy: Path, listing: _Listing) -> None:
    if entry.objection:
        listing.left_out.setdefault(entry.objection, []).append(entry.name + "/" * entry.path.is_dir())
        return
    if entry.path.is_dir():
        copy.mkdir(parents=True, exist_ok=True)
        return
    content = entry.path.read_bytes()
    is_binary = b"\0" in content[:8000] and content[:2] not in (b"\xff\xfe", b"\xfe\xff")
    if entry.lists_packages:
        secrets.remember_package_urls(content.replace(b"\0", b"").decode(errors="replace"))
    shared = secrets.redact_file(content, _mask_for(entry, is_binary))
    if is_binary and shared != content:
        listing.left_out.setdefault("it holds a secret, and is not text", []).append(entry.name)
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(shared)
    shutil.copymode(entry.path, copy)
    (listing.copied if shared == content else listing.masked).append(entry.name)
    if entry.caution:
        listing.cautions.append(f"warning: {entry.name} was copied because you named it ({entry.caution}).")


def _mask_for(entry: Entry, is_binary: bool) -> Callable[[str], str]:
    mask: Callable[[str], str] = secrets.redact_configuration if entry.is_configuration else secrets.redact
    mask = secrets.redact_settings if entry.caution or (is_binary and entry.is_named) else mask
    if entry.name.endswith((".yaml", ".yml")):
        return lambda text: _YAML_ALIAS.sub(lambda found: f"{found[1]}{json.dumps(found[2])}", mask(text))
    return mask


def _needed_variables(cell: Cell, folder: Path) -> dict[str, str]:
    """Return the variables that the saved code cannot do without, as far as that shows.

    Any other is best left unset, since the code's own default is likelier to work than a stand-in.
    """
    code = b"".join(path.read_bytes() for path in folder.rglob("*.py") if path.is_file())
    required = set(map(bytes.decode, _REQUIRED_VARIABLE.findall(code)))
    return {name: value for name, value in cell.workload.settings if name in required or is_secret_name(name)}


def _write_own_files(draft: Path, cell: Cell, lock: Lock, result: CellResult, listing: _Listing) -> None:
    assert isinstance(cell.environment, Recipe)
    pins = tuple(file.pin for file in sorted(lock.pypi, key=lambda file: file.key))
    recipe = Recipe(lock.python, lock.conda_version("openssl"), pins, skip=cell.environment.skip)
    notes = tuple(map(secrets.redact, lock.notes))
    path = draft / "locks" / f"py{lock.minor}.toml"
    write_lock(path, lock.model_copy(update={"request": recipe.request, "notes": notes}))
    listing.copied.append(str(path.relative_to(draft)))

    files = [name for name, _ in cell.workload.files if (draft / name).exists()]
    exact: dict[str, Any] = _keys(cell, files, lock) | {"skip": list(recipe.skip), "expect": result.verdict}
    keys = exact | {
        "command": secrets.redact_command(exact["command"]),
        "args": secrets.redact_command(exact["args"]),
        "load": cell.load.url and secrets.redact(cell.load.url),
    }
    document = {key: value for key, value in keys.items() if value or (key == "delay" and value == 0)}
    document["python"] = {lock.minor: {"version": lock.python, "openssl": recipe.openssl, "packages": pins}}
    (draft / "stage.toml").write_text(tomli_w.dumps(document), encoding="utf-8", errors="replace")
    (listing.copied if keys == exact else listing.masked).append("stage.toml")
    if routes := cell.server.routes:
        (draft / _ROUTES).write_text(secrets.redact(routes), encoding="utf-8")
        (listing.copied if secrets.redact(routes) == routes else listing.masked).append(_ROUTES)


def _keys(cell: Cell, files: Sequence[str], lock: Lock) -> dict[str, Any]:
    workload, load, server = cell.workload, cell.load, cell.server
    assignments = [f"{name}={value}" for name, value in workload.variables]
    return {
        "format": 1,
        "title": secrets.redact(f"{cell.label.subject} on Python {lock.python}"),
        "script": workload.script and workload.script.name,
        "command": ["env", *assignments, *workload.command] if assignments else list(workload.command),
        "args": list(workload.args),
        "files": files,
        "env": [name for name, _ in workload.settings],
        "load": load.url,
        "count": load.count,
        "overlap": load.overlap,
        "delay": load.delay,
        "timeout": load.timeout,
        "proto": server.proto if server.proto != "https" else None,
        "require_sni": server.require_sni,
        "server": server.name,
        "network": server.network,
        "routes": server.routes and _ROUTES,
        "samples": cell.sampling.samples if cell.sampling.samples > 1 else None,
    }
