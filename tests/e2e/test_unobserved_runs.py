"""A real run in which a Python without the probe sends requests, beside one that has it."""

from support import NO_SEARCH, PINS_2019, freeze, tlslab, write

APP = """
    import os, subprocess, sys

    GET = "import sys, urllib.request as r; r.urlopen(r.Request(sys.argv[1], headers={'User-Agent': 'x'}))"
    url = os.environ["TLSLAB_HTTP_URL"] + "/delay/1"
    children = [subprocess.Popen([sys.executable, flag, "-c", GET, url]) for flag in ("-B", "-S")]
    sys.exit(sum(child.wait() for child in children))
"""


def test_fail_on_does_not_pass_a_python_without_site(tmp_path, backend):
    write(tmp_path / "app.py", APP)
    words = ["--backend", backend, "--python", "3.7", "-r", freeze(tmp_path, *PINS_2019), *NO_SEARCH]
    run = tlslab("repro", *words, "--fail-on", "blocking", "app.py", cwd=tmp_path, status=1)
    (found,) = [finding for finding in run.first["findings"] if finding.get("unobserved")]
    assert (found["kind"], found["count"]) == ("untested", 1)
    assert "-S -c`" in run.prose and "--fail-on: a Python process sent requests unobserved" in run.err
