"""What is masked, in which spellings, and what must be left alone."""

import base64
import html
import json
import shlex
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlslab.analysis.findings.blocking import Blocking
from tlslab.base.masking import secrets
from tlslab.base.masking.secrets import redact, redact_command, remember_package_urls, remember_setting
from tlslab.results.model import CellResult, Frame
from tlslab.results.redaction import redacted
from tlslab.sharing.untrusted import suggestion

KEY = "zebra/Quartz+9 é'\"\\&walrus"
TOKEN = "q7Zr4Lk9Xw2Tb6Nm8Vd3"


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "spell",
    [
        *(str, str.upper, repr, ascii, quote, quote_plus, json.dumps, html.escape, shlex.quote),
        lambda key: repr(key.encode()),
        lambda key: quote(quote(key, safe="")),
        lambda key: repr(json.dumps({"key": key})),
        lambda key: json.dumps(repr(key)),
    ],
)
def test_a_value_is_masked_however_it_is_printed(spell):
    remember_setting("BILLING", KEY)
    said = redact(f"before {spell(KEY)} after")
    assert said.startswith("before ") and said.endswith(" after")
    assert not any(part in said.lower() for part in ("zebra", "quartz", "walrus"))


@pytest.mark.parametrize("text", [KEY, f"a:{KEY}", f"me:{KEY}", f"you:{KEY}", f"{KEY}:"])
def test_a_value_is_masked_at_any_place_in_base64(text):
    remember_setting("BILLING", KEY)
    assert len(redact(b64(text)).replace("****", "")) <= 5


@given(st.integers(4, len(TOKEN)))
def test_what_a_cut_leaves_of_a_secret_is_masked(kept):
    remember_setting("API_KEY", TOKEN)
    head, tail, filler = TOKEN[:kept], TOKEN[-kept:], " ." * 100
    assert redact(filler + head) == filler + "****" and redact(tail + filler) == "****" + filler
    for gap in ("...", "\n[tlslab: 9 bytes of output left out]\n"):
        assert redact(f"x {head}{gap}{tail} y") == f"x ****{gap}**** y"


@pytest.mark.parametrize(
    "value",
    [
        "postgres://app:walrus%40nine@db.example/x",
        "host=db user=app password=walrus@nine",
        '{"user": "app", "password": "walrus@nine"}',
        "app:walrus@nine",
    ],
)
def test_the_password_inside_a_value_is_masked_alone(value):
    remember_setting("DATABASE", value)
    assert redact("app was refused with walrus@nine") == "app was refused with ****"


def test_short_values_leave_versions_numbers_and_verdicts_alone():
    for pair in ("DEBUG=1", "N=10", "USE_AUTH=true", "LOG=error", "MODE=serial", "PY=3.11", "LIB=requests"):
        remember_setting(*pair.split("="))
    said = "app.py:1 is serial on 3.11.1: 10 requests took 1 s, with no error"
    assert redact(said) == said
    printed = "DEBUG=1 {'N': '10'} HTTP/1.1 line 1 on 3.11.1 in serial mode"
    assert (
        redact(printed, is_quoted=True) == "DEBUG=**** {'N': '****'} HTTP/1.1 line 1 on 3.11.1 in **** mode"
    )


def test_a_long_word_is_masked_in_a_services_text_even_inside_another_or_cut_short():
    remember_setting("CODE", "walrusvalue")
    assert redact("prewalrusvalues and walrusv...", is_quoted=True) == "pre****s and ****..."


def test_a_short_password_is_masked_as_a_word():
    remember_setting("PIN", "482")
    assert redact("482 is not 14820 or 1.482", is_quoted=True) == "**** is not 14820 or 1.482"


def test_a_file_or_a_package_keeps_its_name_unless_it_is_a_password():
    remember_setting("FLASK_APP", "billing_api.py")
    remember_setting("DB_PASSWORD", "psycopg2")
    secrets.declare_public(["billing_api.py", "psycopg2"])
    assert redact("billing_api.py:3 psycopg2") == "billing_api.py:3 ****"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:p@ss@host.example/a", "https://****@host.example/a"),
        ("https://me:pa/ss@host.example/a", "https://****@host.example/a"),
        (f"https://host.example/t/{TOKEN}/a", "https://host.example/t/****/a"),
        ("with url: /a?page=2&private_token=abc (Caused", "with url: /a?page=2&private_token=**** (Caused"),
        (f"{{'Authorization': 'Basic {b64('a:b')}'}}", "{'Authorization': 'Basic ****'}"),
        ("Authorization: Bearer abcdefg1", "Authorization: Bearer ****"),
    ],
)
def test_credentials_show_by_their_place(text, shown):
    assert redact(text) == shown == redact(shown)


