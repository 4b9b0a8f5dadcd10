"""Fixes for the server profiles: a patch that git applies, and what it weakens."""

import subprocess

import pytest

from support import NO_SEARCH, freeze, tlslab, write

PYTHON = ("--python", "3.13", "--openssl", "3.6", "--backend", "local")
URL = 'os.environ["TLSLAB_URL"] + "/get"'
CLIENTS = {
    "requests": (["requests==2.34.2", "urllib3==2.8.1"], f"requests.get({URL}).raise_for_status()"),
    "httpx": (["httpx==0.28.1"], f"httpx.get({URL}).raise_for_status()"),
    "urllib3": (["urllib3==2.8.1"], f'assert urllib3.PoolManager().request("GET", {URL}).status == 200'),
    "urllib.request": ([], f"urllib.request.urlopen({URL}).read()"),
    "aiohttp": (
        ["aiohttp==3.12.15"],
        "import asyncio\n\n\nasync def main():\n    async with aiohttp.ClientSession() as session:\n"
        f"        (await session.get({URL})).raise_for_status()\n\n\nasyncio.run(main())",
    ),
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


def cases():
    first_two = list(WEAKENS)[:2]
    for client in CLIENTS:
        for profile in WEAKENS if client == "requests" else first_two:
            is_brief = client in ("requests", "httpx") and profile in first_two
            yield pytest.param(client, profile, marks=[] if is_brief else [pytest.mark.long])


@pytest.mark.parametrize(("client", "profile"), list(cases()))
def test_the_patch_cures_the_refusal_and_says_what_it_weakens(tmp_path, client, profile):
    pins, call = CLIENTS[client]
    script = write(tmp_path / "app.py", f"import os\n\nimport {client}\n\n{call}\n")
    words = ("app.py", *PYTHON, "-r", freeze(tmp_path, *pins), "--server", profile)

    run = tlslab("repro", *words, "--write-fix", "fix.diff", cwd=tmp_path)
    best = run.first["fixes"][0]
    assert (run.first["verdict"], best["worked"]) == ("error", True)
    assert WEAKENS[profile] in best["weakens"] if WEAKENS[profile] else best["weakens"] is None
    assert run.prose.index("server's owner") < run.prose.index("Fix:")

    subprocess.run(["git", "apply", "fix.diff"], cwd=tmp_path, check=True)
    patched = tlslab("repro", *words, *NO_SEARCH, cwd=tmp_path).first
    assert (patched["verdict"], patched["unverified"]) == ("ok", False), script.read_text()


@pytest.mark.long
def test_bisect_finds_the_urllib3_that_began_to_refuse_a_certificate(tmp_path):
    pins, call = CLIENTS["requests"]
    write(tmp_path / "app.py", f"import os, requests\n{call}\n")
    words = ("app.py", *PYTHON, "-r", freeze(tmp_path, *pins), "--server", "no-aki")
    run = tlslab("bisect", "urllib3", *words, "--good", "2.2.3", "--bad", "2.8.1", cwd=tmp_path)
    assert run.results["first_bad"] == "2.4.0"
