"""The search for a fix, from a real script to a patch that git applies."""

import json
import signal
import subprocess
import textwrap

import pytest

from support import (
    AMPLE_BUDGET,
    NO_SEARCH,
    TLSLAB,
    environment,
    eventually,
    listing,
    make_venv,
    tlslab,
    wheel,
    write,
)

PYTHON = ("--python", "3.7.2", "--openssl", "1.1.1")
GET = """
import os, urllib.request
urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/get").read()
"""


def repro(folder, *words, backend="local", **options):
    return tlslab("repro", "app.py", *PYTHON, "--backend", backend, *words, cwd=folder, **options)


@pytest.fixture
def project(tmp_path, mirror):
    """Two packages are broken, the second hidden by the first. The newest release of each is broken too."""
    for version in range(1, 7):
        mirror.add(wheel(tmp_path, "first", f"{version}.0", "" if version in (3, 4) else "import gone_one"))
        mirror.add(wheel(tmp_path, "second", f"{version}.0", "" if version <= 2 else "None.missing"))
        mirror.add(wheel(tmp_path, "harmless", f"{version}.0"))
    write(tmp_path / "app/app.py", "import harmless\nimport first\nimport second" + GET)
    lines = [f"--index-url {mirror.url}/simple", "first==1.0  # ours", "harmless==3.0", "second==4.0"]
    write(tmp_path / "app/requirements.txt", "\n".join(lines) + "\n")
    return tmp_path / "app"


def test_a_fix_of_two_steps_is_found_reduced_and_written_as_a_patch(project):
    before = listing(project)
    writing = ["--write-fix", "../fix.diff", "--unsafe-fixes"]
    run = repro(project, "-r", "requirements.txt", *writing, "--budget", "600")
    assert listing(project) == before
    (fix,) = [fix for fix in run.first["fixes"] if fix["worked"]]
    assert (fix["failures"], fix["control_failures"]) == (0, fix["control_runs"]) and fix["runs"] > 7
    assert fix["safety"] == "unsafe" and "second back from 4.0 to 2.0" in fix["cautions"][0]
    subprocess.run(["git", "apply", "../fix.diff"], cwd=project, check=True)
    pins = (project / "requirements.txt").read_text().splitlines()[1:]
    assert pins == ["first==3.0  # ours", "harmless==3.0", "second==2.0"]
    patched = repro(project, "-r", "requirements.txt", *NO_SEARCH).first
    assert (patched["verdict"], patched["lock"]) == ("ok", run.by_id[fix["cell"]]["lock"])


def test_ideas_are_judged_like_any_change_and_a_budget_of_0_is_no_search(project):
    diff = "--- a/app.py\n+++ b/app.py\n@@ -1,4 +1,2 @@\n import harmless\n-import first\n-import second\n"
    write(project / "idea.diff", diff + " import os, urllib.request\n")
    ideas = ["--try", "idea.diff", "--try", "first==3.0", "--try", "first==99"]
    run = repro(project, "-r", "requirements.txt", *ideas, *NO_SEARCH)
    assert {fix["name"]: fix["outcome"] for fix in run.first["fixes"]} == {
        "idea.diff": "proven",
        "first==3.0": "another fault",
        "first==99": "not tried",
    }


def test_a_shrunk_stage_keeps_the_fault_and_only_what_it_needs(project):
    repro(project, "-r", "requirements.txt", *NO_SEARCH, "--save", "saved", "--shrink")
    cell = tlslab("run", "./saved", "--backend", "local", cwd=project).first
    assert (sorted(cell["packages"]), "gone_one" in cell["error"]) == (["first", "harmless"], True)


def test_at_ctrl_c_the_results_are_kept_and_the_search_says_so(project, started):
    write(project / "app.py", "import time\ntime.sleep(1)\nimport first\nraise KeyError")
    command = [TLSLAB, "repro", "app.py", "-r", "requirements.txt", *PYTHON, "--backend", "local"]
    process = started([*command, "--json", "out.json"], cwd=project, env=environment())
    eventually(lambda: (project / "out.json").exists() or process.poll() is not None, 600)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    results = json.loads((project / "out.json").read_text())
    assert (process.returncode, results["interrupted"], results["cells"][0]["verdict"]) == (
        130,
        True,
        "error",
    )
    assert "gone_one" in out


def test_runs_of_a_script_with_a_fixed_port_do_not_disturb_each_other(tmp_path, port):
    script = f"""
        import socket, time
        own = socket.socket()
        own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        own.bind(("127.0.0.1", {port}))
        own.listen()
        time.sleep(0.2)
    """
    write(tmp_path / "app.py", textwrap.dedent(script) + GET)
    cell = repro(tmp_path, "--repeat", "5").first
    assert [sample["verdict"] for sample in cell["samples"]] == ["ok"] * 5
    assert not any("Another run" in warning for warning in cell["warnings"])


def test_doctor_proves_an_edit_in_place_without_touching_the_files(tmp_path):
    script = """
        import asyncio, os, ssl, urllib.request
        context = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])

        async def fetch():
            return urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/delay/0.3", context=context)

        async def main():
            await asyncio.gather(fetch(), fetch(), fetch())

        asyncio.run(main())
    """
    app = write(tmp_path / "app/app.py", script)
    before = listing(app.parent)
    words = [
        "--interpreter",
        make_venv(tmp_path / "venv") / "bin/python",
        *AMPLE_BUDGET,
        "--write-fix",
        "../fix.diff",
        "app.py",
    ]
    assert tlslab("doctor", *words, cwd=app.parent).first["verdict"] == "serial"
    assert listing(app.parent) == before
    subprocess.run(["git", "apply", "../fix.diff"], cwd=app.parent, check=True)
    guarded = tlslab("doctor", "--fail-on", "any", *words[:2], "app.py", cwd=app.parent)
    assert guarded.first["verdict"] == "concurrent"