@pytest.mark.parametrize(
    "text",
    [
        "https://localhost:8443/delay/1?n=3 and mail me@host.example",
        "https://host.example:8443/users/me@host.example",
        "https://${USER}:${TOKEN}@host.example/simple",
        'get(f"https://host.example/a?token={token}", "https://%s:%s@host.example")',
        "git+https://host.example/org/repo.git@0583f544d0ae0a839c6e12d245a4929d3adc33f5#egg=repo",
        "https://host.example/packages/pyOpenSSL-19.0.0-py2.py3-none-any.whl",
        "Basic authentication failed for the Bearer scheme",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_any_unusual_folder_of_an_index_is_taken_for_a_token():
    remember_package_urls("--index-url https://me:walrus-nine@index.example/t/plainword/simple/?k=other\n")
    assert redact("no https://index.example/t/plainword/simple/six/ for walrus-nine") == (
        "no https://index.example/t/****/simple/six/ for ****"
    )
    assert "other" not in redact("https://index.example/t/plainword/simple/?k=other")


@pytest.mark.parametrize(
    "line",
    [
        "env DB_PASSWORD=HIDE app",
        "env 'DB_PASSWORD=HIDE' app",
        "env STRIPE=HIDE PYTHONPATH=src/billing app",
        "app --token HIDE --port 8123",
        "app --api-key=HIDE",
        "app --broker amqp://HIDE@mq.example/",
        "curl -H 'Authorization: Bearer HIDE' -u me:HIDE",
        "sh -c 'DB_PASSWORD=HIDE app --secret HIDE --port 1'",
        'app --config \'{"apiKey": "HIDE"}\'',
    ],
)
def test_a_commands_secrets_are_masked_and_nothing_else(line):
    words = shlex.split(line.replace("HIDE", "walrus-nine"))
    assert redact_command(words) == shlex.split(line.replace("HIDE", "****"))
    secrets.remember_command(words)
    assert redact("it was walrus-nine") == "it was ****"


def test_common_values_change_nothing_that_the_lab_found():
    frame = Frame(file="api.py", line=1000, code="wait(1000, 'production')", owner="script")
    found = Blocking(text="api.py:1000 blocked the event loop of asyncio", stack=[frame])
    cell = CellResult(id="api/py3.11", verdict="serial", python="3.11.2", findings=[found])
    values = ["1", "1000", "asyncio", "production", "serial", "3.11.2", "api", "true", "event"]
    for number, value in enumerate(values):
        remember_setting(f"SETTING_{number}", value)
    assert redacted(cell) == cell
    assert redacted(cell.model_copy(update={"output": "in production"})).output == "in ****"


def test_an_ordinary_command_is_kept():
    words = shlex.split(
        "env DEBUG=1 gunicorn auth:app -k gevent --keyfile key.pem --keep-alive 5 --max-tokens 100 "
        "-b 127.0.0.1:8123 --no-auth test_something_with_2_workers --load http://127.0.0.1:8123/pay?amount=5"
    )
    assert redact_command(words) == words


@pytest.mark.parametrize(
    "line",
    [
        r"send: b'GET / HTTP/1.1\r\nHost: a.example\r\nX-Api-Key: HIDE\r\nCookie: a=HIDE; b=HIDE\r\n\r\n'",
        r"send: b'GET / HTTP/1.1\r\nAuthorization: Token HIDE\r\nX-Auth-Token: HIDE\r\nAccept: */*\r\n'",
        "header: Set-Cookie: sid=HIDE; Path=/; HttpOnly",
        "> Ocp-Apim-Subscription-Key: HIDE",
        "sent X-Auth-Token: HIDE to a.example",
        "> proxy-authorization: HIDE",
        "{'Accept': '*/*', 'X-Api-Key': 'HIDE', 'Cookie': 'sid=HIDE', 'PRIVATE-TOKEN': 'HIDE'}",
        "Headers([(b'host', b'a.example'), (b'x-api-key', b'HIDE'), (b'cookie', b'sid=HIDE')])",
        "{'HTTP_X_API_KEY': 'HIDE', 'HTTP_COOKIE': 'sid=HIDE', 'PATH_INFO': '/'}",
        r'{"msg": "sent {\"X-Goog-Api-Key\": \"HIDE\", \"n\": 1}"}',
        '[{"name": "X-Api-Key", "value": "HIDE"}, {"name": "Accept", "value": "text"}]',
        "<RequestsCookieJar[<Cookie sid=HIDE for a.example/>]> cookies={'sid': 'HIDE'}",
        "Settings(user='me', db_password='HIDE')",
        '{"headers": [["X-Api-Key", "HIDE"], ["Cookie", "sid=HIDE"]]}',
        "X-Api-Key=HIDE\nX-Api-Key = HIDE\nX-Api-Key:\tHIDE\nX-Api-Key:    HIDE\nX-Api-Key -> HIDE",
        "Cookie=sid=HIDE; other=HIDE",
        "HTTP_X_API_KEY: HIDE",
        "cannot connect: host=db user=me password=HIDE dbname=shop",
        "Command '['tool', '--token', 'HIDE', '--password=HIDE']' returned non-zero exit status 7.",
        "Command '['curl', '-s', '-u', 'me:HIDE', 'https://a.example']' timed out",
        "+ curl -u me:HIDE https://a.example && tool --password 'HIDE'",
        "<soap:Body><ns:Password>HIDE</ns:Password></soap:Body>",
        'blocked at app.py:3 (`get(url, auth=("me", "HIDE"))`)',
        '  File "app.py", line 3, in f\n    key = os.getenv("API_KEY", "HIDE")',
    ],
)
@pytest.mark.parametrize("value", ["walrus", "walrus-9/x"])
def test_a_credential_in_a_log_shows_by_its_name(line, value):
    assert redact(line.replace("HIDE", value)) == line.replace("HIDE", "****")


@pytest.mark.parametrize(
    "line",
    [
        "KeyError: 'API_KEY'",
        "ValueError: Invalid token: expired",
        "connect(password=password, token=self.token, api_key=settings.KEY2, secret=secrets[0])",
        "def login(password: str, authorization: Optional[str] = None):",
        "fields = ('password', 'email')",
        "if cookie: jar.append(cookie)",
        "cookie = jar.first\nauthorization=header\ndef f(cookie: Morsel[str]):",
        "allowed = ['X-Api-Key', 'X-Auth-Token'], [['X-Api-Key', 'X-Auth-Token']]",
        "f = lambda token=given: connect(host, password=given)",
        "usage: tool [--token TOKEN] --password PASSWORD\nerror: --token is required",
        "option('--token', 'access'), option('-p', '--password', 'phrase')",
        "docker run -u 1000:1000 image; curl -u me:$PASSWORD https://a.example",
        "{'token_type': 'bearer', 'max_tokens': 100, 'password': 'This field is required.'}",
        "WWW-Authenticate: Basic realm=api",
        "PWD=/home/me/app token_url='https://id.example/t'",
    ],
)
def test_a_name_alone_masks_nothing(line):
    assert redact(line) == line


@pytest.mark.parametrize(
    "line",
    [
        "tool @ https://github.com/acme-corp/PyQt5WebEngine2",
        "tool @ https://git.corp.example/team/tool",
        f"tool @ https://github.com/acme/tool?rev={'0583f544d0' * 4}#{'0583f544d0' * 4}",
        "https://github.com/acme/tool/archive/refs/tags/v1.zip",
        'tool = {git = "https://git.corp.example/team/tool", ref = "main"}',
    ],
)
def test_a_repositorys_name_stays_readable(line):
    remember_package_urls(line)
    assert redact(line) == line


def test_a_token_beside_a_repositorys_name_does_not():
    line = f"tool @ https://me:walrus-nine@github.com/acme/tool?token={TOKEN}"
    remember_package_urls(line)
    assert redact(line) == "tool @ https://****@github.com/acme/tool?token=****"
    remember_package_urls(line := "tool @ https://files.example/plainword/tool-1.0.tar.gz")
    assert "plainword" not in redact(line)


def test_a_stand_in_is_not_masked():
    command = suggestion(Path("saved"), {"DB_PASSWORD": "walrus", "API_URL": "https://walrus.example/v1"})
    assert command.endswith("--env DB_PASSWORD=dummy --env API_URL=https://dummy.example")
    for pair in shlex.split(command)[5::2]:  # as on the maintainer's side
        remember_setting(*pair.split("="))
    assert redact(command, is_quoted=True) == command == shlex.join(redact_command(shlex.split(command)))
