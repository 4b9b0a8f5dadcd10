"""Rewrites the other ways in which people spell a routes file into the one that is checked."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

_LISTS = ("routes", "route", "hosts")
_SYNONYMS = {"status_code": "status", "text": "body", "params": "query", "stream": "chunks"}
_URL = re.compile(r"(?:https?://)?(?P<host>[^/?]*)(?P<path>.*)", re.IGNORECASE | re.DOTALL)
_PLACEHOLDER = re.compile(r"\{\w+\}|<[\w:]+>")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s)?", re.ASCII)

RouteTable = dict[str, Any]


def canonical(document: Any) -> Any:
    """Return {"routes": [...]}. What is not understood stays as it is, for the check to name.

    Raises ValueError where a route says one thing twice.
    """
    if isinstance(document, dict) and (name := next(filter(document.__contains__, _LISTS), None)):
        rest, entries = {key: value for key, value in document.items() if key != name}, document[name]
    else:
        rest, entries = {}, document
    if isinstance(entries, dict):
        entries = _by_address(entries, "")
    if isinstance(entries, list):
        entries = [_respelled(entry) if isinstance(entry, dict) else entry for entry in entries]
    return rest | {"routes": entries}


def _by_address(table: RouteTable, host: str) -> list[Any]:
    """Flatten tables whose keys are hosts, paths or URLs. A host's own keys answer its other paths."""
    entries, own = [], {}
    for key, value in table.items():
        if isinstance(value, dict) and host and key.startswith(("/", "*")):
            entries.append({"url": f"{host}/{key.removeprefix('/')}", **value})
        elif isinstance(value, dict) and not host and re.search(r"[.*/]", key):
            entries += _by_address(value, key)
        else:
            own[key] = value
    if host and (own or not entries):
        return [*entries, {"url": host, **own}]
    return [*entries, own] if own else entries


def _respelled(given: RouteTable) -> RouteTable:
    entry: RouteTable = {}

    def put(key: str, value: Any) -> None:
        if key in entry:
            raise ValueError(f"a route gives its {key} twice: {', '.join(given)}")
        entry[key] = value

    for key, value in given.items():
        key = key.lower().replace("-", "_")
        if key in ("url", "host") and isinstance(value, str) and (url := _URL.fullmatch(value)):
            put("host", url["host"] or ("*" if url["path"] else ""))
            if url["path"] and (key, url["path"]) != ("host", "/"):
                put("path", url["path"])
        else:
            put(_SYNONYMS.get(key, key), value)
    if isinstance(path := entry.get("path"), str):
        path, _, query = _PLACEHOLDER.sub("*", path).partition("?")
        entry["path"] = path or "/"
        if query:
            put("query", dict(parse_qsl(query, keep_blank_values=True)))
    if "json" in entry:
        value = entry.pop("json")
        is_bare = isinstance(value, str | None)  # as a body, it would not be sent as JSON
        put("body", json.dumps(value) if is_bare else value)
        entry.setdefault("content_type", "application/json")
    return _with_plain_values(entry)


def _with_plain_values(entry: RouteTable) -> RouteTable:
    """Make the content type a header, and the status and the times numbers."""
    if "content_type" in entry and isinstance(headers := entry.setdefault("headers", {}), dict):
        kind = entry.pop("content_type")
        if "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = kind
    if status := re.fullmatch(r"([0-9]{3})(\.0)?", str(entry.get("status"))):
        entry["status"] = int(status[1])
    for key in ("delay", "interval"):
        if isinstance(time := entry.get(key), str) and (duration := _DURATION.fullmatch(time)):
            entry[key] = float(duration[1]) / (1000 if duration[2] == "ms" else 1)
    return entry
