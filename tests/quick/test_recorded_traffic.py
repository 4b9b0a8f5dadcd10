"""HAR files and cassettes as routes: what is read, what is refused, and what becomes of their secrets."""

import base64
import gzip
import json
import zlib
from pathlib import Path

import brotli
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tlslab.base.errors import UsageError
from tlslab.base.masking import secrets
from tlslab.sharing.saved_routes import masked_routes
from tlslab.spec.recorded import exchange, recorded_secrets
from tlslab.spec.recorded.codings import zstd
from tlslab.spec.routes import note_served, parse_routes, read_routes, written_part

URL = "https://api.example/v1?a=1"
JSON = {"Content-Type": ["application/json"]}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    secrets.forget()


def text_of(content):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_routes(Path("file"))


def read(content):
    return parse_routes(text_of(content))


def entry(url=URL, status=200, headers=(), sent=(), timings=None, **content):
    def named(pairs):
        return [{"name": name, "value": value} for name, value in pairs]

    return {
        "request": {"method": "GET", "url": url, "headers": named(sent)},
        "response": {"status": status, "headers": named(headers), "content": content},
        "timings": timings or {},
    }


def har(*entries):
    return json.dumps({"log": {"entries": entries}}, indent=1)


def cassette(body, headers=JSON):
    response = {"status": {"code": 200}, "headers": headers, "body": {"string": body}}
    return {"interactions": [{"request": {"method": "GET", "uri": URL}, "response": response}]}


def of_betamax(**body):
    request = {"method": "GET", "uri": URL, "body": {"encoding": "utf-8", "string": ""}}
    response = {"status": {"code": 200}, "headers": JSON, "body": body}
    return json.dumps({"http_interactions": [{"request": request, "response": response}]})


FIRST_LAYOUT = """\
- request: !!python/object:vcr.request.Request
    headers: !!python/object/apply:__builtin__.frozenset
    - - !!python/tuple [accept, '*/*']
    body: !!python/object/apply:os.mkdir [made]
    host: api.example
    method: GET
    path: /v1?a=1
    port: 443
    protocol: https
  response:
    body: {string: !!python/unicode "[1]"}
    headers: [!!python/str "Content-Type: application/json\\r\\n", "Content-Length: 9\\r\\n"]
    status: {code: 200, message: OK}
"""
OF_HTTPX = f"""\
# by hand
---
interactions:
- request: {{method: GET, uri: "{URL}", body: null}}
  response:
    content: "[1]"
    status_code: 200
    headers: {{Content-Type: application/json, Content-Encoding: br}}
"""
WIRE = [(":status", "200"), ("Content-Encoding", "br"), ("Content-Length", "77"), ("Connection", "close")]
ALIKE = {
    "HAR": har(entry(headers=WIRE, text="[1]", mimeType="application/json", timings={"wait": -1})),
    "base64": har(entry(text="WzFd", encoding="base64", mimeType="application/json")),
    "from the cache": har(entry(status=304, text="[1]", mimeType="application/json")),
    "YAML": yaml.dump(cassette("[1]")),
    "binary": yaml.dump(cassette(b"[1]")),
    "deflate": yaml.dump(cassette(zlib.compress(b"[1]"), JSON | {"Content-Encoding": ["deflate"]})),
    "brotli": yaml.dump(cassette(brotli.compress(b"[1]"), JSON | {"Content-Encoding": ["br"]})),
    "zstd": yaml.dump(cassette(zstd.compress(b"[1]"), JSON | {"Content-Encoding": ["zstd"]})),
    "zstd, unpacked": yaml.dump(cassette("[1]", JSON | {"Content-Encoding": ["zstd"]})),
    "JSON": json.dumps(cassette("[1]")),
    "the first layout": FIRST_LAYOUT,
    "httpx": OF_HTTPX,
    "Betamax": of_betamax(encoding="None", string="[1]"),
    "Betamax, exact bytes": of_betamax(encoding=None, string="", base64_string="WzFd"),
}


@pytest.mark.parametrize("name", ALIKE)
def test_each_layout_gives_the_same_route(name):
    expected = {
        "method": "GET",
        "host": "api.example:443",
        "recorded": "/v1?a=1",
        "headers": JSON,
        "body": "[1]",
    }
    for content in (ALIKE[name], "\ufeff" + ALIKE[name].replace("\n", "\r\n")):
        assert [route.model_dump(exclude_defaults=True) for route in read(content)] == [expected]
    assert not Path("made").exists()


@pytest.mark.parametrize("body", [gzip.compress(b"[1]", mtime=0), "[1]"])
def test_gzip_is_unpacked_whether_or_not_the_recorder_did(body):
    [route] = read(yaml.dump(cassette(body, {"content-encoding": ["gzip"]})))
    assert (route.body, route.gzip, route.headers) == ("[1]", True, {})


def test_what_cannot_be_replayed_is_counted(capsys):
    urls = ["data:text/plain,a", "wss://a.example/", "http://localhost:3000/", "http://[::1]/"]
    others = [*map(entry, urls), entry(status=0), entry(status=-1), entry(size=9)]
    [route] = read(har(*others, entry("http://u:p@Bücher.example:81", timings={"wait": 1500})))
    assert (route.host, route.recorded, route.delay) == ("xn--bcher-kva.example:81", "/", 1.5)
    assert "1 of 8 entries. Left out: 2 not HTTP; 2 to localhost" in capsys.readouterr().err


