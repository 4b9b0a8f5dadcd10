"""Harm that lies outside the run: another deployment's limit, a kept answer, a GET that acts, a timer."""

from dataclasses import replace

import pytest
from packaging.version import Version

from behaviours import request, run
from edit_examples import context_of
from judgements import judgement
from tlslab.fixes import rules
from tlslab.fixes.cautions import joined_loops, overridden_limits, released_answers
from tlslab.fixes.cure import Cure
from tlslab.fixes.project_files import Contents, ProjectFiles
from tlslab.fixes.versions import unproven_uses
from tlslab.spec.cell import Cell, Workload

IMPORTS = (
    "import asyncio, aiohttp, httpx, requests, aiocron; from functools import partial;"
    "from tornado.httpclient import AsyncHTTPClient; from botocore.config import Config;"
    "from concurrent.futures import ThreadPoolExecutor\n"
)


def fault_of(program, others=None, example=None):
    """Return the faulty run of app.py, in a project whose other files did not run."""
    files = {name: text.encode() for name, text in (others or {}).items()}
    python = {name: files.pop(name) for name in list(files) if name.endswith(".py")}
    fault = context_of(example or {}, {"app.py": IMPORTS + program})
    return replace(fault, nearby=ProjectFiles(lambda: Contents(python, files)))


def cure_of(program, old="", new="", others=None, example=None):
    assert old in program
    edits = (("app.py", (IMPORTS + program.replace(old, new)).encode()),)
    cell = Cell(None, None, Workload(edits=edits))
    return Cure(fault_of(program, others, example), (), cell, judgement(verdict="ok"))


TORNADO = "AsyncHTTPClient()", "AsyncHTTPClient(max_clients=30)"
BOTO = "Config()", "Config(max_pool_connections=30)"
THREADS = "ThreadPoolExecutor()", "ThreadPoolExecutor(max_workers=40)"
DEFAULT = "await asyncio.to_thread(f)", "await loop.run_in_executor(pool, f)"


@pytest.mark.parametrize(
    ("edit", "beside", "others", "place"),
    [
        (TORNADO, "if o:\n    AsyncHTTPClient.configure(None, **o)", {}, "app.py:3"),
        (TORNADO, "", {"prod.py": IMPORTS + "AsyncHTTPClient(**o)"}, "prod.py:2"),
        (TORNADO, "", {"prod.yaml": "http:\n  max-clients: 4"}, "prod.yaml:2"),
        (TORNADO, "", {"run.sh": "exec app --max-clients 4"}, "run.sh:1"),
        (TORNADO, "", {"notes.json": '{"why": "max_clients is 10; try Client(max_clients=50)"}'}, None),
        (TORNADO, "AsyncHTTPClient.configure(None, defaults=d)  # max_clients is 10", {}, None),
        (BOTO, "Config(**o).merge(c)", {}, "app.py:2"),
        (BOTO, "def other():\n    return Config(**o), Config(max_pool_connections=4)", {}, None),
        (THREADS, "def other():\n    ThreadPoolExecutor(max_workers=2)", {"a.ini": "max_workers=2"}, None),
        (("httpx.Client(**o)", "httpx.Client(limits=wide, **o)"), "", {}, "app.py:3"),
        (("httpx.Client()", "httpx.Client(limits=wide)"), "", {"db.conf": "max_connections=9"}, None),
        (DEFAULT, "", {"prod.py": "loop.set_default_executor(small)"}, "prod.py:1"),
        (DEFAULT, "", {}, None),
        (
            ("a.client = s.client()", "a.client = s.client(config=c)"),
            "import boto3; s = boto3.Session()",
            {},
            None,
        ),
    ],
)
def test_a_limit_is_a_default_only_if_nothing_else_can_set_it(edit, beside, others, place):
    found = list(overridden_limits.find(cure_of(f"{beside}\n{edit[0]}", *edit, others)))
    assert [f" {place} " in text for text in found] == [True] * bool(place)


@pytest.mark.parametrize(("given", "is_unsafe"), [("**o", True), ("*args, **kwargs", False)])
def test_a_base_class_may_set_the_limit(given, is_unsafe):
    program = (
        "class Pool(ThreadPoolExecutor):\n    def __init__(self, *args, **kwargs):\n"
        f"        super().__init__({given})\ndef main():\n    Pool()"
    )
    assert any(overridden_limits.find(cure_of(program, " Pool()", " Pool(max_workers=40)"))) == is_unsafe


HOOKS = "def keep(r):\n    kept.append(r)\ndef look(r):\n    print(r.request.url, r.is_error)\n"
AUTH = "class A(httpx.Auth):\n    def auth_flow(self, r):\n        {}yield r\nc = httpx.Client(auth=A())"


