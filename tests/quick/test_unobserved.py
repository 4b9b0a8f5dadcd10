"""A Python process that sends requests with no probe in it: the agent sees it, and --fail-on fails."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import ROOT, write
from tlslab.analysis import service_load, unobserved
from tlslab.analysis.entries import entry_of
from tlslab.analysis.result import result_of, with_findings
from tlslab.analysis.status import reason_to_fail
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Ending, Observation
from tlslab.reports import conclusion
from tlslab.results.model import Ledger
from tlslab.spec.cell import Cell, Label, Recipe

PROBE = str(ROOT / "probe")
SCRIPTS = {
    "get.py": "import sys, urllib.request; urllib.request.urlopen(sys.argv[1]).read()",
    "idle.py": "import asyncio, urllib.request; asyncio.run(asyncio.sleep(0.5))",
    "execs.py": "import os, sys; os.execv(sys.executable, [sys.executable, '-S', 'get.py', sys.argv[1]])",
    "forks.py": """
        import os, signal, sys, urllib.request
        signal.signal(signal.SIGURG, signal.SIG_DFL)
        if os.fork() == 0:
            urllib.request.urlopen(sys.argv[1]).read()
            os._exit(0)
        os.wait()
    """,
    "serves.py": """
        import socket, subprocess, sys
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = "http://127.0.0.1:%d" % listener.getsockname()[1]
            client = subprocess.Popen([sys.executable, "get.py", url])
            connection = listener.accept()[0]
            connection.recv(9999), __import__("time").sleep(0.3)
            connection.sendall(b"HTTP/1.0 204 No Content\\r\\n\\r\\n")
            sys.exit(client.wait())
    """,
}


class Slow(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(1)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def under_the_agent(folder, line, url):
    for name, code in SCRIPTS.items():
        write(folder / name, code)
    events = str(folder / "events")
    variables = {"PYTHONPATH": PROBE, "TLSLAB_EVENTS": events, "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"PY": sys.executable, "URL": url, "PATH": "/usr/bin:/bin"}
    run = {"run": ["sh", "-c", line], "env": variables, "cwd": str(folder), "events": events}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-IS", ROOT / "images/agent.py"], **pipes) as agent:
        print(
            json.dumps({"probe": PROBE, "files": 0}), json.dumps(run), sep="\n", file=agent.stdin, flush=True
        )
        messages = []
        while "exit" not in (message := json.loads(agent.stdout.readline())):
            messages.append(message)
    assert message["exit"]["status"] == 0, messages
    return Observation(events=parse_events("".join(each.get("events", "") for each in messages).splitlines()))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"$PY" -S get.py $URL', [["-S", "get.py"]]),
        ('"$PY" get.py $URL & "$PY" -S idle.py & "$PY" -IS get.py $URL; wait', [["-IS", "get.py"]]),
        ('"$PY" execs.py $URL', [["-S", "get.py"]]),
        ('"$PY" forks.py $URL', None),
        ('"$PY" -S serves.py', None),
        ('"$PY" -S idle.py & curl -s $URL; wait', None),
    ],
)
def test_only_a_python_that_connects_without_a_probe_is_named(tmp_path, url, program, line, expected):
    program("curl")
    found = unobserved.senders(under_the_agent(tmp_path, line, url))
    assert (found and [process.command[1:] for process in found]) == expected


START = {"kind": "start", "python": "3.12.1", "address_space": 1}
QUIET = {"kind": "unprobed", "address_space": 2, "command": ["python", "-S", "a.py"], "has_connected": False}
SENDER = QUIET | {"has_connected": True}
ATTEMPTS = {"kind": "attempts", "count": 2}


def judged(events, status=0, **ledger):
    cell = Cell(Label("test"), Recipe("3.12"))
    seen = Observation(Ending(status=status), Ledger(requests=2, answered=2, **ledger), events)
    return entry_of(cell, with_findings(cell, result_of(cell, seen), seen, is_watched=False))


@pytest.mark.parametrize(
    ("events", "from_python", "fails"),
    [
        ([START, ATTEMPTS, SENDER], 0, True),
        ([], 2, True),
        ([START, QUIET], 2, True),
        ([START, ATTEMPTS, QUIET], 2, False),
        ([START], 2, False),
        ([QUIET], 0, False),
        ([START, SENDER | {"address_space": 1}], 0, False),
    ],
)
@pytest.mark.parametrize("kind", ["blocking", "any"])
def test_fail_on_does_not_pass_unobserved_requests(events, from_python, fails, kind):
    result = judged(events, from_python=from_python)
    assert ("unobserved" in (reason_to_fail(result, [kind]) or "")) == fails
    assert reason_to_fail(result, []) is None


def test_a_failed_run_has_the_finding_too():
    (finding,) = judged([SENDER], status=1).findings
    assert finding.kind == "untested"
    assert "(`python -S a.py`)" in finding.text and "without -S" in finding.text


def test_a_refusal_is_said_to_be_the_labs_limit():
    (finding,) = judged([START], status=1, refused={"more than 1000 headers": 2}).findings
    assert finding.kind == "untested"
    assert "more than 1000 headers. That is a limit of the lab" in finding.text


@pytest.mark.parametrize(
    ("error", "is_the_labs"), [("HTTP Error 431: Too Large", True), ("KeyError: 1", False)]
)
def test_no_fix_is_sought_for_an_error_that_a_refusal_caused(error, is_the_labs):
    event = {"kind": "error", "source": "script", "text": error, "stack": []}
    result = judged([START, event], status=1, refused={"more than 1000 headers": 1})
    assert service_load.is_misdirected(result) == is_the_labs
    assert "a limit of the lab" in conclusion.opening(result)


def test_the_account_opens_with_the_unobserved_process():
    assert "sent requests unobserved" in conclusion.opening(judged([START, SENDER]))
