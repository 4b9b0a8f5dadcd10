"""Faults in downloading and building. Each test has an empty cache, fed by a mirror on loopback."""

import subprocess
from functools import partial

import pytest

from support import TLSLAB, descendants, environment, eventually, is_alive, tlslab, write
from tlslab.base.cache import Cache, cache_root
from tlslab.environments.locking import committed_locks
from tlslab.spec import catalog

WORDS = ["7", "--variant", "pyopenssl", "--backend", "local"]


@pytest.fixture(scope="module")
def real_files(tmp_path_factory):
    cache = tmp_path_factory.mktemp("downloads")
    tlslab("build", "7", "--backend", "local", env={"TLSLAB_CACHE": cache})
    locks = committed_locks(catalog.find("7").folder / "locks").values()
    files = {file for lock in locks for file in (*lock.conda, *lock.pypi, *lock.builder)}
    return [cache / cache_root().name / "downloads" / file.sha256 / file.file for file in files]


@pytest.fixture
def env(tmp_path, mirror, real_files):
    for path in real_files:
        mirror.add(path)
    return mirror.variables | {"TLSLAB_CACHE": tmp_path / "the café's cache"}


@pytest.fixture
def root(env):
    return env["TLSLAB_CACHE"] / cache_root().name


@pytest.fixture
def run(env):
    return partial(tlslab, "run", *WORDS, env=env)


@pytest.mark.parametrize(
    ("fault", "cause"), [("missing", "answered 404"), ("corrupt", "wrong hash"), ("stall", "stalled for 1 s")]
)
def test_a_failed_download_names_its_cause_and_the_next_run_works(mirror, env, run, fault, cause):
    mirror.fault = fault
    cell = run(env=env | {"PIP_TIMEOUT": "1", "PIP_DEFAULT_TIMEOUT": "1"}, status=125).first
    assert cell["verdict"] == "unbuilt" and cause in cell["error"] and "Check " in cell["error"]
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


def test_kill_9_while_downloading(mirror, survives_kill_9):
    mirror.fault = "stall"
    survives_kill_9(lambda _: mirror.stalling.is_set())


@pytest.mark.parametrize("step", ["conda_worker", "prepare.py packages"])
def test_kill_9_while_building(survives_kill_9, step):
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


def test_kill_9_while_compiling_the_standard_library(env, root, survives_kill_9, tmp_path):
    """This step works in place, and is over too soon to be seen from outside: it is held open."""
    tlslab("build", "7", "--backend", "local", env=env)
    (prefix,), sign = (root / "interpreters").iterdir(), tmp_path / "stuck"
    (prefix / "stdlib-compiled").unlink()
    write(prefix / "lib/python2.6/sitecustomize.py", STUCK_HALF_WAY.format(sign=str(sign)))
    Cache().seal(prefix)
    survives_kill_9(lambda _: sign.exists())


def test_two_runs_at_once_on_one_empty_cache(env, started):
    runs = [started([TLSLAB, "run", *WORDS], env=environment(**env)) for _ in range(2)]
    said = "".join(each.communicate(timeout=600)[1] for each in runs)
    assert [each.returncode for each in runs] == [0, 0], said
    assert said.count("building Python") == 1


def test_corrupt_cached_files_are_replaced(root, run):
    run()
    damaged = [*root.glob("downloads/*/*"), *root.glob("packages/*/tree/**/sessions.py*")]
    for path in [*damaged, *root.glob("interpreters/*/lib/python*/ssl.py*")]:
        path.write_bytes(b"raise SystemExit('corrupt')")
    assert run().first["verdict"] == "ok"


def test_a_warm_run_needs_no_network_and_builds_nothing(mirror, run):
    run()
    mirror.files.clear()
    assert run().err.splitlines()[0].startswith("7-sni/py2.6/pyopenssl: ok")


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


def test_clean_removes_only_what_the_lab_made(env, root, run):
    run()
    (env["TLSLAB_CACHE"] / "mine.txt").write_text("keep")
    tlslab("clean", env=env)
    assert [path.name for path in env["TLSLAB_CACHE"].iterdir()] == ["mine.txt"]
