"""Runs work in parallel.

Threads here are daemons, unlike an executor's: one that is stuck in a read must not keep the
command from ending.
"""

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _settle(future: Future[R], work: Callable[[], R]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def in_background(work: Callable[[], R]) -> Future[R]:
    future: Future[R] = Future()
    threading.Thread(target=_settle, args=(future, work), daemon=True).start()
    return future


def parallel_map(work: Callable[[T], R], items: Iterable[T], limit: int) -> list[R]:
    """Return the results in the order of the items. All are tried before the first failure is raised."""
    slots = threading.Semaphore(limit)
    futures = []
    for item in items:
        slots.acquire()
        futures.append(in_background(lambda item=item: work(item)))  # type: ignore[misc]
        futures[-1].add_done_callback(lambda _: slots.release())
    wait(futures)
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
