"""Loads a service from beside it, in its own network. Python 2.6 and later.

    load.py wait PID          until the service listens and has gone quiet
    load.py send PID COUNT    that many requests at once
    load.py finish PID        has the probe in each of its processes report, before it is stopped

The service is PID and the processes below it. The URL is in TLSLAB_LOAD. What happens is reported as events.
"""

import base64
import os
import signal
import socket
import sys
import threading
import time

from tlslab_probe import service
from tlslab_probe.events import emit, text, wall_clock

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_PY2 = sys.version_info[0] == 2
_urls = __import__("urlparse") if _PY2 else __import__("urllib.parse").parse  # type: Any

LISTENS_ELSEWHERE = 3
"""The exit status of `wait` when it gives up."""
POLL = 0.025
QUIET_POLLS = 6
LONGEST_SETTLING = 10.0
ELSEWHERE_SECONDS = 10.0
LONGEST_FINISH = 3.0


def _read(path):
    # type: (str) -> bytes
    try:
        with open(path, "rb") as file:
            return file.read()
    except EnvironmentError:
        return b""


def _entries(folder):
    # type: (str) -> list[str]
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _stat(folder):
    # type: (str) -> list[bytes]
    """The fields after the program's name: its state, its parent, and so on."""
    return _read(folder + "/stat").rpartition(b")")[2].split()


def processes(root):
    # type: (int) -> list[int]
    """The service's processes. This one's parent is never among them."""
    stats = [
        (int(name), _stat("/proc/%s/task/%s" % (name, name))) for name in _entries("/proc") if name.isdigit()
    ]
    parents = [(pid, int(fields[1])) for pid, fields in stats if fields and fields[0] != b"Z"]
    found = [root]
    for parent in found:
        found += [pid for pid, its in parents if its == parent and pid != os.getpid()]
    return [pid for pid in found if pid != os.getppid()]


def cpu_seconds(pids):
    # type: (list[int]) -> float
    ticks = sum(int(field) for pid in pids for field in _stat("/proc/%d" % pid)[11:15])
    return ticks / float(os.sysconf("SC_CLK_TCK"))


def ports_of(pids):
    # type: (list[int]) -> list[int]
    """The TCP ports at which the processes listen."""
    files = set()
    for pid in pids:
        for name in _entries("/proc/%d/fd" % pid):
            try:
                files.add(os.readlink("/proc/%d/fd/%s" % (pid, name)))
            except OSError:
                pass  # closed since
    rows = [row.split() for table in ("tcp", "tcp6") for row in _read("/proc/net/" + table).splitlines()[1:]]
    own = [row for row in rows if row[3] == b"0A" and "socket:[%d]" % int(row[9]) in files]
    return sorted(set(int(row[1].rpartition(b":")[2], 16) for row in own))


class Activity(object):
    """Counts the polls for which no process has come, gone or run its main thread."""

    def __init__(self, root):
        # type: (int) -> None
        self.root = root
        self.pids = []  # type: list[int]
        self.quiet_polls = 0

    def poll(self):
        # type: () -> None
        time.sleep(POLL)
        before, self.pids = self.pids, processes(self.root)
        states = [_stat("/proc/%d/task/%d" % (pid, pid))[:1] for pid in self.pids]
        is_busy = before != self.pids or [b"R"] in states or [b"D"] in states
        self.quiet_polls = 0 if is_busy else self.quiet_polls + 1

    def settle(self, patience):
        # type: (float) -> None
        self.quiet_polls, deadline = 0, wall_clock() + patience
        while self.quiet_polls < QUIET_POLLS and wall_clock() < deadline:
            self.poll()


def answers(url):
    # type: (Any) -> bool
    try:
        socket.create_connection((url.hostname, url.port), 1).close()
    except EnvironmentError:
        return False
    return True


