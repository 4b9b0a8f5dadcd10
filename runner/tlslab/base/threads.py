"""Work side by side that Ctrl-C can always stop.

Threads here are daemons, unlike an executor's: one that is stuck in a read must not keep the
command from ending.
"""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

stopping = threading.Event()
_helpers: set[subprocess.Popen[str]] = set()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_stop() -> None:
    if stopping.is_set():
        raise KeyboardInterrupt


def stop_everything() -> None:
    stopping.set()
    for helper in list(_helpers):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(helper.pid, signal.SIGKILL)


def _settle(future: Future[R], work: Callable[[], R]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def in_background(work: Callable[[], R]) -> Future[R]:
    future: Future[R] = Future()
    threading.Thread(target=_settle, args=(future, work), daemon=True).start()
    return future


def parallel_map(work: Callable[[T], R], items: Iterable[T], limit: int, stoppable: bool = True) -> list[R]:
    """Results in the order of the items. Every item is tried before the first failure is raised."""
    slots = threading.Semaphore(limit)
    futures = []
    for item in items:
        slots.acquire()
        if stoppable:
            check_stop()
        futures.append(in_background(lambda item=item: work(item)))  # type: ignore[misc]
        futures[-1].add_done_callback(lambda _: slots.release())
    for future in futures:
        future.exception()
    return [future.result() for future in futures]


class Once(Generic[R]):
    """Does the work for a key once. Everyone who asks gets the same result, or the same failure."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[R]] = {}

    def __call__(self, key: Hashable, work: Callable[[], R]) -> R:
        mine: Future[R] = Future()
        future = self._futures.setdefault(key, mine)
        if future is mine:
            _settle(mine, work)
        return future.result()

    def results(self) -> Iterator[R]:
        return (f.result() for f in list(self._futures.values()) if f.done() and not f.exception())


def run_helper(
    command: Sequence[str], stdin: str = "", variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run one of the host's own tools to its end."""
    check_stop()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        encoding="utf-8",
        errors="replace",
        env=os.environ | dict(variables or {}),
        start_new_session=True,
    ) as helper:
        _helpers.add(helper)
        try:
            out, err = helper.communicate(stdin)
        except BaseException:
            helper.kill()
            raise
        finally:
            _helpers.discard(helper)
    check_stop()
    return subprocess.CompletedProcess(command, helper.returncode, out, err)
