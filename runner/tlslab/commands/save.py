"""`repro --save`: a stage folder that gives someone else the same environment and script."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import tomli_w

from tlslab.base.errors import UsageError
from tlslab.environments.lock import Lock, write_lock
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Recipe

_OWN = ("stage.toml", "locks")


def check_destination(folder: Path, cell: Cell) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"--save {folder}: it exists already. Name a new or empty folder.")
    for name, path in cell.workload.files:
        if Path(name).parts[0] in _OWN:
            raise UsageError(
                f"--save needs the name {name!r} for itself. Rename it, or leave it out of --with."
            )
        if folder.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"--save {folder} is inside {path}, which --with brings. Save it elsewhere.")


def save_stage(folder: Path, cell: Cell, lock: Lock, result: CellResult) -> None:
    workload, load, script = cell.workload, cell.load, cell.workload.script
    assert script and isinstance(cell.environment, Recipe)
    pins = tuple(file.pin for file in sorted(lock.pypi, key=lambda file: file.key))
    recipe = Recipe(lock.python, lock.conda_version("openssl"), pins, skip=cell.environment.skip)
    keys: dict[str, Any] = {
        "title": f"{script.name} on Python {lock.python}",
        "script": script.name,
        "files": [name for name, _ in workload.files],
        "args": list(workload.args),
        "count": load.count,
        "overlap": load.overlap,
        "delay": load.delay,
        "proto": cell.server.proto if cell.server.proto != "https" else None,
        "timeout": load.timeout,
        "require_sni": cell.server.require_sni,
        "samples": cell.sampling.samples if cell.sampling.samples > 1 else None,
        "skip": list(recipe.skip),
        "expect": result.verdict,
    }
    document = {"format": 1} | {
        key: value for key, value in keys.items() if value or (key == "delay" and value == 0)
    }
    document["python"] = {lock.minor: {"version": lock.python, "openssl": recipe.openssl, "packages": pins}}

    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".tlslab-draft-") as parent:
        draft = Path(parent, "stage")
        write_lock(
            draft / "locks" / f"py{lock.minor}.toml", lock.model_copy(update={"request": recipe.request})
        )
        (draft / "stage.toml").write_text(tomli_w.dumps(document), encoding="utf-8")
        for name, path in (*workload.files, (script.name, script)):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, draft / name, dirs_exist_ok=True)
            else:
                shutil.copy(path, draft / name)
        draft.replace(folder)