def test_cookies_are_split_and_do_not_expire():
    cookies = "a=1; Expires=Tue, 02 Jan 2018 00:00:00 GMT; Path=/\nb=; expires=Thu, 01 Jan 1970 00:00:00 GMT"
    [route] = read(har(entry(headers=[("set-cookie", cookies)])))
    assert route.headers["set-cookie"] == ["a=1; Path=/", cookies.split("\n")[1]]


def test_a_text_goes_back_into_its_charset():
    [route] = read(har(entry(text="é", mimeType="text/html; charset=ISO-8859-1")))
    assert base64.b64decode(route.body_base64) == b"\xe9"


@given(st.lists(st.text("ab: ", min_size=1), min_size=2, max_size=5), st.sampled_from(["\n", "\r\n", "\r"]))
def test_an_event_stream_is_cut_at_its_events(texts, end):
    events = [f"id: 1{end}data: {text}{end}{end}" for text in texts]
    headers = [("content-type", "text/event-stream")]
    one = exchange.Exchange("GET", URL, 200, headers, "".join(events).encode(), receive=len(events) - 1)
    [route], _ = exchange.routes_of([one], Path())
    assert (route["chunks"], route["interval"]) == (events, 1)


def test_a_text_of_betamax_goes_back_into_its_charset():
    [route] = read(of_betamax(encoding="ISO-8859-1", string="caf\xe9"))
    assert base64.b64decode(route.body_base64) == b"caf\xe9"


def test_an_entry_with_an_empty_method_is_refused():
    with pytest.raises(UsageError, match="its entry 1 has a part of the wrong form"):
        read(OF_HTTPX.replace("method: GET", "method: null"))


def test_a_routes_file_adds_to_a_recording():
    Path("body.txt").write_text("attached")
    Path("a.har").write_text(har(entry(_file="body.txt")))
    routes = read('recording = "a.har"\n[[routes]]\nbody = "mine"')
    assert [route.body for route in routes] == ["mine", "attached"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (har(), "has no entry that can be replayed."),
        (har(entry("http://127.0.0.1/")), "1 to localhost or a numeric address"),
        (har(entry(), {"request": {"url": "hunter22"}}), "its entry 2 lacks 'method'"),
        (har(entry(status="hunter22")), "its entry 1 has a part of the wrong form"),
        (har(entry(_file="../hunter")), "a plain file beside it"),
        ('{"log": {"entries": ["hunter22', "not valid JSON"),
        ('interactions:\n- a: "hunter22', "not valid YAML, at line 2"),
        ("interactions:\n- !Ref hunter22", "not valid YAML, at line 2"),
        ("interactions: " + "[" * 900 + "]" * 900, "more deeply"),
        ("routes:\n- host: a.example", "is YAML, but no cassette"),
        ('recording = "../a.har"', "in or below its own folder"),
        ('recording = "file"', "neither a HAR file nor a cassette"),
        (b"PK\3\4", "Unpack it"),
        ("#" * 3_000_000, "limit of 2 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_explained_and_not_quoted(content, said):
    with pytest.raises(UsageError) as caught:
        read(content)
    assert said in str(caught.value) and "hunter22" not in str(caught.value)


def test_the_limit_holds_for_what_is_unpacked(monkeypatch):
    assert read(har(entry(text="a" * 3_000_000)))
    monkeypatch.setattr(exchange, "MOST_BYTES", 1000)
    with pytest.raises(UsageError, match="more than the limit"):
        read(yaml.dump(cassette(gzip.compress(bytes(2000)), {"Content-Encoding": "gzip"})))


ORDER = "3f2b8c1e-7a4d-4e9b-8c55-0d1e2f3a4b5c"
SECRETS = ["in-the-header-1", "in-the-cookie-2", "in-the-query-3", "in-the-body-4", "in/the/binary5", ORDER]


def with_secrets():
    body = {"access_token": SECRETS[3], "echo": SECRETS[0], "order": ORDER, "n": 1}
    binary = base64.b64encode(f'\xff"password": "{SECRETS[4]}"'.encode("latin-1")).decode()
    return har(
        entry(
            f"https://api.example/?api_key={SECRETS[2]}",
            sent=[("Authorization", f"Bearer {SECRETS[0]}")],
            headers=[("Set-Cookie", f"sid={SECRETS[1]}; Path=/")],
            text=json.dumps(body),
        ),
        entry(f"https://api.example/orders/{ORDER}", text=binary, encoding="base64"),
        *(entry(text=json.dumps({"token": f"number-{n}-of-many"})) for n in range(100)),
    )


def test_secrets_are_masked_wherever_they_are_printed():
    text = text_of(with_secrets())
    for secret in (*SECRETS, "number-99-of-many"):
        assert secrets.redact(f"got {secret}.", is_quoted=True) == "got ****."
    assert written_part(text) == "api.example:443"


def test_saved_routes_have_no_secret_and_still_lead_to_each_other():
    saved, warnings = masked_routes(text_of(with_secrets()))
    first, second, *_ = read(saved)
    everything = saved + base64.b64decode(second.body_base64).decode("latin-1")
    assert not any(secret in everything for secret in (*SECRETS, "-of-many")) and not warnings
    assert second.recorded == f"/orders/{json.loads(first.body)['order']}"


def test_of_a_large_recording_only_what_was_served_is_searched_and_saved(monkeypatch):
    monkeypatch.setattr(recorded_secrets, "SEARCHED_AT_ONCE", 10)
    text = text_of(with_secrets())
    note_served(text, [0])
    assert secrets.redact(SECRETS[3], is_quoted=True) == "****"
    saved, [warning] = masked_routes(text)
    assert len(parse_routes(saved)) == 1 and "only the entries" in warning
