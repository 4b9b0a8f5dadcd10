"""Cautions for new points of switching, for threads, and for monkey patches.

In a program, the lines that end in `# 1`, `# 2` and so on are the blocked stack, the outermost first.
A line that starts with - is there only before the change, and one with + only after it. A program
with neither gets the edit of the rule `unblock`.
"""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from edit_examples import context_of
from judgements import judgement
from tlslab.fixes.cautions import patching, switching
from tlslab.fixes.cure import Cure
from tlslab.fixes.project_files import Contents, ProjectFiles
from tlslab.fixes.rules import unblock
from tlslab.spec.cell import Cell, Label, Recipe, Workload
from tlslab.spec.change import CodeFirst

HEAD = "import asyncio, functools, gevent, httpx, logging, os, requests, threading, time\n"
PATCH_ALL = "from gevent import monkey; monkey.patch_all()"
UNPATCHED = [{"name": name, "value": ""} for name in ("socket.socket", "time.sleep")]


def side(text, left_out):
    lines = textwrap.dedent(text).splitlines()
    return "".join(re.sub(r"^[-+]", "", line) + "\n" for line in lines if not line.startswith(left_out))


def cure_of(program, scheduler="asyncio", first=None, head=HEAD, below="ssl.py:read", unused=(), **others):
    texts = {"app.py": program, **{f"{name}.py": text for name, text in others.items()}}
    before, after = ({name: head + side(text, out) for name, text in texts.items()} for out in "+-")
    at = sorted(set(re.findall(r"# \d$", "".join(before.values()), re.MULTILINE)))
    finding = {"kind": "blocking", "scheduler": scheduler, "at": at, "below": [below]}
    fault = context_of({"findings": [finding], "result": {"unpatched": UNPATCHED}}, before)
    fault = replace(fault, nearby=ProjectFiles(lambda: Contents(dict(unused))))
    edits = {name: text.encode() for name, text in after.items()}
    cure = Cure(fault, [CodeFirst(first)] if first else [], None, judgement(verdict="concurrent"))
    if before == after and not first:
        candidate = next(unblock.propose(cure.before))
        assert candidate.changes, candidate.refused
        edits = {change.file: change.after for change in candidate.changes}
    cell = Cell(Label("app"), Recipe("3.12"), Workload(edits=tuple(edits.items())))
    return replace(cure, cell=cell)


def handler(body, above=""):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    lines = lines.replace("CALL", "reply = requests.post(URL)  # 1").replace("> ", "    ")
    return f"{above.replace('; ', chr(10))}\n\n@app.get('/')\nasync def handle(key, request):\n{lines}"


GLOBALS = "seen = {}; items = []; count = 0; log = logging.getLogger(); session = requests.Session()"
UNSAFE_BODIES = {
    "if seen[key] < 1:; > return; CALL; seen[key] -= 1": "read at app.py:10 and written at app.py:13",
    "if key not in seen:; > seen[key] = requests.get(URL)  # 1": "`seen`",
    "global count; old = count; CALL; count = old + 1": "`count`",
    "global count; count += len(requests.get(URL).text)  # 1": "`count`",
    "global count; count += 1; CALL; return count": "`count` is set at",
    "account = seen[key]; if account.left:; > CALL; > account.left -= 1": "`account.left`",
    "seen['user'] = key; requests.post(URL, json=seen)  # 1": "`seen` is set",
    "session.headers['Token'] = key; session.get(URL)  # 1": "`session.headers`",
    "os.environ['TENANT'] = key; CALL": "`os.environ`",
    "requests.post(URL, json=items)  # 1; items.clear()": "`items`",
    "if request.app.state.left:; > CALL; > request.app.state.left -= 1": "`request.app.state.left`",
    "n = int(open('n').read()); CALL; open('n', 'w').write(str(n + 1))": "A file is read",
    "db = connect(); db.execute('SELECT n FROM stock'); CALL; db.execute('DELETE FROM stock')": "stock",
    "if key in seen:; > return; if key:; > await asyncio.sleep(0); CALL; seen[key] = 1": "`seen`",
    "session.execute(QUERY); CALL; return session.fetchone()": "`session` is set",
}
SAFE_BODIES = (
    "CALL; items.append(reply)",
    "os.environ['MODE'] = 'live'; CALL",
    "items.append(requests.get(URL))  # 1",
    "seen[key] = requests.get(URL)  # 1",
    "seen[key] = 'running'; CALL; seen[key] = 'done'; return seen[key]",
    "global count; CALL; count += 1; return count",
    "global count; count = count + 1; CALL; count = count - 1",
    "global count; print(count); log.info('%d', len(items)); CALL; count += 1; items.append(1)",
    "CALL; seen[key] = seen.get(key, 0) + 1",
    "totals = seen[key]; CALL; totals.calls += 1",
    "own = {}; if key not in own:; > CALL; > own[key] = 1",
    "if not request.state.user:; > CALL; > request.state.user = 1",
    "reply = session.get(URL, params=seen)  # 1; reply.encoding = 'utf-8'; session.put(URL)",
    "if seen[key]:; > await asyncio.sleep(0); > CALL; > seen[key] -= 1",
    "if key in seen:; > return; seen[key] = 1; CALL",
    "if key:; > return len(items); CALL; items.append(1)",
    "global count; if not count:; > count = 5; CALL; return count",
)


