"""The variables by which a local environment finds what the host has."""

import contextlib
import os
import pwd

_HOST_ZONES = "/usr/share/zoneinfo"
# conda-forge's ncurses looks only below /opt/env.
_TERMINFO = "/etc/terminfo:/lib/terminfo:/usr/share/terminfo"


def login_variables(prefix: str) -> dict[str, str]:
    """Return the user's name, the places of terminal descriptions, and time zones if the host has none."""
    variables = {"USER": "lab", "TERMINFO_DIRS": _TERMINFO}
    with contextlib.suppress(KeyError):  # a container may run under an id that has no name
        variables["USER"] = pwd.getpwuid(os.getuid()).pw_name
    if not os.path.isdir(_HOST_ZONES):
        variables["TZDIR"] = f"{prefix}/share/zoneinfo"
    return variables
