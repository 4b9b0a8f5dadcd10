import hashlib
import os
import pickle
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from run_count import RunCount
from tlslab.base.masking import secrets

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# It also draws the constants of the modules that are imported, which differ with the tests that ran before.
providers._get_local_constants = providers.Constants


def pytest_configure(config):
    config.pluginmanager.register(RunCount(config))


def pytest_xdist_auto_num_workers():
    """Two for each core, since most tests spend half of their time waiting."""
    return min(2 * (os.cpu_count() or 1), 12)


@pytest.fixture(autouse=True)
def no_secrets():
    """A secret that one test leaves would be masked in the next one's output."""
    secrets.forget()


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` calls `make(folder)` once in a test run, and gives every worker its result."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def result(name, make):
        stem = shared / f"once-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        with FileLock(stem.with_suffix(".lock")):
            if not stem.exists():
                stem.write_bytes(pickle.dumps(make(Path(tempfile.mkdtemp(dir=shared)))))
        return pickle.loads(stem.read_bytes())

    return result


def need(is_there, what):
    """CI must run everything, so there a missing tool is a failure."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def engine():
    import docker

    try:
        client = docker.from_env()
        client.ping()
    except Exception:
        client = None
    need(client, "a Docker engine")
    return client


@pytest.fixture(params=["local", "docker"])
def backend(request):
    if request.param == "docker":
        request.getfixturevalue("engine")
    return request.param


@pytest.fixture(scope="session")
def program():
    def find(name):
        need(shutil.which(name), f"{name} on the PATH")
        return shutil.which(name)

    return find


@pytest.fixture(scope="session")
def labs_programs():
    """The folder of the lab's `python` and `openssl`, since a system's own may lack old ciphers."""
    from tlslab.engine.session import Session
    from tlslab.spec.cell import Cell, Label, Recipe

    with Session("local") as session:
        return session.builder.build(Cell(Label("app"), Recipe("3.11"))).environment.interpreter / "bin"


@pytest.fixture
def started():
    """Starts processes, and ends those that a failing test leaves."""
    processes = []

    def start(command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([str(word) for word in command], **pipes | options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
