"""The project's own files: its version, its package and its workflow."""

import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import zipfile

from support import ROOT
from tlslab.version import RELEASE


def call(folder, *words):
    return subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    call(folder, "git", "init", "-q")
    author = ["-c", "user.name=test", "-c", "user.email=test@lab.example"]
    call(folder, "git", *author, "commit", "-q", "--allow-empty", "-m", "a release")
    return call(folder, "git", "rev-parse", "--short", "HEAD")


def source_tree(folder):
    for name in ("pyproject.toml", "README.md", "LICENSE", "runner/tlslab/version.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for name in ("stages", "images", "probe"):
        (folder / name).mkdir()
        (folder / name / "file").touch()
    return folder


def version_in(folder):
    return runpy.run_path(folder / "runner/tlslab/version.py")["version"]()


def test_each_commit_has_a_version_of_its_own(tmp_path):
    folder = source_tree(tmp_path)
    for _ in range(2):
        name = commit(folder)
        assert re.fullmatch(rf"{RELEASE}\+\d{{8}}\.g{name}", version_in(folder))


def test_a_copy_without_its_history_does_not_take_that_of_a_repository_around_it(tmp_path):
    commit(tmp_path)
    assert version_in(source_tree(tmp_path / "vendored")) == RELEASE


def test_a_wheel_that_is_built_from_the_source_release_reports_its_commit(tmp_path):
    folder = source_tree(tmp_path / "checkout")
    commit(folder)
    build = (sys.executable, "-m", "hatchling", "build", "-d", str(tmp_path), "-t")
    call(folder, *build, "sdist")
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    call(next((tmp_path / "unpacked").iterdir()), *build, "wheel")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        archive.extractall(tmp_path / "site")
    said = call(tmp_path / "site", sys.executable, "-Sc", "import tlslab.version as v; print(v.version())")
    assert said == version_in(folder) != RELEASE


def test_actionlint_accepts_the_workflows(program):
    done = subprocess.run([program("actionlint")], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
