"""`latency`, `slow-dns` and `dead-ipv6` on the wire, as curl and getent see them.

A delay is checked only from below, which no busy machine can fail.
"""

import json
import shutil
import subprocess

import pytest

from support import NO_SEARCH, TLSLAB, tlslab, write

pytestmark = pytest.mark.long
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
TIMES = ("-sS", "-o", "/dev/null", "-w", "%{json}\\n")


def under(kind, folder, commands):
    """Run shell commands. Return the lines that they printed, and what the injection reported."""
    run = tlslab("doctor", "--inject", kind, "--delay", "0", "--", "sh", "-c", commands, cwd=folder)
    return run.first["output"].splitlines(), run.first["server"]["injected"]


def curl(*words):
    return f"""curl -s -o /dev/null -w '%{{json}}\\n' --cacert "$TLSLAB_CA" {" ".join(words)};"""


@needs_curl
def test_curl_needs_three_round_trips_and_then_one(tmp_path):
    twice = [curl(url, "-o /dev/null", url) for url in ("$TLSLAB_URL/get", "https://api.example/")]
    lines, injected = under("latency=100ms", tmp_path, "".join(twice))
    for line, least in zip(lines, [0.3, 0.1] * 2, strict=True):
        assert json.loads(line)["time_total"] >= least
    counted = injected["round_trips"]
    assert (counted["new"], counted["pooled"]) == ({"requests": 2, "each": 3}, {"requests": 2, "each": 1})


@needs_curl
def test_serve_has_latency():
    command = [TLSLAB, "serve", "--port", "0", "--http-port", "0", "--inject", "latency=100ms"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, _, authority = (server.stdout.readline().strip().partition("=")[2] for _ in range(3))
            fetch = ["curl", *TIMES, "--noproxy", "*", "--cacert", authority, f"{url}/get"]
            seen = json.loads(subprocess.run(fetch, capture_output=True, check=True).stdout)
        finally:
            server.terminate()
    assert seen["http_code"] == 200 and seen["time_total"] >= 0.3


@needs_curl
def test_each_name_is_slow_for_curl_and_getent(tmp_path):
    commands = curl("$TLSLAB_URL/get") + curl("https://api.example/") + "getent ahosts other.example"
    (own, other, found, *_), injected = under("slow-dns=200ms", tmp_path, commands)
    assert all(json.loads(line)["time_namelookup"] >= 0.2 for line in (own, other))
    assert found.startswith("198.18.") and (injected["struck"], injected["look_ups"]["at_once"]) == (3, 1)


@needs_curl
def test_curl_gets_no_answer_over_ipv6_and_falls_back(tmp_path):
    commands = curl("-6 https://api.example/") + curl("$TLSLAB_URL/get") + "getent ahosts api.example"
    (only_ipv6, both, first, *_), injected = under("dead-ipv6", tmp_path, commands)
    assert json.loads(only_ipv6)["exitcode"] == 28  # a timeout, and no refusal
    assert json.loads(both)["http_code"] == 200 and first.startswith("2001:2::1 ")
    assert (injected["struck"], injected["fallbacks"]["count"]) == (2, 1)


def test_a_resolver_that_is_slower_than_the_gates_patience_does_not_lower_the_peak(tmp_path):
    script = """
        import asyncio, os, urllib.parse
        from concurrent.futures import ThreadPoolExecutor

        async def fetch(url=urllib.parse.urlsplit(os.environ["TLSLAB_HTTP_URL"])):
            reader, writer = await asyncio.open_connection(url.hostname, url.port)
            writer.write(b"GET /delay/0.1 HTTP/1.0\\r\\n\\r\\n")
            await reader.read()

        async def main():
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
            await asyncio.gather(fetch(), fetch())

        asyncio.run(main())
    """
    words = ("--python", "3.11", "--backend", "local", "--inject", "slow-dns=2.5", *NO_SEARCH)
    cell = tlslab("repro", write(tmp_path / "app.py", script), *words).first
    assert (cell["verdict"], cell["server"]["timed_peak"]) == ("concurrent", 1)


@pytest.mark.parametrize(("kind", "figures"), [("slow-dns=50ms", "look_ups"), ("dead-ipv6", "fallbacks")])
def test_a_container_meets_them_for_the_labs_name_and_for_others(engine, tmp_path, kind, figures):
    script = """
        import os, urllib.request
        for url in os.environ["TLSLAB_URL"] + "/get", "https://api.example/":
            urllib.request.urlopen(url, timeout=1.5)
    """
    words = ("--python", "3.11", "--backend", "docker", "--inject", kind, "--delay", "0", *NO_SEARCH)
    served = tlslab("repro", write(tmp_path / "app.py", script), *words).first["server"]
    assert served["injected"]["struck"] == 2 and served["injected"][figures]
    assert kind != "dead-ipv6" or served["injected"][figures]["count"] == 2
