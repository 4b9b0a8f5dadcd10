"""Names, writes and reads the files in tests/recordings. As a program, it is `make recordings`."""

import argparse
import dataclasses
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import date
from functools import cache
from pathlib import Path

from filelock import FileLock
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import TypeAdapter

from support import ROOT
from tlslab.base.cache import cache_root
from tlslab.base.data import SCRIPTS
from tlslab.environments.lock_format import Lock
from tlslab.environments.release_files import Differences
from tlslab.execution.observation import Observation
from tlslab.spec import release
from tlslab.spec.cell import Host, Recipe, Request

FOLDER = ROOT / "tests" / "recordings"
REPLAYING = ["tests/quick", "tests/integration"]
_BEGAN = time.time()
_OBSERVATION = TypeAdapter(Observation)
_FROM_TEXT = {"Version": Version, "SpecifierSet": SpecifierSet, "date": date.fromisoformat}
_TEMPORARY = re.compile(
    re.escape(tempfile.gettempdir()) + r"/(pytest-of-[^/]+/pytest-\d+(/popen-gw\d+)?/|tmp)[\w-]+"
)
_PLACES = {
    str(cache_root()): "/cache",
    sys.prefix: "/venv",
    str(ROOT): "/checkout",
    sys.base_prefix + "/lib/python": "/python/lib/python",
    f"{Path.home()}/": "/home/user/",
}
_INDEX_URL = re.compile(r"https?://[^/\s\"]+(?=/(simple|packages|conda-forge)\b)")


def recording_mode():
    """Return "missing" or "again" if real runs may be made, and otherwise None."""
    mode = os.environ.get("RECORD") or None
    assert mode in (None, "missing", "again"), "RECORD is `missing` or `again`"
    return mode


def portable(text):
    """Replace this machine's folders and package index with fixed names."""
    for place, name in _PLACES.items():
        text = text.replace(place, name)
    return _INDEX_URL.sub("https://index.invalid", _TEMPORARY.sub("/scratch", text))


class Recording:
    """One file: a question on its first line, and a real answer on each of the others."""

    def __init__(self, kind, title, question):
        self.question = portable(json.dumps(_without_blanks(question), sort_keys=True, default=str))
        title = re.sub(r"[^\w.]+", "-", title)[:40]
        self.path = FOLDER / kind / f"{title}-{_digest(self.question.encode())}.jsonl"

    def answers(self):
        if not self.path.exists():
            return []
        if recording_mode() == "again" and self.path.stat().st_mtime < _BEGAN:
            self.path.unlink(missing_ok=True)
            return []
        if recording_mode():
            self.path.touch()  # `make recordings` deletes those that no test has touched
        return [line for line in self.path.read_text().splitlines() if line != self.question]

    def lock(self):
        return FileLock(Path(tempfile.gettempdir(), "tlslab-recording", self.path.name))

    def add(self, answer):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lines = [] if self.path.exists() else [self.question]
        lines.append(portable(json.dumps(answer, separators=(",", ":"))))
        with self.path.open("a") as file:
            file.write("\n".join(lines) + "\n")


def _without_blanks(question):
    """Leave out what is not set, so that a new option renames no recording."""
    if not isinstance(question, dict):
        return question
    values = {name: _without_blanks(value) for name, value in question.items()}
    return {name: value for name, value in values.items() if value or type(value) in (int, float)}


def _digest(content):
    return hashlib.sha256(content).hexdigest()[:12]


def _contents(name, path):
    """Return the digest of a file, or of each file in a folder, by its name in the working folder."""
    files = [file for file in [path, *path.rglob("*")] if file.is_file()]
    names = {file: Path(name, file.relative_to(path)) for file in files}
    return {
        str(name): _digest(file.read_bytes())
        for file, name in names.items()
        if not {"__pycache__", ".git"} & set(name.parts)
    }


def _files(workload):
    files = {}
    for name, path in [*workload.files, *([(".", workload.folder)] if workload.folder else [])]:
        files |= _contents(name, path)
    if script := workload.script:
        # The lab's own scripts count as part of the lab, as the probe does.
        is_the_labs = script.is_relative_to(SCRIPTS)
        files |= {script.name: "the lab's"} if is_the_labs else _contents(workload.script_name, script)
    return files | {name: _digest(content) for name, content in workload.edits}


