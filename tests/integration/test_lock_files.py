"""The locks of uv, Poetry, Pipenv and pip, read and fetched from an index on loopback."""

import pytest

from support import FIXTURES, make_venv
from tlslab.base.errors import UsageError
from tlslab.environments.locking import Locker
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe
from tlslab.spec.lock_file import LockFile
from tlslab.spec.requirements import Parts, read_freeze
from tool_locks import DAY, DEV, KINDS, MAIN, TLS, LockedProject, as_freeze, filled_index, pins_of

every_kind = pytest.mark.parametrize("kind", KINDS)


def live_kinds(*but):
    """Run a test with the lab's own uv, and with the other tools in `make long`."""
    marks = {kind: [] if kind == "uv" else [pytest.mark.long] for kind in KINDS if kind not in but}
    return pytest.mark.parametrize("kind", [pytest.param(kind, marks=marks[kind]) for kind in marks])


@pytest.fixture
def index(tmp_path):
    with filled_index(tmp_path / "index") as server:
        yield server


@pytest.fixture
def saved(kind, tmp_path, index):
    return LockedProject(tmp_path / "service", kind, index).with_saved_lock()


@pytest.fixture
def live(kind, tmp_path, index, once):
    tool = KINDS[kind].tool
    tool_venv = tool and once(tool, lambda folder: make_venv(folder, tool, compiled=False))
    return LockedProject(tmp_path / "service", kind, index, tool_venv).with_new_lock()


def recipe_of(path, python="3.12.1", **parts):
    found = read_freeze([path], Parts(**parts))
    assert not found.unrebuildable
    return Recipe(python, None, tuple(found.requirements), indexes=found.indexes, lock_file=found.lock_file)


@pytest.fixture
def locked(downloads):
    """The packages that the lab would install from a file."""
    run = downloads()
    return lambda *args, **parts: Locker(run).lock(recipe_of(*args, **parts)).packages


@every_kind
def test_a_lock_gives_what_its_tool_installed_although_there_are_newer_releases(kind, saved, locked, index):
    if kind != "pyproject":
        index.add("speedup 9.0", DAY)
    packages = locked(saved.path)
    assert packages == pins_of(kind)
    if KINDS[kind].install_command:
        assert as_freeze(packages) == (FIXTURES / "locks" / kind / "installed.txt").read_text()


@every_kind
def test_markers_and_parts_are_judged_for_the_target(kind, saved, locked, index):
    index.add("setuptools 56.0.0", DAY)
    usual, path = pins_of(kind), saved.path
    if kind not in ("pip", "pipenv"):  # these two lock for the Python that runs them
        assert locked(path, "3.8.10") == usual | {"backport": "1.0"}
    if kind not in ("pip", "uv-export"):  # these two have no parts
        assert locked(path, groups=("dev",)) == MAIN | DEV
        assert locked(path, has_default_groups=False) == MAIN
    if kind not in ("pip", "uv-export", "pipenv"):
        assert locked(path, extras=("TLS",)) == usual | TLS
    if kind.startswith("poetry"):
        assert locked(path, groups=("all_ds",)) == usual | {"driver": "1.0"}
    with pytest.raises(UsageError, match=r"--extra nope: .* has no such extra"):
        locked(path, extras=("nope",))


@every_kind
def test_a_renamed_copy_from_windows_is_read_and_its_hashes_are_checked(kind, saved, locked, index):
    text, copy = saved.path.read_text(), saved.path.with_name("renamed-copy")
    copy.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert locked(copy) == pins_of(kind)
    if kind != "pyproject":
        copy.write_text(text.replace(index.files["speedup"][0]["hashes"]["sha256"], "0" * 64))
        with pytest.raises(Unavailable, match=r"speedup.* has the wrong hash"):
            locked(copy)


def test_a_gap_in_a_lock_is_noted_for_a_wheel_and_not_for_an_sdist(index, downloads):
    index.add("setuptools 69.0.0", DAY)
    index.add("mailer 1.0", DAY, "resolver")
    index.add_sdist("signer 1.0", DAY, "resolver")
    lock_file = LockFile("uv.lock", "uv", frozenset({"mailer", "signer"}))
    pins = ("mailer==1.0", "signer==1.0")
    lock = Locker(downloads()).lock(Recipe("3.12.1", None, pins, indexes=index.indexes, lock_file=lock_file))
    assert list(lock.notes) == ["mailer 1.0 requires resolver, which uv.lock leaves out"]


@live_kinds("uv-0.2")
def test_a_new_lock_gives_what_its_tool_installs(kind, live, locked):
    assert locked(live.path) == live.installed_by_the_tool() == pins_of(kind)


@live_kinds("pyproject", "uv-0.2")
def test_the_commands_for_a_fix_make_the_tool_lock_it(kind, live, locked):
    commands = recipe_of(live.path).lock_file.commands({"base": "1.0"}, pins_of(kind))
    assert commands[0].split()[0] == kind.split("-")[0]
    live.run(" && ".join(commands))
    assert locked(live.path) == pins_of(kind) | {"base": "1.0"}
