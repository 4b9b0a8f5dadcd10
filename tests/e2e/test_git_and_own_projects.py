"""Packages from git and the user's own project, built for real, saved, and blamed."""

import pytest

from repositories import Repo, settings
from support import NO_SEARCH, freeze, tlslab, write

pytestmark = pytest.mark.long

SCM = """
    [build-system]
    requires = ["setuptools", "setuptools-scm"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "%s"
    dynamic = ["version"]
    dependencies = ["idna"]
    [tool.setuptools_scm]
    search_parent_directories = true
"""
CLI = """
    import importlib.metadata as m, importlib.resources as r, idna, fork.vendored.inner, shop._version

    def main():
        assert r.files("fork").joinpath("data.txt").is_file()
        raise SystemError(f"{m.version('shop')} and {m.version('fork')}")
"""


@pytest.mark.parametrize("backend", ["local", "docker"], indirect=True)
def test_an_own_script_runs_with_a_commit_and_so_does_its_saved_stage(tmp_path, backend):
    inner = Repo(tmp_path / "inner", {"inner.py": ""})
    files = {"py/pyproject.toml": SCM % "fork", "py/fork/__init__.py": "", "py/fork/data.txt": ""}
    fork = Repo(tmp_path / "fork", files)
    fork.git("tag", "v2.0")
    commit = fork.add_submodule("py/fork/vendored", "../inner", inner.first)
    own = (
        SCM % "shop"
        + '    version_file = "src/shop/_version.py"\n    [project.scripts]\n    shop = "shop.cli:main"\n'
    )
    shop = Repo(
        tmp_path / "shop", {"pyproject.toml": own, "src/shop/__init__.py": "", "src/shop/cli.py": CLI}
    )
    shop.git("tag", "v1.5")
    pins = freeze(tmp_path, "-e .", "fork @ git+https://me:walrus@git.example/fork@main#subdirectory=py")
    variables = settings(tmp_path, f'[url "file://{tmp_path}/"]\ninsteadOf = https://me:walrus@git.example/')
    words = ["-r", pins, "--python", "3.12", "--backend", backend, "--refresh", *NO_SEARCH]
    saved = tmp_path / "saved"
    run = tlslab("repro", *words, "--save", saved, "--", "shop", cwd=shop.folder, env=variables)

    assert run.first["error"] == f"SystemError: 1.5 and 2.1.dev1+g{run.first['packages']['fork'][10:]}"
    assert commit.startswith(run.first["packages"]["fork"][10:]) and f"main is commit {commit}" in run.err
    assert "src/shop/cli.py:5" in run.out and not shop.git("status", "--porcelain")
    kept = "".join(path.read_text() for path in saved.rglob("*") if path.is_file())
    assert commit in kept and "walrus" not in kept + run.out + run.err + str(run.results)
    how = ["--untrusted"] if backend == "docker" else ["--backend", backend]
    again = tlslab("run", saved, *how, env=variables).first
    assert (again["error"], again["lock"]) == (run.first["error"], run.first["lock"])


def test_blame_names_a_commit_whose_version_is_the_same(tmp_path):
    setup = "from setuptools import setup\nsetup(name='fork', version='1.0', py_modules=['fork'])"
    fork = Repo(tmp_path / "fork", {"setup.py": setup, "fork.py": "def call(): pass"})
    commits = {"good": fork.first, "bad": fork.commit({"fork.py": "def call(): raise SystemError"})}
    for name, commit in commits.items():
        write(tmp_path / f"{name}.txt", f"-e git+{fork.url}@{commit}#egg=fork\nidna==3.7\n")
    write(tmp_path / "app.py", "import fork\nfork.call()")
    words = ["--good", "good.txt", "--bad", "bad.txt", "--python", "3.12", "--backend", "local"]
    run = tlslab("blame", "app.py", *words, cwd=tmp_path, env=settings(tmp_path))
    pins = {name: f"git+{fork.url}@{commit}" for name, commit in commits.items()}
    assert run.results["culprits"] == [{"name": "fork", **pins}]
    assert f"pip install 'fork @ {pins['good']}'" in run.out
