"""Which failures are put down to a stand-in answer, and the route that is printed for them."""

import textwrap

import pytest

from fake_runner import CELL
from judgements import judgement
from tlslab.analysis.entries import DiagnosisResult, entry_of
from tlslab.execution.behaviour import Behaviour
from tlslab.execution.transcript import Transcript
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.triage import stand_ins
from tlslab.reports import explanation
from tlslab.reports.fitting import SCREEN
from tlslab.reports.screen import Screen
from tlslab.spec.cell import ServerProfile
from tlslab.spec.routes import parse_routes

SENT = ["GET api.example/v1/users/7?full=1", "GET api.example/v1/prices", "POST stats.example/track"]
HEAD = 'import json, os, requests, yaml, shopkit\nAPI = "https://api.example/v1"\n'
KEY = "KeyError: 'name'"


def context(code, error=KEY, sent=SENT, routed=(), below=(), routes=None, **fields):
    """Describe a run that failed at the last line that is marked `#!`, called from the others."""
    source = HEAD + textwrap.dedent(code)
    marked = [(n, line.strip()) for n, line in enumerate(source.splitlines(), 1) if line.endswith("#!")]
    stack = [{"file": "app.py", "line": n, "code": line, "owner": "script"} for n, line in marked[::-1]]
    stack += [{"file": file, "line": 1, "code": line, "owner": "package"} for file, line in below]
    transcript = Transcript(
        [[("user-agent", "ShopKit/1")]],
        [(*request.split(), 0, "", 200) for request in sent],
        list(range(len(sent))),
        stand_ins=[place for place in range(len(sent)) if place not in routed],
    )
    result = judgement(verdict="error", error=error, error_stack=stack, **fields)
    cell = CELL.but(server=ServerProfile(routes=routes))
    return FaultContext(cell, result.but(behaviour=Behaviour(transcript)), {"app.py": source.encode()})


def route(*args, **keys):
    cause = stand_ins.cause_of(context(*args, **keys))
    return cause and parse_routes(cause.route if cause.route[0] == "[" else f"[{cause.route}]")[0]


USER = """
    user = requests.get(API + "/users/7").json()
    prices = requests.get(f"{API}/prices").json()
"""
HELPER = """
    def call(path):
        return session.get(API + path).json()
    session = requests.Session()
    user, _ = call("/users/%d" % 7), 0
    prices = call("/prices")
"""


@pytest.mark.parametrize(
    ("code", "error", "path"),
    [
        (USER + '    user["name"] #!', KEY, "/v1/users/7"),
        (USER + '    print(user["ok"], prices["name"]) #!', KEY, "/v1/prices"),
        (
            USER + '    user.get("name").title() #!',
            "AttributeError: 'NoneType' object has no attribute 'title'",
            "/v1/users/7",
        ),
        (
            USER + '    for one in prices:\n        one["id"] #!',
            "TypeError: string indices must be integers",
            "/v1/prices",
        ),
        (USER + '    if "name" not in user:\n        raise Odd() #!', "Odd", "/v1/users/7"),
        (
            USER + "    shopkit.User(**user) #!",
            "TypeError: got an unexpected keyword argument 'ok'",
            "/v1/users/7",
        ),
        (HELPER + '    user["name"] #!', KEY, "/v1/users/7"),
        (HELPER + '    prices["name"] #!', KEY, "/v1/prices"),
        (
            'r = requests.get(API + "/prices")\nr = requests.get(API + "/users")\nr.json()["name"] #!',
            KEY,
            "/v1/users/7",
        ),
        (
            'def f(url):\n  return requests.get(url).json()["name"] #!\nf("/prices")\nf("/users/") #!',
            KEY,
            "/v1/users/7",
        ),
        ('all = []\nall.append(requests.get(API + "/prices").json())\nall[0]["name"] #!', KEY, "/v1/prices"),
        ('requests.get(os.environ["URL"]).json()["name"] #!', KEY, "/v1/prices"),
        ('shopkit.Client().users.fetch_one(7)["name"] #!', KEY, "/v1/users/7"),
    ],
)
def test_the_route_is_that_of_the_answer_that_the_value_came_from(code, error, path):
    found = route(code, error)
    assert (found.method, found.host, found.path) == ("GET", "api.example", path)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ('os.environ["name"] #!', KEY),
        ('own = {"user": user}\nown["name"] #!', KEY),
        ('own = dict(user=user)\nprint(user["ok"], own["name"]) #!', KEY),
        ('yaml.safe_load(open("a")).get("prices")["name"] #!', KEY),
        ('json.load(open("a")) #!', "json.decoder.JSONDecodeError: Expecting value"),
        ('async def handle(request):\n  (await request.json())["name"] #!', KEY),
        ('assert user["path"] == "/other" #!', "AssertionError"),
        ("assert requests.get(API).status_code == 404 #!", "AssertionError"),
        ('user["ok"] / 0 #!', "ZeroDivisionError: division by zero"),
        ("requests.get(API).strict #!", "AttributeError: 'Response' object has no attribute 'strict'"),
    ],
)
def test_a_fault_of_another_cause_gets_none(code, error):
    assert route(textwrap.dedent(USER) + code, error) is None


def test_an_answer_that_a_route_gave_is_no_stand_in():
    assert route(USER + '    user["name"] #!', routed=[0]) is None


def test_a_fault_that_comes_and_goes_gets_none():
    assert route(USER + '    user["name"] #!', samples=[{"verdict": "error"}, {"verdict": "ok"}]) is None


@pytest.mark.parametrize(
    ("frame", "body"),
    [
        (("shopkit/users.py", 'return data["name"]'), {"name": "..."}),
        (("shopkit/parts.py", "del self._deferred[name]"), None),
        (("urllib3/response.py", 'data["name"]'), None),
    ],
)
def test_a_package_fails_at_an_answer_only_where_it_reads_one(frame, body):
    found = route("shopkit.Client().users.load(7) #!", below=[frame])
    assert (found and found.body) == body


@pytest.mark.parametrize("error", ["TypeError: string indices must be integers", "ClientError: failed (500)"])
def test_an_sdk_that_misreads_the_stand_in_gets_its_route(error):
    keys = {"sent": SENT[:1], "below": [("shopkit/users.py", "go()")]}
    assert route("shopkit.Client().all() #!", error, **keys).path == "/v1/users/7"
    assert route("shopkit.Client().all() #!", error, routed=[0], **keys) is None


def test_the_route_has_the_missing_keys_and_no_id_or_secret():
    sent = [f"GET api.example/botA1b2C3d4E5f6G7h8/users/{n}?token=hunter22" for n in (1, 2)]
    found = route('requests.get(API).json()["name"][0]["a b"] #!', sent=sent)
    assert (found.path, found.query, found.body) == ("/*/users/*", {}, {"name": [{"a b": "..."}]})


def test_the_route_is_json_for_a_file_of_json():
    assert stand_ins.cause_of(context(USER + '    user["name"] #!', routes="[{}]")).route.startswith("{")


def test_both_accounts_show_the_route_whole():
    fault = context(USER + '    user["name"] #!', warnings=["A long warning. " * 30] * 9)
    cell = entry_of(fault.cell, fault.result, DiagnosisResult(stand_in=stand_ins.cause_of(fault)))
    screen = Screen().rest(cell, None)
    assert len(screen.splitlines()) < SCREEN
    for account in (screen, explanation.account(cell, 80)):
        assert cell.cause.route in "\n".join(map(str.strip, account.splitlines()))
