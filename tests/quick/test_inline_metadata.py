"""A script's `# /// script` block: reading it, the Python that it picks, and pinning in it."""

import sys
from datetime import date
from pathlib import Path

import pytest

from support import write
from tlslab.base.errors import UsageError
from tlslab.engine.user_environment import sources_of
from tlslab.spec.requirements import read_freeze
from tlslab.spec.requirements.rewrite import rewritten
from tlslab.spec.requirements.script_format import python_for
from tlslab.spec.user_script import UserRun

AT_HAND = "{}.{}".format(*sys.version_info)
SCRIPT = """#!/usr/bin/env -S uv run
# /// script
# requires-python = "==3.9.*"
# dependencies = [
#   "Requests[socks]<3",  # why
#   "six",
# ]
#
# [tool.uv]
# exclude-newer = "2024-03-01T00:00:00Z"
# constraint-dependencies = ["urllib3<2"]
# ///
# a remark
import requests
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(*lines):
    return write(Path("app.py"), "".join(f"# {line}\n" for line in ("/// script", *lines, "///")))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_block_is_read_and_a_pin_changes_only_its_lines(encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    path = Path("app.py")
    path.write_bytes(saved(SCRIPT))
    found = read_freeze([path])
    assert (found.requirements, found.constraints) == (["Requests[socks]<3", "six"], ["urllib3<2"])
    assert found.as_of == date(2024, 2, 29)
    assert found.lock_file.commands({"idna": "3.0"}, {}) == ["uv add --script app.py idna==3.0"]

    after = SCRIPT.replace("]<3", "]==2.0").replace('"six"', '"urllib3==2.1"').replace("3<2", "3==2.1")
    assert rewritten([path], {"requests": "2.0", "six": None, "urllib3": "2.1"}) == {path: saved(after)}


def test_a_pin_is_written_into_a_script_that_the_fix_also_edits():
    path = script("dependencies = []")
    edited = {path.resolve(): path.read_bytes() + b"print()\n"}
    after = rewritten([path], {"six": "1.0"}, edited=edited)[path]
    assert after == b'# /// script\n# dependencies = ["six==1.0"]\n# ///\nprint()\n'


def test_a_pin_from_after_exclude_newer_is_exempted_from_it():
    path = write(Path("app.py"), SCRIPT)
    days = {"six": date(2024, 3, 1), "requests": date(2024, 2, 29)}
    pins = {"six": "2.0", "requests": "2.0"}
    path.write_bytes(rewritten([path], pins, released=lambda name, _: days[name])[path])
    assert [option.split("=")[1] for option in read_freeze([path]).indexes.uv.options] == ["six"]


@pytest.mark.parametrize(
    ("asked", "pinned", "chosen"),
    [
        (">=3.6", None, AT_HAND),
        (">=3.25", None, "3.25"),
        ("<3.10", None, "3.9"),
        ("==3.8.*", None, "3.8"),
        ("~=3.9.2", None, "3.9"),
        ("==3.9.7", None, "3.9.7"),
        ("<3", None, "2.7"),
        (">=3.6", "3.7", "3.7"),
        (">=3.6", "3.7.2", "3.7.2"),
        ("==3.8.*", "3.7", "3.8"),
    ],
)
def test_the_python_that_a_script_picks(asked, pinned, chosen):
    write(Path(".python-version"), f"{pinned or 'system'}\n")
    assert python_for(script(f'requires-python = "{asked}"')) == chosen


@pytest.mark.parametrize(("words", "is_command"), [(["app.py", "x"], False), (["python3", "app.py"], True)])
def test_what_the_user_gives_stands(words, is_command):
    path, freeze = write(Path("app.py"), SCRIPT), write(Path("freeze.txt"), "six==1.0")
    run = UserRun(tuple(words), is_command)
    assert sources_of(run, None, [], None)[:2] == ("3.9", [path])
    assert sources_of(run, "3.9.2", [], None)[:2] == ("3.9.2", [path])
    assert sources_of(run, None, [freeze], None)[:2] == ("3.9", [freeze])
    write(path, "import six\n")
    assert sources_of(run, None, [], None) == (None, [], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#!\n# /// script\n#dependencies = []\n# ///\n", "line 2: .* is not closed"),
        ("#!\n\n# /// script\n# dependencies = six\n# ///\n", "not valid TOML.*line 4"),
        ('# /// script\n# dependencies = "six"\n# ///\n', "dependencies: Input should be a valid list"),
        ("# /// script\n# ///\n\n# /// script\n# ///\n", "two `# /// script` blocks"),
        ('# /// script\n# requires-python = "3.9"\n# ///\n', "not a range of versions"),
        ('# /// script\n# requires-python = ">=4"\n# ///\n', "no release of Python meets"),
        ('# /// script\n# tool.uv.exclude-newer = "soon"\n# ///\n', "is not a date"),
    ],
)
def test_a_bad_block_names_its_cause(text, message):
    path = write(Path("app.py"), text)
    with pytest.raises(UsageError, match=message):
        read_freeze([path])
        python_for(path)
