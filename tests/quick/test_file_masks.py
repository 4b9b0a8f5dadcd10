"""Secrets in source and in configuration are masked, and the files go on working."""

import ast
import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import write
from tlslab.base.masking import secrets
from tlslab.base.masking.file_masks import in_configuration, in_python
from tlslab.base.masking.secrets import redact
from tlslab.spec import own_secrets
from tlslab.spec.cell import Host, Label, Recipe
from tlslab.spec.user_script import UserRun


@pytest.mark.parametrize(
    "code",
    [
        'SECRET_KEY = "HIDE"',
        "self.db_password: Optional[str] = u'HIDE'",
        'connect(host="db", passwd="HIDE", port=1)',
        'def f(user="me", api_token: str = "HIDE"): pass',
        'DATABASES = {"default": {"USER": "me", "PASSWORD": "HIDE"}}',
        'app.config["JWT_SECRET_KEY"] = b"HIDE"',
        'a = os.environ.get("API_KEY", "HIDE")',
        'PASSWORD = os.getenv("A") or "HIDE"',
        'token = "HIDE" if mode == "testing" else env.str(\n    "A",\n    default="HIDE",\n)',
        'parser.add_argument("--password", help="Who", default="HIDE")',
        'key: SecretStr = Field(alias="x")\napi_key: SecretStr = SecretStr("HIDE")',
        'CLIENT_SECRET = (\n    "HIDE"\n    "HIDE"\n)',
        'API_KEYS = ["HIDE", "HIDE"]',
        'PRIVATE_KEY = """HIDE\n    HIDE"""',
        'get(url, auth=("me", "HIDE"), cookies={"sid": "HIDE"}, headers={"Authorization": "Bearer HIDE"})',
        'HTTPBasicAuth("me", "HIDE"), smtp.login("me", "HIDE"), request.add_header("X-Api-Key", "HIDE")',
        'if password == "HIDE": pass',
        'session.auth = "me", "HIDE"\nsession.cookies.set("sid", "HIDE")',
        'run(["curl", "-u", "me:HIDE", url])',
        'user, password = "admin", "HIDE"',
        'SECRET_KEY = "HIDE" + "HIDE"\njwt.encode(claims, "HIDE")',
        '# OLD_PASSWORD = "HIDE"\r\nprint "Python 2"',
    ],
)
@pytest.mark.parametrize("value", ["walrus", "$a9%s(k2x7q0#{w"])
def test_a_literal_under_a_secrets_name_is_masked(code, value):
    assert in_python(code.replace("HIDE", value)) == code.replace("HIDE", "****")


@pytest.mark.parametrize(
    "value", ["1234", "Correct Horse Battery", "my.secret.value", "SOME_SECRET_VALUE", "$walrus", "Z[a-z]9"]
)
def test_a_password_may_look_like_anything(value):
    assert in_python(f"password = {value!r}") == "password = '****'"


def test_a_looser_name_needs_a_value_that_looks_random():
    code = 'STRIPE_KEY = "{}"\nKEY = "{}"\nSORT_KEY = "name"\nkey = "user:1234"\nSESSION_KEY = "cart"'
    assert in_python(code.format("ab12cd34ef", "q7Zr4Lk9Xw2Tb6Nm")) == code.format("****", "****")


def test_a_number_and_a_connection_string_stay_valid():
    code = 'password = 123456\nconnect(f"host={host} password=walrus-9 port=1")'
    assert in_python(code) == 'password = "****"\nconnect(f"host={host} password=**** port=1")'


@pytest.mark.parametrize(
    "code",
    [
        'password = request.POST.get("password", "")',
        'token = headers["X-Session"].split("Bearer ")[1]',
        'db_pw = parser.get("db", "password")\napi_token = parser.get("shop", "key")',
        'password = getpass("Your password: ")',
        'fields = ("password", "email"), ["username", "password", "email"]',
        'ACCESS_TOKEN = "access_token"\nTOKEN_ENV = "GITHUB_TOKEN"\nAPI_KEY = "X-Api-Key"',
        'TOKEN_URL = "https://id.example/t"\nprivate_key = "keys/server.pem"\ntoken_type = "bearer"',
        'errors = {"password": "This field is required.", "invalid_token": "expired"}',
        'headers = {"Authorization": f"Bearer {token}", "X-Api-Key": "%s" % key, "Cookie": "a=" + a}',
        'if token == "else" or token == "(": max_tokens = 10000',
        'AUTH_USER_MODEL = "accounts.User"\nPASSWORD_HASHERS = ["django.contrib.auth.hashers.Argon2Hasher"]',
        'dependencies = [("auth", "0012_alter_user_first_name_max_length")]',
        'password = models.CharField("Your word", max_length=128)',
    ],
)
def test_ordinary_code_is_kept(code):
    assert in_python(code) == code


