"""Joins the user's terminal, or pipes, to a command in a container."""

import contextlib
import os
import shutil
import sys
import termios
import time
import tty

import docker

from tlslab.backends.docker.stream import STDERR, STDOUT, Stream
from tlslab.base.threads import in_background


def attach(
    api: docker.APIClient, container: str, command: list[str], variables: dict[str, str], cwd: str
) -> int:
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    execution = api.exec_create(
        container, command, stdin=True, tty=interactive, environment=variables, workdir=cwd
    )
    stream = Stream(api.exec_start(execution, tty=interactive, socket=True))

    def feed() -> None:
        while data := os.read(0, 65536):
            stream.send(data)
        stream.end_input()

    with contextlib.ExitStack() as restore:
        if interactive:
            size = shutil.get_terminal_size()
            api.exec_resize(execution, size.lines, size.columns)
            restore.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0)
        in_background(feed)
        for which, data in ((STDOUT, chunk) for chunk in stream.chunks()) if interactive else stream.frames():
            target = sys.stderr if which == STDERR else sys.stdout
            target.buffer.write(data)
            target.flush()
    while (state := api.exec_inspect(execution))["Running"]:
        time.sleep(0.02)
    return int(state["ExitCode"])