@pytest.mark.parametrize("body", UNSAFE_BODIES)
def test_a_switch_between_a_read_and_a_write_is_named(body):
    (caution,) = switching.find(cure_of(handler(body, GLOBALS)))
    assert UNSAFE_BODIES[body] in caution


@pytest.mark.parametrize("body", SAFE_BODIES)
def test_what_no_other_task_can_spoil_is_safe(body):
    assert not list(switching.find(cure_of(handler(body, GLOBALS))))


OBJECTS = """
class Wallet:
    def __init__(self, limits=None):
        self.left, self.paid = 3, 0
        self.limits = limits

    async def pay(self):
        if self.STATE:
            requests.post(URL)  # 1
            self.STATE -= 1

async def main():
    wallet, limits = Wallet(), Limits()
    await asyncio.gather(*(WHICH.pay() for _ in range(5)))
"""


@pytest.mark.parametrize(
    ("which", "state", "is_shared"),
    [
        ("wallet", "left", True),
        ("Wallet()", "left", False),
        ("Wallet(limits)", "limits.left", True),
        ("Wallet(Limits())", "limits.left", False),
    ],
)
def test_an_object_counts_only_if_several_tasks_reach_it(which, state, is_shared):
    program = OBJECTS.replace("WHICH", which).replace("STATE", state)
    assert bool(list(switching.find(cure_of(program)))) is is_shared


