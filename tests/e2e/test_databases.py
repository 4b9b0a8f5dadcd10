"""Services with a real database, a set-up, and a load that is a POST or the user's own client."""

import json
import shlex
import signal
import subprocess

import pytest

from services_with_data import TOKEN, WORKER, shop, worker
from support import (
    NO_SEARCH,
    TLSLAB,
    descendants,
    environment,
    eventually,
    freeze,
    is_alive,
    listing,
    make_venv,
    tlslab,
    write,
)

SHOP = ("--", "python", "shop.py")
ORDERS = ("--load", "http://127.0.0.1:8000/orders", "--count", 3)
POST = (*ORDERS, "-H", f"Authorization: Bearer {TOKEN}", "-d", '{"sku": "A", "password": "walrus-9000"}')
ON_BOTH = pytest.mark.parametrize(
    "backend", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True
)


@ON_BOTH
def test_every_run_of_a_post_starts_from_what_the_set_up_left(tmp_path, backend):
    options = (*shop(tmp_path), "--backend", backend, *NO_SEARCH, "--repeat", 2)
    url = "DATABASE_URL=postgres://shop_user:made-up-pass@db.shop.test:5433/shop_data?sslmode=require"
    before = listing(tmp_path)
    run = tlslab("repro", *options, "--env", url, *POST, *SHOP, cwd=tmp_path)
    cell = run.first
    assert [sample["verdict"] for sample in cell["samples"]] == ["concurrent"] * 2, cell["output"]
    assert cell["load"]["answers"] == {"201": 3} and cell["server"]["uncalled"] == []
    assert 0.3 <= cell["load"]["median_latency"] <= cell["load"]["worst_latency"]
    assert not any("sealed run" in text for text in cell["warnings"])
    assert "got Bearer" in cell["output"] and listing(tmp_path) == before
    shown = run.out + run.err + json.dumps(run.results)
    assert not any(secret in shown for secret in (TOKEN, "walrus-9000", "made-up-pass"))


@pytest.mark.long
def test_a_driver_logs_in_and_its_own_requests_do_not_count(tmp_path, backend):
    options = (*shop(tmp_path), "--backend", backend, *NO_SEARCH, "--drive", "python client.py")
    cell = tlslab("repro", *options, *SHOP, cwd=tmp_path).first
    assert (cell["verdict"], cell["server"]["requests"]) == ("serial", 3)
    assert (cell["load"]["driver"]["output"], cell["server"]["from_driver"]) == ("made\n" * 3, 5)
    assert "The driver waited for each answer" in cell["cause"]["text"]
    assert cell["load"]["worst_latency"] >= 0.25 and "client.py" not in json.dumps(cell["findings"])


@pytest.mark.long
def test_a_driver_in_a_container_has_curl_and_jq(tmp_path, engine):
    drive = (
        "jq -n '{sku: \"A\"}' > body; curl -sSf https://login.example/ >/dev/null && seq 4 | xargs -P4 -I{} "
    )
    drive += 'curl -sSf -H "Authorization: Bearer $API_TOKEN" -d @body localhost:8000/orders'
    options = (*shop(tmp_path), "--backend", "docker", *NO_SEARCH, "--count", 4, "--drive", drive)
    cell = tlslab("repro", *options, *SHOP, cwd=tmp_path).first
    assert (cell["verdict"], cell["load"]["driver"]["output"]) == ("concurrent", "made" * 4)


