"""uv.lock. uv itself exports it, offline, and from a copy, so that it builds and changes nothing."""

import os
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from tlslab.base.errors import UsageError
from tlslab.base.files import validated
from tlslab.base.text import last_lines
from tlslab.spec.lock_file import LockFile
from tlslab.spec.requirements import documents, pylock_format
from tlslab.spec.requirements.freeze import Freeze


class _Package(documents.Table):
    source: dict[str, Any]
    optional_dependencies: dict[str, Any] = {}  # noqa: RUF012
    dev_dependencies: dict[str, Any] = {}  # noqa: RUF012
    metadata: dict[str, Any] = {}  # noqa: RUF012


class _Lock(documents.Table):
    version: int
    package: list[_Package] = []  # noqa: RUF012
    manifest: dict[str, Any] = {}  # noqa: RUF012


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"uv\.lock", r"^version = \d+\r?$", r"^requires-python = ")


def read(path: Path, freeze: Freeze) -> None:
    from tlslab.spec.requirements.project import project_beside

    freeze.files.append((path, False))
    lock = validated(path, documents.toml_of(path), _Lock)
    project = project_beside(path)
    root = [one for one in lock.package if "." in (one.source.get("editable"), one.source.get("virtual"))]
    members = root or [one for one in lock.package if {"editable", "virtual"} & one.source.keys()]
    all_extras = {
        x for one in members for x in (*one.optional_dependencies, *one.metadata.get("provides-extras", ()))
    }
    all_groups = {
        g for one in members for g in (*one.dev_dependencies, *one.metadata.get("requires-dev", ()))
    }
    all_groups |= set(lock.manifest.get("dependency-groups", ()))
    defaults = project.tool.uv.default_groups if project else ["dev"]
    extras, groups = freeze.chosen_parts(
        path, all_extras, all_groups, all_groups if defaults == "all" else defaults
    )

    options = [f"--extra={name}" for name in sorted(extras)] + [
        f"--group={g}" for g in sorted(groups & all_groups)
    ]
    options += [] if root else ["--all-packages", "--no-emit-workspace"]
    if not root:
        freeze.projects += [
            path.parent / one.source["editable"] for one in members if "editable" in one.source
        ]
    exported = pylock_format.validated(path, _exported(path, options))
    pinned = pylock_format.add_packages(path, exported, freeze, extras, groups)
    freeze.add_sources(credentials=project.index_urls if project else ())
    freeze.add_lock(LockFile(path.name, "uv", pinned, declared=project.declared("uv") if project else ()))


def _exported(path: Path, options: list[str]) -> dict[str, Any]:
    import uv

    command = [
        uv.find_uv_bin(),
        "export",
        "--format=pylock.toml",
        "--frozen",
        "--offline",
        "--no-default-groups",
    ]
    command += ["--preview-features=frozen-lockfile", "--no-config", "--no-cache", "--color=never", *options]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "uv.lock").write_text(documents.text_of(path), encoding="utf-8")
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
    if done.returncode:
        raise UsageError(
            f"uv cannot export {path}:\n{last_lines(done.stderr, 8)[:1000].replace(f'{folder}/', '')}"
        )
    return tomllib.loads(done.stdout)
