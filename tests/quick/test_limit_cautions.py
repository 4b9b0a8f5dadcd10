"""Cautions against changes that loosen a limit, a wait, a timeout, a lock or a stream of the user's."""

import random
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from edit_examples import FOLDER, context_of, examples_in
from judgements import judgement
from tlslab.fixes import rules
from tlslab.fixes.cautions import (
    exceeded_limits,
    locking,
    loosened_limits,
    loosened_settings,
    throttles,
    unraised_timeouts,
    unread_bodies,
)
from tlslab.fixes.cure import Cure
from tlslab.spec.cell import Cell, Workload

MODULES = (
    exceeded_limits,
    locking,
    loosened_limits,
    loosened_settings,
    throttles,
    unraised_timeouts,
    unread_bodies,
)
IMPORTS = (
    "import asyncio, os, threading, time, aiohttp, httpx, requests, urllib3;"
    "from concurrent.futures import ThreadPoolExecutor; from requests.adapters import HTTPAdapter\n"
)
EXECUTOR = "concurrent.futures.thread.ThreadPoolExecutor"


def cell_with(files):
    edits = tuple((name, text.encode()) for name, text in files.items())
    return Cell(None, None, Workload(edits=edits))


def cautions(before, after, example=None, server=None):
    """Return the cautions for a change of some files. `server` is what the changed program's run showed."""
    fault = context_of(example or {}, {name: text for name, text in before.items() if name.endswith(".py")})
    result = judgement(verdict="concurrent", server=server or {})
    cure = Cure(replace(fault, cell=cell_with(before)), (), cell_with(after), result)
    return [text for module in MODULES for text in module.find(cure)]


def of_edit(program, old, new, example=None, server=None):
    assert old in program
    before, after = IMPORTS + program, IMPORTS + program.replace(old, new, 1)
    return cautions({"app.py": before}, {"app.py": after}, example, server)


def sides(example):
    diffs = {"app.py": example["diff"], **example.get("files", {})}
    return [
        {
            name: "".join(line[1:] + "\n" for line in diff.splitlines() if not line.startswith(left_out))
            for name, diff in diffs.items()
        }
        for left_out in "+-"
    ]


LOCKED = "lock = threading.Lock()\ndef f():\n    with lock:\n        count()\n        requests.get(u)\n"
PAUSED = "def pause():\n    time.sleep(1)\ndef f():\n    pause()\n    requests.get(u)\n"
HELD = "LIMITS = httpx.Limits(max_connections=2)\nc = httpx.Client(limits=LIMITS)"
UNREAD = "async def f(s):\n    r = await s.get(u)\n    print(r.status)\n"
MOUNTED = "s.mount(p, HTTPAdapter(pool_maxsize=2))\nrun()"
SHEDS = "c = httpx.Client()\ntry:\n    c.get(u)\nexcept {}:\n    shed()\n"
NO_POOL_TIMEOUT = "Client(timeout=httpx.Timeout(5.0, pool=None)"
TWO_CLIENTS = "a = httpx.Client(timeout=5)\nb = httpx.Client(timeout=5)"


