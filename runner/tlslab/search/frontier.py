"""A priority queue whose items may be made late, because making one can cost a download or a run."""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
Key = tuple[float, int]
"""The least comes first. Entries with equal keys keep the order in which they were added."""


@dataclass(frozen=True, eq=False)
class _Entry(Generic[T]):
    key: Key
    item: T | None = None
    work: Callable[[], None] = lambda: None
    is_draw: bool = False


class Frontier(Generic[T]):
    def __init__(self) -> None:
        self._waiting: list[_Entry[T]] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, key: Key, item: T) -> None:
        self._push(_Entry(key, item))

    def later(self, key: Key, work: Callable[[], None]) -> None:
        """Put off work that adds to the frontier, until nothing with a lesser key waits."""
        self._push(_Entry(key, work=work))

    def draw_from(self, least: Key, items: Iterator[tuple[Key, T]]) -> None:
        """Add sorted items, none with a key under `least`. Each is asked for only when it could be first."""

        def draw() -> None:
            if found := next(items, None):
                self.add(*found)
                self.draw_from(found[0], items)

        self._push(_Entry(least, work=draw, is_draw=True))

    def _push(self, entry: _Entry[T]) -> None:
        bisect.insort(self._waiting, entry, key=lambda one: one.key)

    def has_before(self, key: Key) -> bool:
        return bool(self._waiting) and self._waiting[0].key < key

    def take(self) -> T | None:
        """Return the first item, or do one piece of the work that comes before it and return None."""
        entry = self._waiting.pop(0)
        entry.work()
        return entry.item

    def look_ahead(self, count: int) -> None:
        """Draw up to `count` more items, and do none of the other work."""
        for _ in range(count):
            if entry := next((one for one in self._waiting if one.is_draw), None):
                self._waiting.remove(entry)
                entry.work()

    def ready(self) -> list[T]:
        """Return the items that are made already, in their order."""
        return [entry.item for entry in self._waiting if entry.item is not None]
