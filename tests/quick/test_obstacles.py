"""What is in the way of a run: a database, a name that was never called, or the server's own limit."""

import pytest

from judgements import judgement
from tlslab.analysis import findings
from tlslab.analysis.causes import cause_of
from tlslab.analysis.faults import faults_of
from tlslab.analysis.typed_finding import Evidence
from tlslab.base.masking.secrets import redact
from tlslab.execution.observation import Observation
from tlslab.spec.cell import Cell, Label, Load, Recipe, Service, Workload

URL = "http://127.0.0.1:8000/"


def own(code="call()"):
    return {"file": "app.py", "line": 7, "code": code, "owner": "script"}


def of(file):
    is_standard = file.startswith(("threading", "concurrent"))
    return {"file": file, "line": 1, "owner": "stdlib" if is_standard else "package"}


def judged(events=(), output="", services=(), traffic=None, **fields):
    workload = Workload(command=("serve",), services=tuple(map(Service, services)))
    cell, run = Cell(Label("app"), Recipe("3.12"), workload, load=traffic or Load()), judgement(**fields)
    seen = Observation(events=list(events), output=output, ledger=run.server)
    return run.but(findings=findings.find(Evidence(cell, run, seen), is_watched=True))


def obstacle(run):
    return findings.obstacle_of(run.verdict, run.findings)


def failed(error, driver="psycopg2/__init__.py", **fields):
    return judged(verdict="error", error=error, error_stack=[own(), of(driver)], **fields)


def dial(port, driver, host="127.0.0.1", is_heard=False):
    return {"kind": "dial", "host": host, "port": port, "is_heard": is_heard, "stack": [own(), of(driver)]}


LIBPQ = 'OperationalError: connection to server at "{}" (127.0.0.1), port {} failed: {}'
REFUSED = "Connection refused"
CACHE = dial(6379, "redis/connection.py")


@pytest.mark.parametrize(
    ("error", "services", "words"),
    [
        (LIBPQ.format("localhost", 5432, REFUSED), [], "port 5432. The run has none of its own"),
        (
            LIBPQ.format("db", 6543, REFUSED),
            [],
            "--service postgres --env DATABASE_URL=postgresql://<user>@db:6543/",
        ),
        (
            LIBPQ.format("db", 5432, REFUSED),
            ["postgres"],
            "with --env DATABASE_URL=postgresql://<user>@db:5432/",
        ),
        (
            LIBPQ.format("localhost", 5432, 'FATAL:  role "shop" does not exist'),
            ["postgres"],
            "--env DATABASE_URL=",
        ),
        ('UndefinedTable: relation "orders" does not exist', ["postgres"], "--setup"),
        (
            'OperationalError: could not translate host name "db" to address',
            [],
            "at db, whose usual port is 5432",
        ),
        (
            'OperationalError: connection to server on socket "/tmp/.s.PGSQL.5432" failed',
            [],
            "--service postgres",
        ),
        (
            f'OperationalError: could not connect to server: {REFUSED}\n\tIs the server running on host "db" '
            "(198.18.0.1) and accepting\n\tTCP/IP connections on port 5432?",
            [],
            "at db, port 5432",
        ),
    ],
)
def test_postgres_gets_the_flag_that_helps(error, services, words):
    assert words in redact(cause_of(failed(error, services=services)).text)


@pytest.mark.parametrize(("port", "words"), [("5432", "<user>@db:5432/"), ("443", "add --service postgres.")])
def test_the_labs_own_address_is_never_given_as_the_databases(port, words):
    look_up = LOOK_UP | {"name": "db", "port": port}
    run = failed("OSError: Connect call failed ('198.18.0.1', 5432)", "asyncpg/connect.py", events=[look_up])
    assert words in redact(cause_of(run).text)


def test_setup_is_never_advised_for_a_database_of_the_users():
    assert not obstacle(failed('UndefinedTable: relation "orders" does not exist'))


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (
            f"Cannot connect to redis://localhost:6379//: Error 111 connecting to localhost:6379. {REFUSED}.",
            "--service redis",
        ),
        (
            f"Cannot connect to amqp://guest:**@127.0.0.1:5672//: [Errno 111] {REFUSED}.",
            "--compose FILE:SERVICE",
        ),
    ],
)
def test_a_logged_retry_is_read(line, flag):
    assert obstacle(judged(output=line, verdict="inconclusive")).advice.endswith(flag)


def test_both_databases_are_in_one_next_step():
    run = judged([CACHE, dial(7000, "asyncpg/connection.py")], verdict="hang")
    assert "--service redis and --service postgres --env" in obstacle(run).advice


@pytest.mark.parametrize(
    "run",
    [
        {"verdict": "concurrent", "server": {"requests": 4}},
        {"verdict": "error", "error": "RecursionError: too deep", "error_stack": [own(), of("ssl.py")]},
        {"verdict": "hang", "server": {"requests": 4, "answered": 2}},
    ],
)
def test_a_cache_that_the_program_does_without_explains_no_fault(run):
    run = judged([CACHE], **run)
    assert not obstacle(run) and [one.remark for one in run.findings if one.kind == "no-database"] == [True]


def test_a_port_that_answered_later_or_that_is_no_databases_is_no_obstacle():
    assert not obstacle(judged([CACHE, CACHE | {"is_heard": True}], verdict="inconclusive"))
    assert not obstacle(judged([dial(9000, "urllib3/connection.py")], verdict="inconclusive"))