@pytest.mark.parametrize(
    ("program", "old", "new", "expected"),
    [
        ("ThreadPoolExecutor(1)", "1", "8", "raises your limit `max_workers` at app.py:2 from 1 to 8"),
        ("ThreadPoolExecutor(max_workers=1)", "max_workers=1", "", "removes your limit `max_workers`"),
        ("N = 2\naiohttp.TCPConnector(limit=N * 2)", "N = 2", "N = 3", "`limit` at app.py:2 from 4 to 6"),
        ("aiohttp.TCPConnector(limit=100)", "100", "0", "removes your limit `limit`"),
        ("n = int(os.getenv('N', '2'))\nasyncio.Semaphore(n)", "'2'", "'9'", "from 2 to 9"),
        ("ThreadPoolExecutor(cfg['n'])", "cfg['n']", "12", "changes your limit `max_workers`"),
        ("HTTPAdapter(pool_maxsize=10)", "10", "30", "raises your limit `pool_maxsize`"),
        ("HTTPAdapter(pool_block=True)", "True", "True, pool_maxsize=30", "from 10 to 30"),
        ("urllib3.PoolManager(maxsize=2, block=True)", "True", "False", "removes your `block=True`"),
        (HELD, "limits=LIMITS", "", "removes your limit `max_connections` at app.py:3"),
        (MOUNTED, "run()", "s.mount(p, HTTPAdapter(pool_maxsize=9))", "overrides your limit"),
        (
            "class Settings:\n    max_workers: int = 2",
            "2",
            "4",
            "raises your limit `max_workers` at app.py:3",
        ),
        ("RATE = 5\ntime.sleep(1 / RATE)", "5", "50", "shortens your wait `sleep` at app.py:2"),
        ("time.sleep(1)\nrun()", "time.sleep(1)", "", "removes your wait `sleep`"),
        ("async def f():\n    time.sleep(1)", "time.", "asyncio.", "removes your wait `sleep`"),
        ("Retry(backoff_factor=2)", "2", "0.1", "shortens your wait `backoff_factor`"),
        (PAUSED, "    pause()\n", "", "removes your `pause()` at app.py:5"),
        ("@sleep_and_retry\ndef f(): pass", "@sleep_and_retry\n", "", "removes your `@sleep_and_retry`"),
        (LOCKED, "with lock:", "if True:", "removes your `lock` at app.py:4"),
        (LOCKED, "        requests", "    requests", "moves `get` out from under your `lock`"),
        (LOCKED, "Lock()", "Semaphore(9)", "from 1 to 9"),
        ("requests.get(u, timeout=(3, 30))", "3,", "9,", "lengthens your timeout"),
        (
            "get(a, timeout=3)\nget(b, timeout=3)",
            "b, timeout=3",
            "b",
            "removes your timeout `timeout` at app.py:3",
        ),
        ("httpx.Client(timeout=httpx.Timeout(5))", "5", "5, pool=None", "lengthens your timeout"),
        (SHEDS.format("httpx.PoolTimeout"), "Client(", NO_POOL_TIMEOUT, "app.py:5 expects httpx.PoolTimeout"),
        (
            SHEDS.format("Late") + "from httpx import TimeoutException as Late",
            "Client(",
            NO_POOL_TIMEOUT,
            "expects",
        ),
        ("async def f():\n    await asyncio.wait_for(g(), 2)", "2", "20", "lengthens your timeout"),
        ("requests.get(u, stream=True)", ", stream=True", "", "removes your `stream=True`"),
        (
            "r = requests.get(u, stream=True)\nrun()",
            "run()",
            "r.content",
            "whole body that app.py:2 left unread",
        ),
        (UNREAD, "    print", "    await r.read()\n    print", "whole body that app.py:3 left unread"),
        ("s.headers['Connection'] = 'close'", "close", "keep-alive", "removes your `Connection: close`"),
        ("aiohttp.TCPConnector(force_close=True)", "force_close=True", "", "removes your `force_close=True`"),
        ("httpx.Limits(max_keepalive_connections=0)", "0", "20", "from 0 to 20"),
    ],
)
def test_a_change_that_loosens_gets_one_caution(program, old, new, expected):
    (caution,) = of_edit(program, old, new)
    assert expected in caution


@pytest.mark.parametrize(
    ("program", "old", "new"),
    [
        ("aiohttp.TCPConnector(limit_per_host=2)", "2", "2, limit=500"),
        ("HTTPAdapter(max_retries=3)", "3", "3, pool_maxsize=30"),
        ("ThreadPoolExecutor(8)", "8", "max_workers=4"),
        ("ThreadPoolExecutor(8)", "ThreadPoolExecutor(8)", "N = 8\nThreadPoolExecutor(N)"),
        ("async def f():\n    time.sleep(1)", "time.", "await asyncio."),
        ("async def f():\n    time.sleep(1)", "time.sleep(", "await asyncio.to_thread(time.sleep, "),
        ("async def f():\n    get(u, timeout=3)", "get(", "await asyncio.to_thread(get, "),
        ("requests.get(u, timeout=30)", "30", "5"),
        (SHEDS.format("httpx.ConnectError"), "Client(", NO_POOL_TIMEOUT),
        (TWO_CLIENTS, "b = httpx.Client(timeout=5)", "b = a"),
        (
            LOCKED,
            "        requests.get(u)",
            "        def send():\n            requests.get(u)\n        spawn(send)",
        ),
        (LOCKED, "threading.Lock", "asyncio.Lock"),
        (UNREAD, "    print", "    r.release()\n    print"),
        (UNREAD + "    print(await r.json())", "    print", "    await r.read()\n    print"),
        ("PAGES = 2", "2", "3"),
    ],
)
def test_a_change_that_loosens_nothing_gets_none(program, old, new):
    assert of_edit(program, old, new) == []


