"""Cautions for held locks, settings of the process, a server's data, ordered steps and real threads.

The programs are written as in `test_switching`. Each harmful one has a harmless twin.
"""

import pytest
from test_switching import LATE, PATCH_ALL, cure_of, handler

from edit_examples import context_of
from tlslab.fixes.cautions import connection_limits, ordered_steps, patching, switching
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.rules import patch_order

ABOVE = """
import contextlib, fcntl, filelock, locale, psycopg, queue, redis, sqlite3, stripe, sys, uuid, warnings
from unittest import mock
API = "https://shop.example/v1"
cache = redis.Redis()
script = cache.register_script(LUA)
shared = psycopg.connect(URL, autocommit=True)
pool = queue.Queue()
turn = asyncio.Lock()
@contextlib.contextmanager
def exclusive(name):
    if not DIR:
        yield
        return
    with open(name) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
class Guard:
    def __enter__(self):
        if DIR:
            fcntl.lockf(self.file, fcntl.LOCK_EX)
    def __exit__(self, *error):
        fcntl.lockf(self.file, fcntl.LOCK_UN)
def ask(method, path, **options):
    return requests.request(method, API + path, **options).json()
"""
GET = "n = requests.get(f'{API}/stock/{key}').json()  # 1"
BODIES = {
    "n = cache.incr('n'); CALL; cache.set('last', n)": "The server's data",
    "n = cache.incr('n'); CALL; cache.rpush('log', n)": "The server's data",
    "n = cache.incr('n'); CALL; cache.set(f'order:{n}', 1)": None,
    "n = cache.incr('n'); cache.set('last', n); CALL": None,
    "cache.incr('begun'); CALL; cache.incr('done')": None,
    "own = redis.Redis(); own.set('who', key); CALL; return own.get('who')": "The server's data",
    "own = redis.Redis(); own.set('who', key); CALL; return own.get('other')": None,
    "n = db.fetch('UPDATE t SET n = 1 RETURNING n'); CALL; db.execute('UPDATE t SET m = $1', n)": "table t",
    "n = db.fetchval('SELECT n FROM a'); if n < 9:; > return; CALL; db.execute('DELETE FROM b')": (
        "The database"
    ),
    "n = db.fetchval('SELECT n FROM a'); if not n:; > return; CALL; db.execute('DELETE FROM b')": None,
    "n = db.fetchval('SELECT n FROM a'); if n < 9:; > return; CALL; db.execute('SELECT pay()')": "database",
    "n = db.fetchval('SELECT n FROM a'); if n < 9:; > return; CALL; db.execute('SELECT max(n) FROM a')": None,
    "p = cache.pipeline(); p.get('n'); if p.execute()[0] < 1:; > return; CALL; script(keys=['n'])": "data",
    "if cache.get('n') < 1:; > return; CALL; cache.eval(LUA, 1, 'n')": "The server's data",
    "enough = 0 < cache.get('n'); if not enough:; > return; CALL; script(keys=['n'])": "The server's data",
    "CALL; script(keys=['n'])": None,
    "shared.execute('INSERT a'); CALL; shared.execute('SELECT lastval()')": ("The session of `shared`"),
    "shared.execute(f'SET search_path = {key}'); CALL; shared.execute('SELECT a FROM b')": "The session",
    "CALL; shared.execute(f'SET search_path = {key}'); shared.execute('SELECT a FROM b')": None,
    "with exclusive(key):; > CALL": "The file lock",
    "with exclusive(key):; > pass; CALL": None,
    "with Guard():; > CALL": "The file lock",
    "with Guard():; > pass; CALL": None,
    "with concurrency.synchronized(key):; > CALL": "The lock",
    "with cache.lock(key):; > CALL": "The lock",
    "with open(key) as file, contextlib.suppress(OSError), clock():; > CALL": None,
    "one = pool.get(); try:; > CALL; finally:; > pool.put(one)": "The lock",
    "one = pool.get(); CALL": None,
    "with engine.begin():; > CALL": "transaction",
    "db = sqlite3.connect(key); db.execute('UPDATE t SET a = 1'); CALL; db.commit()": "transaction",
    "db = sqlite3.connect(key); db.execute('UPDATE t SET a = 1'); db.commit(); CALL": None,
    "with sqlite3.connect(key) as db:; > db.execute('DELETE FROM t'); > CALL": "transaction",
    "with sqlite3.connect(key) as db:; > CALL; > db.execute('DELETE FROM t')": None,
    "locale.setlocale(locale.LC_ALL, key); CALL": "locale.setlocale",
    "locale.setlocale(locale.LC_ALL, 'C'); CALL": None,
    "CALL; locale.setlocale(locale.LC_ALL, key)": None,
    "async with turn:; > os.chdir(key); > CALL": None,
    "old = os.umask(0); CALL; os.umask(old)": "os.umask",
    "old = os.getcwd(); os.chdir(key); os.chdir(old); CALL": None,
    "os.environ['A'] = 'b'; CALL; del os.environ['A']": "os.environ",
    "sys.path.insert(0, key); CALL; sys.path.remove(key)": "sys.path",
    "stripe.api_key = key; CALL": "stripe.api_key",
    "stripe.api_key = os.getenv('KEY'); CALL": None,
    "with contextlib.redirect_stdout(key):; > CALL": "redirect_stdout",
    "with mock.patch('a.b'):; > CALL": "mock.patch",
    "with warnings.catch_warnings():; > warnings.simplefilter(key); CALL": None,
    f"{GET}; requests.put(f'{{API}}/stock/{{key}}', json=n - 1)": "The server's data",
    f"{GET}; if not n:; > requests.post(API + '/stock', json=key)": "The server's data",
    f"{GET}; if n < 1:; > return; requests.post(API + '/orders')": "The server's data",
    f"{GET}; requests.post(API + '/reports', json=n)": None,
    f"{GET}; requests.put(f'{{API}}/stock/{{key}}', json=1)": None,
    f"key = uuid.uuid4(); {GET}; requests.put(f'{{API}}/stock/{{key}}', json=n)".replace("key", "own"): None,
    "n = ask('GET', '/a/%s' % key); CALL; ask('PATCH', '/a/%s' % key, json=n)": "The server's data",
    "n = ask('GET', '/a/%s' % key); CALL; ask('POST', '/b', json=n)": None,
    "own = redis.Redis(); n = own.get('n'); CALL; own.set('n', n + 1)": "The server's data",
    "own = redis.Redis(); n = own.get('n'); CALL; own.set('last', n)": None,
}


