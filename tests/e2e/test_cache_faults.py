"""Faults in downloading and building.

One cache is filled from nothing. Each test takes a copy, removes the part that it wants built again,
and has a mirror on loopback for its network.
"""

import shutil
import subprocess
from functools import partial
from types import SimpleNamespace

import pytest

from support import (
    TLSLAB,
    descendants,
    environment,
    eventually,
    is_alive,
    listing,
    tlslab,
    untimed_lines,
    write,
)
from tlslab.base.cache import Cache, cache_root

WORDS = ["7", "--variant", "pyopenssl", "--backend", "local"]
CACHE = "the café's cache"


@pytest.fixture
def filled(once, started):
    """A cache that two runs filled at the same time, with their exit statuses and their progress."""

    def fill(folder):
        env = environment(TLSLAB_CACHE=folder / CACHE)
        runs = [started([TLSLAB, "run", *WORDS], env=env) for _ in range(2)]
        said = "".join(each.communicate(timeout=600)[1] for each in runs)
        return SimpleNamespace(
            root=folder / CACHE / cache_root().name, statuses=[each.returncode for each in runs], said=said
        )

    return once("a cache filled from nothing", fill)


@pytest.fixture
def env(tmp_path, mirror, filled):
    for path in filled.root.glob("downloads/*/*"):
        mirror.add(path)
    yield mirror.variables | {"TLSLAB_CACHE": tmp_path / CACHE}
    shutil.rmtree(tmp_path / CACHE, ignore_errors=True)


@pytest.fixture
def root(env, filled):
    root = env["TLSLAB_CACHE"] / filled.root.name
    root.parent.mkdir()
    subprocess.run(["cp", "-a", filled.root, root], check=True)
    return root


def matching(root, *patterns):
    found = [list(root.glob(pattern)) for pattern in patterns]
    assert all(found), f"the cache lacks one of {patterns}"
    return [path for paths in found for path in paths]


def remove(root, *patterns):
    for path in matching(root, *patterns):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def run(env, root):
    return partial(tlslab, "run", *WORDS, env=env)


def test_a_failed_download_leaves_the_cell_unbuilt_and_the_next_run_works(mirror, root, run):
    remove(root, "packages/requests-*", "downloads/*/requests-*")
    mirror.fault = "corrupt"
    cell = run(status=125).first
    assert cell["verdict"] == "unbuilt" and "wrong hash" in cell["error"] and "Check " in cell["error"]
    mirror.fault = None
    assert run().first["verdict"] == "ok"


@pytest.fixture
def survives_kill_9(mirror, env, root, run, started):
    """Kills a run when `moment(pid)` comes true. The next run must work, and clear up."""

    def check(moment):
        victim = started([TLSLAB, "run", *WORDS], env=environment(**env))
        eventually(lambda: moment(victim.pid) or victim.poll() is not None, 600)
        assert victim.poll() is None, victim.communicate()
        family = descendants(victim.pid)
        victim.kill()
        victim.wait()
        assert list((root / "runs").iterdir())
        mirror.fault = None
        assert run().first["verdict"] == "ok"
        eventually(lambda: not any(map(is_alive, family)))
        assert list((root / "runs").iterdir()) == []

    return check


def test_kill_9_while_downloading(mirror, root, survives_kill_9):
    remove(root, "packages/requests-*", "downloads/*/requests-*")
    mirror.fault = "stall"
    survives_kill_9(lambda _: mirror.stalling.is_set())


@pytest.mark.parametrize(
    ("step", "part"),
    [
        ("conda_worker", ("interpreters/*", "conda-packages/python-*")),
        ("prepare.py packages", ("packages/*",)),
    ],
)
def test_kill_9_while_building(root, survives_kill_9, step, part):
    remove(root, *part)
    survives_kill_9(lambda pid: any(step in line for line in descendants(pid).values()))


STUCK_HALF_WAY = """
    import os, time
    path = os.path.join(os.path.dirname(os.__file__), "socket.pyc")
    start = open(path, "rb").read(100)
    os.unlink(path)
    open(path, "wb").write(start)
    open({sign!r}, "w").close()
    time.sleep(600)
"""


def test_kill_9_while_compiling_the_standard_library(root, survives_kill_9, tmp_path):
    """This step works in place, and is over too soon to be seen from outside: it is held open."""
    (prefix,), sign = (root / "interpreters").iterdir(), tmp_path / "stuck"
    (prefix / "stdlib-compiled").unlink()
    write(prefix / "lib/python2.6/sitecustomize.py", STUCK_HALF_WAY.format(sign=str(sign)))
    Cache().seal(prefix)
    survives_kill_9(lambda _: sign.exists())


def test_two_runs_at_once_on_one_empty_cache(filled):
    assert filled.statuses == [0, 0], filled.said
    assert untimed_lines(filled.said).count("building Python 2.6.9") == 1, filled.said


def test_corrupt_cached_files_are_replaced(root, run):
    patterns = ("downloads/*/*", "packages/*/tree/**/sessions.py*", "interpreters/*/lib/python*/ssl.py*")
    for path in matching(root, *patterns):
        path.write_bytes(b"raise SystemExit('corrupt')")
    assert run().first["verdict"] == "ok"
    assert not any(b"SystemExit('corrupt')" in path.read_bytes() for path in matching(root, *patterns[1:]))


def test_a_warm_run_needs_no_network_and_builds_nothing(mirror, root, run):
    built = matching(root, "interpreters/*/lib", "packages/*/tree")
    before = listing(*built)
    assert run().first["verdict"] == "ok"
    assert mirror.asked == [] and listing(*built) == before


def test_a_full_disk(env, tmp_path, program):
    if subprocess.run([program("unshare"), "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this kernel gives no user namespace, in which to mount a small disk")
    env["TLSLAB_CACHE"].mkdir()
    for size in ("2m", "150m"):  # too small for the downloads, and for the environment
        mount = f'mount -t tmpfs -o size={size} none "$TLSLAB_CACHE" && exec "$@"'
        small = ("unshare", "-rm", "sh", "-c", mount, "sh", TLSLAB)
        run = tlslab("run", *WORDS, env=env, executable=small, status=125)
        assert "the disk is full" in run.prose + run.err, run.out


def test_a_full_disk_under_the_result_file_still_shows_the_table():
    run = tlslab("run", *WORDS, "--json", "/dev/full", status=125)
    assert "No space left" in run.err and "7-sni" in run.out
