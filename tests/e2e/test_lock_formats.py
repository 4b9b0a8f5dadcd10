"""Runs from a project's own files, with an index on loopback."""

import pytest

from package_index import Index
from support import NO_SEARCH, freeze, tlslab, write
from tool_locks import DAY, DEV, MAIN, TLS, LockedProject, filled_index

LOCAL = ["--python", "3.12", "--backend", "local"]


@pytest.fixture
def index(tmp_path):
    with filled_index(tmp_path / "index") as server:
        yield server


@pytest.fixture
def project(tmp_path, index):
    return LockedProject(tmp_path / "service", "uv", index).with_saved_lock()


@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True)
def test_a_lock_installs_exactly_its_pins(project, index, backend):
    index.add("speedup 9.0", DAY)
    script = "import importlib.metadata as m\nfound = {d.name: d.version for d in m.distributions()}\n"
    write(project.folder / "app.py", f"{script}assert found == {MAIN | DEV}, found\n")
    words = ["app.py", "-r", "uv.lock", "--python", "3.12", "--backend", backend, *NO_SEARCH]
    cell = tlslab("repro", *words, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, MAIN | DEV)


def test_a_private_package_installs_from_each_kind_of_source(tmp_path):
    token = "dummy-token-4f9c2a7e"
    with (
        Index(tmp_path / "index", login=token) as index,
        Index(tmp_path / "other", absent=403) as other,
        Index(tmp_path / "wheels") as folder,
    ):
        sha256 = index.add("private 1.0", DAY)
        other.add("public 1.0", DAY)
        folder.add("beside 1.0", DAY)
        config = f"[global]\nindex-url = {index.url_with(token)}\nextra-index-url = {other.url}\n"
        env = dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"))
        env |= {"PIP_CONFIG_FILE": write(tmp_path / "pip.conf", config), "PIP_QUIET": 1}
        pins = freeze(tmp_path, "--find-links wheels", "private==1.0", "public", "beside==1.0")
        script = write(tmp_path / "app.py", "import private.core, public.core, beside.core")
        words = [script, "-r", pins, *LOCAL, *NO_SEARCH]
        run = tlslab("repro", *words, env=env)
        assert run.first["error"] is None
        assert run.first["packages"] == dict.fromkeys(("private", "public", "beside"), "1.0")
        assert token not in run.out + run.err + str(run.results)

        freeze(tmp_path, f"private==1.0 --hash=sha256:{'0' * 64}")
        refused = tlslab("repro", *words, env=env, status=125).err
        assert "line 1: private==1.0" in refused and sha256 in refused


def test_a_command_imports_the_project_and_its_workspace_from_their_source(project, tmp_path):
    build = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    member = f'[project]\nname = "common"\nversion = "1"\ndependencies = ["crypto"]\n{build}'
    write(project.folder / "libs/common/pyproject.toml", member)
    write(project.folder / "libs/common/src/common/__init__.py", "import crypto.core")
    write(project.folder / "src/service/__init__.py", "import common")
    with (project.folder / "pyproject.toml").open("a") as file:
        file.write(f'{build}[tool.uv.workspace]\nmembers = ["libs/*"]\n')
    project.run("uv add --no-sync common")
    words = ["-r", "uv.lock", *LOCAL, *NO_SEARCH]
    command = ["--save", tmp_path / "saved", "--", "python", "-c", "import service"]
    cell = tlslab("repro", *words, *command, cwd=project.folder).first
    assert (cell["error"], cell["skipped_packages"], cell["packages"]) == (None, [], MAIN | DEV | TLS)
    assert tlslab("run", tmp_path / "saved", "--backend", "local").first["error"] is None
    write(project.folder / "app.py", "import common\n")
    cell = tlslab("repro", "app.py", "--package", "common", *words, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, TLS)


def test_a_lock_for_other_pythons_is_refused(project):
    refused = tlslab(
        "repro", "app.py", "-r", "uv.lock", "--python", "3.7.2", cwd=project.folder, status=2
    ).err
    assert "uv.lock is for Python >=3.8" in refused


def test_a_script_with_inline_metadata_needs_no_options(index, tmp_path):
    lines = ["/// script", 'requires-python = "==3.12.*"', 'dependencies = ["web"]', "[[tool.uv.index]]"]
    lines += [f'url = "{index.url}"', "default = true", "///"]
    script = write(tmp_path / "app.py", "".join(f"# {line}\n" for line in lines) + "import web\n")
    cell = tlslab("repro", script, "--backend", "local", *NO_SEARCH).first
    assert (cell["error"], cell["packages"]) == (None, {"web": "1.0", "base": "2.0"})
