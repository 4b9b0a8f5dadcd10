"""Loads a service from beside it, in its own network. Python 2.6 and later.

    load.py wait PID          until the service listens and has gone quiet
    load.py send PID COUNT    that many requests at once
    load.py send PID COUNT HEADER...   in bursts, from callers who each have a mark in those headers
    load.py soak PID COUNT ROUNDS SECONDS   repeats `send`, for so many rounds for each of its workers
    load.py finish PID        has the probe in each of its processes report, before it is stopped

The service is PID and the processes below it. The plan is JSON on standard input, with the `url`, the
`method`, the `headers` and the `body`. What happens is reported as events.
"""

import base64
import hashlib
import json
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
from tlslab_probe.service_processes import (
    LONGEST_FINISH,
    LONGEST_SETTLING,
    QUIET_POLLS,
    Activity,
    cpu_seconds,
    ports_of,
    processes,
    soak,
)
from tlslab_probe.type_names import Any  # noqa: F401

_PY2 = sys.version_info[0] == 2
_urls = __import__("urlparse") if _PY2 else __import__("urllib.parse").parse  # type: Any

LISTENS_ELSEWHERE = 3
"""The exit status of `wait` when it gives up."""
ELSEWHERE_SECONDS = 10.0
MOST_THREADS = 128
"""That send requests, and as many that read answers. A request that waits takes none."""
MOST_CALLERS = 10
"""In one burst of callers who differ."""
MARK = "tlslabcaller%s"
LONGEST_BODY = 32 * 1024
ALL_BODIES = 4 * 1024 * 1024
"""Past either size, an answer's body is reported by its digest."""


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


class Request(object):
    """What the load sends. In the plan, headers and the body are Latin-1, which carries any bytes."""

    def __init__(self, plan):
        # type: (Any) -> None
        self.url = _urls.urlsplit(str(plan["url"]))
        self.method = str(plan["method"])
        self.body = None if plan["body"] is None else plan["body"].encode("latin-1")
        self.given = [(str(name), value and _bytes(value)) for name, value in plan["headers"]]

    def _usual(self):
        # type: () -> list[tuple[str, Any]]
        url, body = self.url, self.body
        headers = [("Host", url.netloc.rpartition("@")[2]), ("Accept", "*/*"), ("User-Agent", "tlslab")]
        if url.username is not None:
            pair = _urls.unquote("%s:%s" % (url.username, url.password or ""))
            encoded = base64.b64encode(pair if _PY2 else pair.encode("utf-8"))
            headers.append(("Authorization", "Basic " + str(encoded.decode("ascii"))))
        if body is not None:
            headers.append(("Content-Type", "application/x-www-form-urlencoded"))
        if (body is not None or self.method in ("POST", "PUT", "PATCH")) and not self.is_chunked:
            headers.append(("Content-Length", str(len(body or b""))))
        return headers

    @property
    def is_chunked(self):
        # type: () -> bool
        return any(name.lower() == "transfer-encoding" and value == b"chunked" for name, value in self.given)

    def send(self, connection, query, marked_headers, mark):
        # type: (Any, str, list[str], str) -> None
        """Send it for one caller. A header of the user's is never marked, since the service asks for it."""
        forms = {"Authorization": "Bearer %s", "Cookie": "session=%s"}
        headers = list(self.given)
        for others in (self._usual(), [(name, forms.get(name, "%s") % mark) for name in marked_headers]):
            taken = [name.lower() for name, _ in headers]
            headers = [pair for pair in others if pair[0].lower() not in taken] + headers
        target = self.url.path + (query and "?" + query)
        connection.putrequest(self.method, target, skip_host=True, skip_accept_encoding=True)
        for name, value in headers:
            if value is not None:
                connection.putheader(name, value)
        connection.endheaders()
        body = self.body or b""
        if self.is_chunked:
            body = (body and ("%x\r\n" % len(body)).encode("ascii") + body + b"\r\n") + b"0\r\n\r\n"
        try:
            connection.send(body)
        except EnvironmentError:
            pass  # a service may answer, and close, before it has read the body


def _bytes(value):
    # type: (Any) -> Any
    return value.encode("latin-1")


def _marked_query(query, mark):
    # type: (str, str) -> str
    """Put the mark in place of each value that is no number."""
    pairs = [pair.partition("=") for pair in query.split("&")]
    return "&".join(
        name + sign + (value if value.isdigit() or not sign else mark) for name, sign, value in pairs
    )


def _body_of(response, room):
    # type: (Any, int) -> str
    head, size, digest = b"", 0, hashlib.sha256()
    for chunk in iter(lambda: response.read(65536), b""):
        head, size = (head + chunk)[:room], size + len(chunk)
        digest.update(chunk)
    if size > room:
        return "%d bytes with the digest %s" % (size, digest.hexdigest())
    return head.decode("latin-1")  # which carries any bytes through JSON


