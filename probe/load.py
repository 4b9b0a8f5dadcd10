"""Loads a service from beside it, in its own network. Python 2.6 and later.

    load.py wait PID          until the service listens and has gone quiet
    load.py send PID COUNT    that many requests at once
    load.py finish PID        has the probe in each of its processes report, before it is stopped

The service is PID and the processes below it. The URL is in TLSLAB_LOAD. What happens is reported as events.
"""

import base64
import os
import resource
import select
import signal
import socket
import sys
import threading
import time

from tlslab_probe import procfs, service
from tlslab_probe.events import emit, text, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401

_PY2 = sys.version_info[0] == 2
_urls = __import__("urlparse") if _PY2 else __import__("urllib.parse").parse  # type: Any

LISTENS_ELSEWHERE = 3
"""The exit status of `wait` when it gives up."""
POLL = 0.025
QUIET_POLLS = 6
LONGEST_SETTLING = 10.0
ELSEWHERE_SECONDS = 10.0
LONGEST_FINISH = 3.0
MOST_THREADS = 128
"""That send requests, and as many that read answers. A request that waits takes none."""


def processes(root):
    # type: (int) -> list[int]
    """Return the service's processes, without this one and its parent."""
    return [pid for pid in procfs.with_descendants([root]) if pid not in (os.getpid(), os.getppid())]


def cpu_seconds(root):
    # type: (int) -> float
    ticks = sum(int(field) for pid in processes(root) for field in procfs.stat("/proc/%d" % pid)[11:15])
    return ticks / float(os.sysconf("SC_CLK_TCK"))


def ports_of(pids):
    # type: (list[int]) -> list[int]
    """Return the TCP ports at which the processes listen."""
    own = set(inode for pid in pids for inode in procfs.sockets(pid))
    return sorted(set(port for inode, port, listens in procfs.tcp_sockets() if listens and inode in own))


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
        states = [procfs.main_thread(pid)[:1] for pid in self.pids]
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
    """Wait until the service listens and is idle: a master listens before its workers have loaded."""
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


def _connections(url, count):
    # type: (Any, int) -> list[Any]
    client = __import__("httplib") if _PY2 else __import__("http.client").client  # type: Any
    if url.scheme == "http":
        return [client.HTTPConnection(url.hostname, url.port) for _ in range(count)]
    # The service's own certificate is not the subject, and is seldom made out to loopback.
    unchecked = getattr(__import__("ssl"), "_create_unverified_context", None)
    options = {"context": unchecked()} if unchecked else {}
    return [client.HTTPSConnection(url.hostname, url.port, **options) for _ in range(count)]


def _headers(url):
    # type: (Any) -> dict[str, str]
    headers = {"Accept": "*/*", "User-Agent": "tlslab"}
    if url.username is not None:
        pair = _urls.unquote("%s:%s" % (url.username, url.password or ""))
        encoded = base64.b64encode(pair if _PY2 else pair.encode("utf-8"))
        headers["Authorization"] = "Basic " + str(encoded.decode("ascii"))
    return headers


class Burst(object):
    """Requests that are all in flight at once. No redirect is followed, since it may lead off loopback."""

    def __init__(self, url, count):
        # type: (Any, int) -> None
        self.url = url
        self.go = threading.Event()
        self.unsent = _connections(url, count)
        self.unended = set(self.unsent)
        self.waiting = {}  # type: dict[int, Any]
        self.poller = select.epoll()
        self.all_ended, self.tell_all_ended = os.pipe()
        self.poller.register(self.all_ended, select.EPOLLIN)

    def send_requests(self):
        # type: () -> None
        url = self.url
        self.go.wait()
        while True:
            try:
                connection = self.unsent.pop()
            except IndexError:
                return
            try:
                connection.request("GET", url.path + (url.query and "?" + url.query), headers=_headers(url))
                self.waiting[connection.sock.fileno()] = connection
                self.poller.register(connection.sock, select.EPOLLIN | select.EPOLLONESHOT)
            except Exception as error:
                self._end(connection, failure=_reason(error))

    def read_answers(self):
        # type: () -> None
        while self.unended:
            for descriptor, _ in self.poller.poll(-1, 1):
                if descriptor != self.all_ended:
                    self._read(self.waiting.pop(descriptor))

    def _read(self, connection):
        # type: (Any) -> None
        try:
            response = connection.getresponse()
            while response.read(65536):
                pass
            self._end(connection, status=response.status)
        except Exception as error:
            self._end(connection, failure=_reason(error))

    def _end(self, connection, **answer):
        # type: (Any, **Any) -> None
        connection.close()
        emit("answer", **answer)
        self.unended.discard(connection)
        if not self.unended:
            os.write(self.tell_all_ended, b".")


def _reason(error):
    # type: (Exception) -> str
    return text(getattr(error, "strerror", None) or type(error).__name__)


def _allow_open_files(wanted):
    # type: (int) -> None
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(hard, wanted), hard))


def send(url, root, count):
    # type: (Any, int, int) -> int
    _allow_open_files(count + 2 * MOST_THREADS)
    burst = Burst(url, count)
    threading.stack_size(512 * 1024)
    jobs = [burst.send_requests, burst.read_answers] * min(count, MOST_THREADS)
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    emit("load-start")
    service.mark(service.LOADED)
    cpu, began = cpu_seconds(root), wall_clock()
    burst.go.set()
    for thread in threads:
        thread.join()
    seconds = wall_clock() - began
    Activity(root).settle(LONGEST_FINISH)  # an error is logged after its answer
    emit("work", seconds=seconds, cpu_seconds=max(0.0, cpu_seconds(root) - cpu))
    return 0


def finish(root):
    # type: (int) -> int
    """Ask each probe to report, and wait until it has. It then stops catching the signal."""
    emit("load-end")
    service.mark(service.STOPPING)
    pids, deadline = processes(root), wall_clock() + LONGEST_FINISH
    for pid in pids:
        try:
            os.kill(pid, signal.SIGURG)
        except OSError:
            pass  # it has ended
    while wall_clock() < deadline and any(
        procfs.catches(procfs.main_thread(pid), signal.SIGURG) for pid in pids
    ):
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
