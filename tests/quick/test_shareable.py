"""Which files go into a saved stage."""

import os
import random
import subprocess

import pytest

from support import write
from tlslab.spec.shareable import Chooser
from tlslab.spec.user_script import files_in


def chosen(folder, *named):
    """Each name that `--with folder` brings, with why it is left out, or None."""
    chooser = Chooser([folder, *named])
    entries = (entry for name, path in files_in(folder) for entry in chooser.entries(name, path))
    return {entry.name: entry.objection for entry in entries}


def copied(folder, *named):
    return {name for name, objection in chosen(folder, *named).items() if not objection}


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
