"""Locks that uv, Poetry, Pipenv and pip write while the test runs, from an index on loopback."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from package_index import Index, without_pips_settings
from support import NO_SEARCH, TLSLAB, environment, make_venv, tlslab, write
from tlslab.base.errors import UsageError
from tlslab.environments.locking import Locker
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe
from tlslab.spec.requirements import Parts, read_freeze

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

# For each kind: the file for -r, the project's own files, and the command that writes the first.
KINDS = {
    "uv": ("uv.lock", UV, "uv lock"),
    "uv 0.2": ("uv.lock", EARLY_UV, "uv lock --index-url $PIP_INDEX_URL"),
    "uv 0.4": ("uv.lock", EARLY_UV, "uv lock"),
    "uv 0.8": ("uv.lock", UV, "uv lock"),
    "uv export": ("pylock.toml", UV, "uv export --format pylock.toml -o pylock.toml"),
    "pip": ("pylock.toml", {}, f"pip lock {shlex.join(ASKED)}"),
    "poetry": ("poetry.lock", {"pyproject.toml": STANDARD + POETRY_SOURCE}, "poetry lock"),
    "poetry 2.1": ("poetry.lock", EARLY_POETRY, "poetry lock"),
    "poetry 1": ("poetry.lock", EARLY_POETRY, "poetry lock"),
    "pipenv": ("Pipfile.lock", {"Pipfile": PIPFILE}, "pipenv lock"),
    "pyproject": ("pyproject.toml", UV, "true"),
}
TOOLS = {
    "uv 0.2": "uv==0.2.20",  # its lock is of a form that today's uv refuses
    "uv 0.4": "uv==0.4.30",  # the last series with no revision
    "uv 0.8": "uv==0.8.24",
    "poetry": "poetry>=2.3,<3",
    "poetry 2.1": "poetry==2.1.4",  # the last that keeps a group's name as it is spelled
    "poetry 1": "poetry>=1.8,<2",
    "pipenv": "pipenv",
}


def kinds(*usual, but=()):
    """Run a test for these kinds, and for the others in `make long`."""
    marks = {kind: [] if kind in usual else [pytest.mark.long] for kind in KINDS if kind not in but}
    return pytest.mark.parametrize("kind", [pytest.param(kind, marks=marks[kind]) for kind in marks])


def pins_of(kind):
    """What the tool's plain install gives on Linux, from Python 3.10 on."""
    return MAIN | (DEV if kind.startswith(("uv", "poetry")) else {})


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        needs = ["base", "speedup; extra == 'fast'", "winonly; os_name == 'nt'"]
        server.add("web 1.0", DAY, *needs, extras=["fast"], code="import base.core")
        server.add("base 2.0", DAY, code="raise ImportError('this release is broken')")
        for name in ("base", "speedup", "winonly", "backport", "checker", "crypto", "driver"):
            server.add(f"{name} 1.0", "2023-01-01")
        yield server


