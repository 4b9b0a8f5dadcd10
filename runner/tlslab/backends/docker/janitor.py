"""Removes a run's containers, networks, volumes and saved images if the runner is killed."""

import contextlib
import subprocess
import sys
import time

from tlslab.backends.docker import engine
from tlslab.base.python_path import module_command

_PATIENCE = 30.0


class Janitor:
    """A shell that waits for a line. If its input ends without one, it becomes this module."""

    def __init__(self, label: str) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", *module_command(__name__), label],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.communicate(b"\n")


def _clear(label: str) -> None:
    """Remove all that has the label, in rounds: a container that is ending still holds its network."""
    api, deadline = engine.connect(), time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        containers = api.containers(all=True, filters={"label": label})
        networks = api.networks(filters={"label": label})
        volumes = api.volumes(filters={"label": label})["Volumes"] or ()
        images = api.images(filters={"label": label})
        if not (containers or networks or volumes or images):
            return
        for container in containers:
            with contextlib.suppress(*engine.ERRORS):
                api.remove_container(container["Id"], v=True, force=True)
        for network in networks:
            with contextlib.suppress(*engine.ERRORS):
                api.remove_network(network["Id"])
        for volume in volumes:
            with contextlib.suppress(*engine.ERRORS):
                api.remove_volume(volume["Name"])
        for image in images:
            with contextlib.suppress(*engine.ERRORS):
                api.remove_image(image["Id"], noprune=True)
        time.sleep(0.1)


if __name__ == "__main__":
    _clear(sys.argv[1])
