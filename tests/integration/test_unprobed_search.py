"""The agent names each Python process that connects with no probe in it, and no other."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import ROOT, write
from tlslab.analysis import unobserved
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Observation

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
        time.sleep(1)  # the agent polls, and may miss a connection that is over at once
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
