"""Turns bytes into text, and a long text into a few lines that stand for it."""

from __future__ import unicode_literals

import hashlib

MOST_TEXT = 64 * 1024
"""Characters for one file."""


def decoded(data):
    # type: (bytes) -> str
    try:
        return data.decode("utf-8")
    except UnicodeError:
        return data.decode("latin-1")


def digest(data):
    # type: (bytes) -> str
    return hashlib.sha256(data).hexdigest()[:16]


def summary(text):
    # type: (str) -> str
    """Describe a text, whatever the order of its lines. A figure that varies spoils only its own line."""
    lines = sorted(text.encode("utf-8").splitlines())
    figures = len(lines), len(text), digest(b"\n".join(lines))
    return "[%d lines]\n[%d characters]\n[digest %s]\n" % figures


def within(room, text):
    # type: (int, str) -> str
    """Return the text if it fits, or if it is hardly longer than its summary."""
    return text if len(text) <= max(room, 100) else summary(text)
