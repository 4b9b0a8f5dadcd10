"""Fetching commits with the real git, and locking their packages with a backend that only makes a wheel."""

import json
import os
import socket
import subprocess
import tomllib
import zipfile

import pytest
from packaging.version import Version

from package_index import Index
from repositories import HOST, Repo, settings
from support import freeze, tlslab, write
from tlslab.base.threads import Once
from tlslab.environments import packages
from tlslab.environments.git import checkouts
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.environments.locking import Locker
from tlslab.environments.sdists import wheel_build
from tlslab.environments.sdists.build_place import BuildPlace
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe
from tlslab.spec.repository import Repository
from tlslab.spec.sources import Indexes


def project(name="lib", version="1.0", *requires):
    lines = ["[project]", f"name = {name!r}", f"version = {version!r}", f"dependencies = {list(requires)}"]
    return {"pyproject.toml": "\n".join(lines)}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def with_settings(*more, **host):
        for name, value in settings(tmp_path, *more, **host).items():
            monkeypatch.setenv(name, value)

    with_settings()
    return with_settings


@pytest.fixture
def lib(tmp_path, configure):
    return Repo(tmp_path / "lib", project())


@pytest.fixture
def fetch(downloads):
    def in_a_new_run(url, revision="", indexes=Indexes(), refresh=False, is_untrusted=False):  # noqa: B008
        run = downloads()
        run.cache.is_for_strangers = is_untrusted
        pinned = run.checkouts.pinned("lib", Repository(url, revision), indexes, refresh)
        return pinned.revision, run.checkouts.source("lib", pinned, indexes)

    return in_a_new_run


def git_in(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True).strip()


def test_a_name_is_resolved_said_and_remembered(lib, fetch, capsys):
    lib.git("tag", "--annotate", "--message", "One", "v1")
    second = lib.commit({"new.py": ""})
    assert [fetch(lib.url, name)[0] for name in ("v1", lib.first[:8], "")] == [lib.first, lib.first, second]
    assert f"lib: v1 is commit {lib.first}" in capsys.readouterr().err
    third = lib.commit({})
    assert fetch(lib.url, refresh=True)[0] == third
    lib.folder.rename(lib.folder.with_name("gone"))
    assert fetch(lib.url)[0] == third


def test_a_checkout_describes_itself_and_holds_no_log_in_or_stray_link(lib, fetch, configure, tmp_path):
    lib.git("tag", "v1")
    for name, target in {
        "out": "../../day",
        "absolute": tmp_path / "gitconfig",
        "in": "pyproject.toml",
    }.items():
        (lib.folder / name).symlink_to(target)
    commit = lib.commit({})
    lib.commit({"later.py": ""})
    lib.git("tag", "v2")
    lib.git("config", "uploadpack.allowFilter", "true")
    configure(host="https://me:walrus@git.example")
    _, source = fetch(lib.url, commit, Indexes(repositories=("https://me:walrus@git.example/lib",)))
    assert sorted(os.listdir(source)) == [".git", "in", "pyproject.toml"]
    assert git_in(source, "describe", "--tags", "--dirty") == f"v1-1-g{commit[:7]}"
    kept = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert not [path for path in kept if b"walrus" in path.read_bytes()]


def test_no_hook_runs_and_another_repositorys_variables_do_not_count(
    lib, fetch, configure, tmp_path, monkeypatch
):
    write(tmp_path / "hooks/post-checkout", f"#!/bin/sh\ntouch {tmp_path}/ran").chmod(0o755)
    configure(f"[core]\nhooksPath = {tmp_path}/hooks")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "absent"))
    assert fetch(lib.url)[0] == lib.first
    assert not (tmp_path / "ran").exists() and not (tmp_path / "absent").exists()


def test_submodules_come_at_their_commits(lib, fetch, tmp_path):
    deep = Repo(tmp_path / "deep", {"deep.c": "old"})
    deep.commit({"deep.c": "new"})
    inner = Repo(tmp_path / "inner", {"inner.c": ""}).add_submodule("deep", deep.url, deep.first)
    _, source = fetch(lib.url, lib.add_submodule("vendor/inner", "../inner", inner))
    assert (source / "vendor/inner/deep/deep.c").read_text() == "old"
    assert list(source.rglob(".git")) == [source / ".git"]
    with pytest.raises(Unavailable, match=r"its submodule local .* may not name a local one"):
        fetch(lib.url, lib.add_submodule("local", deep.folder, deep.first))


@pytest.mark.parametrize(
    ("name", "revision", "why"),
    [
        ("lib", "ab12" * 10, "has no commit ab12"),
        ("lib", "ab12ab", "has no commit ab12"),
        ("lib", "absent", "no branch or tag absent"),
        ("absent", "", "could not fetch https://git.example/absent"),
        ("plain", "", "has no Python project"),
    ],
)
def test_what_cannot_be_had(lib, fetch, tmp_path, name, revision, why):
    Repo(tmp_path / "plain", {"README": ""})
    with pytest.raises(Unavailable, match=why):
        fetch(f"{HOST}/{name}", revision)


