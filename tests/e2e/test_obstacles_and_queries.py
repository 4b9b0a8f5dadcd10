"""What is in the way of a real service, and a worker whose queries block its hub."""

import pytest

from sample_services import FLASK, PYTHON, applied, own_line
from support import AMPLE_BUDGET, freeze, tlslab, write

pytestmark = pytest.mark.long

PSYCOPG2 = "psycopg2-binary==2.9.10"
WEB = """
    import ipaddress, socket, threading
    import flask, psycopg2, requests

    app, lock = flask.Flask(__name__), threading.Lock()

    @app.route("/free")
    def free():
        return requests.get("https://api.billing.example/").text

    @app.route("/locked")
    def locked():
        with lock:
            return free()

    @app.route("/database")
    def database():
        try:
            psycopg2.connect(host="localhost")
        except psycopg2.Error:
            return "", 503

    @app.route("/guarded")
    def guarded():
        return "", 403 if ipaddress.ip_address(socket.gethostbyname("hooks.example")).is_private else 200
    """
TASKS = """
    import os
    import celery, psycopg2, requests

    app = celery.Celery("tasks", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])

    @app.task
    def deliver(number):
        with psycopg2.connect(os.environ["DATABASE_URL"]) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT pg_sleep(0.3)")
        return requests.get("https://hooks.example/", params={"number": number}).status_code
    """
JOBS = "import tasks; [job.get() for job in [tasks.deliver.delay(number) for number in range(4)]]"
# Celery's gevent worker acknowledges a job up to 2 s late, and puts it back if it is stopped before then.
UNTIL_ACKNOWLEDGED = 'import time\nwhile tasks.app.backend.client.exists("unacked"): time.sleep(0.1)'


def loaded(folder, path, *options):
    write(folder / "web.py", WEB)
    words = [*PYTHON, "-r", freeze(folder, *FLASK, PSYCOPG2), "--backend", "local", "--delay", 0.2, *options]
    words += ["--count", 4, "--load", f"127.0.0.1:8000/{path}", "--", "gunicorn", "--threads", 2, "web:app"]
    return tlslab("repro", *words, cwd=folder).first


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("free", "gunicorn has 2 threads"),
        ("database", "--service postgres"),
        ("guarded", "looked up hooks.example"),
    ],
)
def test_an_obstacle_is_the_cause_and_starts_no_search(tmp_path, path, words):
    cell = loaded(tmp_path, path)
    assert words in cell["cause"]["text"] and (cell["fixes"], cell["search"]["tried"]) == ([], 0)


def test_a_lock_is_not_taken_for_the_servers_limit(tmp_path):
    assert own_line(loaded(tmp_path, "locked", "--budget", 0)["cause"]["stack"])["code"] == "with lock:"


def test_jobs_that_wait_for_a_query_are_waited_for_after_their_driver(tmp_path):
    write(tmp_path / "tasks.py", TASKS.replace("pg_sleep(0.3)", "pg_sleep(2)"))
    packages = freeze(tmp_path, *FLASK, PSYCOPG2, "celery==5.4.0", "redis==5.2.1")
    options = [*PYTHON, "-r", packages, "--backend", "local", "--service", "redis", "--service", "postgres"]
    options += ["--drive", f"python -c '{JOBS.replace('job.get()', 'job')}'", "--delay", 0.2, "--budget", 0]
    command = ["--", "celery", "-A", "tasks", "worker", "-P", "gevent", "-c", 10]
    cell = tlslab("repro", *options, *command, cwd=tmp_path).first
    assert cell["server"]["requests"] == 4 and "pg_sleep" in own_line(cell["cause"]["stack"])["code"]


def test_a_gevent_worker_gets_its_query_named_and_a_safe_patch(tmp_path):
    write(tmp_path / "tasks.py", TASKS)
    packages = freeze(tmp_path, *FLASK, PSYCOPG2, "celery==5.4.0", "redis==5.2.1")
    options = [*PYTHON, "-r", packages, "--backend", "local", "--service", "redis", "--service", "postgres"]
    options += ["--drive", f"python -c '{JOBS}\n{UNTIL_ACKNOWLEDGED}'", "--count", 4, "--delay", 0.2]
    command = ["--", "celery", "-A", "tasks", "worker", "-P", "gevent", "-c", 10]
    cell = tlslab("repro", *options, "--write-fix", "fix.diff", *AMPLE_BUDGET, *command, cwd=tmp_path).first
    assert "pg_sleep" in own_line(cell["cause"]["stack"])["code"]
    assert (cell["fixes"][0]["name"], cell["fixes"][0]["safety"]) == ("give psycopg2 a wait callback", "safe")
    applied(tmp_path)
    cell = tlslab("repro", *options, *command, cwd=tmp_path).first
    assert (cell["verdict"], cell["blocked_at"]) == ("concurrent", None)
