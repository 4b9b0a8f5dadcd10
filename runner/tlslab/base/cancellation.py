"""The signal that ends all of one session's work."""

import contextlib
import threading
from collections.abc import Callable, Iterator


class Cancellation:
    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._callbacks: set[Callable[[], None]] = set()

    def check(self) -> None:
        """Raise KeyboardInterrupt once cancelled. No handler of errors catches that by mistake."""
        if self._cancelled.is_set():
            raise KeyboardInterrupt

    def cancel(self) -> None:
        self._cancelled.set()
        for callback in list(self._callbacks):
            callback()

    @contextlib.contextmanager
    def calling(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call `callback` if the work is cancelled inside this block."""
        self._callbacks.add(callback)
        try:
            self.check()
            yield
        finally:
            self._callbacks.discard(callback)