@cache
def environment_question(wanted):
    if isinstance(wanted, Host):
        return {"host": Path(wanted.python or "any").name, "modules": wanted.modules}
    assert isinstance(wanted, Recipe), "a run in a user's image cannot be replayed"
    return {
        "python": wanted.python,
        "request": wanted.request,
        "stage": wanted.locks and wanted.locks.parent.name,
        "install": sorted(wanted.install),
        "remove": sorted(wanted.remove),
        "as written": wanted.as_written,
        "lock file": wanted.lock_file and sorted(wanted.lock_file.pinned),
        "hashes": sorted(wanted.indexes.hashes),
        "formats": wanted.indexes.formats,
    }


def run_question(cell, options, built, is_sealed):
    """Describe a run by all that could change what it does."""
    workload, server, load = cell.workload, cell.server, cell.load
    lock = built.environment and built.environment.lock
    return {
        "environment": lock.id[:19] if lock else environment_question(cell.environment),
        "backend": built.backend.name,
        "sealed": is_sealed,
        "script": workload.script_name,
        "command": workload.program.command if workload.program else workload.command,
        "args": workload.args,
        "files": _files(workload),
        "library edits": {
            name: "gone" if new is None else _digest(new) for name, new in workload.library_edits
        },
        "setup": [[step.name, step.when, _digest(step.code)] for step in workload.setup],
        "variables": dict([*workload.variables, *options.variables]),
        "settings": {name: _digest(portable(value).encode()) for name, value in workload.settings},
        "notes opened files": workload.notes_opened_files,
        "server": {
            "proto": server.proto,
            "sni": server.require_sni,
            "profile": server.name,
            "network": server.network,
            "routes": server.routes and _digest(server.routes.encode()),
            "cookies": server.sets_cookies,
            "inject": server.inject and str(server.inject),
            "round": options.round,
        },
        "load": {"count": load.count, "delay": load.delay, "timeout": load.timeout, "url": load.url},
        "request": load.request != Request() and _digest(repr(dataclasses.astuple(load.request)).encode()),
        "drive": load.drive,
        "soak": load.soak,
        "services": list(map(str, workload.services)),
        "setup commands": workload.setup_commands,
        "caller headers": load.caller_headers,
        "watch": sorted(options.watch),
        "gate": options.gate and [options.gate.count, options.gate.holds],
    }


def encoded(value):
    """Return a value as JSON data. What JSON has no type for is tagged with its class."""
    if isinstance(value, Observation):
        data = _OBSERVATION.dump_python(value, mode="json", exclude_defaults=True)
        if value.stopped_at:
            data["stopped_at"] = len(portable(value.output[: value.stopped_at]))
        return {"=": "Observation", "of": data}
    if isinstance(value, Lock):
        return {"=": "Lock", "of": value.model_dump(mode="json", exclude_defaults=True)}
    if isinstance(value, bytes):
        return {"=": "bytes", "of": value.decode("latin-1")}
    kind = type(value).__name__
    if kind in _FROM_TEXT:
        return {"=": kind, "of": str(value)}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"=": kind, "of": encoded(fields)}
    if isinstance(value, frozenset | tuple):
        items = sorted(value) if isinstance(value, frozenset) else list(value)
        return {"=": kind, "of": encoded(items)}
    if isinstance(value, dict):
        return {name: encoded(item) for name, item in value.items()}
    return [encoded(item) for item in value] if isinstance(value, list) else value


def decoded(data):
    if isinstance(data, list):
        return [decoded(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "=" not in data:
        return {name: decoded(item) for name, item in data.items()}
    kind, inside = data["="], data["of"]
    whole = {"Observation": _OBSERVATION.validate_python, "Lock": Lock.model_validate, **_FROM_TEXT}
    if kind in whole:
        return whole[kind](inside)
    if kind == "bytes":
        return inside.encode("latin-1")
    if kind in ("frozenset", "tuple"):
        return (frozenset if kind == "frozenset" else tuple)(decoded(inside))
    return (Differences if kind == "Differences" else getattr(release, kind))(**decoded(inside))


def main():
    parser = argparse.ArgumentParser(description="Makes the real runs that quick tests replay.")
    parser.add_argument("tests", nargs="*", help="as pytest names them; with none, unused recordings go too")
    parser.add_argument("--again", action="store_true", help="replace those that are recorded already")
    given = parser.parse_args()
    command = [sys.executable, "-m", "pytest", "--numprocesses", "2", *(given.tests or REPLAYING)]
    status = subprocess.call(command, env=os.environ | {"RECORD": "again" if given.again else "missing"})
    if status == 0 and not given.tests:
        for path in FOLDER.rglob("*.jsonl"):
            if path.stat().st_mtime < _BEGAN:
                path.unlink()
    return status


if __name__ == "__main__":
    sys.exit(main())