@pytest.mark.long
def test_other_releases_serve_python_2_over_tls(tmp_path, backend):
    script = """\
import os, subprocess, redis, urllib2
assert subprocess.check_output(["psql", "-Atc", "SHOW server_version"]).startswith("16.")
cache = redis.Redis.from_url(os.environ["REDIS_URL"], ssl_ca_certs=os.environ["TLSLAB_CA"])
assert cache.get("seeded") == "yes" and cache.info()["redis_version"].startswith("7.")
urllib2.urlopen("https://api.mail.example/")
"""
    options = ("--python", "2.7", "-r", freeze(tmp_path, "redis==3.5.3"), "--backend", backend)
    options += ("--service", "postgres=16", "--service", "redis=7", *NO_SEARCH, "--delay", 0)
    options += ("--env", "REDIS_URL=rediss://:made-up-pass@cache.test:6380/1")
    options += ("--setup", "redis-cli --insecure --tls -p 6380 -a made-up-pass -n 1 set seeded yes")
    cell = tlslab("repro", write(tmp_path / "app.py", script), *options, cwd=tmp_path).first
    assert cell["verdict"] == "ok", cell["output"]


@pytest.mark.long
def test_a_worker_without_a_port_is_followed_until_its_jobs_are_done(tmp_path, backend):
    options = (*worker(tmp_path), "--backend", backend, *NO_SEARCH)
    options += ("--env", "REDIS_URL=redis://default:made-up-pass@cache.test/2")
    drive = ("--drive", 'redis-cli -u "$REDIS_URL" rpush jobs a b c d')
    cell = tlslab("repro", *options, *drive, "--", "sh", "-c", "exec python -m worker", cwd=tmp_path).first
    assert (cell["id"], cell["verdict"]) == ("worker/py3.11", "serial")
    assert cell["server"]["hosts"] == {"api.mail.example": 4}


@pytest.mark.long
def test_a_worker_that_logs_its_failure_at_a_stand_in_gets_the_route(tmp_path):
    options = (*worker(tmp_path), "--backend", "local", "--drive", "redis-cli rpush jobs a")
    job = """\
    try:
        print(json.load(urllib.request.urlopen("https://api.mail.example/v1/token", job))["access_token"])
    except Exception:
        logging.exception("the job failed")
"""
    write(tmp_path / "worker.py", "import json, logging\n" + WORKER + job)
    cell = tlslab("repro", *options, "--", "python", "worker.py", cwd=tmp_path).first
    assert 'path = "/v1/token"\nbody = { access_token = "..." }' in cell["cause"]["route"]


@pytest.mark.long
def test_a_change_that_alters_the_rows_is_no_fix(tmp_path):
    options = shop(tmp_path)
    source = (tmp_path / "shop.py").read_text()
    write(
        tmp_path / "shop.py",
        source.replace(
            "    def do_POST", "    lock = __import__('threading').Lock()\n\n    def do_POST"
        ).replace("        urllib.request.urlopen(", "        with self.lock: urllib.request.urlopen("),
    )
    write(tmp_path / "changed.py", source.replace('["sku"]]', '["sku"].lower()]'))
    diff = ["diff", "-u", "--label", "a/shop.py", "--label", "b/shop.py", "shop.py", "changed.py"]
    write(tmp_path / "idea.diff", subprocess.run(diff, cwd=tmp_path, capture_output=True, text=True).stdout)
    run = tlslab(
        "repro", *options, "--backend", "local", *NO_SEARCH, "--try", "idea.diff", *POST, *SHOP, cwd=tmp_path
    )
    (fix,) = run.first["fixes"]
    assert fix["outcome"] == "changes behaviour" and "the table postgres.orders" in fix["detail"]


@pytest.mark.long
def test_a_change_after_which_rows_refer_to_fewer_others_is_no_fix(tmp_path):
    options = (*shop(tmp_path), "--setup", "psql -c 'CREATE TABLE bills (of int REFERENCES orders)'")
    source = (tmp_path / "shop.py").read_text()
    bill = """            cursor.execute("INSERT INTO bills VALUES (lastval())")\n        self.answer(201"""
    source = source.replace("        self.answer(201", bill)
    write(tmp_path / "shop.py", source.replace("ThreadingHTTPServer", "HTTPServer"))
    write(tmp_path / "changed.py", source.replace("lastval()", "1"))
    diff = ["diff", "-u", "--label", "a/shop.py", "--label", "b/shop.py", "shop.py", "changed.py"]
    write(tmp_path / "idea.diff", subprocess.run(diff, cwd=tmp_path, capture_output=True, text=True).stdout)
    options += ("--backend", "local", *NO_SEARCH, "--try", "idea.diff")
    (fix,) = tlslab("repro", *options, *POST, *SHOP, cwd=tmp_path).first["fixes"]
    assert fix["outcome"] == "changes behaviour" and "the table postgres.bills" in fix["detail"]


