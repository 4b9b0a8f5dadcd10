"""`--network` and `--routes`. Other hosts are named only where the lab's network is known to hold."""

import json
import os
import signal
import socket
import sys

import pytest

from support import (
    NO_SEARCH,
    ROOT,
    TLSLAB,
    descendants,
    environment,
    eventually,
    freeze,
    is_alive,
    listing,
    tlslab,
    write,
)

BRIEF = ("--delay", "0.05", *NO_SEARCH)
BOTO3 = ROOT / "tests/cases/boto3-pool-of-ten"
LISTING = """
    [[routes]]
    host = "*.s3.cloud.example"
    path = "/"
    query = { list-type = 2 }
    headers = { Content-Type = "application/xml" }
    body = '''<ListBucketResult>
      <Contents><Key>2024/a.pdf</Key></Contents><Contents><Key>2024/b.pdf</Key></Contents>
    </ListBucketResult>'''

    [[routes]]
    method = "PUT"
    body = ""
    delay = 0
"""
LISTER = """
    import os
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    import boto3, botocore.config

    s3 = boto3.client(
        "s3", "us-east-1", endpoint_url="https://s3.cloud.example",
        aws_access_key_id="dummy", aws_secret_access_key="dummy",
        config=botocore.config.Config(s3={"addressing_style": "virtual"}),
    )
    listed = s3.list_objects_v2(Bucket="invoices")["Contents"]
    assert [each["Key"] for each in listed] == ["2024/a.pdf", "2024/b.pdf"]
    s3.put_object(Bucket="invoices", Key="c.pdf", Body=b"x" * 100_000)
"""
ROUTES = [
    {"host": "api.example", "path": "/retried", "times": 1, "status": 503, "headers": {"Retry-After": 1}},
    {
        "host": "api.example",
        "path": "/users/*",
        "method": "POST",
        "status": 201,
        "body": {"id": 7},
        "delay": 0,
    },
    {"host": "files.example:9443", "body_base64": "AP8="},
    {"host": "*.s3.example", "query": {"list-type": 2}, "body": "<listed/>", "delay": 0},
]
TOUR = """
    import json, os, socket, ssl, sys
    from urllib.error import HTTPError
    from urllib.request import urlopen

    def ask(url, data=None):
        try:
            response = urlopen(url, data)
        except HTTPError as error:
            response = error
        return response.status, response.read()

    own = socket.create_server(("", 443))  # a service may take a port that it also calls
    status, body = ask("https://api.example/delay/soon")
    assert (status, json.loads(body)["host"]) == (200, "api.example")
    unnamed = ssl.create_default_context()
    unnamed.check_hostname = False
    with unnamed.wrap_socket(socket.create_connection(("plain.example", 443))) as without_sni:
        assert ("DNS", "plain.example") in without_sni.getpeercert()["subjectAltName"]
    assert ask("http://plain.example/ledger")[0] == ask("http://users.test:8001/")[0] == 200
    assert [ask("https://api.example/retried")[0] for _ in range(2)] == [503, 200]
    assert ask("https://api.example/users/new", b"{}") == (201, b'{"id": 7}')
    assert ask("https://files.example:" + "9443/") == (200, b"\\0\\xff")
    assert ask("https://invoices.s3.example/?list-type=2") == (200, b"<listed/>")
    assert [ask(os.environ["TLSLAB_URL"] + path)[0] for path in ("/get", "/absent")] == [200, 404]
    assert {each[0] for each in socket.getaddrinfo("db.test", 5432)} == {socket.AF_INET}
    assert socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1])))
    socket.create_server(("127.0.0.1", int(sys.argv[1])))
    assert not [name for name in os.environ if name.lower().endswith("_proxy")]
"""


