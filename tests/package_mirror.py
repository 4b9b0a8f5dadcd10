"""A mirror on loopback and a cache of a test's own, as fixtures for tests/integration and tests/e2e."""

import base64
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.utils import canonicalize_name

from package_index import without_pips_settings
from tlslab.base.cache import Cache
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
        in_background(server.serve_forever, 0.01)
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
