"""Helpers for text: decoding, escaping, slugs, digests, plurals and versions."""

import hashlib
import json
import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a script's text cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def decoded(data: bytes) -> str:
    """Decode a file's bytes as UTF-8, or as UTF-16 or UTF-32 if they begin so. This never fails."""
    encoding = json.detect_encoding(data)
    return data.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")


def last_lines(text: str, count: int) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


def slug(text: str) -> str:
    """Return a name that is safe for a file, an image or a service."""
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def joined(words: Sequence[str], last: str = "and") -> str:
    """Return "a, b and c"."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else words[0]


def version_numbers(text: str) -> tuple[int, ...]:
    """Return (3, 0, 13) for "OpenSSL 3.0.13 30 Jan 2024", and () where there is no version."""
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found else ()
