"""What curl and a plain socket see of the injections that fail requests. No clock is moved here."""

import socket
import struct

import pytest

from served import serving
from support import eventually
from tlslab_server.trust import Authority


@pytest.fixture
def served(tmp_path, program):
    program("curl")
    return lambda kind, value=None: serving(
        Authority(["localhost"]), tmp_path, inject={"kind": kind, "value": value}
    )


def url(site, path="/get"):
    return f"https://localhost:{site.own}{path}"


def test_a_stalled_request_arrives_and_gets_no_byte(served):
    with served("stall") as site:
        said = site.curl("--speed-limit", "1", "--speed-time", "2", "-w", "%{http_code} ", url(site))
        assert said.startswith("000 curl: (28)")
        assert (site.ledger["requests"], site.ledger["answered"]) == (1, 0)


def test_a_drip_has_headers_and_some_bytes_and_no_end(served):
    with served("drip", 0.1) as site:
        said = site.curl("--speed-limit", "1000", "--speed-time", "2", "-w", "|%{http_code}|", url(site))
        body, status, error = said.split("|")
        assert (set(body), status, "curl: (28)" in error) == ({" "}, "200", True)


def test_a_reset_cuts_the_first_answer_to_each_url_and_not_the_second(served):
    with served("reset") as site:
        assert "Connection reset by peer" in site.curl(url(site))
        assert '"args"' in site.curl(url(site))
        assert "Connection reset by peer" in site.curl(url(site, "/get?other=1"))


def test_a_client_that_obeys_retry_after_is_served(served):
    with served("rate-limit", 1) as site:
        said = site.curl("--retry", "2", "-i", url(site))
        assert "429 Too Many Requests" in said and "Retry-After: 1\r" in said and "200 OK" in said


def test_an_idle_connection_loses_its_next_request_unless_it_has_keepalive(served):
    """curl starts its second transfer three seconds after the first, on the same connection."""
    words = ("--rate", "20/m", "--speed-limit", "1", "--speed-time", "2", "-w", "|%{http_code}|")
    with served("idle-drop", 2) as site:
        said = site.curl(*words, "--no-keepalive", url(site), url(site))
        assert said.split("|")[1::2] == ["200", "000"]
        assert (site.ledger["requests"], site.ledger["connections"]) == (1, 1)
        said = site.curl(*words, "--keepalive-time", "1", url(site), url(site))
        assert said.split("|")[1::2] == ["200", "200"]


def test_a_dropped_connection_acknowledges_nothing(served):
    with served("idle-drop", 0.2) as site, socket.create_connection(("127.0.0.1", site.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: api.example\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        eventually(lambda: site.within(lambda: site.sandbox.site.injection.struck))
        client.sendall(b"GET")
        retransmits = lambda: struct.unpack("2xB", client.getsockopt(6, socket.TCP_INFO, 3))[0]  # noqa: E731
        eventually(retransmits)
        assert site.ledger["requests"] == 1
