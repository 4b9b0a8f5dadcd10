"""Sends DNS queries straight to the lab's resolver, where the engine's would be in the way.

Some releases forward no query from a container that is on internal networks alone, even to a name server
on the same network (moby 47822). And all would undo an injection: they answer for the lab's own name
themselves, and give up on a slow answer.
"""

import re

import docker

from tlslab.backends.docker.engine import asking
from tlslab.base.errors import LabError

_DROPPING = (((20,), (24,)), ((25, 0, 4), (26, 1, 3)))
"""Ranges of releases, each without its end. Debian's 20.10 got the change with no new number."""
_WRITE = "import sys; file = open('/etc/resolv.conf', 'w'); file.write(sys.argv[1]); file.close()"


def drops_look_ups(api: docker.APIClient) -> bool:
    release = tuple(map(int, re.findall(r"\d+", api.about["Version"])[:3]))
    return any(first <= release < end for first, end in _DROPPING)


def bypass_the_engines(api: docker.APIClient, container: str, python: str, address: str) -> None:
    """Name the lab's resolver in a running container's resolv.conf, which only its root may write."""
    command = [python, "-SBc", _WRITE, f"nameserver {address}\nsearch .\n"]
    with asking("set a container's resolver"):
        step = api.exec_create(container, command, user="0")
        said = api.exec_start(step).decode(errors="replace")
        if api.exec_inspect(step)["ExitCode"]:
            raise LabError(f"could not set a container's resolver: {said.strip()}. Upgrade Docker.")
