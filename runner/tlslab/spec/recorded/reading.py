"""Tells a recording from a routes file, and reads one of either format."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from tlslab.base.errors import UsageError
from tlslab.base.progress import say
from tlslab.spec.recorded import cassette, har, recorded_secrets
from tlslab.spec.recorded.exchange import MOST_BYTES, Exchange, routes_of, too_large

_FORMATS = {"a HAR file": har, "a cassette": cassette}


def routes_in(document: Any, path: Path) -> list[dict[str, Any]] | None:
    """Return the routes that replay a recording, or None if the document is not one."""
    for kind, reader in _FORMATS.items():
        if (entries := reader.entries_in(document)) is not None:
            return _routes(list(_exchanges(entries, reader, kind, path)), path)
    return None


def _exchanges(entries: Any, reader: ModuleType, kind: str, path: Path) -> Iterator[Exchange]:
    size = 0
    for number, entry in enumerate(entries if isinstance(entries, list) else [None], 1):
        try:
            exchange = reader.exchange_of(entry, path)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
            # The error's own words may quote a secret.
            flaw = f"lacks {error}" if isinstance(error, KeyError) else "has a part of the wrong form"
            raise UsageError(f"{path} is not valid as {kind}: its entry {number} {flaw}") from None
        size += len(exchange.body or b"")  # many entries may name one file, or one YAML anchor
        if size > MOST_BYTES:
            raise too_large(path)
        yield exchange


def _routes(exchanges: list[Exchange], path: Path) -> list[dict[str, Any]]:
    routes, left_out = routes_of(exchanges, path)
    reasons = "; ".join(f"{count} {why}" for why, count in left_out.most_common())
    if not routes:
        raise UsageError(f"{path} has no entry that can be replayed{f': {reasons}' if reasons else ''}.")
    recorded_secrets.learn(exchanges, routes)
    if left_out:
        say(f"note: {path}: replaying {len(routes)} of {len(exchanges)} entries. Left out: {reasons}.")
    return routes
