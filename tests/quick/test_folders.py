"""A folder that is taken in whole may hold things that cannot be copied."""

import io
import os
import socket
import tarfile

import pytest

from support import write
from tlslab.backends.docker.archives import write_archive
from tlslab.base.errors import UsageError
from tlslab.base.folders import copy_folder
from tlslab.spec import user_script
from tlslab.spec.cell import Label, Recipe
from tlslab.spec.user_script import UserRun, files_in

COPIED = {"app.py", "same.py", "a", "a/data", "a/to-b", "a/to-b/more", "b", "b/more", "b/to-a", "b/to-a/data"}


@pytest.fixture
def untidy(tmp_path, monkeypatch):
    folder = tmp_path / "project/sub"
    for name in ("app.py", "a/data", "b/more", "locked", "closed/inside"):
        write(folder / name, "x")
    links = {"gone": "nowhere", "self": "self", "here": ".", "up": "..", "same.py": "app.py"}
    for name, target in (links | {"a/to-b": "../b", "b/to-a": "../a"}).items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    monkeypatch.chdir(folder)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    access = os.access  # root may read anything, whatever its mode
    monkeypatch.setattr(
        os, "access", lambda path, how: path.name not in ("locked", "closed") and access(path, how)
    )
    return folder


def test_the_working_folder_is_taken_without_them(untidy):
    assert files_in(untidy.parent) == (("sub", untidy),)
    assert set(dict(files_in(untidy))) == {"app.py", "same.py", "a", "b"}


def test_both_backends_copy_the_same(untidy, tmp_path):
    copy_folder(untidy, tmp_path / "copy")
    assert {str(path.relative_to(tmp_path / "copy")) for path in (tmp_path / "copy").rglob("*")} == COPIED
    write_archive(archive := io.BytesIO(), {"sub": untidy}, follow_links=True)
    with tarfile.open(fileobj=io.BytesIO(archive.getvalue())) as written:
        assert set(written.getnames()) == {"sub", *(f"sub/{name}" for name in COPIED)}
        assert written.extractfile("sub/same.py").read() == b"x"


@pytest.mark.parametrize(
    ("name", "why"), [("gone", "leads nowhere"), ("pipe", "neither a file"), ("locked", "cannot be read")]
)
def test_one_that_is_named_is_refused_with_the_reason(untidy, name, why):
    with pytest.raises(UsageError, match=f"{name}: .*{why}"):
        UserRun(("app.py",)).cell(Label("app"), Recipe("3.12"), [untidy / name])


def test_the_limit_names_the_working_folder_and_its_largest_part(untidy, monkeypatch):
    monkeypatch.setattr(user_script, "MAX_FILES", 2)
    with pytest.raises(UsageError, match=r"^the working folder holds more .* much of it in a\."):
        files_in(untidy)
