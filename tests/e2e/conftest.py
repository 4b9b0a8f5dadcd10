"""What end-to-end tests share: a mirror and a TCP relay on loopback, a test's own cache, and examples."""

import base64
import contextlib
import hashlib
import os
import re
import shutil
import socket
import threading
import tomllib
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.utils import canonicalize_name

from package_index import without_pips_settings
from support import ROOT, completed, environment
from tlslab.base.cache import Cache, cache_root
from tlslab.base.progress import Progress
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import CondaFile


def in_background(work, *args):
    threading.Thread(target=work, args=args, daemon=True).start()


class Mirror(ThreadingHTTPServer):
    """Serves files as both a package index and a conda channel do, faithfully or with a fault."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.asked = []
        self.fault = self.password = None
        self.stalling, self.closed = threading.Event(), threading.Event()
        self.variables = {
            "TLSLAB_CONDA_MIRROR": self.url,
            "PIP_INDEX_URL": f"{self.url}/simple",
            "no_proxy": "*",
        }

    def add(self, path):
        self.files[path.name] = path

    def page(self, project):
        links = [
            f'<a href="/files/{name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}">{name}</a>'
            for name, path in self.files.items()
            if canonicalize_name(name).startswith(f"{project}-")
        ]
        return "\n".join(links).encode()

    def handle_error(self, *_):
        pass  # a killed client


class _Request(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, name = self.server, self.path.rstrip("/").rsplit("/", 1)[1]
        secret = base64.b64encode(f"me:{mirror.password}".encode()).decode()
        is_page = self.path.startswith("/simple/")
        mirror.asked.append(self.path)
        is_uv = self.headers.get("User-Agent", "").startswith("uv/")
        if mirror.fault == "silent" or (mirror.fault == "silent to uv" and is_uv):
            mirror.stalling.set()
            return mirror.closed.wait()
        if mirror.password and self.headers["Authorization"] != f"Basic {secret}":
            return self.send_error(401)
        if not is_page and (name not in mirror.files or mirror.fault == "missing"):
            return self.send_error(404)
        body = mirror.page(name) if is_page else mirror.files[name].read_bytes()
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if is_page else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "HEAD":
            return None
        if mirror.fault == "stall" and not is_page:
            self.wfile.write(body[: len(body) // 2])
            mirror.stalling.set()
            return mirror.closed.wait()
        return self.wfile.write(body[::-1] if mirror.fault == "corrupt" and not is_page else body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    with Mirror() as server:
        in_background(server.serve_forever)
        yield server
        server.closed.set()
        server.shutdown()


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """A function that begins a new run on one cache. conda-forge and this machine's pip play no part."""

    def interpreter(_, python, openssl):
        return (CondaFile(name="python", version=python, file="a", sha256="0" * 64, build="0", subdir="a"),)

    for name, value in without_pips_settings(os.environ).items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    monkeypatch.setenv("TLSLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(conda, "solve_interpreter", interpreter)
    with Cache() as cache:
        yield lambda: Downloads(cache, Progress())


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


BUILT = {"bases", "conda-packages", "downloads", "interpreters", "mutexes", "packages", "repodata", "uv"}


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
