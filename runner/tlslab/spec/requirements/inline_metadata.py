"""The `# /// script` block of a script (PEP 723): finding it, and putting other TOML in its place."""

import re
from pathlib import Path
from typing import NamedTuple

from tlslab.base.errors import UsageError

_OPENING, _CLOSING = b"# /// script", b"# ///"
_MARK = "\ufeff".encode()


class Block(NamedTuple):
    before: bytes
    lines: list[bytes]
    """Those between the opening and the closing line, as they stand."""
    after: bytes

    @property
    def toml(self) -> bytes:
        return b"".join(map(_uncommented, self.lines))

    def with_toml(self, toml: bytes) -> bytes:
        """Return the whole script. A line that has not changed keeps its bytes."""
        old = {_uncommented(line): line for line in self.lines}
        newline = b"\r\n" if self.before.endswith(b"\r\n") else b"\n"
        lines = (
            old.get(line + b"\n") or (b"# " + line if line else b"#") + newline for line in toml.splitlines()
        )
        return self.before + b"".join(lines) + self.after


def _uncommented(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")[2:] + b"\n"


def has_block(source: bytes) -> bool:
    return _OPENING in source and _OPENING in _bare_lines(source)


def _bare_lines(source: bytes) -> list[bytes]:
    return [line.rstrip() for line in source.removeprefix(_MARK).splitlines()]


def block_of(path: Path, source: bytes) -> Block:
    """Return the block of a script that has one. It ends at the last closing line of its run of comments."""
    lines = source.splitlines(keepends=True)
    bare = _bare_lines(source)
    start = bare.index(_OPENING) + 1
    stop = next((at for at in range(start, len(bare)) if not re.match(rb"#( |$)", bare[at])), len(bare))
    ends = [at for at in range(start, stop) if bare[at] == _CLOSING]
    if not ends:
        raise UsageError(
            f"{path}, line {start}: the `# /// script` block is not closed. Each of its lines should begin "
            "with `# `, and the last should be `# ///`."
        )
    rest = bare[ends[-1] :]
    if _OPENING in rest and _CLOSING in rest[rest.index(_OPENING) :]:
        raise UsageError(f"{path} has two `# /// script` blocks. Keep one.")
    return Block(b"".join(lines[:start]), lines[start : ends[-1]], b"".join(lines[ends[-1] :]))
