"""Exchanges JSON lines with a process, wherever it runs."""

import json
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any

from tlslab.base.cancellation import Cancellation
from tlslab.base.errors import LabError
from tlslab.base.text import last_lines

Message = dict[str, Any]

PATIENCE = 120.0
_POLL = 0.2


class Channel:
    def __init__(
        self,
        name: str,
        chunks: Iterable[bytes],
        write: Callable[[bytes], object],
        next_step: str,
        cancellation: Cancellation,
    ) -> None:
        """Begin to read `chunks`, which is the process's output, with its errors mixed in."""
        self._name = name
        self._cancellation = cancellation
        self._write = write
        self._next_step = next_step
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._noise = ""
        threading.Thread(target=self._read, args=(chunks,), daemon=True).start()

    def _read(self, chunks: Iterable[bytes]) -> None:
        pending = b""
        try:
            for chunk in chunks:
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    try:
                        self._messages.put(dict(json.loads(line)))
                    except (ValueError, TypeError):
                        self._noise = f"{self._noise[-2000:]}\n{line.decode(errors='replace')}"
        except Exception as error:
            self._noise += f"\n{error}"
        finally:
            self._messages.put(None)

    def _died(self) -> LabError:
        self._cancellation.check()
        said = f": {last_lines(self._noise, 3)}" if self._noise else ""
        return LabError(f"{self._name} died in mid-run{said}. {self._next_step}")

    def send(self, **message: Any) -> None:
        self.send_bytes(json.dumps(message).encode() + b"\n")

    def send_bytes(self, data: bytes) -> None:
        try:
            self._write(data)
        except (OSError, ValueError):
            raise self._died() from None

    def poll(self, seconds: float) -> Message | None:
        self._cancellation.check()
        try:
            message = self._messages.get(timeout=seconds)
        except queue.Empty:
            return None
        if message is None:
            self._messages.put(None)
            raise self._died()
        if "failed" in message:
            raise LabError(f"could not run {message['failed']}")
        return message

    def receive(self, patience: float = PATIENCE) -> Message:
        for _ in range(int(patience / _POLL)):
            if (message := self.poll(_POLL)) is not None:
                return message
        raise LabError(f"{self._name} has not answered for {patience:g} s. {self._next_step}")
