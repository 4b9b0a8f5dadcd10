"""A package index and a proxy on loopback, with the habits of those that companies run."""

import base64
import contextlib
import hashlib
import json
import select
import socket
import ssl
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support import write
from tlslab.spec.cell import Indexes

_JSON = "application/vnd.pypi.simple.v1+json"


class _Server(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.asked = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client that refused the certificate


class _Quiet(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def log_message(self, *_):
        pass


class Index(_Server):
    def __init__(self, folder, login=None, absent=404, certificate=None):
        """`login` is USER:PASSWORD, `absent` the status for what it lacks, and `certificate` trustme's."""
        super().__init__(_IndexRequest)
        folder.mkdir()
        self.folder, self.login, self.absent = folder, login, absent
        self.files, self.is_down, self.busy_answers = {}, False, 0
        self.vulnerabilities, self.redirects = {}, {}
        """What the JSON API lists, by "NAME VERSION"; and where some paths lead."""
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.origin = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/simple"
        self.indexes = Indexes(self.url)

    def url_with(self, login):
        return self.url.replace("://", f"://{login}@")

    def add_file(self, name, path, day, **more):
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        entry = {"filename": path.name, "url": f"/files/{path.name}", "hashes": {"sha256": sha256}}
        self.files.setdefault(name, []).append(entry | {"upload-time": f"{day}T00:00:00Z"} | more)
        return sha256

    def add(self, release, day, *requires, tag="py2.py3-none-any", code="", extras=(), files=None, **more):
        """Add a wheel, and return its hash. In the names of further `files`, INFO is its .dist-info."""
        name, version = release.split()
        path, about = self.folder / f"{name}-{version}-{tag}.whl", f"{name}-{version}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        lines += [
            *(f"Provides-Extra: {extra}" for extra in extras),
            *(f"Requires-Dist: {r}" for r in requires),
        ]
        members = {
            f"{name}/core.py": code,
            f"{about}/METADATA": "\n".join(lines) + "\n",
            f"{about}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        members |= {member.replace("INFO", about): text for member, text in (files or {}).items()}
        members[f"{about}/RECORD"] = "".join(f"{member},,\n" for member in (*members, f"{about}/RECORD"))
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in members.items():
                wheel.writestr(zipfile.ZipInfo(member), text)
        return self.add_file(name, path, day, **more)

    def add_sdist(self, release, day, *requires, setup="", is_static=False):
        """With `is_static`, uv can read its metadata without a build."""
        name, version = release.split()
        project = self.folder / f"{name}-{version}"
        write(project / f"{name}.egg-info/PKG-INFO", f"Name: {name}\nVersion: {version}\n")
        write(project / f"{name}.egg-info/requires.txt", "\n".join(requires))
        write(project / "setup.py", setup)
        if is_static:
            write(project / "PKG-INFO", f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n")
        path = self.folder / f"{project.name}.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            archive.add(project, project.name)
        return self.add_file(name, path, day)


class _IndexRequest(_Quiet):
    def do_GET(self):
        index, name = self.server, self.path.rstrip("/").rsplit("/", 1)[1]
        index.asked.append(self.path)
        sent = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1]).decode()
        if index.is_down:
            self.answer(410)
        elif index.busy_answers:
            index.busy_answers -= 1
            self.answer(503, Retry_After=1)
        elif index.login and sent.removesuffix(":") != index.login:
            self.answer(401, WWW_Authenticate='Basic realm="packages"')
        elif self.path.startswith("/files/") and (index.folder / name).is_file():
            self.answer(200, (index.folder / name).read_bytes(), Content_Type="application/octet-stream")
        elif self.path in index.redirects:
            self.answer(301, Location=index.redirects[self.path])
        elif name == "json" and (release := " ".join(self.path.split("/")[2:4])) in index.vulnerabilities:
            self.answer(200, json.dumps({"vulnerabilities": index.vulnerabilities[release]}).encode())
        elif name not in index.files:
            self.answer(index.absent)
        elif _JSON in self.headers.get("Accept", ""):
            page = {"meta": {"api-version": "1.0"}, "name": name, "files": index.files[name]}
            self.answer(200, json.dumps(page).encode(), Content_Type=_JSON)
        else:
            link = '<a href="{url}#sha256={hashes[sha256]}">{filename}</a>'
            links = [link.format_map(file) for file in index.files[name]]
            self.answer(200, "\n".join(["<!DOCTYPE html>", *links]).encode(), Content_Type="text/html")

    do_HEAD = do_GET


class Proxy(_Server):
    """Leads every host name to one server on loopback, so only a client that uses it finds that server."""

    def __init__(self, server):
        super().__init__(_ProxyRequest)
        self.behind = server.server_address
        self.url = f"http://127.0.0.1:{self.server_port}"


class _ProxyRequest(_Quiet):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self._relay(self.path, b"")

    def do_GET(self):
        url = urlsplit(self.path)
        self._relay(url.netloc, f"{self.command} {url.path} HTTP/1.0\r\n{self.headers}".encode())

    do_HEAD = do_GET

    def _relay(self, host, first):
        self.server.asked.append(host)
        with socket.create_connection(self.server.behind) as far, contextlib.suppress(OSError):
            far.sendall(first)
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def without_pips_settings(variables):
    """Changes to an environment, after which pip knows no index, proxy or certificate of this machine's."""
    prefixes = ("PIP_", "UV_", "POETRY_", "PIPENV_", "SSL_CERT_")
    own = [n for n in variables if n.startswith(prefixes) or n.upper().endswith(("_PROXY", "_CA_BUNDLE"))]
    return dict.fromkeys(own) | {"PIP_CONFIG_FILE": "/dev/null"}
