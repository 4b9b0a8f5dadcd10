"""Benchmarks of the watchers: what they take from a service, and how a snapshot grows."""

import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from meter import ROOT, TLSLAB, Row, Unmeasured, environment, measured, ratio, tlslab

PINS = ("gevent==24.11.1", "gunicorn==23.0.0", "uvicorn==0.35.0", "uvloop==0.21.0")
APP = """
import json
def body():
    return json.dumps([{"number": number, "square": number * number} for number in range(50)]).encode()
def wsgi(environ, start_response):
    data = body()
    start_response("200 OK", [("Content-Length", str(len(data)))])
    return [data]
async def asgi(scope, receive, send):
    data = body()
    headers = [(b"content-length", b"%d" % len(data))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": data})
"""
SERVERS = {
    "gunicorn and gevent": "gunicorn --worker-class gevent --bind 127.0.0.1:{} app:wsgi",
    "uvicorn and uvloop": "uvicorn --loop uvloop --lifespan off --no-access-log --port {} app:asgi",
}
SNAPSHOTS = """
import asyncio, json, sys, time
from tlslab_probe.watch.queues import Snapshot
async def job(turn):
    async with turn:
        await asyncio.sleep(600)
async def main():
    turn = asyncio.Semaphore(10)
    tasks = [asyncio.create_task(job(turn)) for _ in range(int(sys.argv[1]) + 10)]
    await asyncio.sleep(0)
    times = []
    for _ in range(15):
        began = time.thread_time()
        snapshot = Snapshot()
        waiters = max(queue["waiters"] or 0 for queue in snapshot.queues())
        times.append(time.thread_time() - began)
    print(json.dumps([waiters, min(times)]))
asyncio.run(main())
"""
CLIENTS = 4


@contextlib.contextmanager
def _serving(python: str, command: str, under: Sequence[object] = ()) -> Iterator[tuple[int, int]]:
    """Start a server, and yield its process id and its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*map(str, under), python, "-B", "-m", *command.format(port).split()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(APP)
        # `doctor` gives its command a session, and Linux shares the cores between sessions.
        with subprocess.Popen(
            words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        ) as server:
            try:
                while not _rate(port, 0.5):
                    if server.poll() is not None:
                        raise Unmeasured(f"{words} ended with {server.returncode}")
                    time.sleep(0.2)
                yield server.pid, port
            finally:
                server.terminate()


def _rate(port: int, seconds: float) -> float:
    """Return the answers a second that a few connections get, each sending without a pause."""
    answers, began = [0] * CLIENTS, time.perf_counter()

    def send(client: int) -> None:
        with (
            contextlib.suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", port)) as connection,
        ):
            while time.perf_counter() - began < seconds:
                connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
                reply = http.client.HTTPResponse(connection)
                reply.begin()
                answers[client] += bool(reply.read()) and reply.status == 200

    clients = [threading.Thread(target=send, args=(client,)) for client in range(CLIENTS)]
    for client in clients:
        client.start()
    for client in clients:
        client.join()
    return sum(answers) / (time.perf_counter() - began)


def _lost(what: str, kept: list[float]) -> Row:
    low, median, high = (100 * (1 - share) for share in reversed(statistics.quantiles(kept)))
    detail = f"the median of {len(kept)} pairs; the middle half is {low:.0f}% to {high:.0f}%"
    return Row(what, median, 10, "%", detail)


def throughput() -> Iterator[Row]:
    """Load two copies of a healthy service in turn. One runs under `doctor -- COMMAND`."""
    with environment(PINS) as launch:
        doctor = (TLSLAB, "doctor", "--interpreter", launch.python, "--")
        for name, command in SERVERS.items():
            with (
                _serving(launch.python, command) as (_, bare),
                _serving(launch.python, command, doctor) as (_, seen),
            ):
                kept = []
                for number in range(31):
                    rates = {
                        port: _rate(port, 0.3) for port in ((bare, seen) if number % 2 else (seen, bare))
                    }
                    kept.append(rates[seen] / rates[bare])
            yield _lost(f"throughput lost under `doctor -- COMMAND`, {name}", kept)


def attaching() -> Iterator[Row]:
    with environment(PINS) as launch:
        for name, command in SERVERS.items():
            with _serving(launch.python, command) as (pid, port):
                took = statistics.median(
                    tlslab("doctor", "--pid", pid, "--timeout", 1).seconds for _ in range(5)
                )
                yield Row(f"`doctor --pid --timeout 1`, {name}", took, 2, " s", "the median of 5")
                kept = [_kept_while_attached(pid, port) for _ in range(3)]
            yield _lost(f"throughput lost under `doctor --pid`, {name}", kept)


def _kept_while_attached(pid: int, port: int) -> float:
    """Compare a look of the default length, its start included, with the time before and after it."""
    before = _rate(port, 2)
    command = [str(TLSLAB), "doctor", "--pid", str(pid)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as doctor:
        during = _rate(port, 10)
    if doctor.returncode:
        raise Unmeasured(f"{command} ended with {doctor.returncode}")
    return during / statistics.fmean([before, _rate(port, 2)])


def snapshot() -> Iterator[Row]:
    took = {}
    with environment(PINS) as launch:
        for count in (1000, 10000):
            run = measured(launch.python, "-B", "-c", SNAPSHOTS, count, env={"PYTHONPATH": ROOT / "probe"})
            waiters, took[count] = json.loads(run.out)
            if waiters != count:
                raise Unmeasured(f"the snapshot found {waiters} of {count} parked tasks")
    yield ratio("a snapshot of 10,000 parked tasks / 1,000", 1000 * took[10000], 1000 * took[1000], 10, "ms")
