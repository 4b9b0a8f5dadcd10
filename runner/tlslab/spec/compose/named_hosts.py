"""Finds the services that a service's variables or command give as hosts."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

Entry = dict[str, Any]


def own_names(name: str, entry: Entry) -> Iterator[str]:
    """Yield the host names that a service's own entry gives it."""
    yield from filter(None, (name, entry.get("container_name"), entry.get("hostname")))
    networks = entry.get("networks")
    for network in networks.values() if isinstance(networks, dict) else ():
        yield from (network or {}).get("aliases") or ()


def services_named(name: str, entries: dict[str, Entry]) -> list[str]:
    entry = entries[name]
    command = entry.get("command") or ()
    texts = [f"{key}={value}" for key, value in (entry.get("environment") or {}).items()]
    texts += [command] if isinstance(command, str) else command
    others = (other for other in sorted(entries) if other != name)
    return [other for other in others if any(map(_as_host(own_names(other, entries[other])).search, texts))]


def _as_host(names: Iterable[str]) -> re.Pattern[str]:
    """Match DB_HOST=db, a URL's host, and db:5432."""
    host, end = f"(?:{'|'.join(map(re.escape, names))})", r"""(?:[/?,;\s"']|$)"""
    return re.compile(
        rf"(?i:^\w*(?:host|server|addr)\w*)={host}$|(?://|@){host}(?::\d+)?{end}|(?:^|[=,\s]){host}:\d+{end}"
    )
