"""The lab's version: the release's number, then the day and the hash of the commit.

The build runs this file to name the package, so it imports nothing of the lab's.
"""

import subprocess
from functools import cache
from pathlib import Path

RELEASE = "0.3.0"


@cache
def version() -> str:
    """Return the version of a checkout's commit, or the one that an installed package was built with."""
    folder = Path(__file__).resolve().parents[1]
    if folder.name != "runner":
        from importlib import metadata

        return metadata.version("tlslab")
    git = ["git", f"--git-dir={folder.parent / '.git'}", "log", "-1", "--no-show-signature"]
    try:
        commit = subprocess.run([*git, "--format=%cd.g%h", "--date=format:%Y%m%d"], capture_output=True)
    except OSError:  # git is not installed
        return RELEASE
    return RELEASE if commit.returncode else f"{RELEASE}+{commit.stdout.decode().strip()}"
