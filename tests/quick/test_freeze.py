import pytest

from support import freeze, write
from tlslab.base.errors import UsageError
from tlslab.spec.cell import Cell, Label, Recipe
from tlslab.spec.expand import Choices
from tlslab.spec.requirements import read_freeze
from tlslab.spec.requirements.freeze import BUILD_FOLDER, LOCAL_PATH, MAX_PACKAGES, NOT_A_REQUIREMENT
from tlslab.spec.user_script import UserRun, with_lab_fetch

CLEAN = "requests==2.21.0\nzope.event==4.4\n"
CELL = Cell(Label("test"), Recipe("3.7"))


def brought(script, extras):
    return list(dict(UserRun((str(script),)).cell(CELL.label, CELL.environment, extras).workload.files))


def request_of(path):
    found = read_freeze([path])
    assert found.unrebuildable == []
    return Recipe("3.7", requirements=tuple(found.requirements)).request


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        "# café\n\n  Zope_Event == 4.4  # why\nREQUESTS==2.21.0".encode(),
        b"requests==2.21.0 \\\n    --hash=sha256:" + b"0" * 64 + b"\nzope.event==4.4\n",
        b"pkg-resources==0.0.0\npkg_resources==0.0.0\n" + CLEAN.encode(),
        b"-r more/base.txt\nzope.event==4.4\n",
    ],
)
def test_a_file_as_people_save_it_asks_for_the_same(tmp_path, saved):
    write(tmp_path / "more" / "base.txt", "requests==2.21.0\n-r ../saved.txt\n")
    (tmp_path / "saved.txt").write_bytes(saved)
    assert request_of(tmp_path / "saved.txt") == request_of(write(tmp_path / "clean.txt", CLEAN))


def test_lines_that_cannot_be_rebuilt_are_all_named_without_their_passwords(tmp_path):
    lines = ["six==1.0", "-e ./absent", "./vendor/x", "a @ hg+https://me:hunter2@example.invalid/a", "b 1.0"]
    found = read_freeze([freeze(tmp_path, *lines)])
    assert [line.where.rsplit(" ", 1)[1] for line in found.unrebuildable] == ["2", "3", "4", "5"]
    assert "hunter2" not in repr(found)


def test_an_index_password_is_not_in_the_repr(tmp_path):
    found = read_freeze([freeze(tmp_path, "--index-url https://me:hunter2@example.invalid/simple")])
    assert "hunter2" in found.indexes.main and "hunter2" not in repr(found)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("".join(f"p{n}==1\n" for n in range(MAX_PACKAGES + 1)), "limit of 2000 packages"),
        ("#" * 3_000_000, "limit of 2 MB"),
        ("-r absent.txt\n", "line 1 includes absent.txt"),
    ],
    ids=["packages", "size", "include"],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read_freeze([write(tmp_path / "freeze.txt", content)])


@pytest.mark.parametrize(
    ("packages", "args"),
    [
        (["grequests", "gevent", "requests"], ("grequests", "requests")),
        (["Gevent", "urllib3"], ("gevent", "urllib3")),
        (["httpx"], ("asyncio", "httpx")),
        (["aiohttp"], ("asyncio", "aiohttp")),
        ([], ("threads", "urllib")),
    ],
)
def test_the_labs_fetch_suits_the_freeze(packages, args):
    assert with_lab_fetch(CELL, packages, Choices()).workload.args == args


def test_brought_files_keep_their_place_beside_the_script(tmp_path):
    script = write(tmp_path / "app" / "main.py", "")
    extras = [write(tmp_path / "app" / "lib" / "a.py", ""), write(tmp_path / "elsewhere" / "b.py", "")]
    write(tmp_path / "app" / ".git" / "HEAD", "")
    assert brought(script, extras) == ["lib/a.py", "b.py"]
    assert brought(script, [script.parent]) == ["lib"]


def test_too_much_to_bring_is_refused(tmp_path):
    with (tmp_path / "data").open("wb") as sparse:
        sparse.truncate(2**30)
    with pytest.raises(UsageError, match="256 MB"):
        brought(write(tmp_path / "app.py", ""), [tmp_path / "data"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("freeze.txt", "six" + " " * 1_900_000 + "x", "line 1 is longer than the limit"),
        ("uv.lock", "<<<<<<< HEAD\nversion = 1\n", "merge conflict"),
        ("poetry.lock", "[[package]\n", "not valid TOML"),
        ("Pipfile.lock", "[]", 'no "_meta"'),
        ("pylock.toml", 'lock-version = "1.0"\n', "created-by"),
        ("pyproject.toml", '[project]\nname = "a"\ndynamic = ["dependencies"]\n', "only a build can tell"),
    ],
    ids=lambda value: value[:14],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(UsageError, match=message):
        read_freeze([write(tmp_path / name, content)])


def test_a_conda_freeze_is_told_from_a_path_of_the_users(tmp_path):
    lines = ["pyOpenSSL @ file:///home/conda/feedstock_root/build_artifacts/pyopenssl_16/work", "./vendor/x"]
    found = read_freeze([freeze(tmp_path, *lines, "a" * 300)])
    assert [line.problem for line in found.unrebuildable] == [BUILD_FOLDER, LOCAL_PATH, NOT_A_REQUIREMENT]
