"""Checks that an environment has the program which a command begins with."""

import difflib
import shutil
from pathlib import Path

from tlslab.backends.backend import Backend
from tlslab.base.errors import UsageError
from tlslab.execution.launch import Built
from tlslab.execution.launchers import is_python
from tlslab.spec.cell import Workload

_SYSTEM_PATH = "/usr/bin:/bin"


def check_program(workload: Workload, built: Built) -> None:
    """Raise unless it is the environment's, one of the user's files, or a tool such as `sh`."""
    assert built.environment
    name = workload.command[0]
    if "/" in name:
        path = Path(name) if Path(name).is_absolute() else workload.path_of(name)
        if not (path and path.is_file()):
            raise UsageError(f"{name}: no such file is in the working folder. Bring it with --with.")
        if "bin" in Path(name).parts[:-1] and is_python(path):
            raise UsageError(f"{name} belongs to another environment. Name it without its folder.")
        return
    trees = [built.environment.interpreter, *built.environment.trees]
    if any((tree / "bin" / name).exists() for tree in trees) or _is_system_tool(name, built.backend):
        return
    known = [path.name for tree in trees[1:] for path in tree.glob("bin/*")]
    nearest = "".join(f" Did you mean {word}?" for word in difflib.get_close_matches(name, known, 1))
    raise UsageError(
        f"the environment has no command {name!r}.{nearest} Add its package to the file of -r, "
        "or start with `python -m`."
    )


def _is_system_tool(name: str, backend: Backend) -> bool:
    if backend.is_isolated:
        from tlslab.backends.docker import system

        return system.has_program(backend.downloads, name)
    tool = shutil.which(name, path=_SYSTEM_PATH)
    return tool is not None and not is_python(Path(tool))
