"""A count within the limit is sent in full and takes turns, or is refused at once."""

import os
import resource
import socket
import subprocess
import sys
import threading

import pytest

from support import ROOT, environment, eventually
from tlslab.base.errors import UsageError
from tlslab.engine.concurrency_limits import Limits
from tlslab.execution import open_files
from tlslab.execution.events import parse_events
from tlslab.spec.cell import Load

SERVICE = "http://127.0.0.1:8000/"


@pytest.mark.parametrize(("url", "most"), [(None, 3968), (SERVICE, 1984)])
def test_a_count_past_the_open_files_is_refused_with_one_that_fits(url, most):
    with pytest.raises(UsageError, match=f"allows 4096. Give --count {most} or less"):
        open_files.check(Load(count=most + 1, overlap=True, url=url), 4096)
    open_files.check(Load(count=most, overlap=True, url=url), 4096)


def test_a_count_that_is_not_in_flight_at_once_needs_no_files():
    assert open_files.is_modest(Load(count=10_000))
    assert not open_files.is_modest(Load(count=10_000, overlap=True))


def test_large_loads_take_turns():
    limits, order = Limits(), []

    def second():
        with limits.turn(limits.ticket(), False, 10_000):
            order.append("second")

    with limits.turn(limits.ticket(), False, 10_000) as first:
        limits.has_started(first)
        (waiter := threading.Thread(target=second)).start()
        eventually(lambda: limits._waiting or order)
        order.append("first")
    waiter.join()
    assert order == ["first", "second"]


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
