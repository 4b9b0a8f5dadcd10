"""What `--untrusted` refuses in a stage, before anything runs."""

import os

import pytest

from support import stage, write
from tlslab.base.errors import UsageError
from tlslab.sharing.untrusted import prepared
from tlslab.spec import stage_lookup
from tlslab.spec.expand import Choices, cells_of


def cells(folder):
    return prepared(cells_of([stage_lookup.find(str(folder), is_untrusted=True)], Choices()), (), True)


@pytest.mark.parametrize(
    "name", ["../mine.py", "data/../../mine.py", "{outside}", "link", "folder-link/mine.py"]
)
@pytest.mark.parametrize(
    ("keys", "tables"),
    [
        ('files = ["NAME"]', ""),
        ('routes = "NAME"', ""),
        ("", 'setup = ["NAME"]'),
        ("", '[[variant]]\nname = "other"\nsetup = ["NAME"]'),
    ],
)
def test_no_key_takes_a_file_from_outside(tmp_path, name, keys, tables):
    outside = write(tmp_path / "mine.py", "")
    name = name.format(outside=outside)
    folder = stage(tmp_path / "theirs", "", keys.replace("NAME", name), [], tables.replace("NAME", name))
    (folder / "data").mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "folder-link").symlink_to(tmp_path)
    with pytest.raises(UsageError, match=r"--untrusted refuses .* outside its folder"):
        cells(folder)


@pytest.mark.parametrize("name", ["app.py", "stage.toml", "data/deep/file", "locks/py3.7.toml"])
def test_no_file_is_a_link_to_the_outside(tmp_path, name):
    folder = stage(tmp_path / "theirs", "", 'files = ["data"]')
    write(folder / "data/deep/file", "")
    write(folder / "locks/py3.7.toml", "")
    (folder / name).symlink_to((folder / name).rename(tmp_path / "mine"))
    with pytest.raises(UsageError, match=f"'{name}' leads outside its folder"):
        cells(folder)


@pytest.mark.parametrize(
    ("make", "reason"),
    [(os.mkfifo, "neither a file nor a folder"), (lambda at: at.symlink_to("."), "circle")],
)
def test_what_cannot_be_copied_is_refused(tmp_path, make, reason):
    make(stage(tmp_path, "", 'files = ["odd"]') / "odd")
    with pytest.raises(UsageError, match=reason):
        cells(tmp_path)


@pytest.mark.parametrize("keys", ['packages = ["theirs.tar.gz"]', 'skip = ["-r ../mine.txt"]'])
def test_a_package_comes_from_an_index(tmp_path, keys):
    with pytest.raises(UsageError, match="not the name of a package"):
        cells(stage(tmp_path, "", keys))


def test_it_gets_the_labs_network_and_none_of_the_variables_that_it_names(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "mine")
    stage(tmp_path, "", 'network = "host"\nenv = ["MY_TOKEN"]\nfiles = ["inner-link"]')
    (tmp_path / "inner-link").symlink_to("app.py")
    (cell,) = cells(tmp_path)
    assert (cell.server.network, cell.workload.settings) == ("lab", ())
    with pytest.raises(UsageError, match="none of your variables"):
        prepared([cell], ["MY_TOKEN"], True)