# Each has a part of its caution, or None, then its program, and then the other arguments of `cure_of`.
PROGRAMS = {
    "a caller that is not on the stack": (
        "`stock` is read",
        """
        stock = [1]
        async def rate():
            return requests.get(URL)  # 1
        async def checkout():
            if stock:
                pending = rate()
                await pending
                stock.pop()
        """,
    ),
    "a decorator's cache": (
        "`cache`",
        """
        def cached(function):
            cache = {}
            async def wrapper(key):
                if key not in cache:
                    cache[key] = await function(key)
                return cache[key]
            return wrapper
        @cached
        async def load(key):
            return requests.get(key)  # 1
        """,
    ),
    "a token that a method in another module fills": (
        "`self.token` is read at api.py:5 and written at api.py:6, by code that now runs in several threads",
        """
        from api import client
        async def handle():
            return client.fetch()  # 1
        """,
        {
            "api": """
            class Client:
                def log_in(self):
                    if self.token is None:
                        self.token = requests.post(URL).text
                def fetch(self):
                    self.log_in()
                    return requests.get(URL, auth=self.token)  # 2
            client = Client()
            """
        },
    ),
    "a cached function": (
        "The cache of token()",
        """
        @functools.lru_cache
        def token():
            return requests.post(URL)  # 2
        async def handle():
            return token()  # 1
        """,
    ),
    "a global that a context manager sets": (
        "`tenant`",
        """
        import contextlib
        tenant = None
        @contextlib.contextmanager
        def acting_as(name):
            global tenant
            tenant = name
            yield
        def bill():
            return requests.post(URL, json=tenant)  # 2
        async def handle(name):
            with acting_as(name):
                bill()  # 1
        """,
    ),
    "a dependency": (
        "`store.left`",
        """
        from fastapi import Depends
        STORE = Store()
        def get_store():
            return STORE
        async def buy(store=Depends(get_store)):
            if store.left:
                requests.post(URL)  # 1
                store.left -= 1
        """,
    ),
    "a closure": (
        "`budget`",
        """
        async def main():
            budget = 3
            async def spend():
                nonlocal budget
                if budget:
                    requests.post(URL)  # 1
                    budget -= 1
            await asyncio.gather(spend(), spend())
        """,
    ),
    "a count in threads": (
        "updates `count` with no lock",
        """
        count = 0
        def fetch():
            global count
            requests.get(URL)  # 2
            count += 1
        async def handle():
            fetch()  # 1
        """,
    ),
    "a count in threads, under their lock": (
        None,
        """
        count, results = 0, []
        lock = threading.Lock()
        own = threading.local()
        def fetch():
            global count
            if not hasattr(own, "session"):
                own.session = requests.Session()
            results.append(own.session.get(URL))  # 2
            with lock:
                count += 1
        async def handle():
            fetch()  # 1
        """,
    ),
    "a loop that moves with its own variables": (
        None,
        """
        def pages():
            yield requests.get(URL)  # 2
        async def handle():
            size = 0
            for page in pages():  # 1
                size += len(page)
            return size
        """,
    ),
    "an async client": (
        "`left`",
        """
        left = 3
        async def pay():
            global left
            if left:
        -        requests.post(URL)  # 1
        +        async with httpx.AsyncClient() as client:
        +            await client.post(URL)
                left -= 1
        """,
    ),
    "an async client, with a lock": (
        None,
        """
        token = None
        +lock = asyncio.Lock()
        async def log_in():
            global token
            if not token:
        -        token = requests.post(URL)  # 1
        +        async with lock:
        +            if not token:
        +                token = await client.post(URL)
        """,
    ),
    "lines are those of the unchanged file": (
        "read at app.py:4 and written at app.py:6, and app.py:5 now",
        """
        +import anyio
        async def pay():
            if os.environ["LEFT"]:
        -        time.sleep(1)  # 1
        +        await anyio.sleep(1)
                os.environ["LEFT"] = ""
        """,
    ),
    "a semaphore that lets several in": (
        "`left`",
        """
        left = 3
        slots = asyncio.Semaphore(5)
        async def pay():
            global left
            async with slots:
                if left:
                    requests.post(URL)  # 1
                    left -= 1
        """,
    ),
    "a thread lock around an await": (
        "The thread lock taken at app.py:5",
        """
        lock = threading.Lock()
        async def pay():
            with lock:
        -        time.sleep(1)  # 1
        +        await asyncio.sleep(1)
        """,
    ),
    "a plain def": (
        "several threads",
        """
        seen = set()
        @app.get("/")
        -async def pay(key):
        +def pay(key):
            requests.post(URL)  # 1
            if key not in seen:
                seen.add(key)
        """,
    ),
    "a pool that loses the context": (
        "the context variable that app.py:6 reads",
        """
        import contextvars
        tenant = contextvars.ContextVar("tenant")
        def bill():
            requests.post(URL, json=tenant.get())  # 2
        async def handle():
        -    bill()  # 1
        +    await asyncio.get_running_loop().run_in_executor(None, bill)
        """,
    ),
    "an upgrade under an await": (
        "`left`",
        """
        left = 3
        async def pay():
            global left
            if left:
                await sdk.pay()  # 1
                left -= 1
        """,
        {"first": "pass"},
    ),
    "a patch, at another call than the one that was seen": (
        "`left`",
        """
        left = 3
        def fetch():
            requests.get(URL)  # 1
        def pay():
            global left
            if left:
                time.sleep(1)
                left -= 1
        gevent.joinall([gevent.spawn(fetch), gevent.spawn(pay)])
        """,
        {"scheduler": "gevent", "first": PATCH_ALL},
    ),
    "a patch, with state that only the main code fills": (
        None,
        """
        token, results = None, []
        lock = threading.Lock()
        def fetch(job):
            with lock:
                job.tries = job.tries + len(requests.get(URL, auth=token).text)  # 2
            results.append(job)
        def main():
            global token
            if not token:
                token = requests.post(URL)
            results.clear()
            for one in [gevent.spawn(fetch, job) for job in JOBS]:
                one.join()  # 1
            return len(results)
        main()
        """,
        {"scheduler": "gevent", "first": PATCH_ALL},
    ),
    "a patch that leaves a lock as it is": (
        "The thread lock",
        """
        lock = threading.Lock()
        def fetch():
            with lock:
                requests.get(URL)  # 1
        """,
        {"scheduler": "gevent", "first": "from gevent import monkey; monkey.patch_socket()"},
    ),
    "a dict that another handler fills during the loop": (
        "`hooks` is read at app.py:7 and written at app.py:5",
        """
        hooks = {}
        async def subscribe(name, url):
            hooks[name] = url
        async def notify():
            for url in hooks.values():
                requests.get(url)  # 1
        """,
    ),
    "one connection": (
        "`db` serves one caller at a time",
        """
        import pymysql
        db = pymysql.connect()
        async def handle():
            cursor = db.cursor()
            cursor.execute(QUERY)  # 1
        """,
    ),
    "a timeout that can now fire": (
        "The timeout at app.py:6",
        """
        async def pay():
            requests.post(URL)  # 1
        async def main():
            await asyncio.wait_for(pay(), 5)
        """,
    ),
    "a file that no Python reads": (None, "-x = 1  # 1\n+def (:\n"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_cure_is_judged_by_what_it_does_across_functions(name):
    expected, program, *options = PROGRAMS[name]
    cautions = list(switching.find(cure_of(program, **(options[0] if options else {}))))
    assert expected in " ".join(cautions) if expected else not cautions, cautions


@pytest.mark.parametrize(
    ("path", "line", "scheduler"),
    [
        ("tests/cases/requests-inside-async-def/app.py", "requests.get(", "asyncio"),
        ("tests/cases/curl-cffi-eventlet-serial/app.py", "session.get(", "eventlet"),
        ("tests/cases/grequests-pyopenssl-epoll-serial/app.py", "grequests.map(", "gevent"),
        ("tests/cases/gunicorn-preload-gevent/app.py", "return str(", "gevent"),
        ("tests/known-answers/two-blockers/app.py", "usleep(", "gevent"),
        ("docs/example/app.py", "grequests.map(", "gevent"),
        ("docs/example/service/api.py", "requests.post(", "asyncio"),
        ("stages/13-event-loop/lookups.py", "return requests.get(", "asyncio"),
        ("stages/fetch.py", "grequests.map(", "gevent"),
    ],
)
def test_the_labs_own_programs_get_no_caution(path, line, scheduler):
    text = (Path(__file__).parents[2] / path).read_text()
    program = re.sub(rf"({re.escape(line)}.*)", r"\1  # 1", text, count=1)
    cures = [cure_of(program, scheduler, PATCH_ALL, head="")] if scheduler == "gevent" else []
    if "grequests" not in text:
        cures.append(cure_of(program, scheduler, head="", below="_native.py:wait"))
    assert not [caution for cure in cures for caution in switching.find(cure)]
    assert not [caution for cure in cures for caution in patching.find(cure)]


LATE = "import requests\nfrom gevent import monkey\n"
ADDED = "+from gevent import monkey\n+monkey.patch_all()\nimport requests\n"
PATCHES = {
    "an opt-out is overridden": (
        "It patches thread",
        f"{LATE}monkey.patch_all(thread=False)",
        {"first": PATCH_ALL},
    ),
    "an opt-out that blocked is dropped": (
        None,
        f"{LATE}-monkey.patch_all(thread=False, select=False)\n+monkey.patch_all(thread=False)",
        {"below": "selectors.py:select"},
    ),
    "a library's opt-out is overridden": (None, "import grequests", {"first": PATCH_ALL}),
    "a condition is lost": (
        "condition at app.py:3",
        f"{LATE}if GREEN:\n    monkey.patch_all()",
        {"first": PATCH_ALL},
    ),
    "another program imports the file": (
        "imports it at worker.py:1",
        ADDED,
        {"unused": {"worker.py": b"import app"}},
    ),
    "only a test imports the file": (None, ADDED, {"unused": {"test_app.py": b"import app"}}),
    "an import passes a setting": (
        "app.py:3 now runs before app.py:2",
        "+import workers\nimport django\ndjango.setup()\n-import workers",
    ),
    "a condition passes a setting": (
        "now runs before",
        """
        import os, dotenv, gevent.monkey
        -dotenv.load_dotenv()
        if os.getenv("GREEN"):
            gevent.monkey.patch_all()
        +dotenv.load_dotenv()
        """,
    ),
    "a patch passes imports and set-up": (
        None,
        f"{ADDED}set_up()\n-from gevent import monkey\n-monkey.patch_all()",
    ),
}


@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_keeps_to_what_the_user_chose(name):
    expected, program, *options = PATCHES[name]
    cautions = list(patching.find(cure_of(program, "gevent", head="", **(options[0] if options else {}))))
    assert expected in " ".join(cautions) if expected else not cautions, cautions
