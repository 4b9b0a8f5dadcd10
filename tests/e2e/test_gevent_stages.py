"""Stages 0 to 7, with real interpreters on both backends."""

import json
import sys

import pytest

from support import FIXTURES, make_venv, stage, tlslab

WRAPPED = "urllib3.contrib.pyopenssl.WrappedSocket"
SAVED_LOCK = "sha256:0583f544d0ae0a839c6e12d245a4929d3adc33f567719474d005be2d039f303e"
TABLE = {
    "1-plain": ("concurrent", "concurrent", "concurrent"),
    "2-pyopenssl": ("serial", "serial", "serial"),
    "3-gevent-openssl": ("concurrent", "serial", "serial"),
    "4-recv-into": ("concurrent", "concurrent", "concurrent"),
}
VERDICTS = {
    f"{name}/py{python}": verdict
    for name, row in TABLE.items()
    for python, verdict in zip(("2.7", "3.7", "3.13"), row, strict=True)
}


@pytest.mark.parametrize(("backend", "stages"), [("local", ""), ("docker", "123")], indirect=["backend"])
def test_the_matrix_on_every_python(backend, stages):
    run = tlslab(
        "run", *stages, "--python", "all", "--delay", "0.3", "--timeout", "120", "--backend", backend
    )
    assert run.verdicts == {
        name: verdict for name, verdict in VERDICTS.items() if name[0] in (stages or "1234")
    }
    for cell in run.cells:
        assert (cell["backend"], cell["server"]["requests"], cell["unverified"]) == (backend, 10, False)
        assert cell["server"]["peak_in_flight"] == (1 if cell["verdict"] == "serial" else 10)
    two = run.by_id["2-pyopenssl/py2.7"]
    assert (two["python"], two["openssl"]) == ("2.7.15", "OpenSSL 1.1.1a  20 Nov 2018")
    assert two["cryptography_openssl"] == "OpenSSL 1.1.1b  26 Feb 2019"
    assert two["classes"] == {
        "socket": WRAPPED,
        "ssl_context": "urllib3.contrib.pyopenssl.PyOpenSSLContext",
        "pyopenssl_connection": "OpenSSL.SSL.Connection",
        "poll": "select.poll",
    }
    assert run.by_id["1-plain/py3.7"]["classes"]["socket"] == "gevent._ssl3.SSLSocket"
    assert (
        run.by_id["3-gevent-openssl/py3.7"]["classes"]["pyopenssl_connection"]
        == "gevent_openssl.SSL.Connection"
    )
    assert "injected" in run.out


@pytest.mark.alone
def test_a_busy_machine_changes_no_verdict(started):
    tlslab("build", "--backend", "local")
    for _ in range(8):
        started([sys.executable, "-c", "while True: pass"])
    run = tlslab("run", "--delay", "0.2", "--backend", "local")
    assert len(run.verdicts) == 8 and run.verdicts.items() <= VERDICTS.items()


def test_plain_http_is_not_affected():
    assert set(
        tlslab("run", "2", "--proto", "http", "--delay", "0.3", "--backend", "local").verdicts.values()
    ) == {"concurrent"}


def test_count_and_delay():
    cell = tlslab("run", "2", "--python", "3.7", "--count", "7", "--delay", "0.3", "--backend", "local").first
    assert (cell["verdict"], cell["server"]["requests"], cell["settings"]["delay"]) == ("serial", 7, 0.3)


def test_stages_5_and_6():
    cells = tlslab("run", "5", "6", "--python", "all", "--delay", "0.3", "--backend", "local").by_id
    for python in ("2.7", "3.7", "3.13"):
        five, six = cells[f"5-patch-select/py{python}"], cells[f"6-late-patch/py{python}"]
        assert (five["verdict"], five["classes"]["socket"]) == ("concurrent", WRAPPED)
        assert (
            six["verdict"] == "concurrent" if python == "2.7" else six["error"].startswith("RecursionError")
        )


def test_stage_7(backend, example):
    cells = example("make stage-7", backend == "docker").by_id
    assert {cell["backend"] for cell in cells.values()} == {backend}
    plain, cured = cells["7-sni/py2.6/stdlib"], cells["7-sni/py2.6/pyopenssl"]
    assert "doesn't match" in plain["error"] and plain["server"]["sni"] == [{"name": None, "count": 1}]
    assert cured["verdict"] == "ok" and cured["server"]["sni"][0]["name"]


def test_stage_0_says_what_is_missing_and_runs_what_is_there(tmp_path):
    make_venv(tmp_path)
    env = {"PATH": tmp_path / "bin"}
    two, three = tlslab("run", "0", env=env).cells
    assert (two["verdict"], two["error"]) == ("skipped", "python2 is not on the PATH")
    assert three["verdict"] == "skipped" and "pip install grequests" in three["error"]
    make_venv(tmp_path, "grequests==0.7.0", compiled=False)
    assert tlslab("run", "0", "--delay", "0.3", env=env).verdicts["0-host/py3"] == "concurrent"


def test_a_thousand_at_once():
    server = tlslab("run", "1", "--python", "3.7", "--count", "1000", "--backend", "local").first["server"]
    assert (server["peak_in_flight"], server["answered"]) == (1000, 1000)


def test_a_wrong_expectation_exits_with_1_and_points_to_the_log(tmp_path):
    run = tlslab("run", stage(tmp_path, "print('said')", 'expect = "serial"'), "--backend", "local", status=1)
    assert "NO: serial" in run.out and run.first["log"] in run.out
    with open(run.first["log"]) as log:
        assert log.read() == "said\n"


@pytest.mark.parametrize("python", ["2.6.9", "2.7.15", "3.7.2", "3.13"])
def test_the_probe_imports_nothing_that_patching_cares_about(tmp_path, python):
    script = tmp_path / "app.py"
    script.write_text(
        "import sys\nprint(sorted(set(sys.modules) & set('ssl socket select selectors threading'.split())))"
    )
    assert tlslab("repro", script, "--python", python, "--backend", "local").first["output"] == "[]\n"


def test_a_format_1_stage_runs_from_its_own_lock_and_joins_old_results(tmp_path, own_cache, mirror):
    old, words = FIXTURES / "format-1", ["--backend", "local"]
    tlslab("build", old / "saved-stage", *words)
    # With no network and no remembered lock, only the saved one can serve.
    env = mirror.variables | {"TLSLAB_CACHE": own_cache(remembers_locks=False).parent}
    tlslab("run", old / "saved-stage", *words, "--json", tmp_path / "new.json", env=env)
    (cell,) = json.loads((tmp_path / "new.json").read_text())["cells"]
    assert (cell["verdict"], cell["lock"], mirror.asked) == ("serial", SAVED_LOCK, [])
    for format in ("markdown", "html"):
        report = tlslab("report", old / "explain.json", tmp_path / "new.json", "--format", format).out
        assert all(text in report for text in ("saved-stage", "do_poll", "patch_select()"))


def test_shards_join_into_the_whole(tmp_path):
    paths = [tmp_path / f"{part}.json" for part in (1, 2)]
    for part, path in enumerate(paths, 1):
        tlslab("run", "1", "--delay", "0.2", "--shard", f"{part}/2", "--backend", "local", "--json", path)
    report = tlslab("report", *paths, "--format", "markdown").out
    assert report.count("| 1-plain |") == 2 and "2.7.15" in report and "3.7.2" in report