def test_a_server_that_is_silent_or_wants_a_log_in_holds_nothing_up(configure, fetch, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    with (
        Index(tmp_path / "server", login="me:walrus") as server,
        pytest.raises(Unavailable, match="a log-in"),
    ):
        fetch(f"{server.origin}/lib")
    monkeypatch.setattr(checkouts, "PATIENCE", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unavailable, match="no answer came"):
        fetch(f"http://127.0.0.1:{silent.getsockname()[1]}/lib")


def test_a_stranger_gets_a_mirror_but_no_setting_and_nothing_that_was_cached(lib, fetch, configure, tmp_path):
    commit = lib.commit({".gitattributes": "*.toml filter=mine"})
    configure('[filter "mine"]\nsmudge = echo filtered')
    mine, theirs = (fetch(lib.url, commit, is_untrusted=one)[1] / "pyproject.toml" for one in (False, True))
    assert "filtered" in mine.read_text() and "filtered" not in theirs.read_text()
    ssh = lib.add_submodule("private", "git@git.example:private", commit)
    for url, revision in ((lib.folder.as_uri(), commit), (lib.url, ssh)):
        with pytest.raises(Unavailable, match="only from a plain https"):
            fetch(url, revision, is_untrusted=True)


def test_a_missing_commit_is_refused_before_anything_is_built(lib, tmp_path):
    pins = freeze(tmp_path, "six==1.16.0", f"lib @ git+https://me:walrus@git.example/lib@{'ab12' * 10}")
    variables = settings(tmp_path, host="https://me:walrus@git.example") | {
        "TLSLAB_CACHE": tmp_path / "cache"
    }
    run = tlslab("repro", "-r", pins, "--python", "3.12", "--backend", "local", env=variables, status=125)
    assert "line 2" in run.err and "has no commit" in run.err and "--skip NAME" in run.err
    assert "walrus" not in run.err + run.out + str(run.results)
    assert not list(tmp_path.glob("cache/*/downloads/*"))


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        for release in ("setuptools 70.1.0", "idna 3.7", "extra 1.0", "lib 9.0", "inner 9.0"):
            server.add(release, "2024-05-01")
        server.add("idna 3.8", "2024-08-01")
        server.add("web 1.0", "2024-05-01", "lib>=1")
        yield server


@pytest.fixture
def locker(downloads, tmp_path, monkeypatch):
    run = downloads()

    def prepare(work):
        for source in work.glob("jobs/*/source"):
            inner = json.loads(source.with_name("plan.json").read_text())["subdirectory"]
            table = tomllib.loads((source / inner / "pyproject.toml").read_text())["project"]
            release = f"{table['name']}-{table['version']}"
            lines = [f"Name: {table['name']}", f"Version: {table['version']}"]
            lines += [f"Requires-Dist: {text}" for text in table["dependencies"]]
            out = write(source.with_name("out") / "links.json", "[]").parent
            with zipfile.ZipFile(out / f"{release}-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(lines))
                wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
                wheel.writestr(f"{release}.dist-info/RECORD", "")

    def build(lock, indexes):
        installer = packages.Installer(run, indexes, lock, BuildPlace(tmp_path, prepare, None), Once())
        installer.install(packages.download(run, lock, indexes))

    monkeypatch.setattr(wheel_build, "build_git", lambda _: write(tmp_path / "git/bin/git", "").parents[1])
    made = Locker(run, build=build)
    made.catalog = lambda recipe: IndexCatalog(run, recipe, made.lock(recipe))
    return made


def test_its_build_tells_its_name_and_needs_and_the_index_is_not_asked_for_it(lib, locker, index, tmp_path):
    inner = Repo(tmp_path / "mono", {"py/pyproject.toml": project("inner", "2.0", "idna")["pyproject.toml"]})
    linked = f"git+{inner.url}@{inner.first}#subdirectory=py"
    commit = lib.commit(project("lib", "1.1", f"inner @ {linked}", 'extra; extra == "more"'))
    recipe = Recipe("3.12.1", None, (f"python-lib[more] @ git+{lib.url}", "web"), indexes=index.indexes)
    assert locker.pins(recipe) == {
        "lib": f"git+{lib.url}@{commit}",
        "inner": linked,
        "web": "1.0",
        "extra": "1.0",
        "idna": "3.7",
    }
    catalog = locker.catalog(recipe)
    assert catalog.installed({"lib": "1.1"})["lib"].requires("inner")
    assert (catalog.releases("lib"), catalog.history("lib")) == ([], [])
    assert not (catalog.package("lib", Version("9.0")) or catalog.vulnerabilities("lib", Version("1.1")))
    assert locker.changed_pins(recipe, recipe.but(install=("lib", "idna==3.8"))) == {"idna": "3.8"}
    assert not [path for path in index.asked if "lib" in path or "inner" in path]
    assert locker.changed_pins(recipe, recipe.but(install=("lib==9.0",))) == {"lib": "9.0"}
    older = f"git+{lib.url}@{lib.first}"
    assert locker.changed_pins(recipe, recipe.but(install=(f"lib @ {older}",))) == {"lib": older}
