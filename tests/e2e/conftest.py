"""What end-to-end tests share: a TCP relay on loopback, a port, a test's own cache, and examples."""

import contextlib
import re
import shutil
import socket
import tomllib
from functools import partial

import pytest

from package_mirror import downloads, in_background, mirror  # noqa: F401
from support import ROOT, completed, environment
from tlslab.base.cache import cache_root


class Relay:
    def __init__(self, path):
        self._path = path
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.variables = {"DOCKER_HOST": f"tcp://127.0.0.1:{self._sockets[0].getsockname()[1]}"}
        in_background(self._accept)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, engine = self._sockets[0].accept()[0], socket.socket(socket.AF_UNIX)
                engine.connect(self._path)
                self._sockets += [client, engine]
                in_background(self._copy, client, engine)
                in_background(self._copy, engine, client)

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@pytest.fixture
def remote_engine(engine):
    """The same engine, reached only over TCP. Cutting the relay is its death, as the lab sees it."""
    relay = Relay(engine.api._custom_adapter.socket_path)
    yield relay
    relay.cut()


@pytest.fixture
def port():
    """A port on loopback that the kernel gives to nobody else. A server may take it with SO_REUSEADDR."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


BUILT = {
    "bases",
    "bytecode",
    "conda-packages",
    "databases",
    "downloads",
    "interpreters",
    "mutexes",
    "packages",
    "repodata",
    "uv",
}


@pytest.fixture
def own_cache(tmp_path):
    """Makes a cache that links to what the usual one has built, and has its own runs, logs and labels.

    So a test can judge what its runs leave behind, whatever runs beside it.
    """

    def make(remembers_locks=True):
        root = tmp_path / "own-cache" / cache_root().name
        root.mkdir(parents=True)
        for name in BUILT | ({"resolved"} if remembers_locks else set()):
            (cache_root() / name).mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(cache_root() / name)
        for known in cache_root().glob("sizes.json"):  # or a run that adds a file would measure all again
            shutil.copy(known, root)
        return root

    return make


@pytest.fixture(scope="session")
def example(once):
    """Runs a command line of the docs, once for all the tests that look at it.

    The line stays as the reader types it. make's knobs, from the environment, cut the delay and the
    samples, and the backend is local unless `docker` is set.
    """

    def run(line, docker, folder):
        results = folder / "results.json"
        env = {"COLUMNS": 80, "MAKELEVEL": None, "MAKEFLAGS": None, "RESULTS": results, "SAMPLES": 1}
        env |= {} if docker else {"DOCKER_HOST": f"unix://{folder}/no-engine"}
        if stage := re.fullmatch(r"make stage-(\d+)", line):
            (path,) = ROOT.glob(f"stages/{stage[1]}-*/stage.toml")
            env |= {"DELAY": 0.3} if tomllib.loads(path.read_text()).get("delay", 0) > 0.3 else {}
        line = re.sub(r"^\.venv/bin/tlslab (run|explain|bisect)\b", rf"\g<0> --json '{results}'", line)
        return completed(line, results, shell=True, cwd=ROOT, env=environment(**env))

    return lambda line, docker=False: once(f"{line} {docker}", partial(run, line, docker)).check()
