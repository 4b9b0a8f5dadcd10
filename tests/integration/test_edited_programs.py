"""Runs a program before and after each rule's edit, with real libraries and a server on loopback.

tests/fixtures/edits/run has a file for each rule. Beside the keys of tests/edit_examples.py, an example has:

program  app.py, where $URL is the server. /meet/N answers once N requests wait, /large has a long body,
         and /drop closes a connection that has served a request. Each answer starts with its path.
         /cookie sets a cookie, and answers with the cookies and the Authorization that it was sent
goal     what the edit is for: `peak`, `connections` or `ca_loads`. The unedited program must miss it
fails    in place of a goal, a part of the unedited program's error. The rule is given that error and stack
refused  in place of a goal, a part of the reason for which the rule edits nothing
endless  in place of a goal, what $ROUTE is once the program is edited: "stall", "drip", or "limit" for a
         Retry-After of a day. With the edit's numbers shortened, the program must print "gave up"
prints   what the edited program prints, where the unedited one fails
pick     a part of the name of the candidate; by default, the first
fresh    true if the order of imports matters, so that no library is loaded beforehand
profile  one of the lab's old servers, in place of the test's own. `weakens` is a part of what the edit costs
each     variants, whose keys replace the example's; other $WORDS in the program are taken from them
"""

import asyncio
import itertools
import json
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from types import SimpleNamespace

import pytest
import trustme

from edit_examples import FOLDER, context_of, examples_in
from support import make_venv, write
from tlslab.analysis import made
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Observation
from tlslab.fixes import rules
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab_server.site import Site
from tlslab_server.trust import Authority

PINS = {
    "requests": "2.34.2",
    "urllib3": "2.8.1",
    "httpx": "0.28.1",
    "aiohttp": "3.14.5",
    "boto3": "1.45.10",
    "gevent": "26.9.0",
    "grequests": "0.7.0",
    "eventlet": "0.41.4",
    "pyOpenSSL": "26.5.1",
    "trio": "0.35.0",
    "tornado": "6.6.2",
    "fastapi": "0.170.4",
}
# The dependencies that run the programs' requests and tasks. A new release must not decide a test.
BENEATH = (
    *("anyio==4.17.0", "botocore==1.45.11", "cryptography==51.0.1", "greenlet==3.5.6", "httpcore==1.0.9"),
    *("pydantic==2.14.4", "starlette==1.11.2"),
)
PRELOADED = (
    *("requests", "httpx", "httpcore", "anyio._backends._asyncio", "aiohttp", "boto3", "trio", "fastapi"),
    *("tornado.web", "tornado.httpclient", "gevent.pool", "gevent.threadpool", "eventlet.tpool"),
)
RULES = {module.__name__.rpartition(".")[2]: module for module in rules.modules()}
EXAMPLES = {
    ", ".join([name, *filter(None, [variant.get("id")])]): example | variant
    for name, example in examples_in(FOLDER / "run").items()
    for variant in example.get("each", [{}])
}
# How long /meet waits. The short wait is for a program that must not fill it, so it cannot fail a test.
LONG_WAIT, SHORT_WAIT = 120, 0.15


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    has_answered = False

    def handle(self):
        self.server.seen.connections.append(self)
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        _, route, *rest = self.path.split("/")
        if route == "drop" and self.has_answered:
            self.close_connection = True
            return
        if route in ("stall", "drip", "limit"):
            self.never_finish(route)
            return
        self.server.arrive(f"{self.command} {self.path}", int(rest[0]) if route == "meet" else 1)
        body = self.path.encode().ljust(2**23 if route == "large" else 0)
        self.send_response(200)
        if route == "cookie":
            body += f" {self.headers['Cookie']} {self.headers['Authorization']}".encode()
            self.send_header("Set-Cookie", f"last={rest[0]}; Path=/")
        self.send_header("Content-Length", len(body))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
        self.has_answered = True

    do_POST = do_GET

    def never_finish(self, route):
        if route == "stall":
            self.rfile.read()
            return
        self.send_response(429 if route == "limit" else 200)
        self.send_header("Retry-After", 86400)
        self.send_header("Content-Length", 0 if route == "limit" else 2**30)
        self.end_headers()
        while route == "drip":
            self.wfile.write(b" ")
            time.sleep(0.02)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.certificate(*authority.names).configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.lock = threading.Lock()

    def reset(self, wait):
        self.barrier = cache(lambda parties: threading.Barrier(parties, timeout=wait))
        self.seen = SimpleNamespace(connections=[], requests=[], waiting=0, peak=0)

    def arrive(self, request, parties):
        with self.lock:
            seen, barrier = self.seen, self.barrier(parties)
            seen.requests.append(request)
            seen.waiting += 1
            seen.peak = max(seen.peak, seen.waiting)
        with suppress(threading.BrokenBarrierError):
            barrier.wait()
        with self.lock:
            seen.waiting -= 1