def test_the_labs_own_source_is_kept():
    root = Path(__file__).parents[2]
    sources = {
        path: path.read_text()
        for part in ("stages", "images", "probe")
        for path in (root / part).rglob("*.py")
    }
    assert sources and [path for path, text in sources.items() if in_python(text) != text] == []


@given(st.text(min_size=8), st.text(), st.data())
def test_masked_source_parses_wherever_the_secret_lies(value, other, data):
    code = f"password = {value!r}\nb = f'{{a}} ' {value + other!r}  # why\nc = {value.encode()!r}\nprint(a)\n"
    secrets.forget()
    start = data.draw(st.integers(0, len(code) - 8))
    secrets.remember(code[start : start + data.draw(st.integers(8, 30))])
    hidden = in_python(code)
    assert len(ast.parse(hidden).body) == 4 and hidden.count("\n") == 4


@pytest.mark.parametrize(
    "line",
    [
        "  password: HIDE # why",
        "  pass: HIDE\n  pwd: 'HIDE'",
        "  - POSTGRES_PASSWORD=HIDE\r",
        "env:\n  - name: API_TOKEN\n    value: HIDE\n  - name: MODE\n    value: fast",
        'env:\n  - value: "HIDE"\n    name: API_TOKEN',
        "- name: DB_PASS\n  description: why\n  value: 'HIDE'",
        "password:\n  HIDE",
        "kind: Secret\nmetadata:\n  name: db\nstringData:\n  any: HIDE",
        '<setting name="ApiKey" as="String">\n <value>HIDE</value><a to="Server=a;Password=HIDE;Port=1"/>',
        "private_key: |\n  HIDE\n  HIDE",
        "db: {user: me, password: HIDE, port: 1}",
        "password: ${DB_PASSWORD:-HIDE}",
        'api_key = "HIDE"',
        "client_secret = HIDE",
        "smtp.pass=HIDE",
        '{"user": "me", "accessToken":"HIDE", "port": 1}',
        "ENV DB_PASSWORD=HIDE PORT=1",
        "ENV DB_PASSWORD HIDE",
        "web: API_TOKEN='HIDE' gunicorn api:app",
        '<db><user>me</user><password>HIDE</password><pwd type="text">\n HIDE\n</pwd></db>',
        "<apiKey><![CDATA[HIDE]]></apiKey>",
        '<db user="me" password="HIDE"/><add key="ApiKey" value="HIDE"/><add key="Mode" value="fast"/>',
        '<property name="db.password">HIDE</property><name>db.secret</name>\n<value>HIDE</value>',
    ],
)
@pytest.mark.parametrize("value", ["walrus", "walrus#9"])
def test_a_password_in_a_configuration_file_is_masked_by_its_key(line, value):
    text = f"first: 1\n{line}\nlast: 2\n"
    assert in_configuration(text.replace("HIDE", value)) == text.replace("HIDE", "****")


def test_the_rest_of_a_configuration_file_is_kept():
    lines = ['{"Key": "a.txt", "next_token": null, "n": 1}', "password: ${DB_PASSWORD}", "secrets:", "  - db"]
    lines += ["token_url: https://id.example/t", "token_lifetime: 3600", "use_token = true", 'password = ""']
    lines += ['secretstorage = "^3.3"', "proxy_pass http://app;", "- name: API_TOKEN", "  valueFrom: vault"]
    lines += ["Password:", "  properties:", "    email:", "      type: string"]
    assert in_configuration("\n".join(lines)) == "\n".join(lines)


def test_a_masked_value_that_had_no_quotes_gets_them():
    assert tomllib.loads(in_configuration("password = 12345678\n", "a.toml")) == {"password": "****"}
    assert json.loads(in_configuration('{"password": 12345678}', "a.json")) == {"password": "****"}
    text = "pass: X\nb: {pwd: X, c: 1}\napi_keys: [X, X]\ntokens:\n  - X\nsecret: |\n  Y\nd: 'a, pwd=Y, b'\n"
    masked = in_configuration(text.replace("X", "ab12cd34ef").replace("Y", "walrus-9"), "a.yaml")
    assert masked.startswith(text.replace("X", '"****"').partition("secret")[0])
    assert "walrus" not in masked and masked.count("'") == 2