def check(module, cure, expected):
    cautions = list(module.find(cure))
    assert expected in " ".join(cautions) if expected else not cautions, cautions


@pytest.mark.parametrize("body", BODIES)
def test_what_a_task_counts_on_across_a_switch_is_named(body):
    check(switching, cure_of(handler(body, ABOVE)), BODIES[body])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("with filelock.FileLock(key):; > CALL", None),
        ("os.chdir(key); CALL", "several threads"),
        ("stripe.api_key = key; CALL", "several threads"),
        (f"{GET}; requests.put(f'{{API}}/stock/{{key}}', json=n)", "several threads"),
        ("local.load(); CALL", "thread-local"),
        ("getattr(local, 'user'); CALL", "thread-local"),
        ("local.scratch = 1; CALL", None),
        ("strict.execute(QUERY); CALL", "SQLite"),
        ("with lock:; > loose.execute(QUERY); CALL", None),
    ],
)
def test_what_moves_into_a_thread_is_judged_there(body, expected):
    above = f"""{ABOVE}
class Base(threading.local): pass
class Local(Base):
    def load(self): return self.user
lock = threading.Lock()
local = Local()
strict = sqlite3.connect(DB, check_same_thread=True)
loose = sqlite3.connect(DB, check_same_thread=False)
async def outer(key):
    local.user = key
-    work(key, 1)  # 0
+    await asyncio.to_thread(work, key, 1)
"""
    program = handler(body, above).replace("@app.get('/')\nasync def handle", "def work")
    check(switching, cure_of(program), expected)