@pytest.mark.parametrize(
    ("name", "before", "after", "expected"),
    [
        ("a.yaml", "vendor:\n  max_concurrent: 2\n", "vendor:\n  max_concurrent: 9\n", "raises your limit"),
        (
            "a.yaml",
            "timeout:\n  read: 2\n",
            "timeout:\n  read: 9\n",
            "lengthens your timeout `read` at a.yaml:2",
        ),
        ("a.json", '{"lanes": 2, "port": 1}', '{"lanes": 9, "port": 1}', "raises your limit `lanes`"),
        ("a.toml", "[api]\ndelay = 0.5\n", "[api]\n", "removes your wait `delay`"),
        ("Procfile", "web: gunicorn --workers 1 app", "web: gunicorn --workers 9 app", "raises your limit"),
        (".env", "", "SLOTS_N=9\n", "raises your limit `SLOTS_N` at .env:1"),
        ("a.ini", "workers = 9\nport = 1\n", "port = 2\nworkers = 2\n", None),
    ],
)
def test_a_file_of_settings_is_compared_too_and_no_value_is_quoted(name, before, after, expected):
    app = {"app.py": IMPORTS + "ThreadPoolExecutor(cfg['lanes'])\nasyncio.Semaphore(os.getenv('SLOTS_N', 2))"}
    found = cautions({**app, name: before}, {name: after})
    assert [expected in text and "9" not in text for text in found] == ([True] if expected else [])


def test_a_constant_is_named_in_its_own_module():
    before = {"app.py": IMPORTS + "import conf\nThreadPoolExecutor(conf.WORKERS)", "conf.py": "WORKERS = 2"}
    (caution,) = cautions(before, {"conf.py": "WORKERS = 8"})
    assert "at conf.py:1 from 2 to 8" in caution


def queue(at, held, **more):
    finding = {"kind": "queueing", "at": [at], "held": held, **more}
    return {"findings": [finding], "result": {"server": {"peak_in_flight": held}}}


def test_a_limit_that_is_bypassed_shows_in_the_peak():
    program, seen = (
        "pool = ThreadPoolExecutor(cfg.n)\npool.map(f, urls)\npool.shutdown()",
        {"peak_in_flight": 8},
    )
    example = queue("pool.map", 2, owner=EXECUTOR, setting="_max_workers", value=2)
    (caution,) = of_edit(program, "pool.map", "gevent.pool.Group().map", example, seen)
    assert "8 requests be in flight at once, where your limit `max_workers` at app.py:2 allowed 2" in caution


def test_a_default_may_be_raised_beneath_a_semaphore():
    program = "slots = asyncio.Semaphore(20)\nasync def f():\n  async with slots:\n    await Client().get(u)"
    example = queue("with slots", 10, limiter="asyncio.locks.Semaphore")
    assert of_edit(program, "Client()", "Client(max_clients=50)", example, {"peak_in_flight": 20}) == []


def spans(gap, length=0.05):
    return {"spans": [{"start": gap * at, "end": gap * at + length} for at in range(10)]}


