"""One small project, as several releases of uv, Poetry, Pipenv and pip lock it from an index on loopback.

tests/fixtures/locks holds each lock, with the packages that its tool then installed. To write them again:

    PYTHONPATH=requirements .venv/bin/python tests/tool_locks.py
"""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from package_index import Index, without_pips_settings
from support import FIXTURES, TLSLAB, environment, make_venv, write

DAY = "2024-01-01"
ASKED = ["web[fast]", "winonly; sys_platform == 'win32'", "backport; python_version < '3.10'"]
MAIN = {"web": "1.0", "base": "2.0", "speedup": "1.0"}
DEV = {"checker": "1.0"}
TLS = {"crypto": "1.0"}

STANDARD = f"""
[project]
name = "service"
version = "1.0"
requires-python = ">=3.8"
dependencies = {ASKED}
optional-dependencies = {{ tls = ["crypto"] }}

[dependency-groups]
dev = ["checker"]
"""
POETRY_SOURCE = """
[[tool.poetry.source]]
name = "company"
url = "URL"

[tool.poetry.group.all_ds]
optional = true
dependencies = { driver = "*" }
"""
POETRY_1 = """
[tool.poetry]
package-mode = false
extras = { tls = ["crypto"] }
group.dev.dependencies = { checker = "^1.0" }

[tool.poetry.dependencies]
python = "^3.8"
web = { version = "^1.0", extras = ["fast"] }
winonly = { version = "*", platform = "win32" }
backport = { version = "*", python = "<3.10" }
crypto = { version = "*", optional = true }
"""
PIPFILE = """
[[source]]
name = "company"
url = "URL"
verify_ssl = false

[packages]
web = { version = "*", extras = ["fast"] }
winonly = { version = "*", sys_platform = "== 'win32'" }

[dev-packages]
checker = "*"
"""
UV = {"pyproject.toml": STANDARD + '[[tool.uv.index]]\nurl = "URL"\ndefault = true\n'}
EARLY_UV = {
    "pyproject.toml": STANDARD.replace(
        "[dependency-groups]\ndev", '[tool.uv]\nindex-url = "URL"\ndev-dependencies'
    )
}
EARLY_POETRY = {"pyproject.toml": POETRY_1 + POETRY_SOURCE}


class Kind(NamedTuple):
    lock: str
    """The file for -r."""
    files: dict[str, str]
    lock_command: str
    install_command: str | None
    tool: str | None = None
    """What to install, unless the lab's own uv or pip serves."""


UV_SYNC, UV_PIP = "uv sync --frozen", "uv pip install -r"
POETRY = "poetry lock", "poetry install --no-root"
KINDS = {
    "uv": Kind("uv.lock", UV, "uv lock", UV_SYNC),
    # Today's uv refuses its lock. It cannot install without building the project.
    "uv-0.2": Kind("uv.lock", EARLY_UV, "uv lock --index-url $PIP_INDEX_URL", None, "uv==0.2.20"),
    # The last series with no revision.
    "uv-0.4": Kind("uv.lock", EARLY_UV, "uv lock", UV_SYNC, "uv==0.4.30"),
    "uv-0.8": Kind("uv.lock", UV, "uv lock", UV_SYNC, "uv==0.8.24"),
    "uv-export": Kind(
        "pylock.toml", UV, "uv export --format pylock.toml -o pylock.toml", f"{UV_PIP} pylock.toml"
    ),
    "pip": Kind("pylock.toml", {}, f"pip lock {shlex.join(ASKED)}", f"{UV_PIP} pylock.toml"),
    "poetry": Kind("poetry.lock", {"pyproject.toml": STANDARD + POETRY_SOURCE}, *POETRY, "poetry>=2.3,<3"),
    # The last that keeps a group's name as it is spelled.
    "poetry-2.1": Kind("poetry.lock", EARLY_POETRY, *POETRY, "poetry==2.1.4"),
    "poetry-1": Kind("poetry.lock", EARLY_POETRY, *POETRY, "poetry>=1.8,<2"),
    "pipenv": Kind("Pipfile.lock", {"Pipfile": PIPFILE}, "pipenv lock", "pipenv sync", "pipenv"),
    "pyproject": Kind("pyproject.toml", UV, "true", f"{UV_PIP} pyproject.toml"),
}
SAVED_ORIGIN = "http://index.test"
"""Stands for the index's address in a fixture, since its port changes."""