UNCALLED = {"uncalled": ["hooks.example"]}
LOOK_UP = {"kind": "look-up", "name": "hooks.example", "port": "", "is_early": False, "stack": [own()]}


@pytest.mark.parametrize(
    ("run", "is_named"),
    [
        ({"verdict": "inconclusive"}, True),
        ({"verdict": "error", "error": "the service answered with status 403"}, True),
        (
            {"verdict": "error", "error": "ValueError: no", "error_stack": [own("raise ValueError('no')")]},
            True,
        ),
        (
            {"verdict": "error", "error": "Refused: a private address", "server": UNCALLED | {"requests": 2}},
            True,
        ),
        ({"verdict": "error", "error": "ValueError: no", "error_stack": [own("int(text)")]}, False),
        ({"verdict": "error", "error": "RecursionError: too deep"}, False),
        ({"verdict": "error", "error": "Failed: no", "server": UNCALLED | {"connections": 1}}, False),
        ({"verdict": "concurrent", "server": UNCALLED | {"requests": 2}}, False),
    ],
)
def test_a_name_that_was_never_called(run, is_named):
    found = obstacle(judged([LOOK_UP], **{"server": UNCALLED} | run))
    assert bool(found) == is_named and (
        not found or "app.py:7 (`call()`) looked up hooks.example" in found.text
    )


def test_a_guard_is_the_cause_of_the_400_that_it_answers():
    load = {"url": URL, "listened": True, "answers": {"400": 4}}
    run = judged([LOOK_UP], verdict="error", load=load, server={"uncalled": ["hooks.example"]})
    assert [one.kind for one in run.findings if not one.remark] == ["uncalled-name"]


@pytest.mark.parametrize(("ports", "words"), [([], "takes a job"), ([8000], "wait to be accepted")])
def test_a_serial_worker_is_not_told_of_a_server_that_it_lacks(ports, words):
    load = {"url": "", "listened": True, "driver": {"status": 0, "ports": ports}}
    run = judged(traffic=Load(drive="enqueue"), verdict="serial", load=load)
    assert words in cause_of(run).text


def test_a_name_of_the_start_up_does_not_explain_the_load():
    early, load = LOOK_UP | {"is_early": True}, {"url": URL, "listened": True}
    assert not obstacle(judged([early], verdict="inconclusive", server=UNCALLED, load=load))


POOL = [of("threading.py"), of("concurrent/futures/thread.py")]
GTHREAD = [*POOL, of("gunicorn/workers/gthread.py"), own()]
SYNC = [of("gunicorn/workers/sync.py"), own()]
ANYIO = [of("starlette/concurrency.py"), of("anyio/to_thread.py"), of("threading.py"), own()]
LOADED, DRIVEN = Load(count=50, url=URL), Load(count=50, drive="true")


def served(stack, peak, load=LOADED, processes=1, events=(), **handler):
    handler = {"kind": "handler", "threads": 1, "size": None, "forks": processes, "site": 1} | handler
    events = [{"kind": "site", "site": 1, "stack": stack}, *events]
    events += [handler | {"pid": pid} for pid in range(processes)]
    return judged(
        events, traffic=load, verdict="partial" if peak > 1 else "serial", server={"peak_in_flight": peak}
    )


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (served(SYNC, 3, processes=3), "gunicorn has 3 workers with 1 thread each"),
        (served(GTHREAD, 4, threads=2, size=4), "raise gunicorn's --threads"),
        (served([of("fastapi/routing.py"), *ANYIO], 40, threads=31, size=40), "anyio has 40 threads"),
        (served([of("threading.py"), of("new/server.py"), own()], 5, threads=5), "the server has 5 threads"),
        (served([of("celery/app/trace.py"), own()], 2, DRIVEN, 2), "raise Celery's --concurrency"),
    ],
)
def test_a_servers_limit_is_named_and_no_line_is_accused(run, words):
    cause = cause_of(run)
    assert words in cause.text and "app.py" not in cause.text and not cause.stack


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(served(GTHREAD, 1, threads=4, size=4), id="a lock"),
        pytest.param(served(GTHREAD, 2, threads=2, size=4), id="a small pool"),
        pytest.param(served(SYNC, 1, processes=3), id="a lock between workers"),
        pytest.param(served([*POOL, own()], 4, threads=4, size=4), id="the user's executor"),
        pytest.param(
            served([of("fastapi/routing.py"), own(), *ANYIO], 40, size=40), id="the user's handover"
        ),
        pytest.param(served([of("celery/app/trace.py"), own()], 1, DRIVEN, forks=4), id="idle workers"),
        pytest.param(served(SYNC, 1, Load(count=1, url=URL)), id="one caller"),
    ],
)
def test_a_limit_that_was_not_reached_explains_nothing(run):
    assert not obstacle(run)


def test_a_line_that_blocks_comes_before_the_limit_which_no_fix_has_to_lift():
    capped = served(GTHREAD, 4, size=4)
    blocking = judgement(verdict="serial", findings=[{"kind": "blocking", "text": "", "stack": [own()]}])
    both = capped.but(findings=[*capped.findings, *blocking.findings])
    assert not obstacle(both) and [fault.kind for fault in faults_of(both)] == ["blocking"]
    assert not any(fault.is_in(capped) for fault in faults_of(blocking))
