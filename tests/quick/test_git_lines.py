"""How each format names a repository, and what a stage, a lock and a patch make of a commit."""

import json
import random
from pathlib import Path

import pytest

from support import freeze, stage, write
from tlslab.base.errors import UsageError
from tlslab.environments.lock_format import FOLDER, File, Lock, identity_of, read_lock, write_lock
from tlslab.spec import stage_lookup
from tlslab.spec.lock_file import LockFile
from tlslab.spec.repository import Repository
from tlslab.spec.requirements import read_freeze
from tlslab.spec.requirements.rewrite import rewritten

URL, COMMIT, OTHER = "https://git.example/org/lib.git", "ab12" * 10, "cd34" * 10
PIN = f"git+{URL}@{COMMIT}#subdirectory=py"
POETRY = '[[package]]\nname = "lib"\nversion = "1"\ngroups = ["main"]\n[package.source]\ntype = "git"\n'
FILES = {
    "freeze.txt": f"lib @ {PIN}",
    "editable.txt": f"-e git+{URL}@{COMMIT}#egg=lib&subdirectory=py/",
    "named.txt": f"\ufeff-e lib @ {PIN}  # why\r\n",
    "poetry.lock": f'{POETRY}url = "{URL}"\nreference = "main"\nresolved_reference = "{COMMIT}"\n'
    'subdirectory = "py"\n[metadata]\npython-versions = "*"',
    "old/poetry.lock": f'{POETRY}url = "{URL}"\nreference = "{COMMIT}"\nsubdirectory = "py"\n[metadata]',
    "Pipfile.lock": json.dumps(
        {"_meta": {}, "default": {"lib": {"git": f"git+{URL}@main", "ref": COMMIT, "subdirectory": "py"}}}
    ),
    "pylock.toml": 'lock-version = "1.0"\ncreated-by = "pip"\n[[packages]]\nname = "lib"\n'
    f'vcs = {{ type = "git", url = "{URL}", commit-id = "{COMMIT}", subdirectory = "py" }}',
    "uv.lock": 'version = 1\nrequires-python = ">=3.9"\n[[package]]\nname = "top"\nversion = "1"\n'
    'source = { virtual = "." }\ndependencies = [{ name = "lib" }]\n[[package]]\nname = "lib"\n'
    f'version = "1"\nsource = {{ git = "{URL}?subdirectory=py&branch=main#{COMMIT}" }}',
    "pyproject.toml": '[project]\nname = "top"\ndependencies = ["lib>1"]\n[tool.uv.sources]\n'
    f'lib = {{ git = "{URL}", rev = "{COMMIT}", subdirectory = "py" }}',
    "poetry/pyproject.toml": "[tool.poetry.dependencies]\n"
    f'lib = {{ git = "{URL}", tag = "{COMMIT}", subdirectory = "py" }}',
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_commit(name):
    found = read_freeze([write(Path(name), FILES[name])])
    assert (found.requirements, found.unrebuildable) == ([f"lib @ {PIN}"], [])


@pytest.mark.parametrize(
    ("reference", "url", "revision"),
    [
        ("git+ssh://git@git.example:2222/a.git@fix/it", "ssh://git@git.example:2222/a.git", "fix/it"),
        ("git+ssh://git@git.example/a.git", "ssh://git@git.example/a.git", ""),
        ("git+ssh://git@git.example:org/a.git@v1", "git@git.example:org/a.git", "v1"),
        ("git+git@git.example:a.git@v1#egg=a", "git@git.example:a.git", "v1"),
        ("git://git.example/a", "git://git.example/a", ""),
        ("git+file:///srv/a@v%401", "file:///srv/a", "v@1"),
    ],
)
def test_addresses(reference, url, revision):
    assert Repository.parse(reference) == Repository(url, revision)


def test_a_repository_reads_back_as_it_is_spelled():
    chance = random.Random(22)
    for _ in range(300):
        revision, inner = ("a" + "".join(chance.choices("ab/@#%&+=é.", k=6)) + "z" for _ in range(2))
        one = Repository(
            chance.choice([URL, "git@git.example:a", "file:///a"]), revision, inner.replace(".", "")
        )
        assert Repository.parse(str(one)) == one


@pytest.mark.parametrize(
    "url",
    [
        "git+ext::true",
        "git+ftp://git.example/a",
        f"git+{URL}@--all",
        f"git+{URL}#subdirectory=a/../..",
        "hg+https://a",
    ],
)
def test_what_git_should_not_be_given_is_a_line_that_cannot_be_rebuilt(tmp_path, url):
    found = read_freeze([freeze(tmp_path, f"lib @ {url}")])
    assert (found.requirements, len(found.unrebuildable)) == ([], 1)


@pytest.mark.parametrize(
    "given", ["me:walrus@git.example/a", "walrus@git.example/a", "git.example/a?token=walrus"]
)
def test_a_log_in_stays_out_of_the_requirement(tmp_path, given):
    found = read_freeze([freeze(tmp_path, f"git+https://{given}@v1")])
    assert found.requirements == ["a @ git+https://git.example/a@v1"]
    assert found.indexes.repositories == (f"https://{given}",) and "walrus" not in repr(found)


def test_an_editable_checkout_in_a_freeze_is_the_project_at_hand(tmp_path):
    write(Path("setup.py"), "setup(name='Lib')")
    found = read_freeze([freeze(tmp_path, f"-e git+{URL}@{COMMIT}#egg=lib", f"-e git+{URL}#egg=other")])
    assert [line.folder for line in found.unrebuildable] == [Path()]
    assert found.requirements == [f"other @ git+{URL}"]


@pytest.mark.parametrize(
    "url", ["file:///srv/a", "ssh://git@git.example/a", "http://git.example/a", "https://git.example/../a"]
)
def test_a_strangers_stage_names_only_plain_https(tmp_path, url):
    assert stage_lookup.find(str(stage(tmp_path / "a", "", packages=[f"lib @ {PIN}"])), is_untrusted=True)
    theirs = str(stage(tmp_path / "b", "", packages=[f"lib @ git+{url}@{COMMIT}"]))
    assert stage_lookup.find(theirs)
    with pytest.raises(UsageError, match=r"--untrusted refuses .* plain https"):
        stage_lookup.find(theirs, is_untrusted=True)


def test_a_stage_holds_no_log_in(tmp_path):
    folder = stage(tmp_path / "a", "", packages=["lib @ git+https://me:walrus@git.example/a"])
    with pytest.raises(UsageError, match="has a log-in") as refusal:
        stage_lookup.find(str(folder))
    assert "walrus" not in str(refusal.value)


def test_a_lock_keeps_its_commit_and_notices_another(tmp_path):
    file = File(name="lib", version="1", file=FOLDER, sha256=identity_of(Repository.parse(PIN)), git=PIN)
    tool = File(name="setuptools", version="1", file="a.whl", sha256="0" * 64)
    lock, path = Lock(format=1, conda=(), pypi=(file,), builder=(tool,)), tmp_path / "lock.toml"
    write_lock(path, lock)
    assert read_lock(path) == lock and file.pin == f"lib @ {PIN}"
    path.write_text(path.read_text().replace(COMMIT, OTHER))
    with pytest.raises(UsageError, match="does not match its commit"):
        read_lock(path)


def test_a_patch_moves_a_commit_and_keeps_the_log_in(tmp_path):
    line = "-e git+https://${TOKEN}@git.example/org/lib.git@%s#egg=lib&subdirectory=py\n"
    path = freeze(tmp_path, line % OTHER + "fork==1.0")
    [patched] = rewritten([path], {"lib": PIN, "fork": PIN}).values()
    assert patched.decode() == line % COMMIT + f"fork @ {PIN}\n"
    assert LockFile("uv.lock", "uv").commands({"lib": PIN}, {}) == [f"uv add 'lib @ {PIN}'"]
