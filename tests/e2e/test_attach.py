"""`doctor --pid` on real servers, and `doctor --fail-on blocking` on a test suite."""

import contextlib
import socket
import subprocess
import threading
import urllib.request

import pytest

from support import is_alive, tlslab, write
from watched.on_host import host_python

WSGI = """
    import ctypes, time
    def app(environ, start_response):
        if environ["PATH_INFO"] == "/blocking":
            ctypes.CDLL(None).usleep(300000)
        time.sleep(0.02)
        start_response("200 OK", [])
        return [b"done"]
"""
ASGI = """
    import asyncio, time
    async def app(scope, receive, send):
        if scope["path"] == "/blocking":
            time.sleep(0.3)
        await asyncio.to_thread(time.sleep, 0.02)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"done"})
"""
SERVERS = {
    "gunicorn": (
        WSGI,
        "gunicorn --worker-class gevent --workers 2 --graceful-timeout 1 --bind fd://{} app:app",
    ),
    "uvicorn": (ASGI, "uvicorn --loop uvloop --lifespan off --no-access-log --fd {} app:app"),
}


@pytest.fixture(scope="module")
def python(once):
    return host_python(once)


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as reply:
        return reply.read()


@contextlib.contextmanager
def serving(python, name, folder):
    source, command = SERVERS[name]
    write(folder / "app.py", source)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [python, "-m", *command.format(listener.fileno()).split()]
        with subprocess.Popen(words, cwd=folder, pass_fds=[listener.fileno()]) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                get(url)
                yield server.pid, url
            finally:
                server.terminate()


@contextlib.contextmanager
def traffic(url):
    stop = threading.Event()

    def send():
        while not stop.is_set():
            get(url)

    clients = [threading.Thread(target=send) for _ in range(4)]
    for client in clients:
        client.start()
    try:
        yield
    finally:
        stop.set()
        for client in clients:
            client.join()


@pytest.mark.parametrize("name", SERVERS)
def test_it_names_the_line_in_a_running_worker(python, name, tmp_path):
    with serving(python, name, tmp_path) as (pid, url):
        words = ("--pid", pid, "--timeout", 3, "--fail-on", "blocking")
        with traffic(f"{url}/healthy"):
            healthy = tlslab("doctor", *words)
        with traffic(f"{url}/blocking"):
            faulty = tlslab("doctor", *words, status=1)
        assert is_alive(pid) and get(url) == b"done"
    assert healthy.first["verdict"] == "ok"
    assert {found["kind"] for found in healthy.first["findings"]} == {"untested"}
    (found,) = [found for found in faulty.first["findings"] if found["kind"] == "blocking"]
    assert [found["stack"][-1][key] for key in ("file", "line", "owner")] == ["app.py", 4, "script"]
    assert found["share"] > 0.3 and faulty.first["blocked_at"]["line"] == 4
    assert "app.py:4" in faulty.out and "queues at locks and pools" in faulty.prose


def test_fail_on_names_the_test_that_blocked(python, tmp_path):
    suite = """
        import asyncio, time
        async def blocks():
            time.sleep(0.2)
        async def three(job):
            await asyncio.gather(job(), job(), job())
        def test_bad():
            asyncio.run(three(blocks))
        def test_good():
            time.sleep(0.2)
            asyncio.run(three(lambda: asyncio.sleep(0.1)))
    """
    write(tmp_path / "test_app.py", suite)
    words = ("--interpreter", python, "--fail-on", "blocking", "--", "python", "-m", "pytest")
    run = tlslab("doctor", *words, cwd=tmp_path, status=1)
    (found,) = [found for found in run.first["findings"] if found["kind"] == "blocking"]
    assert found["tests"] == ["test_app.py::test_bad"] and run.first["server"]["requests"] == 0
    assert "test_app.py::test_bad" in run.out and "test_app.py:3" in run.out
    tlslab("doctor", *words, "-k", "good", cwd=tmp_path)
