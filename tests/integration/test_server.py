"""`tlslab serve`, through real sockets."""

import json
import socket
import ssl
import subprocess
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from support import TLSLAB, tlslab


@pytest.fixture(scope="module")
def process():
    words = [TLSLAB, "serve", "--port", "0", "--http-port", "0", "--require-sni"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.terminate()


@pytest.fixture(scope="module")
def server(process):
    https, http, ca = (process.stdout.readline().strip().partition("=")[2].strip("'") for _ in range(3))
    context = ssl.create_default_context(cafile=ca)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )

    def get(path, base=https, data=None):
        with opener.open(base + path, data) as response:
            return response.read()

    port = int(https.rsplit(":", 1)[1])
    return SimpleNamespace(get=get, http=http, port=port, ca=ca, ledger=lambda: json.loads(get("/ledger")))


def test_the_paths(server):
    assert json.loads(server.get("/get?a=1", server.http))["args"] == {"a": "1"}
    assert json.loads(server.get("/post", data=b"hello"))["data"] == "hello"
    assert json.loads(server.get("/delay/0.01", data=b"x"))["method"] == "POST"
    assert len(server.get("/bytes/1234")) == 1234
    assert server.get("/drip?duration=0.02&numbytes=3") == b"***"
    for path, status in (("/status/418", 418), ("/delay/soon", 400), ("/absent", 404)):
        with pytest.raises(urllib.error.HTTPError) as caught:
            server.get(path)
        assert caught.value.code == status


def test_certificates_are_really_verified(server):
    with (
        socket.create_connection(("localhost", server.port)) as raw,
        pytest.raises(ssl.SSLCertVerificationError),
    ):
        ssl.create_default_context().wrap_socket(raw, server_hostname="localhost")


def test_a_client_without_sni_gets_another_name(server):
    context = ssl.create_default_context(cafile=server.ca)
    context.check_hostname = False
    with context.wrap_socket(socket.create_connection(("localhost", server.port))) as tls:
        assert tls.getpeercert()["subjectAltName"] == (("DNS", "another-tenant.invalid"),)
    assert {"name": None, "count": 1} in server.ledger()["sni"]


def test_a_port_in_use_gets_a_next_step(server):
    assert "--port" in tlslab("serve", "--port", server.port, "--http-port", "0", status=125).err