@pytest.mark.parametrize(("given", "expected"), [("item", None), ("SKU", "The server's data")])
def test_an_address_of_the_tasks_own_is_safe(given, expected):
    program = f"""
    async def bump(key):
        n = requests.get(URL + key).json()  # 1
        requests.put(URL + key, json=n + 1)
    async def main():
        await asyncio.gather(*(bump({given}) for item in ITEMS))
    """
    check(switching, cure_of(program), expected)


def test_the_main_task_may_set_up_the_process():
    program = (
        "async def main(folder):\n    os.chdir(folder)\n    requests.get(URL)  # 1\nasyncio.run(main(1))"
    )
    check(switching, cure_of(program), None)


@pytest.mark.parametrize(("is_early", "expected"), [(True, "The thread lock"), (False, None)])
def test_a_lock_made_before_the_patch_still_blocks(is_early, expected):
    lines = ["lock = threading.Lock()", f"+{PATCH_ALL}"][:: 1 if is_early else -1]
    program = "\n".join([*lines, "def fetch():\n    with lock:\n        requests.get(URL)  # 1"])
    check(switching, cure_of(program, "gevent"), expected)


STEPS = """
def look(x):
    return requests.get(A)  # 1
def hold(x):
    requests.post(B).raise_for_status()
def charge(x):
    requests.post(C, timeout=settings.TIMEOUT)
async def buy(x, xs):
"""
BOTH = "hold(x); charge(x)"
ORDERS = [
    (BOTH, "await asyncio.gather(T(hold, x), T(charge, x))", "no longer waits"),
    (BOTH, "a = T(hold, x); b = T(charge, x); await asyncio.gather(a, b)", "no longer waits"),
    (BOTH, "await T(charge, x); await T(hold, x)", "no longer waits"),
    (BOTH, "asyncio.create_task(T(hold, x)); await T(charge, x)", "no longer waits"),
    (BOTH, "gevent.joinall([gevent.spawn(hold, x), gevent.spawn(charge, x)])", "no longer waits"),
    (BOTH, "await asyncio.gather(client.post(B), client.post(C))", "no longer waits"),
    (BOTH, "await T(hold, x); loop.run_in_executor(None, charge, x)", "Nothing waits"),
    (BOTH, "await T(hold, x); await T(charge, x)", None),
    (BOTH, "a = asyncio.create_task(T(hold, x)); await a; await T(charge, x)", None),
    (BOTH, "def both():; > hold(x); > charge(x); await T(both)", None),
    (BOTH, "gevent.get_hub().threadpool.spawn(hold, x).get(); hub.threadpool.apply(charge, (x,))", None),
    ("look(x); charge(x)", "await asyncio.gather(T(look, x), T(charge, x))", "no longer waits"),
    ("look(x); look(1); charge(x)", "await asyncio.gather(T(look, x), T(look, 1)); charge(x)", None),
    ("for x in xs:; > charge(x)", "await asyncio.gather(*(T(charge, x) for x in xs))", "now overlap"),
    ("for x in xs:; > charge(x)", "list(pool.map(charge, xs))", "now overlap"),
    ("for x in xs:; > charge(x)", "for x in xs:; > await T(charge, x)", None),
    ("for x in xs:; > look(x)", "await asyncio.gather(*(T(look, x) for x in xs))", None),
]


