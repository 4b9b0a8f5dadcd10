"""The sender of a load, against a socket of the test's."""

import json
import os
import resource
import shutil
import socket
import subprocess
import sys

import pytest

from support import ROOT, environment, write
from tlslab.execution.events import parse_events
from tlslab.execution.service import _plan_of
from tlslab.spec.cell import Load, Request
from tlslab.spec.load_request import read_request


def start_sender(events, url, *words, request=None, **options):
    plan = write(events.with_name("plan"), json.dumps(_plan_of(Load(url=url, request=request or Request()))))
    command = [sys.executable, "-BS", ROOT / "probe/load.py", "send", str(os.getpid()), *words]
    with plan.open() as given:
        return subprocess.Popen(command, env=environment(TLSLAB_EVENTS=events), stdin=given, **options)


def test_the_sender_has_every_request_in_flight_with_few_threads_and_a_low_soft_limit(tmp_path):
    count, events = 600, tmp_path / "events"
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with socket.create_server(("127.0.0.1", 0), backlog=count) as listener:
        listener.settimeout(60)
        sender = start_sender(
            events,
            f"http://127.0.0.1:{listener.getsockname()[1]}/",
            str(count),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)),
        )
        connections = [listener.accept()[0] for _ in range(count)]
    threads = len(os.listdir(f"/proc/{sender.pid}/task"))
    for connection in reversed(connections):
        with connection:
            connection.recv(9999)
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
    assert sender.wait() == 0 and threads < count / 2
    answers = [event for event in parse_events(events.read_text().splitlines()) if event["kind"] == "answer"]
    assert [answer.get("status") for answer in answers] == [200] * count


def test_callers_who_differ_each_send_a_mark_and_report_the_answer_that_they_got(tmp_path):
    events = tmp_path / "events"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/?user=alice&n=5"
        sender = start_sender(events, url, "2", "Authorization")
        for _ in range(6):
            with listener.accept()[0] as connection:
                connection.sendall(b"HTTP/1.0 200 OK\r\nX-A: b\r\n\r\n" + connection.recv(9999))
    assert sender.wait() == 0
    answers = [event for event in parse_events(events.read_text().splitlines()) if event["kind"] == "answer"]
    assert len({answer["caller"] for answer in answers}) == 6 and answers[0]["headers"] == [["x-a", "b"]]
    for number, answer in enumerate(answers):
        user = "alice" if number < 4 else answer["caller"]
        assert f"/?user={user}&n=5 " in answer["body"] and f"Bearer {answer['caller']}" in answer["body"]


def received(listener):
    """Answer one request, and return its first line, its headers and its body."""
    with listener.accept()[0] as connection, connection.makefile("rb") as stream:
        first, *lines = iter(stream.readline, b"\r\n")
        headers = {line.partition(b":")[0]: line.partition(b":")[2].strip() for line in lines}
        body = stream.read(int(headers.get(b"Content-Length", 0)))
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
    headers.pop(b"User-Agent")
    return first, headers, body


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is the reference")
@pytest.mark.parametrize(
    ("method", "headers", "data"),
    [
        (None, [], ["a=1", "b=é"]),
        ("PUT", ["Content-Type: application/json", "Accept:", "X-Empty;"], ['{"a": [1, 2]}']),
        ("DELETE", ["Host: shop.example", "X-Name:  Zoë"], []),
        (None, ["@headers"], ["@body", ""]),
    ],
)
def test_a_request_is_what_curl_sends_for_the_same_options(tmp_path, monkeypatch, method, headers, data):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "headers").write_bytes(b"X-A: 1\r\n\r\nX-B: 2\r\n")
    (tmp_path / "body").write_bytes(b'{\r\n  "a": "\xff"\r\n}\n')
    words = [*(["-X", method] if method else []), *(word for one in headers for word in ("-H", one))]
    words += [word for one in data for word in ("-d", one)]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a?b=c"
        with subprocess.Popen(["curl", "-qs", "--noproxy", "*", *words, url]):
            expected = received(listener)
        with start_sender(tmp_path / "events", url, "1", request=read_request(method, headers, data)):
            assert received(listener) == expected
