"""Finds the user's module that a command starts with, as `api.py` for `uvicorn api:app`."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

_TARGET = re.compile(r"(?:--?[\w-]+=)?(?P<name>[\w./-]+)(?P<object>:[\w.]+(\(.*\))?)?")
_NAMES_A_CONFIGURATION = ("-c", "--config")


def named_by(command: Sequence[str]) -> Iterator[str]:
    """Yield the files that the command's words may mean, those of `module:object` first."""
    words = [word for before, word in pairwise(["", *command]) if before not in _NAMES_A_CONFIGURATION]
    targets = filter(None, (_TARGET.fullmatch(word) for word in words if not word.startswith("--config")))
    for target in sorted(targets, key=lambda target: not target["object"]):
        name = target["name"].removeprefix("./")
        if name.endswith(".py"):
            yield name
        elif not name.startswith("-") and name != command[0]:
            path = name.replace(".", "/")
            yield f"{path}.py"
            yield from [] if target["object"] else [f"{path}/__main__.py"]
            yield f"{path}/__init__.py"


def of(command: Sequence[str], sources: Collection[str], on_stacks: Sequence[str]) -> str | None:
    """Return the file that the command names, or else the user's outermost one in a fault's stacks."""
    named = list(named_by(command))
    # An option such as --chdir or --app-dir puts a folder before the name.
    deeper = (source for name in named for source in sorted(sources, key=len) if source.endswith(f"/{name}"))
    found = (name for name in (*named, *deeper, *on_stacks) if name in sources)
    return next(found, None) if command else None
