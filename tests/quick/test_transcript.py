"""The server's transcript of requests, and the cookies that it sets."""

import asyncio

import aiohttp

from tlslab.execution.transcript import Transcript
from tlslab_server import transcript
from tlslab_server.site import Site
from tlslab_server.trust import Authority


def transcribed(client, sets_cookies=False):
    async def main():
        site = Site(Authority(["localhost"]))
        site.transcript = transcript.Transcript(sets_cookies)
        _, port = await site.listen("127.0.0.1")
        jar = aiohttp.CookieJar(unsafe=True)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", cookie_jar=jar) as session:
            await client(session)
        site.close()
        return Transcript(**site.transcript.report())

    return asyncio.run(main())


def test_each_request_is_there_with_its_body_and_its_answer():
    async def client(session):
        large = "x" * transcript.MAX_BODY
        bodies = [("/post?a=1", "one"), ("/status/201", "two"), ("/post?a=1", "one"), ("/nothing", "three")]
        for path, body in [*bodies, ("/post", f"{large}1"), ("/post", f"{large}2")]:
            answer = await session.post(path, data=body, headers={"X-Key": "k"})
            assert not answer.cookies and await answer.read() is not None

    seen = transcribed(client)
    *small, large, other = seen.in_order()
    assert [(one.url.partition("/")[2], one.body, one.status) for one in small] == [
        *(
            ("post?a=1", "one", 200),
            ("status/201", "two", 201),
            ("post?a=1", "one", 200),
            ("nothing", None, 404),
        )
    ]
    assert len(seen.requests) == 5 and ("x-key", "k") in small[0].headers
    assert "digest" in large.body and large.body != other.body


def test_every_answer_sets_a_cookie_of_its_own_which_no_route_sees():
    async def client(session):
        answers = [await session.get("/get", cookies={"own": "1"}) for _ in range(3)]
        assert len({answer.cookies["tlslab"].value for answer in answers}) == 3
        assert (await answers[-1].json())["headers"]["Cookie"] == "own=1"

    seen = transcribed(client, sets_cookies=True)
    assert seen.had_cookie == {"GET /get": [False, True, True]} and len(seen.requests) == 1
