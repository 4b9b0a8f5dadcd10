"""Finding the engine as the Docker CLI does. Each way leads to this machine's, through loopback."""
# ruff: noqa: F811

import base64
import hashlib
import json

import pytest
import trustme

from engine_routes import config, proxy, secured, socket_path, ssh_stand_in  # noqa: F401
from support import tlslab, write
from tlslab.backends.docker import engine as engines
from tlslab.backends.docker.ssh import command_for
from tlslab.base.errors import LabError

SMALL = ("2", "--python", "3.7", "--count", "3", "--delay", "0.2")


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


def test_an_engine_that_dockers_own_ca_did_not_sign_is_refused(config, proxy, tmp_path):
    server = proxy(secured(tmp_path / "certs"))
    trustme.CA().cert_pem.write_to_path(tmp_path / "certs/ca.pem")
    env = {"DOCKER_HOST": server.host, "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": tmp_path / "certs"}
    refused = tlslab("run", *SMALL, env=env, status=125)
    assert "certificate verify failed" in refused.err and "backend: local" not in refused.err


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
