"""Which files go into a saved stage."""

import contextlib
import dbm.dumb
import os
import random
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support import write
from tlslab.sharing.save import _needed_variables, _shareable_command
from tlslab.sharing.stage_files import copy_files
from tlslab.sharing.untrusted import suggestion
from tlslab.spec.cell import Cell, Label, Load, Recipe, Workload
from tlslab.spec.gitignore import Ignored
from tlslab.spec.shareable import Chooser, FileChoice
from tlslab.spec.user_script import files_in


@pytest.fixture(autouse=True)
def no_rules_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / ".git/users"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".git"))


def chosen(folder, *named, opened=None):
    """Each name that `--with folder` brings, with why it is left out, or None."""
    everything = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    chooser = Chooser([folder, *named], everything if opened is None else opened)
    entries = (entry for name, path in files_in(folder) for entry in chooser.entries(name, path))
    return {entry.name: entry.objection for entry in entries if entry.objection or entry.path.is_file()}


def copied(folder, *named, opened=None):
    return {name for name, objection in chosen(folder, *named, opened=opened).items() if not objection}


def test_only_code_and_what_was_read_or_named_is_taken(tmp_path):
    for name in ("app.py", "pkg/unused.py", "pkg/read.json", "pkg/unread.json", "notes.md", "named.csv"):
        write(tmp_path / name, "x")
    write(tmp_path / "bin/serve", "#!/usr/bin/env python3\n")
    taken = copied(tmp_path, tmp_path / "named.csv", tmp_path / "pkg", opened={"pkg/read.json"})
    assert taken == {"app.py", "pkg/unused.py", "bin/serve", "pkg/read.json", "named.csv"}


def test_a_database_and_its_journals_stay_out_whatever_their_names(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "store.bin")) as database:
        database.executescript("pragma journal_mode=wal; create table t(a); insert into t values (1);")
        write(tmp_path / "backup.sql", "--\n-- PostgreSQL database dump\n--\n")
        with dbm.dumb.open(str(tmp_path / "shelf"), "c") as shelf:
            shelf["a"] = "b"
        for name in ("empty.sqlite3", "gone.db-journal", "pgdata/PG_VERSION", "db.py", "schema.sql"):
            write(tmp_path / name, "")
        assert {"store.bin-wal", "store.bin-shm", "shelf.dat"} < chosen(tmp_path).keys()
        assert set(chosen(tmp_path).values()) == {"a database", None}
        assert copied(tmp_path) == {"db.py", "schema.sql"}
        assert "store.bin" in copied(tmp_path, tmp_path / "store.bin")


def test_the_users_own_rules_hold_in_a_worktree_too(tmp_path):
    write(tmp_path / ".git/users", f"[core]\n\texcludesFile = {tmp_path}/.git/mine\n")
    write(tmp_path / ".git/mine", "scratch.py\n")
    write(tmp_path / ".git/info/exclude", "local.py\n")
    write(tmp_path / ".git/worktrees/tree/commondir", "../..\n")
    write(tmp_path / "tree/.git", f"gitdir: {tmp_path}/.git/worktrees/tree\n")
    for name in ("app.py", "scratch.py", "local.py"):
        write(tmp_path / "tree" / name, "")
    assert copied(tmp_path / "tree") == {"app.py"}


def test_the_listing_warns_of_what_was_read_and_is_left_out(tmp_path):
    folder, draft = tmp_path / "project", tmp_path / "draft"
    names = ("db.sqlite3", "docs/a.md", "docs/b.md", "static/a.css", "logs/old.txt", "data/read.txt")
    for name, text in (
        dict.fromkeys(names, "x") | {"app.py": "serve('static')", ".gitignore": "logs"}
    ).items():
        write(folder / name, text)
    (folder / "data/gone").symlink_to("nowhere")
    opened = {"db.sqlite3", "data", "data/read.txt", "logs"}
    chooser = Chooser([folder], opened)
    entries = [entry for name, path in files_in(folder) for entry in chooser.entries(name, path)]
    said = "\n".join(copy_files(entries, opened, draft).lines(is_whole_folder=True))
    saved = {str(path.relative_to(draft)) for path in draft.rglob("*")}
    assert saved == {"app.py", "data", "data/read.txt", "logs", "static"}
    assert "(the run did not read it): .gitignore, docs/, static/a.css" in said
    assert "(a link that leads nowhere): data/gone" in said
    assert "the run read db.sqlite3, which the stage lacks" in said and "--with . --with db.sqlite3" in said


def test_env_files_keys_and_the_like_are_left_out_unless_named(tmp_path):
    private = dict.fromkeys([".env", ".env.prod", "a/b.env", "secrets.yaml", "a/id_rsa", "tls.key"], "x")
    private |= {".netrc": "x", "gcp-credentials.json": "{}", "settings": "export A=b\n# why\nC=d\n"}
    private |= {"deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n"}
    ordinary = {"app.py": "A=1", "tokens/__init__.py": "", "tokenizer.json": "{}", "pins": "PYYAML==6.0"}
    for name, text in (private | ordinary).items():
        write(tmp_path / name, text)
    assert copied(tmp_path) == ordinary.keys()
    assert copied(tmp_path, tmp_path / "a", tmp_path / "tls.key") == {*ordinary, "tls.key"}


