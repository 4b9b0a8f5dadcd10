"""Gives a copy of a project a small `.git`, from which its build can tell its version and its files."""

import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from tlslab.environments.git.command import Git


def write_history(source: Git, copy: Path, folder: str = "", changed: Collection[str] = ()) -> None:
    """Write the commits and tags up to the source's HEAD, and HEAD's files in `folder`.

    It has no address, setting or hook of the source's. All files but the `changed` count as clean,
    whatever becomes of their links and modes on the way to a sandbox.
    """
    commit = source("rev-parse", "HEAD").strip()
    objects, shallow = (
        source.folder / source("rev-parse", "--git-path", name).strip() for name in ("objects", "shallow")
    )
    tags = source("for-each-ref", "--merged=HEAD", "--format=%(objectname) %(refname)", "refs/tags")
    tips = "".join(f"{line.split()[0]}\n" for line in (commit, *tags.splitlines()))
    wanted = source("rev-list", "--objects", "--filter=tree:0", "--stdin", stdin=tips)
    wanted += source("rev-list", "--objects", "--filter=blob:none", "--no-walk", commit)
    entries = (line.split() for line in source("ls-tree", "-r", commit, "--", folder or ".").splitlines())
    wanted += "".join(f"{entry[2]}\n" for entry in entries if entry[1] == "blob")

    git = replace(source, folder=copy, anonymous="none")
    git("init", "--template=", *(["--object-format=sha256"] if len(commit) == 64 else []))
    if shallow.is_file():
        shutil.copy(shallow, copy / ".git")
    borrowing = replace(git, variables={"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'})
    borrowing("pack-objects", "--quiet", "--window=0", ".git/objects/pack/pack", stdin=wanted)
    (copy / ".git/packed-refs").write_text(tags, encoding="utf-8")
    (copy / ".git/HEAD").write_text(f"{commit}\n")
    git("read-tree", "HEAD")
    clean = (name for name in git("ls-files").splitlines() if name not in changed)
    git("update-index", "--assume-unchanged", "--stdin", stdin="".join(f"{name}\n" for name in clean))
