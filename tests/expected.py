"""What the stages must show, in a real run and in a replay alike."""

import re

from support import ROOT
from tlslab.spec.servers import PROFILES, matching

WRAPPED = "urllib3.contrib.pyopenssl.WrappedSocket"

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

FAIL_EVERYWHERE = ("no-intermediate", "hello-eof", "idle-race")

# For each profile: stage 15's Python that fails, and the error that reports quote.
FAILURES = {
    "no-reneg-info": ("3.13", "UNSAFE_LEGACY_RENEGOTIATION_DISABLED"),
    "sha1-sig": ("3.13", "WRONG_SIGNATURE_TYPE"),
    "dh1024": ("3.13", "DH_KEY_TOO_SMALL"),
    "dh1024-first": ("3.13", "DH_KEY_TOO_SMALL"),
    "tls10": ("3.13", "TLSV1_ALERT_PROTOCOL_VERSION"),
    "rsa-kx": ("3.13", "SSLV3_ALERT_HANDSHAKE_FAILURE"),
    "pha": ("3.12", "[403, 403]"),
    "rsa1024": ("3.13", "EE certificate key too weak"),
    "sha1-cert": ("3.13", "CA signature digest algorithm too weak"),
    "no-aki": ("3.13", "Missing Authority Key Identifier"),
    "cn-only": ("3.13", "Hostname mismatch"),
    "expired-cross": ("2.6", "certificate verify failed"),
    "no-intermediate": ("3.13", "unable to get local issuer certificate"),
    "ragged-eof": ("3.7", "unexpected eof while reading"),
    "hello-eof": ("3.13", "UNEXPECTED_EOF_WHILE_READING"),
    "early-413": ("2.6", "Broken pipe"),
    "idle-race": ("3.13", "RemoteDisconnected"),
}


def check_do_poll(run):
    at = run.first["blocked_at"]
    assert (at["file"], at["function"]) == ("urllib3/util/wait.py", "do_poll")
    assert at["stack"][0]["file"] == "fetch.py"
    (poll,) = [item for item in run.first["unpatched"] if item["name"] == "select.poll"]
    assert (poll["option"], poll["stack"][-1]["file"]) == ("select=False", "grequests.py")
    assert len(run.fixes) >= 3 and run.fixes[0] == "patch select"
    assert "do_poll" in run.out.split("\n\n")[0] and "monkey.patch_select()" in run.out


def check_stage_2(run):
    check_do_poll(run)
    assert "extract_from_urllib3()" in run.fixes
    tried = {fix["name"]: fix["verdict"] for fix in run.first["fixes"]}
    assert (tried["gevent-openssl"], tried["upgrade requests"]) == ("serial", "concurrent")
    assert list(run.first["import_order"].values()) == [
        *("ssl.SSLContext", "gevent._ssl3.SSLContext", "urllib3.contrib.pyopenssl.PyOpenSSLContext")
    ]
    last = run.first["timeline"][-1]
    assert (last["name"], last["stack"][-1]["file"]) == (
        "urllib3.util.ssl_.SSLContext",
        "urllib3/contrib/pyopenssl.py",
    )


def by_server(run):
    return {cell["settings"]["server"]: cell for cell in run.cells}


def check_old_client(cell):
    assert (cell["verdict"], list(cell["server"]["handshake_ends"])) == ("ok", ["completed"])


def check_reported_error(cell, profile):
    assert cell["verdict"] == "error" and FAILURES[profile][1] in cell["error"]
    assert cell["server"]["requests"] or set(cell["server"]["handshake_ends"]) - {"completed"}
    if profile != "pha":  # the script words that error itself
        assert PROFILES[profile] in matching(cell["error"])


def lessons_grid():
    lesson = (ROOT / "stages" / "15-old-servers" / "README.md").read_text()
    (shown,) = re.findall(r"```text\n(.*?)```", lesson, re.DOTALL)
    return shown