def test_a_link_brings_nothing_that_was_not_asked_for(tmp_path):
    folder = tmp_path / "project"
    links = {"out": write(tmp_path / "other.txt", "x"), "hidden": write(folder / ".env", "x")}
    links["same"] = write(folder / "data.txt", "x")
    for name, target in links.items():
        (folder / name).symlink_to(target)
    assert copied(folder) == {"data.txt", "same"}


def test_earlier_outputs_are_left_out(tmp_path):
    write(tmp_path / "out.json", '{\n "format": 1,\n "tlslab": "0.1.0"')
    write(tmp_path / "fix.diff", "--- a/app.py\n+++ b/app.py\n")
    write(tmp_path / "saved/stage.toml", "")
    assert chosen(tmp_path) == {"out.json": "a result file", "fix.diff": "a diff", "saved": "a saved stage"}


@pytest.mark.parametrize("seed", range(25))
def test_what_git_ignores_is_left_out(tmp_path, seed):
    chance = random.Random(seed)
    folders = ["", "a/", "a/b/", "b/", "b/a/"]
    for name in (folder + name for folder in folders for name in ("x.txt", "y.dat", "z é")):
        write(tmp_path / name, "text")
    patterns = ["*.txt", "/x.txt", "a", "a/", "/b", "b/*", "**/b/y.dat", "a/**", "z é", "*.da[t]", "*", "*/"]
    patterns += ["# x.txt", "/*", "**", "a/**/", "a/**/x.txt", "y.dat  ", "[", "\\", ""]
    for folder in chance.sample(folders, 3):
        lines = [chance.choice(["", "", "!"]) + line for line in chance.sample(patterns, 3)]
        text = chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(lines)
        (tmp_path / folder / ".gitignore").write_bytes(text.encode())
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    git = ["git", "-c", f"core.excludesFile={os.devnull}", "ls-files", "-z", "--others", "--exclude-standard"]
    listed = subprocess.check_output(git, cwd=tmp_path, encoding="utf-8")
    assert copied(tmp_path) == set(listed.split("\0")[:-1])
    files = [path for path in tmp_path.rglob("*") if path.is_file() and ".git" not in path.parts]
    assert {str(path.relative_to(tmp_path)) for path in files if not Ignored().covers(path)} == copied(
        tmp_path
    )


def test_a_rule_that_keeps_folders_does_not_keep_their_files(tmp_path):
    for name in ("a/app.py", "a/private.txt"):
        write(tmp_path / name, "")
    write(tmp_path / ".gitignore", "private.txt\n!*/\n")
    assert copied(tmp_path) == {".gitignore", "a/app.py"}


def test_an_ignored_folder_that_is_named_is_copied_but_for_what_other_rules_name(tmp_path):
    (tmp_path / ".git").mkdir()
    write(tmp_path / ".gitignore", "*.bak\n*\n")
    for name in ("a.txt", "a.bak"):
        write(tmp_path / "data" / name, "")
    assert copied(tmp_path / "data") == {"a.txt"}


def test_the_repositorys_gitignore_holds_in_a_folder_below_it(tmp_path):
    (tmp_path / ".git").mkdir()
    write(tmp_path / ".gitignore", "local_*\n")
    for name in ("app.py", "local_settings.py"):
        write(tmp_path / "service" / name, "")
    assert copied(tmp_path / "service") == {"app.py"}


def test_the_advice_never_names_a_file_of_secrets(tmp_path):
    opened = {".env", ".aws/config", "secrets.yaml", "tls.key"}
    for name in opened:
        write(tmp_path / "project" / name, "x")
    chooser = Chooser([tmp_path / "project"], opened)
    entries = [one for name, path in files_in(tmp_path / "project") for one in chooser.entries(name, path)]
    said = copy_files(entries, opened, tmp_path / "draft").lines(is_whole_folder=False)
    assert "the run read .aws/config, .env" in said[-2] and said[-1].endswith("name it: --with FILE")


def test_the_stand_ins_let_a_service_listen_where_the_load_goes(tmp_path):
    variables = {"HOST": "10.1.2.3", "PORT": "8741", "WORKERS": "4"}
    write(tmp_path / "app.py", 'serve(environ["HOST"], environ.get("PORT", 80), environ["WORKERS"])')
    load = "http://127.0.0.1:8741/"
    cell = Cell(Label("app"), Recipe("3.12"), Workload(), load=Load(url=load))
    command = suggestion(Path("saved"), _needed_variables(variables, tmp_path, cell), load)
    assert command.endswith("./saved --env HOST=127.0.0.1 --env PORT=8741 --env WORKERS=1")


@pytest.mark.parametrize("name", ["config.txt", "db_settings.txt", "app.ini.local"])
def test_configuration_under_a_looser_name_is_saved_masked(tmp_path, name):
    path = write(tmp_path / name, "[db]\npassword = walrus\n")
    copy_files([FileChoice(name, path)], {name}, tmp_path / "draft")
    assert (tmp_path / "draft" / name).read_text() == "[db]\npassword = ****\n"


def test_a_saved_command_takes_a_secret_from_its_variable_however_it_was_quoted():
    url = "postgresql://shop:walrus-7011@db.corp.example/shop"
    cell = Cell(Label("app"), Recipe("3.12"), Workload(settings=(("URL", url),)))
    saved = _shareable_command(cell, f"""echo {url} "it's {url}" 'a "{url}"'""")
    said = subprocess.check_output(saved, shell=True, env={"URL": "b"}, text=True)
    assert said == """b it's b a "b"\n""" and "corp" not in saved
