"""Faults in downloading, against a mirror on loopback."""

import hashlib
import shutil
import sys

import pytest

from support import descendants, environment, eventually, is_alive, tlslab, wheel
from tlslab.base.cache import cache_root
from tlslab.base.errors import LabError
from tlslab.environments.lock_format import CondaFile, File
from tlslab.environments.locking import Locker
from tlslab.spec.cell import Indexes, Recipe


@pytest.fixture
def package(tmp_path, mirror, downloads, monkeypatch):
    """A wheel on the mirror, which is this test's index and its conda channel."""
    for name, value in mirror.variables.items():
        monkeypatch.setenv(name, value)
    mirror.add(path := wheel(tmp_path, "plain", "1.0"))
    return path


@pytest.mark.parametrize(
    ("fault", "is_condas", "cause"),
    [
        ("missing", False, "answered 404"),
        ("corrupt", False, "wrong hash"),
        ("corrupt", True, "wrong hash"),
        ("stall", False, "stalled for 1 s"),
    ],
)
def test_a_failed_download_names_its_cause_and_the_next_one_works(
    mirror, package, downloads, monkeypatch, fault, is_condas, cause
):
    sha256 = hashlib.sha256(package.read_bytes()).hexdigest()
    keys = {"name": "plain", "version": "1.0", "file": package.name, "sha256": sha256}
    file = CondaFile(**keys, build="0", subdir="noarch") if is_condas else File(**keys)
    mirror.fault = fault
    with monkeypatch.context() as impatient:
        if fault == "stall":
            impatient.setenv("PIP_TIMEOUT", "1")
            impatient.setenv("PIP_RESUME_RETRIES", "0")
        with pytest.raises(LabError, match=f"{cause}.* Check "):
            downloads().path_of(file, Indexes())
    mirror.fault = None
    assert downloads().path_of(file, Indexes()).read_bytes() == package.read_bytes()


LOCKING = """
from tlslab.base.cache import Cache
from tlslab.base.progress import Progress
from tlslab.environments.downloads import Downloads
from tlslab.environments.locking import Locker
from tlslab.spec.cell import Recipe

with Cache() as cache:
    Locker(Downloads(cache, Progress())).lock(Recipe("3.7.2", None, ("plain",)))
"""


@pytest.mark.parametrize(
    ("helper", "fault"), [("conda_worker", "silent"), ("uv pip compile", "silent to uv")]
)
def test_no_helper_outlives_kill_9(mirror, package, downloads, started, helper, fault):
    """The mirror never answers, so the helper would wait for as long as it lived."""
    if helper != "conda_worker":
        Locker(downloads()).interpreter("3.7.2", None)  # which the cache then remembers
    mirror.fault = fault
    victim = started([sys.executable, "-c", LOCKING], env=environment(PIP_DEFAULT_TIMEOUT=600))

    def waiting_family():
        assert victim.poll() is None, victim.communicate()
        family = descendants(victim.pid) if mirror.stalling.is_set() else {}
        return any(helper in line for line in family.values()) and family

    family = eventually(waiting_family)
    victim.kill()
    eventually(lambda: not any(map(is_alive, family)), 15)


def test_clean_removes_only_what_the_lab_made(package, downloads):
    Locker(downloads()).lock(Recipe("3.7.2", None, ("plain==1.0",)))
    folder = shutil.copytree(cache_root().parent, package.with_name("unused copy"))
    (folder / "mine.txt").write_text("keep")
    tlslab("clean", env={"TLSLAB_CACHE": folder})
    assert [path.name for path in folder.iterdir()] == ["mine.txt"]
