"""The ways in which the Docker CLI reaches an engine. Each leads to this machine's, through loopback."""

import asyncio
import base64
import hashlib
import json
import os
import ssl
import threading

import pytest
import trustme

from support import tlslab, write
from tlslab.backends.docker import engine as engines
from tlslab.backends.docker.ssh import command_for
from tlslab.base.errors import LabError

SMALL = ("2", "--python", "3.7", "--count", "3", "--delay", "0.2")
# More than fits in one TLS record or one pipe, in both directions at once.
ECHO = "import sys; print(sys.stdout.write('y' * 300000))\n" + "#" * 300000 + "\nraise SystemExit(7)\n"


class Proxy:
    """Passes connections on to the engine's socket, and keeps what the clients sent."""

    def __init__(self, path, context=None):
        self._path, self.sent = path, bytearray()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=context)
        )
        self.host = f"tcp://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, reader, writer):
        async def copy(source, target, kept):
            while data := await source.read(65536):
                kept += data
                target.write(data)
            target.close()

        from_engine, to_engine = await asyncio.open_unix_connection(self._path)
        both = copy(reader, to_engine, self.sent), copy(from_engine, writer, bytearray())
        await asyncio.gather(*both, return_exceptions=True)

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)


@pytest.fixture
def socket_path(engine):
    return engine.api._custom_adapter.socket_path


@pytest.fixture
def proxy(socket_path):
    made = []
    yield lambda context=None: made.append(Proxy(socket_path, context)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def config(tmp_path, monkeypatch):
    """An empty folder for the CLI's settings, and no variable that names an engine."""
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "config"))
    return tmp_path / "config"


def secured(folder, wants_client=True):
    """Write the client's files as the CLI names them, and return the server's context."""
    folder.mkdir(parents=True)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    if wants_client:
        client = authority.issue_cert("client.test")
        client.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        client.private_key_pem.write_to_path(folder / "key.pem")
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def context_at(config, name, host, skips_checks=False):
    meta = {
        "Name": name,
        "Metadata": {},
        "Endpoints": {"docker": {"Host": host, "SkipTLSVerify": skips_checks}},
    }
    write(
        config / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json", json.dumps(meta)
    )


def certificates_of(config, name):
    return config / "contexts/tls" / hashlib.sha256(name.encode()).hexdigest() / "docker"


def ssh_stand_in(folder, code):
    write(folder / "bin/ssh", f"#!/bin/sh\n{code}\n").chmod(0o755)
    return {"PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}"}


def check_a_run_and_a_console(env):
    run = tlslab("run", *SMALL, env=env)
    assert (run.first["backend"], run.first["verdict"]) == ("docker", "serial")
    console = tlslab("shell", "2", "--python", "3.7", stdin=ECHO, env=env, status=7)
    assert console.out == "y" * 300000 + "300000\n"


def test_an_engine_over_tls_is_checked_against_dockers_own_ca(config, proxy, tmp_path):
    server = proxy(secured(tmp_path / "certs"))
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    env = {"DOCKER_HOST": server.host, "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": tmp_path / "certs"}
    tlslab("build", *SMALL[:3], "--backend", "docker")
    run = tlslab("run", *SMALL, env=env | {"CURL_CA_BUNDLE": other, "REQUESTS_CA_BUNDLE": other})
    assert (run.first["backend"], run.first["verdict"]) == ("docker", "serial") and b"/attach" in server.sent

    other.replace(tmp_path / "certs/ca.pem")
    refused = tlslab("run", *SMALL, env=env, status=125)
    assert "certificate verify failed" in refused.err and "backend: local" not in refused.err


def test_an_engine_over_ssh_needs_only_ssh(config, socket_path, program, tmp_path):
    asked = tmp_path / "asked"
    env = ssh_stand_in(
        tmp_path, f'echo "$*" >> {asked}; for last; do :; done; unset DOCKER_HOST; eval "exec $last"'
    )
    program("docker")
    check_a_run_and_a_console(env | {"DOCKER_HOST": f"ssh://me@engine.test:2222{socket_path}"})
    assert set(asked.read_text().splitlines()) == {
        f"-l me -p 2222 -T -- engine.test docker --host unix://{socket_path} system dial-stdio"
    }


def test_a_remote_engine_that_does_not_answer_is_an_error(config, tmp_path):
    env = ssh_stand_in(tmp_path, "echo 'me@engine.test: Permission denied (publickey).' >&2; exit 255")
    run = tlslab("run", *SMALL, env=env | {"DOCKER_HOST": "ssh://me@engine.test"}, status=125)
    assert "Permission denied (publickey)" in run.err and "DOCKER_HOST" in run.err
    assert "backend: local" not in run.err


@pytest.mark.parametrize("url", ["ssh://", "ssh://me:secret@engine.test", "ssh://engine.test:port"])
def test_a_malformed_ssh_address_is_refused(url):
    with pytest.raises(ValueError):
        command_for(url)


@pytest.mark.parametrize("kind", ["plain", "both certificates", "only a CA", "unchecked"])
def test_a_context_leads_to_its_engine(config, proxy, tmp_path, monkeypatch, kind):
    folder = tmp_path / "unused" if kind == "unchecked" else certificates_of(config, "far")
    server = proxy(None if kind == "plain" else secured(folder, kind == "both certificates"))
    context_at(config, "far", server.host, skips_checks=kind == "unchecked")
    monkeypatch.setenv("DOCKER_CONTEXT", "far")
    assert engines.connect().ping() and b"/_ping" in server.sent


def test_the_variables_come_before_the_current_context(config, proxy, monkeypatch):
    current, named, direct = proxy(), proxy(), proxy()
    context_at(config, "current", current.host)
    context_at(config, "named", named.host)
    write(config / "config.json", '{"currentContext": "current"}')
    steps = [("DOCKER_CONTEXT", "", current), ("DOCKER_CONTEXT", "named", named)]
    for variable, value, expected in [*steps, ("DOCKER_HOST", direct.host, direct)]:
        monkeypatch.setenv(variable, value)
        assert not expected.sent and engines.connect() and expected.sent


def test_an_unknown_context_is_not_the_default_one(config, monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(LabError, match="context 'gone'") as raised:
        engines.connect()
    assert not isinstance(raised.value, engines.NoLocalEngine)


def test_a_build_runs_no_credential_helper_and_sends_no_password(
    config, proxy, engine, monkeypatch, tmp_path
):
    auths = {"registry.example": {"auth": base64.b64encode(b"me:dummy").decode()}}
    helpers = {"credsStore": "absent", "credHelpers": {"other.example": "absent-too"}}
    write(config / "config.json", json.dumps({"auths": auths, **helpers}))
    monkeypatch.setenv("DOCKER_HOST", (server := proxy()).host)
    write(tmp_path / "context/Dockerfile", "FROM scratch\nCOPY Dockerfile /\n")
    events = list(engines.connect().build(str(tmp_path / "context"), decode=True, rm=True, nocache=True))
    (built,) = (event["aux"]["ID"] for event in events if "aux" in event)
    engine.api.remove_image(built)
    assert b"/build" in server.sent and b"x-registry" not in server.sent.lower()