def pins_of(kind):
    """Return what the tool's plain install gives on Linux, from Python 3.10 on."""
    return MAIN | (DEV if kind.startswith(("uv", "poetry")) else {})


def as_freeze(packages):
    return "".join(f"{name}=={version}\n" for name, version in sorted(packages.items()))


def filled_index(folder):
    """Return an index with the project's packages. Each wheel has the same hash every time."""
    index = Index(folder)
    requires = ["base", "speedup; extra == 'fast'", "winonly; os_name == 'nt'"]
    index.add("web 1.0", DAY, *requires, extras=["fast"], code="import base.core")
    index.add("base 2.0", DAY, code="raise ImportError('this release is broken')")
    for name in ("base", "speedup", "winonly", "backport", "checker", "crypto", "driver"):
        index.add(f"{name} 1.0", "2023-01-01")
    return index


class LockedProject:
    """A user's project, and the real tool that manages it."""

    def __init__(self, folder, kind, index, tool_venv=None):
        self.folder, self._kind = folder, KINDS[kind]
        self.path = folder / self._kind.lock
        self._saved = FIXTURES / "locks" / kind
        self._index, self._tool_venv = index, tool_venv
        write(folder / "app.py", "import web.core\n")
        for file, text in self._kind.files.items():
            write(folder / file, text.replace("URL", index.url))

    def with_saved_lock(self):
        if self.path.name not in self._kind.files:
            text = (self._saved / self.path.name).read_text()
            self.path.write_text(text.replace(SAVED_ORIGIN, self._index.origin))
        return self

    def with_new_lock(self):
        self.run(self._kind.lock_command)
        return self

    def run(self, command):
        venv = self.folder / ".venv"
        if not venv.exists():
            make_venv(venv)  # or each tool would take its time to make one
        tools = [str(self._tool_venv / "bin")] if self._tool_venv else []
        variables = without_pips_settings(os.environ) | {
            "PATH": os.pathsep.join([*tools, str(Path(TLSLAB).parent), os.environ["PATH"]]),
            "HOME": self.folder.parent / "home",
            "VIRTUAL_ENV": venv,
            "PYTHONDONTWRITEBYTECODE": None,
            "PIP_INDEX_URL": self._index.url,
            "PIP_DISABLE_PIP_VERSION_CHECK": 1,
            "UV_PYTHON": venv / "bin/python",
            "POETRY_KEYRING_ENABLED": "false",
        }
        options = {"cwd": self.folder, "env": environment(**variables), "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"

    def installed_by_the_tool(self):
        self.run(self._kind.install_command)
        found = (path.stem.split("-") for path in self.folder.glob(".venv/lib/*/site-packages/*.dist-info"))
        return {name: version for name, version in found if name != "pip"}

    def save(self):
        if self.path.name not in self._kind.files:
            write(
                self._saved / self.path.name, self.path.read_text().replace(self._index.origin, SAVED_ORIGIN)
            )
        if self._kind.install_command:
            write(self._saved / "installed.txt", as_freeze(self.installed_by_the_tool()))


def main():
    for name, kind in KINDS.items():
        with tempfile.TemporaryDirectory() as scratch, filled_index(Path(scratch, "index")) as index:
            tool_venv = kind.tool and make_venv(Path(scratch, "tool"), kind.tool, compiled=False)
            LockedProject(Path(scratch, "service"), name, index, tool_venv).with_new_lock().save()
            print("wrote", name)


if __name__ == "__main__":
    main()
