"""A proven pin goes into a project's own files, by git or by the project's tool. The runs are replayed."""

import subprocess

import pytest

from replay import tlslab
from support import NO_SEARCH, write
from tool_locks import DEV, MAIN, LockedProject, as_freeze, filled_index

LOCAL = ["--python", "3.12", "--backend", "local"]


@pytest.fixture
def index(tmp_path, monkeypatch):
    with filled_index(tmp_path / "index") as server:
        monkeypatch.setenv("PIP_INDEX_URL", server.url)
        yield server


@pytest.fixture
def project(tmp_path, index):
    return LockedProject(tmp_path / "service", "uv", index).with_saved_lock()


def test_a_fix_to_a_script_with_inline_metadata_is_a_diff_of_that(index, tmp_path):
    before = (
        '# /// script\n# requires-python = "==3.12.*"\n# dependencies = ["web"]\n# ///\nimport web.core\n'
    )
    script = write(tmp_path / "app.py", before)
    words = ["repro", "app.py", "--backend", "local", *NO_SEARCH]
    cell = tlslab(*words, "--try", "base==1.0", "--write-fix", "fix.diff", cwd=tmp_path).first
    assert cell["packages"] == {"web": "1.0", "base": "2.0"} and "is broken" in cell["error"]
    subprocess.run(["git", "apply", "fix.diff"], cwd=tmp_path, check=True)
    assert script.read_text() == before.replace('"web"', '"web", "base==1.0"')
    assert tlslab(*words, cwd=tmp_path).first["error"] is None


def test_a_fix_to_a_pyproject_is_a_diff_of_it(project):
    words = ["app.py", "-r", "pyproject.toml", *LOCAL, *NO_SEARCH]
    tlslab("repro", *words, "--try", "base==1.0", "--write-fix", "fix.diff", cwd=project.folder)
    project.run("git apply fix.diff && uv lock")
    cell = tlslab("repro", *words, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, MAIN | {"base": "1.0"})


def test_the_command_that_blame_prints_makes_the_tool_lock_the_cure(project, index):
    cured = MAIN | DEV | {"base": "1.0"}
    write(project.folder / "good.txt", f"-i {index.url}\n{as_freeze(cured)}")
    before = project.path.read_bytes()
    ends = ["--good", "good.txt", "--bad", "uv.lock", "--write-fix", "fix.diff"]
    run = tlslab("blame", "app.py", *LOCAL, *ends, cwd=project.folder)
    assert run.results["culprits"] == [{"name": "base", "good": "1.0", "bad": "2.0"}]
    assert project.path.read_bytes() == before and not (project.folder / "fix.diff").exists()
    commands = run.first["fixes"][0]["change"].splitlines()
    assert commands[0].split()[0] == "uv" and f"To undo it:\n    {commands[0]}\n" in run.out

    project.run(" && ".join(commands))
    cell = tlslab("repro", "app.py", *LOCAL, "-r", "uv.lock", *NO_SEARCH, cwd=project.folder).first
    assert (cell["error"], cell["packages"]) == (None, cured)
