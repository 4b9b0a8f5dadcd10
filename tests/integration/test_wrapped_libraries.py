"""A library's wrapped function looks the same to mocks, `inspect` and `pickle` as it does without the lab."""

import json
import subprocess
import sys

from support import FIXTURES, ROOT, environment

PROBE = ROOT / "probe"
MODULES = ["os", "sys", "ssl", "socket", "threading", "http.client", "urllib.request", "multiprocessing.pool"]
MODULES += ["concurrent.futures._base", "asyncio.base_events", "aiohttp", "requests", "urllib3"]


def test_each_wrapped_function_answers_as_it_does_without_the_probe(tmp_path):
    def describe(what, **variables):
        command = [sys.executable, "-B", FIXTURES / "probe/describe_functions.py", what, *MODULES]
        return subprocess.check_output(command, env=environment(**variables), text=True)

    probe = {"PYTHONPATH": PROBE, "TLSLAB_EVENTS": tmp_path / "events", "TLSLAB_WATCH": "connections sharing"}
    wrapped = describe("list", **probe)
    plain = json.loads(describe(wrapped))
    assert plain["aiohttp.ClientSession._request"]["mock"].startswith("('AsyncMock'")
    assert {"os._exit", "ssl.SSLContext.__new__", "socket.socket.connect"} <= set(plain)
    assert json.loads(describe(wrapped, **probe)) == plain
