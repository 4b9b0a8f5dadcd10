"""A process that ends when its input is closed: the server or an agent."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from tlslab.backends.channel import Channel
from tlslab.base.cancellation import Cancellation

_NEXT_STEP = "Check that the machine has memory left, and run again."


def _lines(output: IO[bytes]) -> Iterator[bytes]:
    with output:
        yield from output


class Child:
    def __init__(
        self, command: Sequence[str], cwd: Path | None = None, descriptors: Sequence[int] = ()
    ) -> None:
        self._process = process = subprocess.Popen(
            command,
            cwd=cwd,
            pass_fds=descriptors,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C is for the runner, which ends things in order
        )
        self.pid = process.pid
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout

    def channel(self, name: str, cancellation: Cancellation) -> Channel:
        """Begin to read the process's messages. `name` is what an error calls it."""
        return Channel(name, _lines(self._output), self._write, _NEXT_STEP, cancellation)

    def _write(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def ask_to_end(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()

    def end(self, patience: float) -> None:
        self.ask_to_end()
        try:
            self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
