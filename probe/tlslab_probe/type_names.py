"""The names that type comments use. Python 2 has no `typing`, and on Python 3 it is slow to import."""

__all__ = ["Any", "Iterable", "Iterator"]

MYPY = False
if MYPY:
    from typing import Any, Iterable, Iterator
else:
    Any = Iterable = Iterator = None
