"""Lets a local environment find what the host has: the user's name, terminals and time zones."""

import contextlib
import os
import pwd
from pathlib import Path

_HOST_ZONES = "/usr/share/zoneinfo"
_HOST_TERMINALS = ("/lib/terminfo", "/usr/share/terminfo")


def link_terminals(prefix: Path) -> None:
    """Link to the host's terminal descriptions as conda-forge's ncurses names them: 78/xterm for x/xterm."""
    (prefix / "terminfo").mkdir(exist_ok=True)
    for letter in (path for folder in _HOST_TERMINALS for path in Path(folder).glob("[a-z]")):
        with contextlib.suppress(FileExistsError):
            (prefix / "terminfo" / letter.name.encode().hex()).symlink_to(letter)


def login_variables(prefix: str) -> dict[str, str]:
    """Return the user's name, the places of terminal descriptions, and time zones if the host has none."""
    variables = {"USER": "lab", "TERMINFO_DIRS": ":".join((f"{prefix}/terminfo", *_HOST_TERMINALS))}
    with contextlib.suppress(KeyError):  # a container may run under an id that has no name
        variables["USER"] = pwd.getpwuid(os.getuid()).pw_name
    if not os.path.isdir(_HOST_ZONES):
        variables["TZDIR"] = f"{prefix}/share/zoneinfo"
    return variables