@pytest.mark.parametrize(
    ("set_up", "is_unsafe"),
    [
        ("c = httpx.Client()", False),
        ("c = httpx.Client(event_hooks={'response': [keep]})", True),
        ("c = httpx.Client(event_hooks={'response': [look], 'request': [keep]})", False),
        ("c = httpx.Client(event_hooks={'response': [lambda r: later(lambda: r.read())]})", True),
        ("c = httpx.Client(**options)", True),
        ("options = {'timeout': 3}\nc = httpx.Client(**options)", False),
        ("c = requests.Session()\nc.hooks['response'].append(keep)", True),
        ("c = requests.Session()\nc.hooks['response'].append(look)", False),
        ("c = requests.Session()\nd = requests.Session()\nd.hooks['response'].append(keep)", False),
        ("c = requests.Session()\nc.send = recorded(c.send)", True),
        ("c = aiohttp.ClientSession(trace_configs=[trace])", True),
        (AUTH.format("self.last = "), True),
        (AUTH.format(""), False),
        ("class T(httpx.HTTPTransport):\n    def handle_request(self, r): ...\nc = httpx.Client()", True),
        ("class C(requests.Session):\n    def login(self): ...\nc = C()", False),
        ("class C:\n    def get(self, url, stream): ...\nc = C()", True),
        ("class Page:\n    def get(self): ...\nc = requests.Session()", False),
    ],
)
def test_an_answer_is_closed_only_if_nothing_else_can_hold_it(set_up, is_unsafe):
    program = f"{HOOKS}{set_up}\nanswer = c.get(URL, stream=True)\nprint(answer.ok)"
    assert (
        any(released_answers.find(cure_of(program, "print(answer", "answer.close()\nprint(answer")))
        == is_unsafe
    )


@pytest.mark.parametrize(
    ("more", "others", "seen", "is_retried"),
    [
        ("s.head(f'{URL}/{name}', timeout=3)\ns.request('GET', URL)", {}, "lab/a", True),
        ("requests.get(URL, params=query)", {}, "lab/a", True),
        ("", {}, "lab/send?to=1", False),
        ("s.get(URL, params=query)", {}, "lab/a", False),
        ("s.get(URL, query)", {}, "lab/a", False),
        ("s.get(URL, **options)", {}, "lab/a", False),
        ("s.delete(URL)", {}, "lab/a", False),
        ("def link(to):\n    return f'{URL}?to={to}'\nurl = link(1)\ns.get(url)", {}, "lab/a", False),
        ("s.params = account", {}, "lab/a", False),
        ("Sdk(session=s)", {}, "lab/a", False),
        ("", {"job.py": "from app import s\ns.get(URL, json=order)"}, "lab/a", False),
    ],
)
def test_only_plain_reads_are_retried(more, others, seen, is_retried):
    example = {"result": {"verdict": "error", "error": "RemoteDisconnected"}, "error": {"at": ["(FIRST)"]}}
    fault = fault_of(f"s = requests.Session()\ns.get(FIRST)\n{more}", others, example)
    fault = replace(fault, result=fault.result.but(behaviour=run([request(url=seen)]).behaviour))
    offered = [one.name.partition(" in ")[0] for one in rules.propose(fault) if one.changes]
    assert offered == ["retry once"] * is_retried + ["keep no connection"]


@pytest.mark.parametrize(
    ("step", "is_unsafe"),
    [
        ("await asyncio.wait_for(asyncio.sleep(1), 2)", False),
        ("await asyncio.gather(a(), asyncio.to_thread(b))", False),
        ("task = asyncio.create_task(a()); await task", False),
        ("asyncio.get_running_loop().time()", False),
        ("asyncio.create_task(a())", True),
        ("try: await asyncio.gather(a(), b())\n    except OSError: pass", True),
        ("await asyncio.wait(tasks, timeout=1)", True),
        ("asyncio.get_running_loop().call_later(60, stop)", True),
        ("given.add_signal_handler(2, stop)", True),
        ("given.set_exception_handler(stop)", True),
        ("asyncio.get_event_loop().run_in_executor(None, a)", True),
        ("await asyncio.start_server(a)", True),
        ("async def rows(): yield 1", True),
        ("aiocron.crontab('* * * * *', a)", True),
    ],
)
@pytest.mark.parametrize(
    "joined",
    [
        "loop = asyncio.new_event_loop()\nfor _ in jobs:\n    loop.run_until_complete(job())",
        "async def main():\n    for _ in jobs:\n        await job()\nasyncio.run(main())",
    ],
)
def test_loops_are_joined_only_if_nothing_can_be_left(step, is_unsafe, joined):
    apart = "for _ in jobs:\n    asyncio.run(job())"
    program = f"c = httpx.AsyncClient()\nasync def job():\n    {step}\n    await c.get(URL)\n{apart}"
    assert any(joined_loops.find(cure_of(program, apart, joined))) == is_unsafe
    assert not any(joined_loops.find(cure_of(program, "URL", "OTHER")))


SENDS = "import wire\ndef send():\n    wire.post()\n"


@pytest.mark.parametrize(
    ("program", "others", "place"),
    [
        ("import wire", {"shop/hooks.py": SENDS}, "shop/hooks.py:1"),
        ("import wire", {"tests/test_a.py": SENDS, "job.py": "import json"}, None),
        ("import shop", {"shop/__init__.py": "from . import hooks", "shop/hooks.py": SENDS}, None),
        ("import hooks", {"hooks.py": SENDS, "job.py": "import hooks\nhooks.send()"}, "hooks.py:3"),
        ("import hooks\nhooks.send()", {"hooks.py": SENDS, "job.py": "import hooks\nhooks.send()"}, None),
    ],
)
def test_a_use_that_did_not_run_is_found(program, others, place):
    use = unproven_uses.first(cure_of(program, others=others), ["wire"])
    assert (use and use.place) == place


@pytest.mark.parametrize(
    ("move", "is_earlier"),
    [
        ("0.28.1 0.27.2", True),
        ("2.0 1.26", True),
        ("1 0.9", True),
        ("2.32 2.31", False),
        ("0.28.1 0.28", False),
        ("1.26 2.0", False),
        ("2025.1.1 2024.8.30", False),
    ],
)
def test_which_moves_go_back_a_series(move, is_earlier):
    assert unproven_uses.is_an_earlier_series(*map(Version, move.split())) == is_earlier
