"""Server profiles as data: their names, a stage's keys, the errors that point to one, and the grid."""

import re

import pytest

from judgements import judgement
from replay import tlslab
from support import ROOT, stage, write
from tlslab.analysis import profile_notes as judged
from tlslab.base.errors import UsageError
from tlslab.reports import server_profiles, terminal
from tlslab.reports.html import html
from tlslab.reports.markdown import markdown
from tlslab.reports.merge import shared
from tlslab.results.model import CellResult, Ledger, Results, Settings
from tlslab.spec import stage_lookup
from tlslab.spec.expand import Choices, cells_of, subjects_of
from tlslab.spec.servers import PROFILES, matching

WRAPPED = (
    "requests.exceptions.SSLError: HTTPSConnectionPool(host='localhost', port=4433): Max retries exceeded "
    "with url: / (Caused by SSLError(SSLError(1, '[SSL: DH_KEY_TOO_SMALL] dh key too small (_ssl.c:997)')))"
)


def result(server, verdict="ok", python="3.13.1", error=None, **ledger):
    return CellResult(
        id=f"app.py/py{python}/{server}",
        python=python,
        verdict=verdict,
        error=error,
        settings=Settings(server=server),
        server=Ledger(**{"connections": 1, "handshake_ends": {"completed": 1}} | ledger),
    )


@pytest.mark.parametrize(
    "words",
    [
        ("run", "2"),
        ("explain", "2"),
        ("shell", "2"),
        ("serve",),
        ("doctor",),
        ("repro", "--python", "3.13"),
        ("bisect", "urllib3", "2", "--good", "1", "--bad", "2"),
        ("blame", "--python", "3.13", "--good", "a.txt", "--bad", "b.txt"),
    ],
    ids=lambda words: words[0],
)
def test_an_unknown_profile_gets_the_nearest_names_before_any_work(words, tmp_path):
    cache = {"TLSLAB_CACHE": tmp_path / "cache"}
    assert "The nearest are: no-aki" in tlslab(*words, "--server", "no_AKI", status=2, env=cache).err
    if words[0] not in ("run", "repro", "doctor"):
        assert "Name one profile" in tlslab(*words, "--server", "all", status=2, env=cache).err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("option", [("--save", "out"), ("--write-fix", "fix.diff"), ("--proto", "http")])
def test_a_grid_refuses_what_needs_one_server(option, tmp_path):
    assert (
        option[0]
        in tlslab("repro", "--python", "3.13", "--server", "all", *option, status=2, cwd=tmp_path).err
    )


def test_the_list_and_the_manual_have_every_profile():
    listed, manual = tlslab("list", "--servers"), (ROOT / "docs" / "servers.md").read_text()
    for name, profile in PROFILES.items():
        assert f"{name} The server {profile.does}. Users see: {profile.error}" in listed.prose
        assert f"| `{name}` |" in manual


def test_an_expectation_is_for_the_stages_own_server(tmp_path):
    keys = (
        'server = "tls10"\nexpect = "error"\nagainst = [{ servers = ["pha"], expect = "ok", args = ["x"] }]'
    )
    found = stage_lookup.find(str(stage(tmp_path / "s", "", keys)))
    assert [(cell.id, cell.server.name) for cell in cells_of([found], Choices())] == [("s/py3.7", "tls10")]
    cells = {cell.server.name: cell for cell in cells_of([found], Choices(server="all"))}
    assert list(cells) == list(PROFILES) and len({cell.id for cell in cells.values()}) == len(PROFILES)
    assert [cells[name].remarks.expect for name in ("tls10", "pha", "no-aki")] == ["error", "ok", None]
    assert [name for name, cell in cells.items() if cell.workload.args] == ["pha"]


def test_a_stage_with_an_unknown_profile_gets_the_nearest_names(tmp_path):
    with pytest.raises(UsageError, match="The nearest are: tls10"):
        stage_lookup.find(str(stage(tmp_path, "", 'server = "tls1.0"')))


def test_explain_takes_a_failing_cell_of_a_grid():
    (cell,) = subjects_of(stage_lookup.find("15"), Choices())
    assert (cell.server.name, cell.remarks.expect) == ("no-reneg-info", "error")


