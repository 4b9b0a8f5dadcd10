import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from support import write
from tlslab.base.errors import UsageError
from tlslab.environments.target import Target
from tlslab.spec import requirements
from tlslab.spec.requirements import read_freeze
from tlslab.spec.requirements.rewrite import rewritten


def hashes(name, version):
    return [f"sha256:{name}{n}" for n in (1, 2)]


def after(folder, before, pins, **options):
    path = folder / "requirements.txt"
    path.write_bytes(before)
    return rewritten([path], pins, hashes, **options).get(path, before)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("Zope_Event==4.4", "Zope_Event==5.0"),
        ("  zope.event [a, b] == 4.4  # was 4.4\n", "  zope.event [a, b] == 5.0  # was 4.4\n"),
        ('zope.event==4.4; python_version >= "3.4"\n', 'zope.event==5.0; python_version >= "3.4"\n'),
        ("zope.event >=4, <5 # why\n", "zope.event ==5.0 # why\n"),
        ("zope.event (==4.*)\n", "zope.event (==5.0)\n"),
        ("zope.event[a]  # any\n", "zope.event[a]==5.0  # any\n"),
        ("zope.event \\\n  ==4.4\nb==4.4\n", "zope.event \\\n  ==5.0\nb==4.4\n"),
        ("zope.event>=1\nzope.event==4.4\n", "zope.event>=1\nzope.event==5.0\n"),
        ("# zope.event==4.4\nzope.event @ file:///x\n", "# zope.event==4.4\nzope-event==5.0\n"),
        ("a==1\n# the last\nzz==1\n", "a==1\nzope-event==5.0\n# the last\nzz==1\n"),
        ("zz==1\na==1", "zz==1\na==1\nzope-event==5.0"),
        ("a==1 \\\n", "a==1 \\\n\nzope-event==5.0\n"),
        ("", "zope-event==5.0\n"),
    ],
)
def test_only_the_version_changes(tmp_path, before, expected):
    assert after(tmp_path, before.encode(), {"zope.event": "5.0"}).decode() == expected


@given(
    encoding=st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
    mark=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    ending=st.booleans(),
)
def test_the_file_is_saved_as_it_was(tmp_path_factory, encoding, mark, newline, ending):
    def saved(*lines):
        start = "\ufeff" * (mark or encoding != "utf-8")
        return (start + newline.join(lines) + newline * ending).encode(encoding)

    before = saved("a==1", "# café", "", "b==1", "c==1")
    pins = {"a": "2", "b": None, "d": "3"}
    expected = saved("a==2", "# café", "", "c==1", "d==3")
    assert after(tmp_path_factory.mktemp("saved"), before, pins) == expected


def test_a_declared_encoding_is_kept(tmp_path):
    before = "# coding: latin-1\na==1  # café\n".encode("latin-1")
    assert after(tmp_path, before, {"a": "2"}) == before.replace(b"a==1", b"a==2")


def test_hashes_follow_their_pin(tmp_path):
    before = (
        b"a==1 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11 \\\n  --hash=sha256:22\n    # via c\n"
        b"c==1 \\\n  --hash=sha256:33\n    # via\n    #   d\n    #   e\n# kept\n"
        b"d==1 --hash sha256:44  # not --hash=sha256:55\n"
    )
    assert after(tmp_path, before, {"a": "2", "b": "2", "c": None, "d": "2"}) == (
        b"a==2 \\\n  --hash=sha256:a1 \\\n  --hash=sha256:a2\n    # via c\n"
        b"b==2 \\\n    --hash=sha256:b1 \\\n    --hash=sha256:b2\n# kept\n"
        b"d==2 --hash sha256:d1 --hash sha256:d2  # not --hash=sha256:55\n"
    )
    with pytest.raises(UsageError, match="checks hashes, and none is known for a 2"):
        rewritten([tmp_path / "requirements.txt"], {"a": "2"})


def test_a_line_for_another_python_stays(tmp_path):
    lines = 'a==1 ; python_version < "3.8"\na==2 ; python_version >= "3.8"\n'
    changed = after(tmp_path, lines.encode(), {"a": "3"}, applies=Target("3.9.1").wants)
    assert changed.decode() == lines.replace("a==2", "a==3")


def test_each_pin_changes_in_the_file_that_holds_it(tmp_path):
    top = write(tmp_path / "top.txt", "-r more/base.txt\n-c limits.txt\nloose\n")
    base = write(tmp_path / "more" / "base.txt", "-r ../top.txt\na==1\ngone==1\n")
    limits = write(tmp_path / "limits.txt", "a<2\ngone==1\nloose==1\nnew<9\n")
    changed = rewritten([top], {"a": "2", "gone": None, "loose": "2", "new": "3"})
    assert changed == {
        base: b"-r ../top.txt\na==2\nnew==3\n",
        limits: b"a==2\ngone==1\nloose==2\nnew<9\n",
    }


@given(
    before=st.dictionaries(st.sampled_from("abcde"), st.sampled_from("12")),
    pins=st.dictionaries(st.sampled_from("abcdef"), st.sampled_from(["1", "3", None])),
)
def test_the_new_file_reads_as_the_pins_that_were_asked_for(tmp_path_factory, before, pins):
    folder = tmp_path_factory.mktemp("pins")
    text = "\n".join(f"{name}=={version}" for name, version in before.items())
    (folder / "new.txt").write_bytes(after(folder, text.encode(), pins))
    read = sorted(str(Requirement(line)) for line in read_freeze([folder / "new.txt"]).requirements)
    assert read == sorted(f"{name}=={version}" for name, version in (before | pins).items() if version)


def test_a_new_format_is_one_module(tmp_path, monkeypatch):
    code = """
        def reads(path): return path.suffix == ".names"
        def read(path, freeze):
            freeze.files.append((path, False))
            freeze.requirements += path.read_text().split(",")
    """
    write(tmp_path / "formats" / "words_format.py", code)
    monkeypatch.setattr(requirements, "__path__", [*requirements.__path__, str(tmp_path / "formats")])
    paths = [write(tmp_path / "my.names", "a,b"), write(tmp_path / "my.txt", "c==1")]
    assert read_freeze(paths).requirements == ["a", "b", "c==1"]
    with pytest.raises(UsageError, match="written by another tool"):
        rewritten(paths, {"a": "1"})
