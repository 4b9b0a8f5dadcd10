"""HTTP/2, as curl sees it. Where a test must choose the frames, h2 is the client."""

import gzip
import json
import random
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from h2 import events
from h2.connection import H2Connection

from served import serving
from support import TLSLAB, eventually
from tlslab_server.http2.stream import WINDOW
from tlslab_server.transcript import Transcript
from tlslab_server.trust import Authority

VERSION = ("-o", "/dev/null", "-w", "%{http_version} %{http_code}")


@pytest.fixture(scope="module")
def authority(program):
    program("curl")
    return Authority()


@pytest.fixture
def serve(authority, tmp_path):
    with ExitStack() as sites:
        yield lambda **options: sites.enter_context(
            serving(authority, tmp_path, **{"proto": "http2"} | options)
        )


class Client:
    def __init__(self, site):
        context = ssl.create_default_context(cafile=site.ca)
        context.set_alpn_protocols(["h2"])
        connected = socket.create_connection(("127.0.0.1", site.own), timeout=120)
        self.socket, self.state = context.wrap_socket(connected, server_hostname="localhost"), H2Connection()
        self.state.initiate_connection()
        self.seen = []

    def ask(self, path, method="GET"):
        stream = self.state.get_next_available_stream_id()
        fields = {":method": method, ":path": path, ":scheme": "https", ":authority": "localhost"}
        self.state.send_headers(stream, fields.items(), end_stream=method == "GET")
        self.flush()
        return stream

    def flush(self):
        self.socket.sendall(self.state.data_to_send())

    def until(self, kind, stream=None):
        while not any(
            isinstance(e, kind) and stream in (None, getattr(e, "stream_id", 0)) for e in self.seen
        ):
            self.flush()
            data = self.socket.recv(65536)
            assert data
            self.seen += self.state.receive_data(data)


@pytest.mark.parametrize(
    ("options", "flag", "protocol"),
    [
        ({}, "--http2", "HTTP/2"),
        ({}, "--http1.1", "HTTP/1.1"),
        ({}, "--no-alpn", "HTTP/1.1"),
        ({"proto": "https"}, "--http2", "HTTP/1.1"),
        ({"profile": "no-aki"}, "--http2", "HTTP/2"),
        ({"profile": "no-aki"}, "--http1.1", "HTTP/1.1"),
        ({"profile": "dh1024-first"}, "--http2", "HTTP/2"),
        ({"profile": "ragged-eof"}, "--http2", "HTTP/2"),
        ({"inject": {"kind": "latency", "value": 0.01}}, "--http2", "HTTP/2"),
    ],
)
def test_alpn_chooses_the_protocol(serve, options, flag, protocol):
    site = serve(**options)
    words = flag, "--ciphers", "ECDHE", *VERSION, f"https://localhost:{site.own}/get"
    assert site.curl(*words) == f"{protocol.removeprefix('HTTP/')} 200"
    assert site.ledger["protocols"] == {protocol: 1}


@pytest.mark.parametrize(
    "words",
    [
        ("/get?a=1&b=%20",),
        ("/post", "-F", "a=1", "-H", "Content-Type: multipart/form-data; boundary=x", "-o", "/dev/null"),
        ("/post", "-d", "a=1", "-H", "Expect: 100-continue", "--expect100-timeout", "200"),
        ("/get", "--head", "-o", "/dev/null"),
        ("/status/204",),
        ("/absent",),
        ("/drip?duration=0.01&numbytes=3",),
        ("/bytes/5000000?seed=1",),
    ],
)
def test_each_answer_is_that_of_http1(serve, words):
    site = serve()
    rest = "-w", "%{http_code} %{content_type}", f"https://localhost:{site.own}{words[0]}", *words[1:]
    over_2, over_1 = (site.curl(flag, *rest) for flag in ("--http2", "--http1.1"))
    assert over_2 == over_1 and "curl: (" not in over_2