@pytest.fixture(scope="session")
def server(authority):
    with Server(authority) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def authority():
    return Authority()


@contextmanager
def old_server(authority, profile):
    """Serve one of the lab's profiles in a thread, and give its URL."""
    url, stop = Future(), Future()

    async def serve():
        with closing(Site(authority, profile)) as site:
            url.set_result(f"https://localhost:{(await site.listen('127.0.0.1', 0, 0))[0]}")
            await asyncio.wrap_future(stop)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, serve())
        try:
            yield url.result(LONG_WAIT)
        finally:
            stop.set_result(None)


def trusting(ca_file):
    return dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"), str(ca_file))


@pytest.fixture(scope="session")
def launcher(once, authority, tmp_path_factory, labs_programs):
    """`launcher(fresh)` is a process that forks for each program, so that the imports are paid for once."""
    pins = [*(f"{name}=={version}" for name, version in PINS.items()), *BENEATH]
    options = {"compiled": False, "python": labs_programs / "python"}
    venv = once("libraries for edited programs", lambda folder: make_venv(folder, *pins, **options))
    ca_file = write(tmp_path_factory.mktemp("ca") / "ca.pem", authority.pem)
    variables = {**trusting(ca_file), "AWS_EC2_METADATA_DISABLED": "true", "EVENTLET_NO_GREENDNS": "yes"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    @cache
    def start(fresh):
        command = [venv / "bin/python", "-I", FOLDER / "run/launcher.py", *(() if fresh else PRELOADED)]
        return processes.enter_context(subprocess.Popen(command, env=variables, **pipes))

    with ExitStack() as processes:
        yield start


@pytest.fixture
def run(launcher, server, tmp_path):
    """`run(example, files)` returns what the program did and what the server saw."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(example, files, variables=None, wait=LONG_WAIT):
        folder, process = next(folders), launcher(example.get("fresh", False))
        for name, text in files.items():
            write(folder / name, text)
        server.reset(wait)
        print(json.dumps([str(folder), variables or {}]), file=process.stdin, flush=True)
        assert process.stdout.readline() == "0\n", files
        seen = server.seen
        probed = Observation(events=parse_events((folder / "events").read_text().splitlines()))
        return json.loads((folder / "report.json").read_text()) | {
            "evidence": {"lines_run": made.lines_run(probed), "makings": made.makings(probed)},
            "prints": (folder / "prints").read_text().strip(),
            "requests": sorted(seen.requests),
            "connections": len(seen.connections),
            "peak": seen.peak,
        }

    return run


def files_of(example, url):
    texts = {"app.py": example["program"], **example.get("files", {})}
    return {
        name: Template(Template(text).safe_substitute(example)).substitute(URL=url, ROUTE="get-it")
        for name, text in texts.items()
    }


def failure(files, before):
    """Return the keys of a result that describe the unedited program's failure."""
    frames = [
        {"file": Path(file).name, "owner": "script", "line": line, "function": function, "code": code}
        if Path(file).name in files
        else {
            "file": file.rpartition("-packages/")[2],
            "owner": "package",
            "line": line,
            "function": function,
        }
        for file, line, function, code in before["stack"]
    ]
    return {"verdict": "error", "error": before["error"], "error_stack": frames}


def proposed(name, files, before):
    example, rule = EXAMPLES[name], RULES[name.partition(":")[0]]
    result = {"python": "3.11.0", "openssl": "OpenSSL 3.5.0", "packages": PINS, **before["evidence"]}
    result |= failure(files, before) if before["error"] else {}
    result |= {"settings": {"server": example.get("profile")}, **example.get("result", {})}
    candidates = rule.propose(FaultyRun(context_of(example | {"result": result}, files)))
    return sorted(candidates, key=lambda candidate: candidate.priority.key)


def edit(name, files, before):
    """Return the candidate that the example picks, and the files with its changes."""
    example, ordered = EXAMPLES[name], proposed(name, files, before)
    picked = [one for one in ordered if example.get("pick", "") in one.name]
    assert picked and picked[0].changes, ordered
    return picked[0], files | {change.file: change.after.decode() for change in picked[0].changes}


def named(key):
    return [name for name, example in EXAMPLES.items() if key in example]


def test_every_rule_has_a_program_to_run():
    assert {name.partition(":")[0] for name in EXAMPLES} == set(RULES)
    keys = ("goal", "fails", "endless", "profile", "refused")
    assert sorted(name for key in keys for name in named(key)) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", named("goal"))
def test_the_edited_program_meets_its_goal_and_does_the_same_work(name, run, server):
    example, goal = EXAMPLES[name], EXAMPLES[name]["goal"]
    files = files_of(example, f"https://127.0.0.1:{server.server_port}")
    before = run(example, files, wait=SHORT_WAIT if "peak" in goal else LONG_WAIT)
    assert (before["error"], bool(before["prints"])) == ("", True)
    assert all(before[key] != wanted for key, wanted in goal.items())

    _, edited = edit(name, files, before)
    after = run(example, edited)
    expected = {key: before[key] for key in ("error", "prints", "requests")} | goal
    assert {key: after[key] for key in expected} == expected, edited["app.py"]


@pytest.mark.parametrize("name", named("refused"))
def test_an_edit_that_would_do_harm_is_refused(name, run, server):
    example = EXAMPLES[name]
    files = files_of(example, f"https://127.0.0.1:{server.server_port}")
    before = run(example, files)
    assert before["error"] == ""
    candidates = proposed(name, files, before)
    assert any(example["refused"] in one.refused for one in candidates), candidates
    assert not any(one.changes for one in candidates)


@pytest.mark.parametrize("name", named("fails"))
def test_the_edited_program_no_longer_fails(name, run, server):
    example = EXAMPLES[name]
    files = files_of(example, f"https://127.0.0.1:{server.server_port}")
    before = run(example, files)
    assert example["fails"] in before["error"]

    _, edited = edit(name, files, before)
    after = run(example, edited)
    assert (after["error"], after["prints"]) == ("", example["prints"]), edited["app.py"]
    assert len(after["requests"]) == len(set(after["requests"]))


@pytest.mark.parametrize("name", named("endless"))
def test_the_edited_program_does_the_same_work_and_gives_up_in_its_own_handler(name, run, server):
    example = EXAMPLES[name]
    files = files_of(example, f"https://127.0.0.1:{server.server_port}")
    before = run(example, files)
    _, edited = edit(name, files, before)
    after = run(example, edited)
    assert (after["error"], after["prints"]) == ("", before["prints"]) != ("", "gave up")

    spoiled = re.sub(r"\b[36]0\b", "0.2", edited["app.py"]).replace("get-it", example["endless"])
    after = run(example, {"app.py": spoiled})
    assert (after["error"], after["prints"]) == ("", "gave up"), spoiled


@pytest.mark.parametrize("name", named("profile"))
def test_the_edited_client_gets_past_the_old_server_and_still_checks_it(name, run, authority, tmp_path):
    example = EXAMPLES[name]
    trust = authority.trust(example["profile"])
    variables = {variable: str(write(tmp_path / variable, text)) for variable, text in trust.files.items()}
    variables |= trusting(write(tmp_path / "lab.pem", trust.ca))
    with old_server(authority, example["profile"]) as url:
        files = files_of(example, url)
        before = run(example, files, variables)
        assert before["error"]

        candidate, edited = edit(name, files, before)
        after = run(example, edited, variables)
        assert (after["error"], after["prints"]) == ("", "200"), edited["app.py"]
        weakens = candidate.safety.weakens
        assert example["weakens"] in weakens if "weakens" in example else weakens is None
        if "TLSLAB_INTERMEDIATE" not in variables:  # which Python 3.13 trusts as it does a root
            stranger = trusting(write(tmp_path / "stranger.pem", trustme.CA().cert_pem.bytes().decode()))
            assert "certificate verify failed" in run(example, edited, variables | stranger)["error"]
