"""The sender of a load, against a socket of the test's."""

import os
import resource
import socket
import subprocess
import sys

from support import ROOT, environment
from tlslab.execution.events import parse_events


def test_the_sender_has_every_request_in_flight_with_few_threads_and_a_low_soft_limit(tmp_path):
    count, events = 600, tmp_path / "events"
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with socket.create_server(("127.0.0.1", 0), backlog=count) as listener:
        listener.settimeout(60)
        sender = subprocess.Popen(
            [sys.executable, "-BS", ROOT / "probe/load.py", "send", str(os.getpid()), str(count)],
            env=environment(
                TLSLAB_EVENTS=events, TLSLAB_LOAD=f"http://127.0.0.1:{listener.getsockname()[1]}/"
            ),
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
        sender = subprocess.Popen(
            [sys.executable, "-BS", ROOT / "probe/load.py", "send", str(os.getpid()), "2", "Authorization"],
            env=environment(TLSLAB_EVENTS=events, TLSLAB_LOAD=url),
        )
        for _ in range(6):
            with listener.accept()[0] as connection:
                connection.sendall(b"HTTP/1.0 200 OK\r\nX-A: b\r\n\r\n" + connection.recv(9999))
    assert sender.wait() == 0
    answers = [event for event in parse_events(events.read_text().splitlines()) if event["kind"] == "answer"]
    assert len({answer["caller"] for answer in answers}) == 6 and answers[0]["headers"] == [["x-a", "b"]]
    for number, answer in enumerate(answers):
        user = "alice" if number < 4 else answer["caller"]
        assert f"/?user={user}&n=5 " in answer["body"] and f"Bearer {answer['caller']}" in answer["body"]
