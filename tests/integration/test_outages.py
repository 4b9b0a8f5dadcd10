"""`--inject outage` on the wire, and what the probe sees of real clients under it. The clock is not moved."""

import shutil
import subprocess
import time
from dataclasses import dataclass, replace

import pytest

from support import TLSLAB
from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.result import result_of, with_findings
from tlslab.results.model import own_frame
from tlslab.spec.cell import ServerProfile
from tlslab.spec.injections import Injection
from watched import Script
from watched.on_host import Host, host_python, lab_server

SECONDS = 0.2
SILENT, UNAVAILABLE = {}, {"status": 503}


@dataclass(frozen=True)
class Outlasting(Script):
    """A script whose first request meets the outage, and which then waits for the healing."""

    round: tuple = ()

    def cell(self, folder):
        return replace(super().cell(folder), server=ServerProfile(inject=Injection("outage", SECONDS)))


def script(name, round_, body, says="", **words):
    for word, text in {"TARGET": 'os.environ["TLSLAB_URL"] + "/get"', **words}.items():
        body = body.replace(word, text)
    return Outlasting(name, body, says=says, round=tuple(round_.items()))


def twins(name, round_, body, says, faulty, healthy, **words):
    """Return a script whose marked line must be named, and one that differs in STEP and is healthy."""
    return [
        script(name, round_, body, says, STEP=faulty, **words),
        script(f"{name}, healthy", round_, body.replace(" no-recovery", ""), STEP=healthy, **words),
    ]


OF_REQUESTS = """
    import requests, time
    session = requests.Session()
    session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=3, pool_block=True))
    def fetch():
        response = session.get(TARGET, stream=True)  # no-recovery
        if response.ok:
            return response.json()
        STEP
    kept = [fetch()]
    time.sleep(0.3)
    fetch()
    """
OF_HTTPX = """
    import httpx, time
    def make():
        return httpx.Client(limits=httpx.Limits(max_connections=1), timeout=httpx.Timeout(60, pool=0.05))
    client = make()
    for _ in range(3):
        try:
            response = client.send(client.build_request("GET", TARGET), stream=True)  # no-recovery
            if response.is_success:
                response.read()
        except httpx.PoolTimeout:
            STEP
        time.sleep(0.3)
    """
SCRIPTS = [
    *twins(
        "requests drops a response",
        UNAVAILABLE,
        OF_REQUESTS,
        "urllib3's HTTPSConnectionPool (maxsize = 3, made at app.py:4) 1 of its 3 slots for good",
        "return None",
        "response.close()",
    ),
    script(
        "requests keeps a response that it may yet close",
        UNAVAILABLE,
        OF_REQUESTS.replace(" no-recovery", ""),
        STEP="return response",
    ),
    *twins(
        "httpx keeps a stream, or makes a new client",
        UNAVAILABLE,
        OF_HTTPX,
        "2 requests gave up waiting at httpcore's ConnectionPool (max_connections = 1, made at app.py:4)",
        "pass",
        "client = make()",
    ),
    *twins(
        "a waiter is cancelled just as httpcore gives it a connection",
        SILENT,
        """
        import asyncio, httpx
        async def fetch(client, **options):
            await client.get(TARGET, **options)  # no-recovery
        async def main():
            async with httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=60) as client:
                async def first():
                    try:
                        await client.get(TARGET, timeout=httpx.Timeout(60, read=0.3))
                    except httpx.ReadTimeout:
                        STEP
                task = asyncio.create_task(first())
                waiter = asyncio.create_task(fetch(client))
                await asyncio.gather(task, waiter, return_exceptions=True)
                await asyncio.sleep(0.3)
                later = fetch(client, timeout=httpx.Timeout(60, pool=0.05))
                await asyncio.gather(later, return_exceptions=True)
        asyncio.run(main())
        """,
        "The pool lists it as CONNECTING",
        "waiter.cancel()",
        "pass",
    ),
    *twins(
        "aiohttp's connector forgets to free a slot",
        SILENT,
        """
        import aiohttp, asyncio
        class Connector(aiohttp.TCPConnector):
            failures = [False, True, False]
            async def _create_connection(self, *args):
                if self.failures.pop():
                    raise aiohttp.ClientError
                return await super()._create_connection(*args)
            def _release_acquired(self, key, protocol):
                if STEP:
                    super()._release_acquired(key, protocol)
        async def fetch(session, **limits):
            await session.get(TARGET, timeout=aiohttp.ClientTimeout(**limits))  # no-recovery
        async def main():
            async with aiohttp.ClientSession(connector=Connector(limit_per_host=1)) as session:
                await asyncio.gather(fetch(session, sock_read=0.3), fetch(session), return_exceptions=True)
                await asyncio.gather(fetch(session, total=0.3), return_exceptions=True)
        asyncio.run(main())
        """,
        "1 request gave up waiting at Connector (limit_per_host = 1, made at app.py:15)",
        "hasattr(protocol, 'data_received')",
        "True",
    ),
    *twins(
        "http.client's connection is used again after a timeout",
        SILENT,
        """
        import http.client, time
        connection = http.client.HTTPSConnection(os.environ["TLSLAB_URL"][8:])
        connection.connect()
        connection.sock.settimeout(0.3)
        for _ in range(5):
            try:
                connection.request("GET", "/get")  # no-recovery
                connection.getresponse().read()
            except (OSError, http.client.HTTPException):
                STEP
            time.sleep(0.1)
        """,
        "failed with http.client.CannotSendRequest",
        "pass",
        "connection.close()",
    ),
]


@pytest.fixture(scope="module")
def host(once):
    with lab_server() as server:
        yield Host(host_python(once), server)


def findings_of(host, script, folder):
    cell, seen = script.cell(folder), host.observe(script, folder, (), dict(script.round))
    assert seen.ending.status == 0, seen.output
    assert seen.ledger.injected.struck
    return NoRecovery.among(with_findings(cell, result_of(cell, seen), seen, False).findings)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_only_the_line_that_lost_a_slot_is_named(host, script, tmp_path):
    found = findings_of(host, script, tmp_path)
    assert [own_frame(one.stack).line for one in found] == script.lines("no-recovery")
    assert all(script.says in one.text for one in found)


def test_a_script_that_ends_before_the_healing_is_not_accused(host, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "SECONDS", 600)
    assert findings_of(host, SCRIPTS[0], tmp_path) == []


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is the witness")
def test_curl_gets_no_answer_until_the_server_heals():
    words = [TLSLAB, "serve", "--port", "0", "--http-port", "0", "--inject", "outage=300ms"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, _, ca = (server.stdout.readline().strip().partition("=")[2].strip("'") for _ in range(3))
            curl = ["curl", "-qsv", "--noproxy", "*", "--cacert", ca, f"{url}/get"]
            with subprocess.Popen(curl, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
                while '"requests": 0' in subprocess.getoutput(f"curl -qsk --noproxy '*' {url}/ledger"):
                    time.sleep(0.02)
                time.sleep(0.3)
                later = subprocess.run(curl, capture_output=True, text=True, timeout=60)
                assert first.poll() is None
                first.kill()
                assert "< HTTP/1.1 200" in later.stderr and "< HTTP" not in first.stderr.read()
        finally:
            server.terminate()
