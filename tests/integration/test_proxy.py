"""The lab's network as a proxy, as curl and a bare socket see it."""

import json
import socket
import ssl
import time
from contextlib import ExitStack

import pytest

from served import serving
from support import eventually
from tlslab_server.transcript import Transcript
from tlslab_server.trust import Authority


@pytest.fixture(scope="module")
def authority(program):
    program("curl")
    return Authority()


@pytest.fixture
def serve(authority, tmp_path):
    with ExitStack() as sites:
        yield lambda **options: sites.enter_context(serving(authority, tmp_path, **options))


def announce(site, name):
    """Do as the probe does before a client greets a proxy in TLS."""
    with socket.create_connection(("127.0.0.1", site.port)) as connection:
        connection.sendall(f"TLSLAB proxy {name} {site.port}\n".encode())
        assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "words",
    [
        ("https://api.example:9443/a?b=1",),
        ("http://api.example:9443/a?b=1",),
        ("--proxytunnel", "http://api.example:9443/a?b=1"),
    ],
)
def test_a_request_through_the_proxy_is_one_to_its_host_and_port(serve, words):
    site = serve(routes=[{"host": "api.example:9443", "query": {"b": "1"}, "body": "routed"}])
    transcript = site.sandbox.site.transcript = Transcript()
    site.within(lambda: [site.sandbox.asked_for(name) for name in ("db.example", "any.example")])

    assert site.curl("-x", f"http://me:dummy@any.example:{site.port}", *words) == "routed"
    ledger, seen = site.ledger, transcript.report()
    assert (ledger["requests"], ledger["connections"], ledger["proxied"]) == (1, 1, 1)
    assert (ledger["hosts"], ledger["uncalled"]) == ({"api.example": 1}, ["db.example"])
    assert [request[:2] for request in seen["requests"]] == [("GET", "api.example:9443/a?b=1")]
    assert not any(name.startswith("proxy-") for name, _ in seen["headers"][0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"proto": "http2"}, "HTTP/2 200"),
        ({"profile": "hello-eof"}, "curl: (35)"),
        ({"inject": {"kind": "latency", "value": 0.01}}, "HTTP/1.1 200"),
        ({"inject": {"kind": "stall", "value": None}}, "curl: (28)"),
    ],
)
def test_the_tunnel_leads_to_the_site_as_it_is(serve, options, expected):
    site = serve(**options)
    patience = 1 if "28" in expected else 100
    assert expected in site.curl("-im", patience, "-x", f"http://p.example:{site.port}", "https://a.example/")


def test_a_connect_that_comes_in_pieces_is_waited_for(serve):
    site = serve()
    with socket.create_connection(("127.0.0.1", site.port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in (b"CONN", b"ECT a.example:443 HTTP/1.0\r\n", b"Via: me\r\n", b"\r\n"):
            connection.sendall(piece)
            time.sleep(0.02)
        assert connection.recv(100).startswith(b"HTTP/1.1 200 ")
        context = ssl.create_default_context(cafile=site.ca)
        context.wrap_socket(connection, server_hostname="a.example").close()
    eventually(lambda: site.ledger["handshakes"] == 1)
    assert site.ledger["requests"] == 0


@pytest.mark.parametrize("target", ["a.example", "a.example:port", ""])
def test_a_connect_without_a_port_gets_400(serve, target):
    with socket.create_connection(("127.0.0.1", serve().port)) as connection:
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: a.example\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)


@pytest.mark.parametrize(("is_announced", "handshakes"), [(True, 0), (False, 1)])
def test_a_proxy_answers_tls_in_clear_and_a_host_at_its_port_does_not(serve, is_announced, handshakes):
    site = serve()
    if is_announced:
        announce(site, "p.example")
    assert "wrong version number" in site.curl("-x", f"https://p.example:{site.port}", "https://a.example/")
    ledger = site.ledger
    assert ledger["tls_to_proxy"] == {f"p.example:{site.port}": 1}
    assert (ledger["handshakes"], ledger["requests"]) == (handshakes, 0)

    assert json.loads(site.curl(f"https://api.example:{site.port}/"))["host"] == "api.example"


def test_a_route_for_connect_makes_a_proxy_take_tls(serve):
    large = "x" * 3_000_000
    site = serve(
        routes=[{"method": "CONNECT", "host": "p.example"}, {"host": "a.example:443", "body": large}]
    )
    announce(site, "p.example")
    words = "-x", f"https://p.example:{site.port}", "--data-binary", "@-", "https://a.example/"
    assert site.curl(*words, stdin=large.encode()) == large
    assert (site.ledger["requests"], site.ledger["tls_to_proxy"]) == (1, {})
