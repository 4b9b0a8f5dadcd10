"""Fixes for the server profiles, replayed: a patch that git applies, and what it weakens.

tests/integration/test_edited_programs.py runs the edits of every client against these servers.
"""

import subprocess

import pytest

from replay import tlslab
from support import NO_SEARCH, freeze, write

PYTHON = ("--python", "3.13", "--openssl", "3.6", "--backend", "local")
URL = 'os.environ["TLSLAB_URL"] + "/get"'
CLIENTS = {
    "requests": (["requests==2.34.2", "urllib3==2.8.1"], f"requests.get({URL}).raise_for_status()"),
    "httpx": (["httpx==0.28.1"], f"httpx.get({URL}).raise_for_status()"),
}
# Words of what the best fix weakens.
WEAKENS = {
    "dh1024-first": None,
    "no-reneg-info": "secure renegotiation",
    "dh1024": "1024 bits",
    "sha1-sig": "SHA-1",
    "tls10": "TLS 1.0",
    "rsa-kx": "forward secrecy",
    "no-aki": "rules of form",
    "no-intermediate": None,
}
# The patch for a missing intermediate weakens nothing, but reads a file that only the lab has.
SAFE = ("dh1024-first",)
CASES = [
    *(("requests", profile) for profile in WEAKENS),
    ("httpx", "dh1024-first"),
    ("httpx", "no-reneg-info"),
]


@pytest.mark.parametrize(("client", "profile"), CASES)
def test_the_patch_cures_the_refusal_and_is_written_unasked_only_if_safe(tmp_path, client, profile):
    pins, call = CLIENTS[client]
    script = write(tmp_path / "app.py", f"import os\n\nimport {client}\n\n{call}\n")
    words = ("app.py", *PYTHON, "-r", freeze(tmp_path, *pins), "--server", profile)

    run = tlslab("repro", *words, "--write-fix", "fix.diff", cwd=tmp_path)
    is_safe = profile in SAFE
    assert (tmp_path / "fix.diff").exists() == is_safe
    if not is_safe:
        assert "--unsafe-fixes" in run.prose
        run = tlslab("repro", *words, "--write-fix", "fix.diff", "--unsafe-fixes", cwd=tmp_path)
    best = run.first["fixes"][0]
    assert (run.first["verdict"], best["worked"]) == ("error", True)
    assert WEAKENS[profile] in best["weakens"] if WEAKENS[profile] else best["weakens"] is None
    assert (best["safety"], bool(best["cautions"])) == (("safe", False) if is_safe else ("unsafe", True))
    assert run.prose.index("server's owner") < run.prose.index(best["name"].partition(",")[0])

    subprocess.run(["git", "apply", "fix.diff"], cwd=tmp_path, check=True)
    patched = tlslab("repro", *words, *NO_SEARCH, cwd=tmp_path).first
    assert (patched["verdict"], patched["unverified"]) == ("ok", False), script.read_text()


def test_bisect_finds_the_urllib3_that_began_to_refuse_a_certificate(tmp_path):
    pins, call = CLIENTS["requests"]
    write(tmp_path / "app.py", f"import os, requests\n{call}\n")
    words = ("app.py", *PYTHON, "-r", freeze(tmp_path, *pins), "--server", "no-aki")
    run = tlslab("bisect", "urllib3", *words, "--good", "2.2.3", "--bad", "2.8.1", cwd=tmp_path)
    assert run.results["first_bad"] == "2.4.0"