def wait(url, root):
    # type: (Any, int) -> int
    """A master listens before its workers have loaded the application, so quiet is awaited too."""
    activity, ports, since = Activity(root), [], wall_clock()  # type: Activity, list[int], float
    while not answers(url):
        activity.poll()
        if activity.quiet_polls % QUIET_POLLS == 1 and ports != ports_of(activity.pids):
            ports, since = ports_of(activity.pids), wall_clock()
            emit("listens-elsewhere", ports=ports)
        if ports and activity.quiet_polls > QUIET_POLLS and wall_clock() - since > ELSEWHERE_SECONDS:
            return 0 if answers(url) else LISTENS_ELSEWHERE
    emit("listens")
    activity.settle(LONGEST_SETTLING)
    return 0


def _connection(url):
    # type: (Any) -> Any
    client = __import__("httplib") if _PY2 else __import__("http.client").client  # type: Any
    if url.scheme == "http":
        return client.HTTPConnection(url.hostname, url.port)
    # The service's own certificate is not the subject, and is seldom made out to loopback.
    unchecked = getattr(__import__("ssl"), "_create_unverified_context", None)
    return client.HTTPSConnection(url.hostname, url.port, **({"context": unchecked()} if unchecked else {}))


def _headers(url):
    # type: (Any) -> dict[str, str]
    headers = {"Accept": "*/*", "User-Agent": "tlslab"}
    if url.username is not None:
        pair = _urls.unquote("%s:%s" % (url.username, url.password or ""))
        encoded = base64.b64encode(pair if _PY2 else pair.encode("utf-8"))
        headers["Authorization"] = "Basic " + str(encoded.decode("ascii"))
    return headers


def _request(url, connection, go):
    # type: (Any, Any, Any) -> None
    """No redirect is followed, since it may lead off loopback."""
    go.wait()
    try:
        connection.request("GET", url.path + ("?" + url.query if url.query else ""), headers=_headers(url))
        response = connection.getresponse()
        while response.read(65536):
            pass
        emit("answer", status=response.status)
    except Exception as error:
        emit("answer", failure=text(getattr(error, "strerror", None) or type(error).__name__))
    finally:
        connection.close()


def send(url, root, count):
    # type: (Any, int, int) -> int
    go = threading.Event()
    threading.stack_size(512 * 1024)
    threads = [threading.Thread(target=_request, args=(url, _connection(url), go)) for _ in range(count)]
    for thread in threads:
        thread.start()
    emit("load-start")
    service.mark(service.LOADED)
    cpu, began = cpu_seconds(processes(root)), wall_clock()
    go.set()
    for thread in threads:
        thread.join()
    seconds = wall_clock() - began
    Activity(root).settle(LONGEST_FINISH)  # an error is logged after its answer
    emit("work", seconds=seconds, cpu_seconds=max(0.0, cpu_seconds(processes(root)) - cpu))
    return 0


def _catches(pid, number):
    # type: (int, int) -> bool
    lines = [line for line in _read("/proc/%d/status" % pid).splitlines() if line.startswith(b"SigCgt:")]
    return bool(lines and int(lines[0].split()[1], 16) >> (number - 1) & 1)


def finish(root):
    # type: (int) -> int
    """A probe lets go of the signal once it has reported."""
    emit("load-end")
    service.mark(service.STOPPING)
    pids, deadline = processes(root), wall_clock() + LONGEST_FINISH
    for pid in pids:
        try:
            os.kill(pid, signal.SIGURG)
        except OSError:
            pass  # it has ended
    while wall_clock() < deadline and any(_catches(pid, signal.SIGURG) for pid in pids):
        time.sleep(0.005)
    return 0


def main():
    # type: () -> int
    step, root, url = sys.argv[1], int(sys.argv[2]), _urls.urlsplit(os.environ["TLSLAB_LOAD"])
    if step == "send":
        return send(url, root, int(sys.argv[3]))
    return wait(url, root) if step == "wait" else finish(root)


if __name__ == "__main__":
    sys.exit(main())