@pytest.mark.parametrize(("old", "new", "expected"), ORDERS)
def test_a_step_with_effects_still_waits_for_the_one_before(old, new, expected):
    lines = [f"{sign}    {line}" for sign, text in (("-", old), ("+", new)) for line in text.split("; ")]
    program = STEPS + "\n".join(lines).replace("> ", "    ").replace("T(", "asyncio.to_thread(")
    check(ordered_steps, cure_of(program), expected)


MOVED = f"+{PATCH_ALL}\nimport lease\n{LATE}-monkey.patch_all()"
BEATS = "import threading\nclass Lease:\n    def __init__(self):\n        threading.Thread().start()\n"


@pytest.mark.parametrize(
    ("program", "lease", "expected"),
    [
        (MOVED, f"{BEATS}Lease()", "The thread made at lease.py:4"),
        (MOVED, BEATS, None),
        (MOVED, "import queue\njobs = queue.Queue()", "`Queue`"),
        (f"+{PATCH_ALL}\nimport lease", f"{BEATS}Lease()", "The thread"),
        (f"+{PATCH_ALL}\nimport lease", "import queue\njobs = queue.Queue()", None),
        (f"import lease\n-import requests\n{PATCH_ALL}\n+import requests", f"{BEATS}Lease()", None),
    ],
)
def test_a_patch_stays_below_what_needs_real_threads(program, lease, expected):
    check(patching, cure_of(program, "gevent", head="", lease=lease), expected)


def test_only_the_stale_import_moves_if_another_starts_a_thread():
    files = {
        "app.py": f"import lease\n{LATE}monkey.patch_all()\nrequests.get(URL)\n",
        "lease.py": f"{BEATS}Lease()",
    }
    run = FaultyRun(context_of({"result": {"verdict": "error"}}, files))
    lines = next(patch_order.propose(run)).changes[0].after.decode().splitlines()
    assert lines.index("import lease") < lines.index("monkey.patch_all()") < lines.index("import requests")


POOLS = """
from fastapi import Depends
from sqlalchemy import NullPool, create_engine, orm
engine = create_engine(URL)
unpooled = create_engine(URL, poolclass=NullPool)
Made = orm.sessionmaker(engine)
def get_db():
    with Made() as db:
        yield db
def get_user(db=Depends(get_db)):
    return db.get(User, 1)
"""


@pytest.mark.parametrize(
    ("given", "body", "is_held"),
    [
        ("", "with engine.connect() as db:; > db.commit(); > CALL", True),
        ("", "with engine.connect() as db:; > pass; CALL", False),
        ("", "with unpooled.connect() as db:; > CALL", False),
        ("", "db = engine.connect(); db.close(); CALL", False),
        ("", "with Made() as db:; > db.get(Plan, 1); > CALL", True),
        ("", "with Made() as db:; > db.get(Plan, 1); CALL", False),
        ("db=Depends(get_db)", "db.query(Plan).all(); CALL", True),
        ("db=Depends(get_db)", "db.query(Plan).all(); db.commit(); CALL", False),
        ("db=Depends(get_db)", "CALL; db.query(Plan).all()", False),
        ("db=Depends(get_db), user=Depends(get_user)", "db.query(Plan).all(); CALL", False),
    ],
)
def test_a_connection_of_a_blocking_pool_may_not_be_newly_held_across_a_switch(given, body, is_held):
    program = handler(body, POOLS).replace("key, request", given)
    check(switching, cure_of(program), "The pool's connection" if is_held else None)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("db = pool.getconn(); CALL; pool.putconn(db)", "raises PoolError"),
        ("db = pool.getconn(); pool.putconn(db); CALL", None),
        ("CALL; db = pool.getconn(); pool.putconn(db)", None),
    ],
)
def test_any_new_switch_may_empty_a_pool_that_makes_nobody_wait(body, expected):
    program = handler(body, "import psycopg2.pool; pool = psycopg2.pool.ThreadedConnectionPool(1, 10)")
    check(connection_limits, cure_of(program.replace("async ", ""), "gevent", PATCH_ALL), expected)
