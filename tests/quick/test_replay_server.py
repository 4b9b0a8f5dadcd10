"""How the server answers from a recording, and how it paces a body."""

import asyncio
import json

import aiohttp
import pytest

from tlslab.spec.routes import parse_routes
from tlslab_server.gate import MOST_FURTHER_HOLDS, Gate
from tlslab_server.hosts import Hosts, RouteTable
from tlslab_server.ledger import Ledger
from tlslab_server.replay import Recording, Target
from tlslab_server.site import Site
from tlslab_server.transcript import Transcript
from tlslab_server.trust import Authority

RECORDED = [
    "/a?page=1&size=5",
    "/a?page=2&size=5&api_key=abc",
    "/a?pageToken=abc",
    "/b%20c?q=x+y",
    "/bot1a2b3c4d5e6f7g8h9/send",
    "/d?user=REDACTED",
    "/e?key=one",
    "/e?key=two",
    "/f/*",
]


@pytest.mark.parametrize(
    ("asked", "numbers"),
    [
        ("/a?size=5&page=1", [0]),
        ("/a?size=5&page=1&access_token=filtered-out", [0]),
        ("/a?size=5&page=2&api_key=dummy", [1]),
        ("/a?size=5&page=2", [1]),
        ("/a?size=5&page=3", []),
        ("/a?size=5&page=1&sort=up", []),
        ("/a?pageToken=other", []),
        ("/a", []),
        ("/b c?q=x%20y", [3]),
        ("/botdummy/send", [4]),
        ("/botdummy/other", []),
        ("/d?user=ann", [5]),
        ("/e?key=two", [7]),
        ("/e?key=three", [6, 7]),
        ("/f/g", []),
    ],
)
def test_a_url_may_differ_in_its_secrets_and_its_order_alone(asked, numbers):
    recording = Recording(enumerate(Target.of("GET", "a.example", 443, url) for url in RECORDED))
    assert recording.answers_to(Target.of("GET", "a.example", 443, asked)) == numbers
    for other in [("PUT", "a.example", 443), ("GET", "b.example", 443), ("GET", "a.example", 80)]:
        assert not recording.answers_to(Target.of(*other, asked))


@pytest.fixture(scope="module")
def serve():
    """Run `client(get, site)` against routes on loopback, and return what it returns."""
    authority = Authority(["localhost"])

    async def run(routes, client):
        site = Site(authority)
        _, port = await site.listen("127.0.0.1")
        checked = parse_routes(json.dumps([{"host": f"a.example:{port}"} | route for route in routes]))
        site.routes_for = Hosts(RouteTable([route.model_dump() for route in checked]), 0).route_for
        site.transcript = Transcript()
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}", headers={"Host": "a.example"}
        ) as session:
            try:
                return await client(session.get, site)
            finally:
                site.close()

    return lambda routes, client: asyncio.run(asyncio.wait_for(run(routes, client), 60))


def test_entries_answer_in_order_after_written_routes_and_the_last_repeats(serve):
    async def client(get, site):
        bodies = [await (await get(path)).text() for path in ["/a"] * 4 + ["/b"]]
        return bodies[:4], site.transcript.report()["stand_ins"], site.ledger.report()["delayed"]

    recorded = [{"recorded": "/a", "body": body, "delay": 0, "gzip": True} for body in "12"]
    routes = [*recorded, {"path": "/a", "times": 1, "body": "mine"}]
    assert serve(routes, client) == (["mine", "1", "2", "2"], [4], 5)


def test_each_chunk_is_sent_alone(serve):
    async def client(get, site):
        response = await get("/")
        return [data async for data, _ in response.content.iter_chunks() if data], response.content_type

    chunks = ["data: 1\n\n", {"n": 2}]
    expected = [b"data: 1\n\n", b'{"n": 2}\n'], "text/event-stream"
    assert serve([{"chunks": chunks, "interval": "1ms"}], client) == expected


def test_a_stream_is_in_flight_until_its_end(serve):
    async def client(get, site):
        first = await (response := await get("/")).content.readany()
        return first, site.ledger.in_flight, site.ledger.report()["delayed"], response.close()

    assert serve([{"chunks": ["a", "b"], "interval": 600, "delay": 0}], client) == (b"a", 1, 1, None)


@pytest.mark.parametrize(
    ("is_brief", "holds", "held"), [(False, [0], 1), (True, [0], 1 + MOST_FURTHER_HOLDS), (True, [0, 1], 2)]
)
def test_the_gate_waits_for_a_burst_behind_brief_answers(is_brief, holds, held):
    async def scenario():
        ledger = Ledger()
        gate = Gate(ledger, 2, quiet=0, holds=holds)
        while not gate.is_open:
            span = ledger.arrived(delayed=True)
            await gate.wait(is_brief)
            ledger.left(span, answered=True)
        return ledger.counts()["requests"]

    assert asyncio.run(scenario()) == held
