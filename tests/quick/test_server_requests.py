"""The server takes what an ordinary API takes, and its ledger has whatever it refuses."""

import asyncio
import gzip
import json

import pytest

from tlslab_server.protocol import MAX_HEADERS, MAX_LINE, NOT_HTTP
from tlslab_server.site import Site
from tlslab_server.trust import Authority


@pytest.fixture(scope="module")
def exchange():
    authority = Authority(["localhost"])

    async def send(data):
        site = Site(authority)
        _, port = await site.listen("127.0.0.1")
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(data)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
        writer.close()
        site.close()
        return int(head.split()[1]), body, site.ledger.report()

    return lambda data: asyncio.run(asyncio.wait_for(send(data), 60))


def request(line="POST /delay/0", headers=(), body=b""):
    lines = [f"{line} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


TAKEN = {
    "a long URL": (request("GET /get?q=" + "x" * 500_000), "args", {"q": "x" * 500_000}),
    "a long header": (request(headers=["Cookie: " + "x" * 500_000]), "bytes", 0),
    "many headers": (request(headers=[f"X-{n}: 1" for n in range(MAX_HEADERS - 2)]), "bytes", 0),
    "LIST": (request("LIST /delay/0"), "method", "LIST"),
    "a method of an API's own": (request("BAN_ALL /delay/0"), "method", "BAN_ALL"),
    "br": (request(headers=["Content-Encoding: br"], body=b"\x0b\x00\x80a\x03"), "bytes", 5),
    "zstd": (request(headers=["Content-Encoding: zstd"], body=b"\x28\xb5\x2f\xfd"), "bytes", 4),
    "gzip": (request(headers=["Content-Encoding: gzip"], body=gzip.compress(b"[1]")), "json", [1]),
    "a header twice": (request(headers=["User-Agent: a", "User-Agent: b"]), "bytes", 0),
    "a folded header": (request(headers=["X-A: a", " b"]), "bytes", 0),
    "Latin-1": (request("GET /get?\xe9", headers=["X-Name: \xe9"]), "bytes", 0),
}


@pytest.mark.parametrize("name", TAKEN)
def test_what_an_ordinary_api_takes_is_answered(exchange, name):
    data, key, value = TAKEN[name]
    status, body, ledger = exchange(data)
    assert (status, json.loads(body)[key]) == (200, value)
    assert (ledger["requests"], ledger["answered"], ledger["refused"]) == (1, 1, {})


REFUSED = {
    "a URL or header over 1 MB": (b"GET /" + b"x" * (MAX_LINE - 4), 431),
    "more than 1000 headers": (request(headers=[f"X-{n}: 1" for n in range(MAX_HEADERS - 1)]), 431),
    "a request line or header that it cannot parse": (request(headers=["Content-Length: 1"]), 400),
    "a body that it cannot decode": (request(headers=["Content-Encoding: gzip"], body=b"plain text"), 400),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_is_in_the_ledger(exchange, reason):
    data, expected = REFUSED[reason]
    status, body, ledger = exchange(data)
    assert (status, body.decode()) == (expected, f"tlslab's server does not take {reason}.\n")
    assert (ledger["requests"], ledger["answered"], ledger["refused"]) == (1, 1, {reason: 1})


@pytest.mark.parametrize(
    "data",
    [b"\0\0\0\x08\x04\xd2\x16\x2f", b"*1\r\n$4\r\nPING\r\n", b"get key\r\n", b"PRI * HTTP/2.0\r\n\r\n"],
    ids=["PostgreSQL", "Redis", "memcached", "HTTP/2"],
)
def test_another_protocol_is_refused_at_once_and_is_no_request(exchange, data):
    status, _, ledger = exchange(data)
    assert (status, ledger["requests"], ledger["refused"]) == (400, 0, {NOT_HTTP: 1})


@pytest.mark.parametrize(("agent", "count"), [("Python-urllib/3.11", 1), ("curl/8.5.0", 0)])
def test_requests_from_python_are_counted(exchange, agent, count):
    assert exchange(request(headers=[f"User-Agent: {agent}"]))[2]["from_python"] == count
