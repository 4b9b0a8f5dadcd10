"""Joining the user's terminal, or pipes, to a command in a container."""

import contextlib
import os
import shutil
import socket
import sys
import termios
import time
import tty
from typing import Any

import docker
from docker.utils.socket import STDERR, frames_iter

from tlslab.base.threads import in_background


def raw_socket(attached: Any) -> Any:
    """The SDK hands back a reader around the socket for some kinds of connection."""
    raw = getattr(attached, "_sock", attached)
    raw.settimeout(None)
    return raw


def attach(
    api: docker.APIClient, container: str, command: list[str], variables: dict[str, str], cwd: str
) -> int:
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    execution = api.exec_create(
        container, command, stdin=True, tty=interactive, environment=variables, workdir=cwd
    )
    attached = api.exec_start(execution, tty=interactive, socket=True)
    raw = raw_socket(attached)

    def feed() -> None:
        while data := os.read(0, 65536):
            raw.sendall(data)
        raw.shutdown(socket.SHUT_WR)

    with contextlib.ExitStack() as restore:
        if interactive:
            size = shutil.get_terminal_size()
            api.exec_resize(execution, size.lines, size.columns)
            restore.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0)
        in_background(feed)
        for stream, data in frames_iter(attached, tty=interactive):
            target = sys.stderr if stream == STDERR else sys.stdout
            target.buffer.write(data)
            target.flush()
    while (state := api.exec_inspect(execution))["Running"]:
        time.sleep(0.02)
    return int(state["ExitCode"])