@pytest.fixture
def listener():
    """A server of the test's own, on the host."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.mark.long
def test_boto3_lists_objects_from_a_routes_file(tmp_path):
    script, routes = write(tmp_path / "app.py", LISTER), write(tmp_path / "routes.toml", LISTING)
    python = json.loads((BOTO3 / "case.json").read_text())["python"]
    options = ("-r", BOTO3 / "requirements.txt", "--python", python, "--backend", "local", *BRIEF)
    run = tlslab("repro", script, "--routes", routes, *options)
    assert (run.first["verdict"], run.first["reached"]) == ("ok", []), run.out
    assert run.first["server"]["hosts"] == {"invoices.s3.cloud.example": 2}


def test_every_name_leads_to_the_lab_and_nothing_else_is_there(backend, tmp_path, listener):
    script, routes = write(tmp_path / "app.py", TOUR), write(tmp_path / "routes.json", json.dumps(ROUTES))
    options = ("--python", "3.12", "--routes", routes, "--backend", backend, *BRIEF)
    run = tlslab("repro", script, *options, "--", listener.getsockname()[1])
    server = run.first["server"]
    assert (run.first["verdict"], run.first["reached"]) == ("serial", []), run.out
    once = dict.fromkeys(["plain.example", "users.test", "files.example", "invoices.s3.example"], 1)
    assert server["hosts"] == {"api.example": 4, **once}
    assert (server["requests"], server["delayed"]) == (10, 6)
    assert (server["uncalled"], server["unrouted"]) == (["db.test"], 4)


def test_doctor_trusts_the_lab_without_changing_a_bundle(tmp_path):
    import certifi

    script = """
        import os, ssl, sys, urllib.request, certifi, requests
        from pip._vendor import certifi as vendored

        assert os.getuid() == int(sys.argv[1])
        assert requests.get("https://api.example/", verify=certifi.where()).ok
        context = ssl.create_default_context(cafile=vendored.where())
        urllib.request.urlopen("https://api.example/", context=context)
        urllib.request.urlopen("https://api.example/")
    """
    routes = write(tmp_path / "routes.json", '[{"delay": 0}]')
    before = listing(ROOT / os.path.dirname(certifi.where()))
    words = ("--interpreter", sys.executable, "--routes", routes, write(tmp_path / "app.py", script))
    run = tlslab("doctor", *words, os.getuid(), cwd=tmp_path, env={"HTTPS_PROXY": "http://127.0.0.1:9"})
    assert (run.first["verdict"], run.first["server"]["hosts"]) == ("ok", {"api.example": 3}), run.out
    assert listing(ROOT / os.path.dirname(certifi.where())) == before


def test_a_killed_runner_leaves_no_process_in_the_network(tmp_path, started):
    script = write(tmp_path / "app.py", "import time\nopen('began', 'w')\ntime.sleep(600)\n")
    words = ["doctor", "--interpreter", sys.executable, "--network", "lab", "--timeout", 600, script]
    runner = started([TLSLAB, *words], cwd=tmp_path, env=environment())
    eventually((tmp_path / "began").exists)
    family = descendants(runner.pid)
    runner.send_signal(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, family)))


@pytest.mark.long
def test_resolvers_that_bypass_libc_and_clients_with_bundles_of_their_own(backend, tmp_path):
    script = """
        import asyncio, os
        os.environ["GEVENT_RESOLVER"] = "ares"
        import aiohttp, dns.resolver, gevent.socket, httplib2
        from eventlet.support import greendns

        async def fetch():
            connector = aiohttp.TCPConnector(resolver=aiohttp.AsyncResolver())
            async with aiohttp.ClientSession(connector=connector) as s:
                (await s.get("https://aiodns.example/")).raise_for_status()

        asyncio.run(fetch())
        assert httplib2.Http().request("https://httplib2.example/")[0].status == 200
        found = {dns.resolver.resolve("dns.example", tcp=tcp)[0].address for tcp in (False, True)}
        for module in (gevent.socket, greendns):
            found |= {each[4][0] for each in module.getaddrinfo("green.example", 443)}
        assert len(found) == 1
    """
    clients = ("aiohttp==3.12.15", "aiodns==3.5.0", "httplib2==0.22.0")
    pins = freeze(tmp_path, *clients, "dnspython==2.7.0", "gevent==24.11.1", "eventlet==0.40.3")
    routes = write(tmp_path / "routes.json", '[{"delay": 0}]')
    options = ("-r", pins, "--python", "3.12", "--routes", routes, "--backend", backend)
    run = tlslab("repro", write(tmp_path / "app.py", script), *options)
    assert run.first["verdict"] == "ok", run.out
    assert run.first["server"]["hosts"] == {"aiodns.example": 1, "httplib2.example": 1}
