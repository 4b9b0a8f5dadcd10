"""Routes files, and the ports at which the lab answers for other hosts."""

import json
from types import SimpleNamespace

import pytest

from support import write
from tlslab.base.errors import UsageError
from tlslab.execution.network_choice import network_of
from tlslab.spec.cell import Cell, Label, Recipe, ServerProfile, Workload
from tlslab.spec.routes import parse_routes, read_routes

TOML = """
    [[routes]]
    host = "API.example:9443"
    method = "post"
    headers = { Retry-After = 2 }
    body = { paid = true }
"""
ROUTE = {
    "host": "api.example:9443",
    "method": "POST",
    "headers": {"Retry-After": "2"},
    "body": {"paid": True},
}


@pytest.mark.parametrize("text", [json.dumps({"routes": [ROUTE]}), json.dumps([ROUTE], indent=2)])
def test_toml_and_json_say_the_same(tmp_path, text):
    from_json = read_routes(write(tmp_path / "routes.json", text))
    assert parse_routes(from_json) == parse_routes(read_routes(write(tmp_path / "routes.toml", TOML)))


ANSWER = {"status": 503, "headers": {"Content-Type": "application/json"}, "body": [1], "delay": 0.2}
PLAIN = {"host": "api.example", "path": "/users/*", "query": {"page": "2"}, **ANSWER}
RESPELLED = {"status_code": "503", "json": [1], "delay": "200ms"}


@pytest.mark.parametrize(
    "document",
    [
        PLAIN,
        {"route": [{"url": "https://api.example/users/{id}?page=2", **RESPELLED}]},
        [{"Host": "https://api.example/", "path": "/users/<int:id>", "params": {"page": 2}, **ANSWER}],
        {"api.example": {"/users/*?page=2": ANSWER}},
        {"routes": {"api.example/users/*?page=2": RESPELLED}},
    ],
)
def test_other_spellings_say_the_same(document):
    assert parse_routes(json.dumps(document)) == parse_routes(json.dumps([PLAIN]))


def test_a_hosts_own_keys_answer_its_other_paths():
    routes = parse_routes('["api.example"]\nstatus = 404\n["api.example"."/up"]\nstatus = 204\n')
    assert [(route.path, route.status) for route in routes] == [("/up", 204), ("*", 404)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "has no routes"),
        ("[[routes]\n", "not valid TOML"),
        ("[[routes]]\nstatus =\xa0200", "in 'status =\\xa0200'"),
        ('{"routes": [}', "not valid JSON"),
        ('[{}, {"stauts": 200}]', "routes.1.stauts: unknown key. The keys here are host, path"),
        ('[{"status": 42}]', "routes.0.status"),
        ('[{"delay": -1}]', "routes.0.delay"),
        ('[{"host": "bücher.example"}]', "is not a host"),
        ('[{"host": "localhost:9000"}]', "does not lead to the lab's server"),
        ('[{"host": "api.example:70000"}]', "70000 is not a port"),
        ('[{"path": "v1"}]', "must begin with /"),
        ('[{"path": "/v1/.*"}]', "looks like a regular expression"),
        ('[{"url": "https://api.example/a", "path": "/b"}]', "gives its path twice"),
        ('[{"json": {}, "body": "a"}]', "gives its body twice"),
        ('{"api.example": {"/v1": 200}}', "routes.0./v1: unknown key"),
        ('{"rutes": [{}]}', "rutes: unknown key"),
        ('{"routes": 5}', "should be a valid list"),
        ('[{"headers": {"A": "b\\r\\nC: d"}}]', "one line of text"),
        ('[{"headers": {"Content-Length": 5}}]', "the server sets Content-Length"),
        ('[{"body": "a", "body_base64": "YQ=="}]', "both body and body_base64"),
        ('[{"body": "a", "chunks": ["b"]}]', "both body and chunks"),
        ('[{"body": "a", "interval": 1}]', "the time between chunks"),
        ('[{"body_base64": "a!"}]', "not base64"),
        ("[[routes]]\nbody = { at = 2020-01-01 }", "Put such a value in quotes"),
    ],
)
def test_a_malformed_file_is_explained(tmp_path, text, said):
    with pytest.raises(UsageError, match=r"routes\.txt") as caught:
        read_routes(write(tmp_path / "routes.txt", text))
    assert said in str(caught.value)


def network(is_isolated=False, workload=None, **server):
    cell = Cell(Label("app"), Recipe("3.12"), workload or Workload(), ServerProfile(**server))
    return network_of(cell, SimpleNamespace(is_isolated=is_isolated))


def test_lab_is_the_default_in_a_container_and_with_routes():
    assert not network().is_lab
    assert network(is_isolated=True).is_lab
    assert network(routes="[{}]").is_lab
    assert not network(is_isolated=True, network="host").is_lab


def test_ports_come_from_routes_settings_arguments_and_files(tmp_path):
    write(tmp_path / "conf/app.yaml", "search: http://search.test:9200/\nown: http://127.0.0.1:7000\n")
    workload = Workload(
        args=("--users=https://me:secret@users.test:8001",),
        files=(("conf", tmp_path / "conf"),),
        settings=(("VAULT", "https://vault.test:8200"), ("DATABASE", "postgres://db.test:5432/app")),
    )
    ports = network(workload=workload, routes='[{"host": "*.example:9443"}]').ports
    assert ports == (80, 443, 3128, 8001, 8080, 8200, 8443, 9200, 9443)