@pytest.mark.long
def test_a_saved_stage_has_it_all_and_runs_for_a_stranger(tmp_path, engine):
    (folder := tmp_path / "shop").mkdir()
    options = (*shop(folder), "--env", "DATABASE_URL=postgresql://me:made-up-pass@10.1.2.3/mine")
    run = tlslab(
        "repro", *options, "--backend", "local", *NO_SEARCH, *POST, "--save", "../saved", *SHOP, cwd=folder
    )
    saved = "".join(path.read_text() for path in (tmp_path / "saved").rglob("*") if path.is_file())
    assert not any(secret in saved for secret in (TOKEN, "walrus-9000", "made-up-pass", "10.1.2.3"))
    stranger = tlslab(*shlex.split(run.results["stage_command"])[1:], cwd=folder).first
    assert (stranger["verdict"], stranger["load"]["answers"]) == ("concurrent", {"201": 3})
    assert stranger["settings"]["services"] == run.first["settings"]["services"]


@pytest.mark.long
def test_under_doctor_the_set_up_leaves_the_real_folder_as_it_was(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    options = ("--interpreter", make_venv(tmp_path / "venv", "psycopg2-binary==2.9.10"), *shop(folder)[4:])
    before = listing(folder)
    run = tlslab("doctor", *options, *NO_SEARCH, *POST, *SHOP, cwd=folder)
    assert (run.first["verdict"], run.results["sealing"]["unsealed_runs"]) == ("concurrent", 0)
    assert listing(folder) == before


@pytest.mark.long
def test_a_set_up_that_fails_is_quoted_without_its_secrets(tmp_path):
    options = (*shop(tmp_path), "--setup", 'psql -c "SELECT missing_$?" && true; echo $API_TOKEN; exit 3')
    run = tlslab("repro", *options, "--backend", "local", *POST, *SHOP, cwd=tmp_path, status=125)
    assert "ended with status 3" in run.prose and 'column "missing_0" does not exist' in run.prose
    assert TOKEN not in run.out + run.err and run.results["sealing"]["sealed_runs"] == 0


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_leaves_no_process_container_volume_or_network(
    tmp_path, backend, own_cache, started, number, engine
):
    (folder := tmp_path / "worker").mkdir()
    words = [TLSLAB, "repro", *worker(folder), "--service", "postgres", "--backend", backend]
    words += ["--drive", "sleep 600", "--", "python", "worker.py"]
    cache = own_cache()
    env = environment(TLSLAB_CACHE=cache.parent, TLSLAB_RUN_LOG=tmp_path / "runs")
    lab = started(words, cwd=folder, env=env)
    eventually(lambda: (tmp_path / "runs").exists() or lab.poll() is not None, 600)
    assert lab.poll() is None, lab.communicate()
    (run_id,) = (path.stem for path in (cache / "runs").glob("*.lock"))
    api, own = engine.api, {"label": f"tlslab.run={run_id}"}

    def in_docker():
        return [api.containers(all=True, filters=own), api.networks(filters=own), api.volumes(own)["Volumes"]]

    processes = descendants(lab.pid)
    assert all(in_docker()) if backend == "docker" else len(processes) > 8
    lab.send_signal(number)
    lab.wait()
    eventually(lambda: not any(in_docker()) and not any(map(is_alive, processes)))
