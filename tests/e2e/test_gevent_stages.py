"""Stages 0 to 4, with real interpreters on both backends."""

import json
import sys

import pytest

from expected import (
    VERDICTS,
    WRAPPED,
)
from support import (
    FIXTURES,
    make_venv,
    stage,
    tlslab,
)

SAVED_LOCK = "sha256:0583f544d0ae0a839c6e12d245a4929d3adc33f567719474d005be2d039f303e"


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


def test_stage_0_says_what_is_missing_and_runs_what_is_there(tmp_path):
    make_venv(tmp_path)
    env = {"PATH": tmp_path / "bin"}
    two, three = tlslab("run", "0", env=env).cells
    assert (two["verdict"], two["error"]) == ("skipped", "python2 is not on the PATH")
    assert three["verdict"] == "skipped" and "pip install grequests" in three["error"]
    make_venv(tmp_path, "grequests==0.7.0", "gevent==26.9.0", "requests==2.34.2", compiled=False)
    assert tlslab("run", "0", "--delay", "0.3", env=env).verdicts["0-host/py3"] == "concurrent"


@pytest.mark.long
def test_a_thousand_at_once():
    server = tlslab("run", "1", "--python", "3.7", "--count", "1000", "--backend", "local").first["server"]
    assert (server["peak_in_flight"], server["answered"]) == (1000, 1000)


def test_the_probe_imports_nothing_that_patching_cares_about(tmp_path):
    script = (
        "import sys\nprint(sorted(set(sys.modules) & set('ssl socket select selectors threading'.split())))"
    )
    others = """
        [python."2.6"]
        version = "2.6.9"
        [python."2.7"]
        version = "2.7.15"
        openssl = "1.1.1"
        [python."3.13"]
        openssl = "3.6"
    """
    folder = stage(tmp_path, script, "traffic = false", [], others)
    run = tlslab("run", folder, "--python", "all", "--backend", "local")
    assert [cell["output"] for cell in run.cells] == ["[]\n"] * 4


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
