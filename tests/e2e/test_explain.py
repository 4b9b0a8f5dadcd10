"""Flame graphs, profiles and the shell, and one whole diagnosis in Docker."""

import xml.etree.ElementTree as ElementTree

import pytest

from expected import (
    check_stage_2,
)
from support import (
    NO_SEARCH,
    stage,
    tlslab,
)

BRIEF = ("--count", "4", "--delay", "0.2")


def explain(*words, backend="local", **options):
    return tlslab("explain", *words, *NO_SEARCH, "--backend", backend, **options)


def drawn(folder, *words, **options):
    run = explain(*words, "--flame", folder / "f.svg", **options)
    return run, "".join(ElementTree.parse(folder / "f.svg").getroot().itertext())


@pytest.mark.long
def test_stage_2_in_docker_with_a_flame_graph_that_includes_the_waiting(tmp_path, engine):
    waits = ("--count", "4", "--delay", "1")  # beside other tests, a starved sampler can miss brief ones
    run, picture = drawn(tmp_path, "2", "--python", "3.7", *waits, backend="docker")
    check_stage_2(run)
    assert "do_poll" in picture


def test_a_flame_graph_of_python_2_includes_the_waiting(tmp_path):
    script = "import time\ndef nap(): time.sleep(1)\nnap()"
    folder = stage(
        tmp_path, script, "traffic = false", [], '[python."2.7"]\nversion = "2.7.15"\nopenssl = "1.1.1"'
    )
    run, picture = drawn(tmp_path, folder, "--python", "2.7")
    assert run.first["python"] == "2.7.15" and "nap" in picture


def test_what_was_observed_survives_a_crash(tmp_path):
    script = """
        import asyncio, os, time
        async def job():
            time.sleep(0.4)
        asyncio.get_event_loop().run_until_complete(asyncio.gather(job(), job()))
        os.abort()
    """
    cell = explain(stage(tmp_path, script, "traffic = false", [])).first
    assert (cell["verdict"], cell["blocked_at"]["line"]) == ("crash", 3)


@pytest.mark.long
def test_a_cost_is_drawn_before_and_after_its_fix(tmp_path):
    run = explain("9", "--flame", cwd=tmp_path)
    assert run.fixes == ["one SSL context for httpx"] and run.first["fixes"][0]["saving"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flame-after.svg", "flame.svg"]


@pytest.mark.alone
def test_a_flame_graph_has_native_frames(tmp_path):
    run, picture = drawn(tmp_path, stage(tmp_path, "import time; time.sleep(1)", "traffic = false"))
    assert "with native frames" in run.prose and "libc.so" in picture


def test_a_script_that_native_sampling_would_starve_is_drawn_without(tmp_path):
    script = """
        import threading, time
        def deep(levels): return deep(levels - 1) if levels else time.sleep(600)
        def compute():
            while time.process_time() < 2: pass
        for _ in range(40): threading.Thread(target=deep, args=(40,), daemon=True).start()
        compute()
    """
    run, picture = drawn(tmp_path, stage(tmp_path, script, "traffic = false\ntimeout = 120"))
    assert "without native frames" in run.prose and "compute" in picture


def test_profiles():
    knobs = ["--profile", "--profile-stats-count", "4", "--trace", "--socket-class", "--log-level", "DEBUG"]
    run = tlslab(
        "run", "2", "--python", "all", "--count", "3", "--delay", "0.2", *knobs, "--backend", "local"
    )
    for cell in run.cells:
        found = cell["profiles"]
        assert len(found["profile"]) == 5 and "poll" in found["profile"][1]
        assert found["trace"][0].startswith("fetch.py") and "SSL_read" in found["trace"][-1]
        assert [line.split()[-1] for line in found["socket classes"]] == [cell["classes"]["socket"]] * 3
        assert "Starting new HTTPS connection" in found["urllib3 log"][0]
    assert "Starting new HTTPS connection" in run.out


def test_the_shell_takes_piped_input_in_docker(engine):
    code = (
        "import os, sys, requests\nprint(sys.version[:6], requests.get(os.environ['TLSLAB_URL'] + '/get').ok)"
    )
    assert (
        tlslab("shell", "2", "--python", "2.7", "--backend", "docker", stdin=code).out == "('2.7.15', True)\n"
    )
