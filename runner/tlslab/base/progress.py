"""Progress and warnings. They go to stderr, so that stdout holds only the result."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from tlslab.base.masking.secrets import redact
from tlslab.base.text import printable

Advance = Callable[[int], None]


def say(message: str) -> None:
    sys.stderr.write(printable(redact(message)) + "\n")
    sys.stderr.flush()


class Progress:
    """Reports a session's progress as a few plain lines, for a pipe or a log."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._writing = threading.RLock()
        self.is_closed = False
        self.is_terse = False
        """Whether steps go unannounced. A search takes too many to give each a line."""

    def say(self, message: str) -> None:
        with self.paused():
            say(message)

    def say_once(self, message: str) -> None:
        with self._writing:
            if message not in self._said:
                self._said.add(message)
                self.say(message)

    @contextlib.contextmanager
    def task(
        self, doing: str, name: str, total: int | None = None, in_bytes: bool = False
    ) -> Iterator[Advance]:
        """Show work while it lasts, on a terminal only."""
        yield lambda _: None

    def step(
        self, doing: str, name: str, total: int | None = None
    ) -> contextlib.AbstractContextManager[Advance]:
        """Show work that is slow enough to deserve a line in a log too."""
        if not self.is_terse:
            self.say_once(f"{doing} {name}")
        return self.task(doing, name, total)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to the caller."""
        with self._writing:
            yield

    def close(self) -> None:
        """Give the terminal back, whatever work was cut off."""
        self.is_closed = True
        with self.paused():
            pass
