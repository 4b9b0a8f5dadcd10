"""A load with a method, headers and a body, or a driver: its secrets, its refusal, and what it can show."""

import base64
import random

import pytest

from judgements import judgement
from tlslab.analysis import findings
from tlslab.analysis.typed_finding import Evidence
from tlslab.base.masking.secrets import redact, redact_command
from tlslab.execution.driver import without_its_requests
from tlslab.execution.observation import Observation
from tlslab.reports import load as load_report
from tlslab.reports.circumstances import limits_of_hosts
from tlslab.results.model import CellResult, Ledger
from tlslab.spec.cell import Cell, Label, Load, Recipe, Workload
from tlslab.spec.load_request import header_lines, read_request, request_of

URL = "http://127.0.0.1:8000/"


@pytest.mark.parametrize(
    ("header", "data", "secret"),
    [
        ("Authorization: Bearer walrus-7001", "", "walrus-7001"),
        ("Authorization: Basic " + base64.b64encode(b"me:walrus-7002").decode(), "", "walrus-7002"),
        ("Cookie: theme=dark; sid=walrus-7003", "", "walrus-7003"),
        ("X-Hub-Signature-256: sha256=walrus-7004", "", "sha256=walrus-7004"),
        ("Accept: */*", "user=me&password=walrus%2B7005", "walrus+7005"),
        ("Accept: */*", '{"items": [{"api_key": "walrus-7006"}]}', "walrus-7006"),
        ("Accept: */*", '{"user": {"otp": "walrus-7008"}}', "walrus-7008"),
        ("Accept: */*", "client_assertion=walrus-7009", "walrus-7009"),
    ],
)
def test_a_secret_of_the_request_is_masked_wherever_it_is_printed(header, data, secret):
    assert secret in redact(f"got {secret} today", is_quoted=True)
    read_request(None, [header], [data])
    assert redact(f"got {secret} today", is_quoted=True) == "got **** today"


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (
            "psql -c \"create role app login password 'a b'\"",
            "psql -c \"create role app login password '****'\"",
        ),
        (
            "ALTER USER me IDENTIFIED BY 'walrus'; SELECT 'a'",
            "ALTER USER me IDENTIFIED BY '****'; SELECT 'a'",
        ),
        ("redis-cli -n 1 -a walrus ping; ls -a x", "redis-cli -n 1 -a **** ping; ls -a x"),
        ("https://a.example/cb#a=b&access_token=walrus", "https://a.example/cb#a=b&access_token=****"),
        ('{"api_key":["a", "b"],"n":1}', '{"api_key":["****", "****"],"n":1}'),
        (
            '{"auth":{"password":"walrus"},"token":null,"n":1}',
            '{"auth":{"password":"****"},"token":null,"n":1}',
        ),
        ("sh a.sh 'X-Api-Key: walrus'; echo 'b'", "sh a.sh 'X-Api-Key: ****'; echo 'b'"),
        ('token=$(log-in); curl -H "Authorization: Bearer $token" a', None),
        ('curl -H "Authorization: Bearer walrus" a', 'curl -H "Authorization: Bearer ****" a'),
        ('{"kty":"EC","x":"abcdefgh","d":"walrus-7010"}', '{"kty":"EC","x":"abcdefgh","d":"****"}'),
        ('{"pin":1234,"n":1}', '{"pin":****,"n":1}'),
    ],
)
def test_a_secret_in_a_command_or_a_body_is_masked_and_the_rest_is_kept(typed, shown):
    assert redact_command(["--setup", typed])[1] == (shown or typed)


def test_the_headers_of_a_saved_request_read_back_as_they_were():
    request = read_request("PUT", ["Accept:", "X-Empty;", " X-A:\tb: c "], ["a", "b"])
    assert request.headers == (("Accept", None), ("X-Empty", ""), ("X-A", "b: c")) and request.body == b"a&b"
    assert request_of("PUT", header_lines(request), request.body) == request


def obstacle(traffic, events=(), **fields):
    cell, run = (
        Cell(Label("app"), Recipe("3.12"), Workload(command=("serve",)), load=traffic),
        judgement(**fields),
    )
    found = findings.find(Evidence(cell, run, Observation(events=list(events), ledger=run.server)), True)
    return findings.obstacle_of(run.verdict, found)


def answered(status, headers=(), allowed=(), **fields):
    traffic = Load(url=URL, count=3, request=read_request(None, headers, []))
    load = {"url": URL, "listened": True, "answers": {str(status): 3}, "allowed": allowed}
    return obstacle(traffic, verdict="error" if status >= 400 else "inconclusive", load=load, **fields)


