"""Sends DNS queries straight to the lab's resolver, where the engine's would be in the way.

Some releases forward no query from a container that is on internal networks alone, even to a name server
on the same network (moby 47822). And all would undo an injection: they answer for the lab's own name
themselves, and give up on a slow answer.
"""

import re

import docker

from tlslab.backends.docker.containers import Attachment, Containers
from tlslab.backends.docker.engine import asking
from tlslab.base.errors import LabError

_DROPPING = (((20,), (24,)), ((25, 0, 4), (26, 1, 3)))
"""Ranges of releases, each without its end. Debian's 20.10 got the change with no new number."""
_WRITE = "import sys; file = open('/etc/resolv.conf', 'w'); file.write(sys.argv[1]); file.close()"
_THEN_WAIT = "; print('{}', flush=True); sys.stdin.read()"


def drops_look_ups(api: docker.APIClient) -> bool:
    release = tuple(map(int, re.findall(r"\d+", api.about["Version"])[:3]))
    return any(first <= release < end for first, end in _DROPPING)


def _settings(address: str) -> str:
    return f"nameserver {address}\nsearch .\n"


def network_holder(
    containers: Containers, python_image: str, attachment: Attachment, hostname: str | None, address: str
) -> str:
    """Start a container that only has a network with the lab's resolver, for another container to share.

    That other one may have no Python and no shell, and may look a name up as soon as it starts.
    """
    command = ["python", "-SBc", _WRITE + _THEN_WAIT, _settings(address)]
    holder = containers.create(python_image, command, attachment, user="0", hostname=hostname)
    containers.start(holder, "the container that holds a service's network").receive()
    return holder


def bypass_the_engines(api: docker.APIClient, container: str, python: str, address: str) -> None:
    """Name the lab's resolver in a running container's resolv.conf, which only its root may write."""
    command = [python, "-SBc", _WRITE, _settings(address)]
    with asking("set a container's resolver"):
        step = api.exec_create(container, command, user="0")
        said = api.exec_start(step).decode(errors="replace")
        if api.exec_inspect(step)["ExitCode"]:
            raise LabError(f"could not set a container's resolver: {said.strip()}. Upgrade Docker.")