class Project:
    """A user's project, and the real tool that manages it."""

    def __init__(self, folder, kind, index, tools):
        name, files, command = KINDS[kind]
        self.folder, self.path = folder, folder / name
        self._variables = without_pips_settings(os.environ) | {
            "PATH": os.pathsep.join([*tools, str(Path(TLSLAB).parent), os.environ["PATH"]]),
            "HOME": folder.parent / "home",
            "VIRTUAL_ENV": make_venv(folder.parent / "venv"),  # or each tool would take its time to make one
            "PYTHONDONTWRITEBYTECODE": None,
            "PIP_INDEX_URL": index.url,
            "PIP_DISABLE_PIP_VERSION_CHECK": 1,
            "UV_PYTHON": sys.executable,
            "POETRY_KEYRING_ENABLED": "false",
        }
        write(folder / "app.py", "import web.core\n")
        for file, text in files.items():
            write(folder / file, text.replace("URL", index.url))
        self.run(command)

    def run(self, command):
        options = {"cwd": self.folder, "env": environment(**self._variables), "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


@pytest.fixture
def project(kind, tmp_path, index, once):
    def install(folder):
        return [str(make_venv(folder, TOOLS[kind], compiled=False) / "bin")]

    return Project(tmp_path / "service", kind, index, once(TOOLS[kind], install) if kind in TOOLS else [])


@pytest.fixture
def locked(project, downloads):
    """The packages that the lab would install from the project's file."""

    def packages(python="3.12.1", path=project.path, **parts):
        found = read_freeze([path], Parts(**parts))
        assert not found.unrebuildable
        recipe = Recipe(python, None, tuple(found.requirements), indexes=found.indexes)
        return Locker(downloads()).lock(recipe.but(lock_file=found.lock_file)).packages

    return packages


@kinds("uv")
def test_each_format_installs_exactly_its_pins(kind, project, index, request):
    if kind != "pyproject":
        index.add("speedup 9.0", DAY)
    script = "import importlib.metadata as m\nfound = {d.name: d.version for d in m.distributions()}\n"
    write(project.folder / "app.py", f"{script}assert found == {pins_of(kind)}, found\n")
    for backend in ("local", "docker"):
        if backend == "docker":
            request.getfixturevalue("engine")
        words = ["app.py", "-r", project.path.name, "--python", "3.12", "--backend", backend, *NO_SEARCH]
        cell = tlslab("repro", *words, cwd=project.folder).first
        assert (cell["error"], cell["packages"]) == (None, pins_of(kind))


@kinds(*KINDS)
def test_markers_and_parts_are_judged_for_the_target(kind, project, locked, index):
    index.add("setuptools 56.0.0", DAY)
    usual = pins_of(kind)
    assert locked() == usual
    if kind not in ("pip", "pipenv"):  # these two lock for the Python that runs them
        assert locked("3.8.10") == usual | {"backport": "1.0"}
    if kind not in ("pip", "uv export"):  # these two have no parts
        assert locked(groups=("dev",)) == MAIN | DEV
        assert locked(has_default_groups=False) == MAIN
    if kind not in ("pip", "uv export", "pipenv"):
        assert locked(extras=("TLS",)) == usual | TLS
    if kind.startswith("poetry"):
        assert locked(groups=("all_ds",)) == usual | {"driver": "1.0"}
    with pytest.raises(UsageError, match=r"--extra nope: .* has no such extra"):
        locked(extras=("nope",))

    saved = project.path.with_name("renamed-copy")
    saved.write_bytes(project.path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert locked(path=saved) == usual
    if kind != "pyproject":
        sha256 = index.files["speedup"][0]["hashes"]["sha256"]
        saved.write_text(project.path.read_text().replace(sha256, "0" * 64))
        with pytest.raises(Unavailable, match=r"speedup.* has the wrong hash"):
            locked(path=saved)


@kinds("uv", but=["pyproject", "uv 0.2"])
def test_the_command_that_blame_prints_makes_the_tool_lock_the_cure(kind, project, index):
    good = [f"{name}=={version}" for name, version in (pins_of(kind) | {"base": "1.0"}).items()]
    write(project.folder / "good.txt", "\n".join([f"-i {index.url}", *good]))
    before = project.path.read_bytes()
    words = ["app.py", "--python", "3.12", "--backend", "local"]
    ends = ["--good", "good.txt", "--bad", project.path.name, "--write-fix", "fix.diff"]
    run = tlslab("blame", *words, *ends, cwd=project.folder, env={"PIP_INDEX_URL": index.url})
    assert run.results["culprits"] == [{"name": "base", "good": "1.0", "bad": "2.0"}]
    assert project.path.read_bytes() == before and not (project.folder / "fix.diff").exists()
    commands = run.first["fixes"][0]["change"].splitlines()
    assert commands[0].split()[0] == kind.split()[0] and f"To undo it:\n    {commands[0]}\n" in run.out

    project.run(" && ".join(commands))
    cell = tlslab("repro", *words, "-r", project.path.name, *NO_SEARCH, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, pins_of(kind) | {"base": "1.0"})


@pytest.mark.long
@pytest.mark.parametrize("kind", ["pyproject"])
def test_a_fix_to_a_pyproject_is_a_diff_of_it(project):
    words = ["app.py", "-r", "pyproject.toml", "--python", "3.12", "--backend", "local", *NO_SEARCH]
    tlslab("repro", *words, "--try", "base==1.0", "--write-fix", "fix.diff", cwd=project.folder)
    project.run("git apply fix.diff && uv lock")
    cell = tlslab("repro", *words, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, MAIN | {"base": "1.0"})


@pytest.mark.parametrize("kind", ["uv"])
def test_a_command_imports_the_project_and_its_workspace_from_their_source(project, tmp_path):
    build = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    member = f'[project]\nname = "common"\nversion = "1"\ndependencies = ["crypto"]\n{build}'
    write(project.folder / "libs/common/pyproject.toml", member)
    write(project.folder / "libs/common/src/common/__init__.py", "import crypto.core")
    write(project.folder / "src/service/__init__.py", "import common")
    with (project.folder / "pyproject.toml").open("a") as file:
        file.write(f'{build}[tool.uv.workspace]\nmembers = ["libs/*"]\n')
    project.run("uv add --no-sync common")
    words = ["-r", "uv.lock", "--python", "3.12", "--backend", "local", *NO_SEARCH]
    command = ["--save", tmp_path / "saved", "--", "python", "-c", "import service"]
    cell = tlslab("repro", *words, *command, cwd=project.folder).first
    assert (cell["error"], cell["skipped_packages"], cell["packages"]) == (None, [], MAIN | DEV | TLS)
    assert tlslab("run", tmp_path / "saved", "--backend", "local").first["error"] is None
    write(project.folder / "app.py", "import common\n")
    cell = tlslab("repro", "app.py", "--package", "common", *words, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, TLS)


@pytest.mark.parametrize("kind", ["uv"])
def test_a_lock_for_other_pythons_is_refused(project):
    refused = tlslab(
        "repro", "app.py", "-r", "uv.lock", "--python", "3.7.2", cwd=project.folder, status=2
    ).err
    assert "uv.lock is for Python >=3.8" in refused


def test_a_script_with_inline_metadata_needs_no_options_and_its_fix_is_a_diff_of_that(index, tmp_path):
    lines = ["/// script", 'requires-python = "==3.12.*"', 'dependencies = ["web"]', "[[tool.uv.index]]"]
    lines += [f'url = "{index.url}"', "default = true", "///"]
    block = "".join(f"# {line}\n" for line in lines)
    script = write(tmp_path / "app.py", f"{block}import web.core\n")
    words = ["repro", "app.py", "--backend", "local", *NO_SEARCH]
    cell = tlslab(*words, "--try", "base==1.0", "--write-fix", "fix.diff", cwd=tmp_path).first
    assert cell["packages"] == {"web": "1.0", "base": "2.0"} and "is broken" in cell["error"]
    subprocess.run(["git", "apply", "fix.diff"], cwd=tmp_path, check=True)
    assert script.read_text() == block.replace('"web"', '"web", "base==1.0"') + "import web.core\n"
    assert tlslab(*words, cwd=tmp_path).first["error"] is None
