"""What is made of a run that greeted a plain proxy in TLS, or that went without HTTP/2."""

from dataclasses import replace

import pytest

from edit_examples import context_of
from judgements import judgement
from tlslab.analysis.causes import cause_of
from tlslab.analysis.findings.no_http2 import NoHttp2
from tlslab.analysis.typed_finding import Evidence
from tlslab.execution.observation import Observation
from tlslab.fixes import cautions, triage
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.rules import proxy_scheme
from tlslab.results.model import Ledger
from tlslab.spec.cell import Cell, ServerProfile, Workload

FAILED = {
    "verdict": "error",
    "error": "ssl.SSLError: [SSL: WRONG_VERSION_NUMBER] wrong version number",
    "server": {"tls_to_proxy": {"gw.example:8080": 1}},
}
CALL = "import requests\n{}\nrequests.get('https://api.example/v1', proxies=PROXIES)\n"


def fault_of(line):
    fault = context_of({"result": FAILED}, {"app.py": CALL.format(line)})
    return replace(fault, cell=Cell(None, None, Workload()))


def edited(line):
    candidates = list(proxy_scheme.propose(FaultyRun(fault_of(line))))
    return candidates[0].changes[0].after.decode() if candidates else None


def cautions_of(line, after, proxied=1):
    cell = Cell(None, None, Workload(edits=(("app.py", after.encode()),)))
    return cautions.of(Cure(fault_of(line), (), cell, judgement(verdict="ok", server={"proxied": proxied})))


@pytest.mark.parametrize(
    "line",
    [
        "PROXIES = {'https': '@://gw.example:8080'}",
        "GATE = u'@://me:dummy@GW.example:8080/'",
        "PROXIES = {'https://': '@://%s:%d' % (host, port), 'docs': 'https://%s' % site}",
        "PROXIES = {'https': f'@://{host}:8080'}; base = f'https://{api}'",
        "proxy_url = '@://{}'.format(address)",
        "client = Client(base_url='https://' + api, proxy='@://' + address)",
    ],
)
def test_only_the_proxys_scheme_is_changed(line):
    assert edited(line.replace("@://", "https://")) == CALL.format(line.replace("@://", "http://"))
    assert "own code, at app.py:2" in triage.reason_of(fault_of(line.replace("@://", "https://")))


@pytest.mark.parametrize(
    "line",
    [
        "PROXIES = {'https': os.environ['GATE']}",
        "proxy = 'https://gw.example:8443'",
        "proxy = f'https://{a}/b'",
    ],
)
def test_no_other_url_is_changed(line):
    assert edited(line) is None


@pytest.mark.parametrize(
    ("line", "caution"),
    [
        ("PROXIES = {'http': 'http://gw.example:8080', 'https': 'https://gw.example:8080'}", None),
        ("PROXIES = {'http': f'http://{gate}', 'https': f'https://{gate}'}", None),
        ("PROXIES = {'http': 'http://gw.example:3128', 'https': 'https://gw.example:8080'}", "Nothing in"),
        ("PROXIES = {'http': 'http://' + one, 'https': 'https://' + another}", "Nothing in"),
    ],
)
def test_the_fix_is_safe_only_where_the_code_shows_that_the_proxy_is_plain(line, caution):
    assert [text[:10] for text in cautions_of(line, edited(line))] == [caution] * bool(caution)


def test_other_ways_past_the_proxys_error_are_unsafe():
    line = "PROXIES = {'http': 'http://gw.example:8080', 'https': 'https://gw.example:8080'}"
    in_clear = CALL.format(line).replace("https://api", "http://api")
    assert any(
        "app.py:3, so what is sent there goes unencrypted" in one for one in cautions_of(line, in_clear)
    )
    assert any("no longer go through" in one for one in cautions_of(line, edited(line), proxied=0))


def test_the_proxy_is_the_cause_only_of_its_own_error():
    cause = cause_of(judgement(**FAILED, settings={"env": ["HTTPS_PROXY"]}))
    assert "the proxy gw.example:8080" in cause.text and "as in HTTPS_PROXY" in cause.text

    went_on = FAILED | {"error": "KeyError: 'id'", "server": FAILED["server"] | {"requests": 1}}
    assert cause_of(judgement(**went_on)) is None
    assert cause_of(judgement(**FAILED | {"server": {}})) is None


@pytest.mark.parametrize(
    ("proto", "asks", "ledger", "expected"),
    [
        ("https", False, {}, None),
        ("https", True, {}, "only under --proto http2"),
        ("http2", False, {}, "never asked"),
        ("http2", True, {}, "did not ask for it in any handshake"),
        ("http2", True, {"handshakes": 0}, "No request used TLS"),
        ("http2", True, {"protocols": {"HTTP/2": 1, "HTTP/1.1": 1}}, None),
        ("http2", True, {"protocols": {}}, None),
    ],
)
def test_going_without_http2_is_a_remark(proto, asks, ledger, expected):
    events = [{"kind": "asks-http2", "how": "http2=True", "stack": []}] * asks
    seen = Observation(
        ledger=Ledger(**{"handshakes": 1, "protocols": {"HTTP/1.1": 1}} | ledger), events=events
    )
    cell = replace(Cell(None, None, Workload()), server=ServerProfile(proto))
    found = NoHttp2.find(Evidence(cell, judgement(verdict="ok"), seen))
    assert [one.remark and expected in one.text for one in found] == [True] * bool(expected)