@pytest.mark.parametrize(
    ("status", "keys", "advice"),
    [
        (401, {}, "give -H 'Authorization: Bearer <token>', or log in"),
        (403, {"headers": ["X-Api-Key: walrus-7007"]}, "correct the credentials"),
        (405, {}, "give -X POST, and a body with -d"),
        (405, {"allowed": ["OPTIONS", "DELETE"]}, "give -X DELETE"),
        (422, {}, "with -d DATA"),
        (302, {}, "the URL that it leads to"),
        (404, {}, "check that the URL of --load"),
    ],
)
def test_a_load_that_is_turned_away_gets_the_flag_that_helps(status, keys, advice):
    assert advice in redact(answered(status, **keys).advice)


def test_a_status_that_follows_from_the_services_own_work_is_no_obstacle():
    stack = [{"file": "app.py", "line": 1, "owner": "script"}]
    assert answered(500) is None
    assert answered(400, server={"requests": 3}) is None
    assert answered(401, error_stack=stack, attempts=3) is None


@pytest.mark.parametrize(
    ("answers", "is_a_repeat"), [({"409": 4, "201": 1}, True), ({"409": 1, "201": 4}, False)]
)
def test_equal_requests_that_a_service_takes_only_once_are_the_loads_fault(answers, is_a_repeat):
    load = {"url": URL, "method": "POST", "listened": True, "answers": answers}
    found = obstacle(Load(url=URL, count=5), verdict="error", load=load, server={"requests": 1})
    assert "requests that differ" in found.advice if is_a_repeat else found is None


def driven(waits, most_at_once, status=0, verdict="serial"):
    spans = [
        {"start": at, "end": at + 1, "delayed": True, "answered": True} for at in range(3 * (not status))
    ]
    end = {"kind": "driver", "status": status, "waits": waits, "most_at_once": most_at_once}
    server = {"requests": len(spans), "peak_in_flight": min(1, len(spans)), "spans": spans}
    load = {"url": "", "listened": True, "driver": {"status": status, "ports": [8000]}}
    return obstacle(Load(drive="./client"), [end], verdict=verdict, load=load, server=server)


def test_a_driver_is_the_limit_only_if_it_waited_for_each_call():
    assert driven([1, 1, 1], 1).kind == "driver-limit"
    assert driven([1, 2, 3], 3) is None  # they queued in the service
    assert driven([0.01] * 3, 1) is None  # the service answered first, and called later
    assert driven([], 0) is None  # a worker


def test_a_driver_that_fails_before_any_work_is_told_where_the_service_listened():
    assert "listened on port 8000" in driven([], 0, status=7, verdict="error").text


@pytest.mark.parametrize("seed", range(20))
def test_a_drivers_own_requests_change_no_figure_of_the_ledger(seed):
    pick = random.Random(seed)

    def figures(spans, ports):
        spans = sorted(spans, key=lambda span: span["start"])
        counts = dict.fromkeys(("requests", "delayed", "answered", "connections"), len(spans))
        kept = without_its_requests(
            Ledger(spans=spans, peak_in_flight=99, **counts), [(port, 443) for port in ports]
        )
        return kept.model_dump(exclude={"from_driver", "peak_began"})

    def span(port):
        start = pick.uniform(0, 5)
        return {
            "start": start,
            "end": start + 1,
            "delayed": True,
            "answered": True,
            "port": port,
            "server_port": 443,
        }

    own = [span(port) for port in range(100, 100 + pick.randint(1, 6))]
    found = figures([*own, *map(span, range(8))], range(8))
    assert found == figures([*own, span(0)], [0])
    assert found["requests"] == len(own) >= found["peak_in_flight"] >= 1


def test_a_request_is_not_the_drivers_for_sharing_a_port_with_its_connection_to_a_database():
    spans = [{"start": 0, "end": 1, "port": port, "server_port": 443} for port in (40000, 40002)]
    kept = without_its_requests(Ledger(spans=spans, requests=2), {(40000, 6379), (40002, 443)})
    assert ([span.port for span in kept.spans], kept.from_driver) == ([40000], 1)


def test_the_account_gives_the_callers_latency_beside_the_upstreams():
    load = {"url": URL, "listened": True, "answers": {"200": 2}, "median_latency": 3, "worst_latency": 5}
    run = judgement(verdict="serial", load=load, server={"spans": [{"start": 0, "end": 1, "answered": True}]})
    assert load_report.sentence(run, run.load).endswith(
        "Callers waited 3.0 s at the median and 5.0 s at worst; the upstreams took 1.0 s a request."
    )


@pytest.mark.parametrize(
    ("output", "is_said"), [("failed: ValidationError(token)", True), ("all sent", False)]
)
def test_stand_in_answers_are_pointed_out_where_a_service_logs_an_error_with_no_traceback(output, is_said):
    keys = {"verdict": "concurrent", "load": {"url": ""}, "server": {"unrouted": 4}, "output": output}
    said = "".join(limits_of_hosts(CellResult(id="app", **keys)))
    assert said.startswith("The service's output mentions ValidationError. 4 requests fitted no") == is_said
