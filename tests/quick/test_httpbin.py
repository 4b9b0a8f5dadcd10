"""The lab's own routes. Each expected value is what httpbin 0.10 answers."""

import asyncio
import json

from aiohttp import ClientSession, FormData
from aiohttp.test_utils import RawTestServer

from tlslab_server import httpbin


def ask(method, path, **options):
    async def exchange():
        async with (
            RawTestServer(httpbin.answer) as server,
            ClientSession() as session,
            session.request(method, server.make_url(path), allow_redirects=False, **options) as response,
        ):
            return response, await response.read()

    return asyncio.run(exchange())


def echoed(method, path, keys, **options):
    described = json.loads(ask(method, path, **options)[1])
    return [described[key] for key in keys.split()]


def test_arguments_and_headers():
    args, headers = echoed("GET", "/get?a=1&a=2&b=", "args headers", headers={"x-api-KEY": "k"})
    assert (args, headers["X-Api-Key"]) == ({"a": ["1", "2"], "b": ""}, "k")


def test_json_forms_and_files():
    keys = "data json form files"
    assert echoed("POST", "/post", keys, json={"a": 1}) == ['{"a": 1}', {"a": 1}, {}, {}]
    assert echoed("PUT", "/put", keys, data=[("a", "1"), ("a", "é")]) == ["", None, {"a": ["1", "é"]}, {}]
    assert echoed("POST", "/post", "data", data=b"\xff") == ["data:application/octet-stream;base64,/w=="]
    upload = FormData({"a": "1"})
    upload.add_field("text", b"x\r\ny", filename="a.txt")
    upload.add_field("image", b"\xff", filename="a.png", content_type="image/png")
    files = {"text": "x\r\ny", "image": "data:image/png;base64,/w=="}
    assert echoed("POST", "/delay/0", keys, data=upload) == ["", None, {"a": "1"}, files]


def test_a_broken_multipart_body_is_an_empty_form():
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
        assert echoed("POST", "/post", "form bytes", data=b"--x\r\n", headers={"Content-Type": kind}) == [
            {},
            5,
        ]


def test_statuses_are_chosen_by_weight():
    assert ask("GET", "/status/200,201")[0].status in (200, 201)
    assert ask("GET", "/status/200:0,401:2")[0].headers["WWW-Authenticate"].startswith("Basic")
    assert ask("GET", "/status/200,x")[0].status == 400


def test_a_seed_gives_the_same_bytes_as_httpbin():
    assert ask("GET", "/bytes/10?seed=0")[1] == b"\xc5\xd7\x14\x84\xf8\xcf\x9b\xf4\xb7o"
