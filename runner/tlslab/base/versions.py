"""Versions as the programs themselves print them."""

import re


def version_numbers(text: str) -> tuple[int, ...]:
    """Return (3, 0, 13) for "OpenSSL 3.0.13 30 Jan 2024", and () where there is no version."""
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found else ()
