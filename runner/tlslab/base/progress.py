"""Progress and warnings. They go to stderr, so that stdout holds only the result."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tlslab.base.masking.secrets import redact
from tlslab.base.text import printable

Advance = Callable[[int], None]

LONGEST_SILENCE = 15.0
"""Seconds after which a pipe is told what is going on."""


def say(message: str) -> None:
    sys.stderr.write(printable(redact(message)) + "\n")
    sys.stderr.flush()


@dataclass(eq=False)
class Task:
    """Work that is under way."""

    doing: str
    name: str
    total: int | None = None
    in_bytes: bool = False
    status: Callable[[], str] | None = None
    """Says how far it has come, in place of a count or a time."""
    done: int = 0
    began: float = field(default_factory=time.monotonic)

    def advance(self, amount: int) -> None:
        self.done += amount

    @property
    def figure(self) -> str:
        if self.status:
            return self.status()
        if not (self.done or self.total):
            return f"{time.monotonic() - self.began:.0f} s"
        amounts = [self.done, self.total] if self.total else [self.done]
        return " of ".join(map(_size if self.in_bytes else str, amounts))


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def summary(tasks: Sequence[Task]) -> str:
    """Say in one line what is going on: the whole, and the step of another kind that has lasted longest."""
    whole = next((task for task in tasks if task.status), tasks[0])
    line = f"still {whole.doing} {whole.name} ({whole.figure})"
    steps = (task for task in tasks if task.doing not in (whole.doing, "running"))
    return f"{line}; now {step.doing} {step.name}" if (step := next(steps, None)) else line


class Progress:
    """Reports a session's progress as a few plain lines, for a pipe or a log."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._writing = threading.RLock()
        self._tasks: list[Task] = []
        self._last_output = time.monotonic()
        self._closed = threading.Event()
        self._reminder: threading.Thread | None = None
        self.is_terse = False
        """Whether steps go unannounced. A search takes too many to give each a line."""
        self.has_details = True
        """False where the result follows at once, and all of the output should fit a screen."""

    def say(self, message: str) -> None:
        with self.paused():
            say(message)

    def say_once(self, message: str) -> None:
        with self._writing:
            if message not in self._said:
                self._said.add(message)
                self.say(message)

    def detail(self, message: str) -> None:
        """Say what the result will repeat, or what is usually over in a moment."""
        if self.has_details:
            self.say_once(message)

    @contextlib.contextmanager
    def task(
        self,
        doing: str,
        name: str,
        total: int | None = None,
        in_bytes: bool = False,
        status: Callable[[], str] | None = None,
    ) -> Iterator[Advance]:
        """Show work while it lasts. A pipe hears of it only after a silence."""
        task = Task(doing, printable(redact(name)), total, in_bytes, status)
        with self._writing:
            self._tasks.append(task)
            self._show_tasks()
        try:
            yield task.advance
        finally:
            with self._writing:
                self._tasks.remove(task)
                self._show_tasks()

    def step(
        self, doing: str, name: str, total: int | None = None, is_long: bool = False
    ) -> contextlib.AbstractContextManager[Advance]:
        """Show work that deserves a line in a log too. Only work that `is_long` is more than a detail."""
        if not self.is_terse:
            (self.say_once if is_long else self.detail)(f"{doing} {name}")
        return self.task(doing, name, total)

    def _show_tasks(self) -> None:
        if not self._reminder:
            self._reminder = threading.Thread(target=self._remind, daemon=True)
            self._reminder.start()

    def _remind(self) -> None:
        while not self._closed.wait(1):
            with contextlib.suppress(OSError):  # nobody reads any more
                self.break_silence(time.monotonic())

    def break_silence(self, now: float) -> None:
        """Say what is going on, if something is, and nothing has been printed for a while."""
        with self._writing:
            if self._tasks and now - self._last_output >= LONGEST_SILENCE and not self._closed.is_set():
                self.say(summary(self._tasks))

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to the caller."""
        with self._writing:
            yield
            self._last_output = time.monotonic()

    def close(self) -> None:
        """Give the terminal back, whatever work was cut off."""
        self._closed.set()
        with self.paused():
            pass