@pytest.mark.parametrize("environment", [Recipe("3.12"), Host("python")])
def test_the_folders_own_secrets_are_masked_wherever_they_are_printed(tmp_path, monkeypatch, environment):
    files = {
        ".env": "\ufeffBILLING=walrus-in-env-1\r\nnot a line\r\nexport DB='postgres://me:walrus2@db/x'\r\n",
        "config/prod.env": 'REGION="walrus-region-3"\nBROKEN="walrus-unclosed-4\n',
        ".env.example": "HOST=api.billing.example",
        "config/settings.py": 'SECRET_KEY = os.environ.get(\n    "KEY",\n    "walrus-in-source-5",\n)',
        "config/db.yaml": "pass: walrusword",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    monkeypatch.chdir(tmp_path)
    UserRun(("serve",), is_command=True).cell(Label("serve"), environment, [tmp_path])
    printed = "walrus-in-env-1 walrus2 walrus-region-3 walrus-unclosed-4 walrus-in-source-5 walrusword"
    assert redact(f"{printed} api.billing.example", is_quoted=True) == "**** " * 6 + "api.billing.example"


def test_a_setting_that_the_command_or_a_files_name_shows_stays_whole(tmp_path, monkeypatch):
    write(tmp_path / ".env", "PROJECT=billing_service\nPREFIX=/api/v2/items\nREGION=walrus-north-1\n")
    write(tmp_path / "billing_service_api/views.py", "")
    monkeypatch.chdir(tmp_path)
    run = UserRun(("serve",), is_command=True, url="http://127.0.0.1:8000/api/v2/items")
    run.cell(Label("serve"), Recipe("3.12"), [tmp_path])
    said = f"billing_service_api/views.py:3 under {run.url} in "
    assert redact(said + "walrus-north-1") == said + "****"


def test_an_env_files_ordinary_values_leave_the_code_working(tmp_path, monkeypatch):
    settings = "DB_PASSWORD=postgres\nTOKEN=token\nTZ=Europe/Berlin\nAPI=https://api.billing.example/v1\n"
    write(tmp_path / ".env", settings + "ACCOUNT=walrus-1234\n")
    write(tmp_path / "app.py", "")
    monkeypatch.chdir(tmp_path)
    UserRun(("app.py",)).cell(Label("app.py"), Recipe("3.12"))
    saved = in_configuration("url: https://api.billing.example/v1/items\n", "a.yaml", is_to_run=True)
    assert saved == "url: https://masked.example/items\n"
    kept = 'import postgres\nuse("db.backends.postgresql", a["token"], getenv("TZ", "Europe/Berlin"))\n'
    code = kept + 'get("https://api.billing.example/v1/" + "walrus-1234", login("postgres"))'
    assert in_python(code, is_to_run=True) == kept + 'get("https://masked.example/" + "****", login("****"))'


def test_a_format_in_an_env_file_is_no_secret(tmp_path, monkeypatch):
    formats = ["%(asctime)s [%(levelname)-8s] %(message)s", "%Y-%m-%dT%H:%M:%S", "application/json", "utf-8"]
    lines = [f"A{at}={value}" for at, value in enumerate([*formats, "%(name)s of walrus"])]
    write(tmp_path / ".env", "\n".join([*lines, "set ACCOUNT=walrus-1234"]))
    write(tmp_path / "app.py", "")
    monkeypatch.chdir(tmp_path)
    UserRun(("app.py",)).cell(Label("app.py"), Recipe("3.12"))
    assert in_python(f"{formats}, '%(name)s of walrus', 'walrus-1234'") == f"{formats}, '****', '****'"


def test_a_tagged_block_is_masked_and_keeps_its_tag():
    text = "secret: !vault |\n  {}\nother: 1\n"
    assert in_configuration(text.format("6231393a")) == text.format("****")


def test_an_env_file_from_powershell_is_read_too(tmp_path):
    (tmp_path / ".env").write_text("API_KEY=walrus-91\r\nMODE=prod\r\n", encoding="utf-16")
    assert own_secrets.variables_in(tmp_path / ".env") == {"API_KEY": "walrus-91", "MODE": "prod"}