class Burst(object):
    """Requests that are all in flight at once. No redirect is followed, since it may lead off loopback."""

    def __init__(self, request, count):
        # type: (Request, int) -> None
        self.request = request
        self.began, self.is_served = 0.0, True
        self.body_room = min(LONGEST_BODY, ALL_BODIES // count)
        self.marks = {}  # type: dict[Any, str]
        self.marked_headers = []  # type: list[str]
        self.marks_query = False
        self.go = threading.Event()
        self.unsent = _connections(request.url, count)
        self.unended = set(self.unsent)
        self.waiting = {}  # type: dict[int, Any]
        self.poller = select.epoll()
        self.all_ended, self.tell_all_ended = os.pipe()
        self.poller.register(self.all_ended, select.EPOLLIN)

    def from_distinct_callers(self, letter, headers, marks_query):
        # type: (str, list[str], bool) -> Burst
        """Give each request a mark that begins with the letter."""
        for index, connection in enumerate(self.unsent):
            self.marks[connection] = MARK % (letter + chr(ord("a") + index))
        self.marked_headers, self.marks_query = headers, marks_query
        return self

    def run(self):
        # type: () -> None
        threads = self.threads()
        self.began = wall_clock()
        self.go.set()
        for thread in threads:
            thread.join()
        self.poller.close()
        os.close(self.all_ended)
        os.close(self.tell_all_ended)

    def _send(self, connection):
        # type: (Any) -> None
        url, mark = self.request.url, self.marks.get(connection, "")
        query = _marked_query(url.query, mark) if self.marks_query else url.query
        self.request.send(connection, query, self.marked_headers, mark)

    def threads(self):
        # type: () -> list[threading.Thread]
        """Start the threads, which wait for `go`."""
        jobs = [self.send_requests, self.read_answers] * min(len(self.unsent), MOST_THREADS)
        threads = [threading.Thread(target=job) for job in jobs]
        for thread in threads:
            thread.start()
        return threads

    def send_requests(self):
        # type: () -> None
        self.go.wait()
        while True:
            try:
                connection = self.unsent.pop()
            except IndexError:
                return
            try:
                self._send(connection)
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
            body = _body_of(response, self.body_room)
            headers = [(text(name).lower(), text(value)) for name, value in response.getheaders()]
            self._end(connection, status=response.status, headers=headers, body=body)
        except Exception as error:
            self._end(connection, failure=_reason(error))

    def _end(self, connection, **answer):
        # type: (Any, **Any) -> None
        connection.close()
        if not 0 < answer.get("status", 0) < 400:
            self.is_served = False
        emit("answer", caller=self.marks.get(connection, ""), seconds=wall_clock() - self.began, **answer)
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


def _bursts(request, count, marked_headers):
    # type: (Request, int, list[str]) -> list[Burst]
    """Return the load. Callers who differ come twice, since what one leaves shows only to a later one.

    A third burst differs in its query too. It comes last, as the service may refuse it.
    """
    if not marked_headers:
        return [Burst(request, count)]
    size, letters = min(max(count, 2), MOST_CALLERS), "abq" if request.url.query else "ab"
    return [Burst(request, size).from_distinct_callers(one, marked_headers, one == "q") for one in letters]


def send(request, root, count, marked_headers):
    # type: (Request, int, int, list[str]) -> int
    _allow_open_files(count + 2 * MOST_THREADS)
    threading.stack_size(512 * 1024)
    bursts = [(burst, burst.threads()) for burst in _bursts(request, count, marked_headers)]
    emit("load-start")
    service.mark(service.LOADED)
    cpu, began = cpu_seconds(root), wall_clock()
    for burst, threads in bursts:
        burst.began = wall_clock()
        burst.go.set()
        for thread in threads:
            thread.join()
    seconds = wall_clock() - began
    Activity(root).settle(LONGEST_FINISH)  # an error is logged after its answer
    emit("work", seconds=seconds, cpu_seconds=max(0.0, cpu_seconds(root) - cpu))
    return 0


def send_again(request, root, count, rounds, seconds):
    # type: (Request, int, int, int, float) -> int
    _allow_open_files(count + 2 * MOST_THREADS)
    threading.stack_size(512 * 1024)

    def send_once():
        # type: () -> bool
        burst = Burst(request, count)
        burst.run()
        return burst.is_served

    soak(root, send_once, rounds, seconds)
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
    step, root, plan = sys.argv[1], int(sys.argv[2]), json.load(sys.stdin)
    if step == "send":
        return send(Request(plan), root, int(sys.argv[3]), sys.argv[4:])
    if step == "soak":
        return send_again(Request(plan), root, int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
    return wait(Request(plan).url, root) if step == "wait" else finish(root)


if __name__ == "__main__":
    sys.exit(main())
