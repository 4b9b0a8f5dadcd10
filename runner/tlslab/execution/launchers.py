"""Recognises Python programs, and commands that may start Python without the probe."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

_IGNORES_VARIABLES = re.compile(r"-[a-zA-Z]*[IE]")


def is_python(program: Path) -> bool:
    """Say whether a program is a Python, or a script for one."""
    with program.open("rb") as file:
        first = file.readline(200)
    return program.name.startswith("python") or (first.startswith(b"#!") and b"python" in first)


def may_drop_the_probe(command: Sequence[str], path: str) -> bool:
    """Say whether a command is not Python, is Python with -I or -E, or launches another program."""
    program = shutil.which(command[0], path=path) if command else None
    if not program:
        return False
    words = command[1:]
    is_a_launcher = any(shutil.which(word, path=path) for word in words)
    return not is_python(Path(program)) or is_a_launcher or any(map(_IGNORES_VARIABLES.match, words))
