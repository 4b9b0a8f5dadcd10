"""Faults from public bug reports, each as its reporter would bring it."""

import json

import pytest

from support import ROOT, tlslab

PROVEN = {
    "eventlet-dnspython2-recursion": "upgrade eventlet",
    "gevent-greenlet-abi-segfault": "upgrade gevent",
    "gevent-openssl-ignores-timeout": "upgrade gevent-openssl",
    "grequests-pyopenssl-epoll-serial": "patch_all() first",
    "late-patch-ssl-recursion": "patch_all() first",
    "pool-full-discards-connections": "a larger connection pool",
    "py26-requests-no-sni": "add pyOpenSSL, for SNI",
    "pyopenssl-cryptography-37-missing-flag": "upgrade pyOpenSSL",
    "pyopenssl-large-post-wantwrite": "remove pyOpenSSL",
    "requests-shared-context-client-cert": "upgrade requests",
    "urllib3-2-needs-openssl-111": "urllib3 before 2",
}


@pytest.mark.parametrize(
    "folder", [ROOT / "tests/cases" / name for name in PROVEN], ids=lambda folder: folder.name
)
def test_case(folder, backend):
    case = json.loads((folder / "case.json").read_text())
    options = case.get("options", []) + (["--repeat", "3"] if "also" in case else [])
    run = tlslab(
        "repro",
        "app.py",
        "-r",
        "requirements.txt",
        "--python",
        case["python"],
        *options,
        "--backend",
        backend,
        cwd=folder,
    )
    cell = run.first
    assert cell["verdict"] in [case["observed"], *case.get("also", [])]
    assert cell["python"] == case["python"]
    assert case.get("error_contains", "") in (cell["error"] or "")
    assert case.get("openssl_reported", "") in cell["openssl"]
    assert PROVEN[folder.name] in run.fixes
    if cell["verdict"] == "hang":
        assert "gevent_openssl/SSL.py" in run.out
