"""Line-by-line differences between files, as bytes, so that no encoding or line ending is touched."""

import difflib
import io
import os


def _lines(content: bytes) -> list[bytes]:
    """Split as git does, at line feeds only."""
    return io.BytesIO(content).readlines()


def unified(name: str, before: bytes | None, after: bytes) -> bytes:
    """Return a diff that `git apply` and `patch -p1` take in the folder that `name` starts from.

    With no `before`, it makes the file.
    """
    path = os.fsencode(name) + (b"\t" if " " in name else b"")
    old = b"/dev/null" if before is None else b"a/" + path
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(before or b""), _lines(after), old, b"b/" + path)
    no_newline = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + no_newline for line in lines)


def _hunks(base: list[bytes], other: bytes) -> set[tuple[int, int, bytes]]:
    lines = _lines(other)
    opcodes = difflib.SequenceMatcher(None, base, lines, autojunk=False).get_opcodes()
    return {(start, end, b"".join(lines[a:b])) for tag, start, end, a, b in opcodes if tag != "equal"}


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Apply both sides' changes to `base`. Return None if they change the same lines."""
    if ours == base:
        return theirs
    lines = _lines(base)
    parts, position = [], 0
    for start, end, text in sorted(_hunks(lines, ours) | _hunks(lines, theirs)):
        if start < position:
            return None
        parts += [*lines[position:start], text]
        position = end
    return b"".join([*parts, *lines[position:]])