@pytest.mark.parametrize(
    ("body", "gap_before", "gap_after", "is_a_throttle"),
    [
        ("time.sleep(0.2)\n    requests.get(u)", 0.25, 0.001, True),
        ("time.sleep(0.2)\n    await asyncio.to_thread(s.get, u)", 0.2, 0.001, True),
        ("time.sleep(0.2)\n    requests.get(u)", 0.25, 0.2, False),
        ("time.sleep(0.2)\n    await c.get(u)", 0.001, 0.001, False),
        ("time.sleep(0.2)  # the vendor's quota\n    await c.get(u)", 0.001, 0.001, True),
        ("time.sleep(0.2)\n    print('alive')", 0.25, 0.001, False),
        ("try: requests.get(u)\n    except OSError:\n        time.sleep(0.2)", 0.25, 0.001, False),
    ],
)
def test_a_blocking_sleep_may_have_paced_the_requests(body, gap_before, gap_after, is_a_throttle):
    finding = {"kind": "blocking", "at": ["time.sleep"], "seconds": 2.0, "longest": 0.2, "count": 10}
    example = {"findings": [finding], "result": {"server": spans(gap_before)}}
    found = of_edit(
        f"async def f():\n    {body}", "time.sleep", "await asyncio.sleep", example, spans(gap_after)
    )
    assert ["faster than the sleep at app.py:" in text for text in found] == [True] * is_a_throttle


def test_a_pause_between_requests_is_bypassed_by_threads():
    program = "def f(u):\n    requests.get(u)\n    time.sleep(0.2)\nlist(map(f, urls))"
    example = {"result": {"server": spans(0.25)}}
    (caution,) = of_edit(program, "map(", "ThreadPoolExecutor().map(", example, spans(0.001))
    assert "faster than the sleep at app.py:4" in caution


WRITTEN = (
    *("a constant", "a parameter's default", "a connection for each worker", "an entry of a dictionary"),
    "only the pool that ran, of the class that queued",
)
LIMITS = {name: one for name, one in examples_in(FOLDER).items() if name.startswith("limits: ")}


@pytest.mark.parametrize("name", LIMITS)
def test_an_edit_of_a_limit_is_unsafe_only_if_the_user_wrote_it(name):
    assert bool(cautions(*sides(LIMITS[name]))) == (name.removeprefix("limits: ") in WRITTEN)


@pytest.mark.parametrize(
    ("program", "packages"),
    [
        ("c = httpx.Client()", {"httpx": "0.13.3"}),
        ("c = httpx.Client(**options)", {}),
        ("c = httpx.Client(transport=mine)", {}),
        ("class Client: pass\nc = Client()", {}),
        ("asyncio.get_event_loop().set_default_executor(one)\nc = loop.run_in_executor(None, f)", {}),
    ],
)
def test_no_default_is_raised_that_the_release_or_the_user_may_have_set_otherwise(program, packages):
    owner = EXECUTOR if "executor" in program else "httpcore.ConnectionPool"
    example = queue("c = ", 100, owner=owner, waiting_count=50)
    example["result"]["packages"] = packages
    assert not list(rules.propose(context_of(example, {"app.py": IMPORTS + program})))


def test_a_larger_pool_is_no_safe_cure_for_one_that_ran_out():
    hang = {"at": ["s.get"], "below": ["aiohttp/connector.py:connect"]}
    example = {
        "hangs": [hang],
        "result": {"verdict": "hang", "server": {"peak_in_flight": 9, "connections": 100}},
    }
    program = IMPORTS + "async def f():\n    s = aiohttp.ClientSession()\n    keep(await s.get(u))"
    (candidate,) = rules.propose(context_of(example, {"app.py": program}))
    assert "a larger one hangs later" in candidate.safety.cautions[0]


@pytest.mark.parametrize("module", ["asyncio/locks", "concurrent/futures/thread", "sched"])
def test_any_damage_to_a_file_is_judged_and_a_comment_is_harmless(module):
    text, chance = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text(), random.Random(module)
    assert (
        cautions({"app.py": text}, {"app.py": "# A comment.\n" + text, "new.py": "print 'a'\ndef (:"}) == []
    )
    for _ in range(3):
        lines = text.splitlines()
        del lines[chance.randrange(len(lines))]
        cautions({"app.py": text}, {"app.py": "\n".join(lines)})


def test_a_page_size_that_equals_a_default_limit_is_not_that_limit():
    program = "async def f():\n    s = aiohttp.ClientSession()\n    await s.get(u, params={'limit': 100})"
    example = queue("s.get", 100, owner="aiohttp.connector.TCPConnector", setting="_limit", value=100)
    larger = "Session(connector=aiohttp.TCPConnector(limit=200))"
    assert of_edit(program, "Session()", larger, example, {"peak_in_flight": 200}) == []
