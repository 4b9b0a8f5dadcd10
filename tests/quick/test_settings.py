"""--env and --env-file."""

import pytest

from tlslab.base.errors import UsageError
from tlslab.base.masking import secrets
from tlslab.spec.settings import inherited, read_settings


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_file_is_read_as_dotenv_reads_it_and_an_option_wins(tmp_path, monkeypatch, mark, newline):
    monkeypatch.setenv("OWN", "from-the-shell")
    lines = [
        "A=1 # why",
        "",
        "# B=2",
        "export C='a ${A}'",
        'D="two',
        'lines ${A}"',
        "E=",
        "OWN",
        "F=x=y",
        "G=old",
    ]
    (tmp_path / "env").write_bytes((mark + newline.join(lines)).encode())
    assert dict(read_settings(["G=new=er"], [tmp_path / "env"])) == {
        "A": "1",
        "C": "a ${A}",
        "D": "two\nlines 1",
        "E": "",
        "OWN": "from-the-shell",
        "F": "x=y",
        "G": "new=er",
    }
    assert secrets.redact("it is from-the-shell") == "it is ****"


@pytest.mark.parametrize(
    "line",
    [
        'KEY="walrus',
        "KEY walrus",
        "=walrus",
        "walrus",
        "KEY: walrus",
        "9walrus=1",
        "K=walrus\0",
        "TLSLAB_URL=walrus",
    ],
)
def test_a_malformed_line_is_named_and_never_quoted(tmp_path, line):
    (tmp_path / "env").write_text(f"A=1\n\n\n{line}\n")
    with pytest.raises(UsageError, match="env, line 4") as refusal:
        read_settings([], [tmp_path / "env"])
    assert "walrus" not in str(refusal.value)


def test_a_name_that_is_not_set_is_refused_but_a_stage_may_name_it(monkeypatch):
    monkeypatch.delenv("ABSENT", raising=False)
    monkeypatch.setenv("PRESENT", "yes")
    with pytest.raises(UsageError, match="ABSENT is not set"):
        read_settings(["ABSENT"], [])
    assert inherited(["ABSENT", "PRESENT"]) == (("PRESENT", "yes"),)


def read_after_others(tmp_path, monkeypatch, value):
    """Return the value as it is read, and the warnings."""
    for name in ("HOST", "EMPTY", "UNSET", "walrus"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "env").write_text(f"HOST=h\nEMPTY=\nKEY={value}\n")
    warnings = []
    return dict(read_settings([], [tmp_path / "env"], warnings.append))["KEY"], warnings


@pytest.mark.parametrize(
    "value",
    [
        "walrus.$HOST",
        '"$HOST/walrus"',
        "${HOST:?walrus}",
        "${UNSET?walrus}",
        "${UNSET-walrus}",
        "${EMPTY:-walrus}",
        "${HOST:+walrus}",
        "${UNSET:-${HOST}}walrus",
    ],
)
def test_an_expansion_that_only_compose_makes_is_refused(tmp_path, monkeypatch, value):
    with pytest.raises(UsageError, match=r"env, line 3 uses .* Docker Compose") as refusal:
        read_after_others(tmp_path, monkeypatch, value)
    assert "walrus" not in str(refusal.value)


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ("walrus$$1", "walrus$$1"),
        ("x7$walrus", "x7$walrus"),
        (r'"walrus\$"', r"walrus\$"),
        (r"'walrus\\'", "walrus\\"),
        ("walrus\t#1", "walrus"),
        ("walrus${", "walrus${"),
    ],
)
def test_a_value_that_compose_would_alter_is_kept_with_a_warning(tmp_path, monkeypatch, value, read):
    found, (warning,) = read_after_others(tmp_path, monkeypatch, value)
    assert found == read and "env, line 3" in warning and "walrus" not in warning


@pytest.mark.parametrize("value", ["${HOST}", "${UNSET:-b}", "${HOST:-b}", "'$HOST $$'", "5$ # $HOST", "$1"])
def test_a_line_that_both_read_alike_gets_no_message(tmp_path, monkeypatch, value):
    assert read_after_others(tmp_path, monkeypatch, value)[1] == []