def test_routes_of_other_hosts_are_paced_packed_and_transcribed(serve):
    site = serve(
        routes=[{"path": "/events", "chunks": ["data: 1\n\n", "data: 2\n\n"]}, {"body": "x", "gzip": True}]
    )
    transcript = site.sandbox.site.transcript = Transcript()
    url = f"https://api.example:{site.port}"
    assert site.curl(f"{url}/events") == "data: 1\n\ndata: 2\n\n"
    packed = "--compressed", "-H", "Content-Encoding: gzip", "--data-binary", "@-", f"{url}/in"
    assert site.curl(*packed, stdin=gzip.compress(b"sent")) == "x"
    method, target, _, body, status = transcript.report()["requests"][1]
    assert (method, target, body, status) == ("POST", f"api.example:{site.port}/in", "sent", 200)
    assert site.ledger["protocols"] == {"HTTP/2": 2}

    assert "a body that it cannot decode" in site.curl(*packed, stdin=b"not gzip")


@pytest.mark.parametrize(("path", "status"), [("/delay/0.05", 200), ("/absent", 404)])
def test_a_body_of_many_windows_arrives_whether_or_not_it_is_read(serve, path, status):
    site, body = serve(), random.Random(1).randbytes(20 * WINDOW)
    said = site.curl(
        "--data-binary", "@-", "-w", "\n%{http_code}", f"https://localhost:{site.own}{path}", stdin=body
    )
    answer, _, code = said.rpartition("\n")
    assert int(code) == status
    assert status != 200 or json.loads(answer)["bytes"] == len(body)


def test_streams_of_one_connection_overlap_at_the_gate(serve):
    site = serve(gate_count=100)
    client = Client(site)
    for stream in [client.ask("/delay/0") for _ in range(100)]:
        client.state.increment_flow_control_window(1000)
        client.until(events.StreamEnded, stream)
    ledger = site.ledger
    assert (ledger["connections"], ledger["peak_in_flight"], ledger["answered"]) == (1, 100, 100)


def test_a_reset_ends_only_its_own_request(serve):
    site = serve()
    client = Client(site)
    given_up = client.ask("/delay/1000")
    eventually(lambda: site.ledger["requests"])
    client.state.reset_stream(given_up)
    client.until(events.StreamEnded, client.ask("/get"))
    assert site.sandbox.site.ledger.in_flight == 0
    assert [span["answered"] for span in site.ledger["spans"]] == [False, True]


@pytest.mark.parametrize("is_told_by_the_probe", [False, True])
def test_an_injection_hears_that_the_client_has_left(serve, is_told_by_the_probe):
    site = serve(inject={"kind": "stall", "value": None})
    client = Client(site)
    client.ask("/get")
    eventually(lambda: site.ledger["requests"])
    if is_told_by_the_probe:
        with socket.create_connection(("127.0.0.1", site.port)) as notice:
            notice.sendall(b"TLSLAB left 1 %d\n" % client.socket.getsockname()[1])
    else:
        client.socket.close()
    eventually(lambda: site.within(site.sandbox.site.injected)["waits"][0]["gave_up"])


def test_a_stream_that_is_not_read_holds_up_no_other(serve):
    client = Client(serve())
    client.state.increment_flow_control_window(10 * WINDOW)
    unread = client.ask(f"/bytes/{WINDOW}")
    client.until(events.DataReceived, unread)
    client.until(events.StreamEnded, client.ask("/get"))
    assert sum(len(e.data) for e in client.seen if getattr(e, "data", b"") and e.stream_id == unread) == 65535

    client.state.increment_flow_control_window(WINDOW, unread)
    client.until(events.StreamEnded, unread)


def test_a_frame_that_breaks_the_protocol_ends_the_connection_and_is_no_limit_of_the_lab(serve):
    site = serve()
    client = Client(site)
    client.flush()
    client.socket.sendall(bytes(9))  # DATA, on the stream of the connection itself
    client.until(events.ConnectionTerminated)
    assert (site.ledger["refused"], site.ledger["http2_errors"]) == ({}, {"ProtocolError": 1})


def test_serve_offers_it(authority):
    words = [TLSLAB, "serve", "--port", "0", "--http-port", "0", "--proto", "http2"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, _, ca = (process.stdout.readline().strip().partition("=")[2].strip("'") for _ in range(3))
            curl = ["curl", "-q", "-sS", "--noproxy", "*", "--cacert", ca, *VERSION, f"{url}/get"]
            assert subprocess.run(curl, capture_output=True, text=True).stdout == "2 200"
        finally:
            process.terminate()