def test_a_stage_describes_a_service(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_MODE", "test")
    text = """
        format = 1
        title = "a service"
        command = ["gunicorn", "app:app"]
        args = ["-w", "2"]
        load = "127.0.0.1:8000/cart"
        env = ["SHOP_MODE", "SHOP_UNSET"]
        [python."3.13"]
    """
    path = write(tmp_path / "stage.toml", text)
    with pytest.raises(UsageError, match="needs a `count`"):
        cells_of([stage_lookup.find(str(path))], Choices())
    path.write_text(path.read_text() + "count = 4\n")
    (cell,) = cells_of([stage_lookup.find(str(path))], Choices())
    assert cell.workload.command == ("gunicorn", "app:app", "-w", "2")
    assert (cell.workload.settings, cell.server.network) == ((("SHOP_MODE", "test"),), "lab")
    assert (cell.load.url, cell.load.count, cell.load.overlap) == ("http://127.0.0.1:8000/cart", 4, True)


@pytest.mark.parametrize(
    ("error", "names"),
    [
        (WRAPPED, ["dh1024", "dh1024-first"]),
        (
            "bad handshake: Error([('SSL routines', '', 'unsafe legacy renegotiation disabled')])",
            ["no-reneg-info"],
        ),
        ("[SSL: SSLV3_ALERT_HANDSHAKE_FAILURE] ssl/tls alert handshake failure", ["rsa-kx"]),
        (
            "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed (_ssl.c:727)",
            ["expired-cross", "no-intermediate"],
        ),
        ("[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: self-signed certificate", []),
        ("httpx.UnsupportedProtocol: Request URL has an unsupported protocol 'ftp://'.", []),
        ("BrokenPipeError: [Errno 32] Broken pipe", []),
    ],
)
def test_an_error_points_to_the_profiles_that_give_it(error, names):
    assert [profile.name for profile in matching(error)] == names


def test_a_profile_is_suggested_only_for_another_servers_error():
    (elsewhere,) = judged.warnings(judgement(verdict="error", error=WRAPPED))
    assert "--server dh1024`" in elsewhere and "--server dh1024-first`" in elsewhere
    at_the_lab = {"settings": {"server": "dh1024"}, "server": {"connections": 1}}
    assert judged.warnings(judgement(verdict="error", error=WRAPPED, **at_the_lab)) == []


def test_a_pass_that_never_met_the_fault_is_untested():
    assert "Untested" in judged.unexercised(result("early-413", requests=1, answered=1))
    assert judged.unexercised(result("early-413", errors={"413 for POST /post": 1})) is None
    assert "Untested" in judged.unexercised(result("idle-race", requests=2, answered=2))
    assert judged.unexercised(result("idle-race", requests=3, answered=2)) is None


def two_columns():
    refused = {"client sent alert: handshake failure": 1}
    return [
        result("dh1024", python="3.9.1"),
        result("pha", "serial", python="3.9.1", errors={"403 for GET /get": 1}),
        result("dh1024", "error", error=WRAPPED, handshake_ends=refused),
        result("pha", "error", error="<b>*own*</b> | words"),
    ]


def test_the_terminal_has_a_column_for_each_environment_and_the_innermost_errors():
    text = terminal.summary(two_columns(), 80)
    assert "Python  3.9.1  3.13.1\ndh1024  ok     error\npha     403    error\n" in text
    assert "dh1024\n  [SSL: DH_KEY_TOO_SMALL] dh key too small\n  handshakes: client sent alert" in text
    assert "Max retries" not in text


def test_aiohttps_wrapping_is_taken_off_too():
    inner = "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: EE certificate key too weak"
    wrapped = f"Cannot connect to host a:443 ssl:True [SSLCertVerificationError: (1, '{inner} (_ssl.c:1)')]"
    assert server_profiles.short_error(wrapped) == inner


def test_columns_that_do_not_fit_go_in_a_further_table():
    cells = [result(name, python=f"3.{minor}.10") for minor in range(20) for name in ("tls10", "pha")]
    lines = terminal.summary(cells, 80).splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.count(" ok") for line in lines if line.startswith("tls10")) == 20


def test_a_failure_against_every_profile_is_blamed_on_none():
    cells = [result(name, "error", error="ImportError: no yaml") for name in PROFILES]
    assert terminal.summary(cells, None).count("no yaml") == 1
    assert server_profiles.grids(cells)[0].shared_failure
    assert not server_profiles.grids([*cells[:-1], result("idle-race")])[0].shared_failure


def test_the_page_and_the_markdown_draw_the_grid_and_keep_errors_as_text():
    report = shared([Results(format=1, cells=two_columns())], "/srv/me")
    page, text = html(report), markdown(report)
    table = page.partition('class="figures profiles"')[2].partition("</table>")[0]
    links = re.findall(r'href="#cell-(\d)".*?&nbsp;(\w+)', table)
    assert links == [("0", "ok"), ("2", "error"), ("1", "403"), ("3", "error")]
    assert "| dh1024 | ok | error |" in text
    assert "<b>" not in page + text and "No cell was run" not in page + text
