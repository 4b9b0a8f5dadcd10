"""Services and their load, on replayed runs."""

import pytest

from replay import tlslab
from sample_services import API, FASTAPI, FLASK, PLAIN, PRELOADED, PYTHON, applied, own_line
from support import (
    NO_SEARCH,
    freeze,
    write,
)

PORT = 18124


def plain(folder, path, *words, options=(), **keys):
    write(folder / "plain.py", PLAIN)
    load = ("--load", f"http://127.0.0.1:{PORT}{path}", "--count", 3, *NO_SEARCH)
    command = ("python", "-m", "plain", PORT, *words)
    return tlslab("repro", *PYTHON, *load, *options, "--", *command, cwd=folder, **keys)


def test_a_blocking_handler_is_named_and_its_patch_makes_the_service_concurrent(tmp_path):
    write(tmp_path / "api.py", API)
    options = [
        *PYTHON,
        "-r",
        freeze(tmp_path, *FASTAPI),
        "--env",
        "BILLING_KEY=sk-d41d8cd9",
    ]
    options += ["--load", "http://127.0.0.1:18123/invoice", "--count", 5, "--delay", 0.2]
    command = ["--", "uvicorn", "api:app", "--port", 18123]

    run = tlslab("repro", *options, "--write-fix", "fix.diff", *command, cwd=tmp_path)
    cell = run.first
    assert (cell["verdict"], cell["load"]["answers"]) == ("serial", {"200": 5})
    assert cell["server"]["hosts"] == {"api.billing.example": 5}
    assert cell["findings"][0]["kind"] == "blocking"
    line = own_line(cell["findings"][0]["stack"])
    assert (line["file"], line["line"]) == ("api.py", 12)

    applied(tmp_path)
    assert tlslab("repro", *options, *command, cwd=tmp_path).first["verdict"] == "concurrent"


def test_a_preloaded_service_gets_its_recursion_error_and_a_patch(tmp_path):
    write(tmp_path / "app.py", PRELOADED)
    options = [*PYTHON, "-r", freeze(tmp_path, *FLASK)]
    options += ["--load", "http://127.0.0.1:8080/", "--count", 3, "--delay", 0.2]
    command = ["--", "gunicorn", "-k", "gevent", "--preload", "-b", "0.0.0.0:8080", "app:app"]

    cell = tlslab("repro", *options, "--write-fix", "fix.diff", *command, cwd=tmp_path).first
    assert (cell["verdict"], cell["load"]["answers"]) == ("error", {"500": 3})
    assert cell["error"].startswith("RecursionError")
    assert own_line(cell["error_stack"])["line"] == 9

    applied(tmp_path)
    assert tlslab("repro", *options, *command, cwd=tmp_path).first["verdict"] == "concurrent"


@pytest.mark.parametrize(("words", "verdict"), [((), "serial"), (("threads",), "concurrent")])
def test_the_verdict_covers_the_load_alone_and_the_service_is_stopped_cleanly(tmp_path, words, verdict):
    cell = plain(tmp_path, "/", *words).first
    assert (cell["verdict"], cell["server"]["requests"]) == (verdict, 3)
    assert "stopped cleanly" in cell["output"]
    named = [(found["kind"], own_line(found["stack"])["function"]) for found in cell["findings"]]
    assert named == ([] if words else [("serial-workers", "call")])


def test_a_service_that_waits_for_itself_hangs_and_is_cured_with_no_other_host(tmp_path):
    source = API.replace('"https://api.billing.example/v1/invoices"', '"http://127.0.0.1:8000/openapi.json"')
    write(tmp_path / "api.py", source)
    options = [*PYTHON, "-r", freeze(tmp_path, *FASTAPI), "--env", "BILLING_KEY=dummy"]
    options += ["--load", "localhost:8000/invoice", "--count", 2, "--timeout", 10]
    run = tlslab("repro", *options, "--", "uvicorn", "api:app", cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["answers"]) == ("hang", {"no answer": 2})
    assert run.fixes == ["run requests.get in a thread"]


def test_a_failing_handler_is_reported_with_its_own_traceback(tmp_path):
    run = plain(tmp_path, "/broken", options=("--fail-on", "blocking"), status=1)
    assert (run.first["verdict"], run.first["error"]) == ("error", "KeyError: 'absent'")
    assert own_line(run.first["error_stack"])["code"] == '{}["absent"]'
    assert "fails under load: it gave no answer" in run.prose


def test_a_wrong_path_is_reported_and_no_fix_is_sought(tmp_path):
    run = plain(tmp_path, "/absent")
    assert (run.first["verdict"], run.first["fixes"]) == ("error", [])
    assert "status 404 to 3 requests" in run.prose


def test_a_load_that_calls_no_other_host_is_inconclusive(tmp_path):
    run = plain(tmp_path, "/health")
    assert (run.first["verdict"], run.first["load"]["answers"]) == ("inconclusive", {"200": 3})


def test_a_service_that_never_listens_is_reported_with_its_own_traceback(tmp_path):
    write(tmp_path / "app.py", "import os\nKEY = os.environ['KEY']\n")
    load = ("--load", f"localhost:{PORT}", *NO_SEARCH)
    run = tlslab("repro", *PYTHON, *load, "--", "python", "app.py", cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["listened"]) == ("error", False)
    assert f"never listened on localhost:{PORT}. It fails at app.py:2 with KeyError: 'KEY'" in run.prose


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--"], "the command after `--` is missing"),
        (["--load", "127.0.0.1:9"], "--load needs the service's command"),
        (["--load", "http://shop.example/", "--", "python"], "not on loopback"),
        (["--", "uvicorn", "api:app"], "the environment has no command 'uvicorn'"),
        (["--", "./start.sh"], "no such file"),
    ],
)
def test_a_command_that_cannot_run_gets_one_message(tmp_path, words, message):
    run = tlslab("repro", *PYTHON, *words, cwd=tmp_path, status=2)
    assert message in " ".join(run.err.split())


def test_a_script_gets_its_own_arguments(tmp_path):
    script = write(tmp_path / "app.py", "import sys\nprint(sys.argv[1:])\n")
    run = tlslab("repro", *PYTHON, script, "--", "--count", "a b")
    assert run.first["output"].strip() == "['--count', 'a b']"
