"""Lets a command import the user's own packages from their source, as an editable install does.

They are not built into the environment, so that the search can edit them and a fix is a diff of them.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from tlslab.spec.cell import Workload

_VARIABLE = "PYTHONPATH"


def import_root(workload: Workload, project: Path) -> str | None:
    """Return where the project's modules lie in the working folder, if a command has them copied there."""
    if not workload.command or _VARIABLE in dict((*workload.settings, *workload.variables)):
        return None
    source = Path(os.path.abspath(project), "src")
    root = source if source.is_dir() and not (source / "__init__.py").exists() else source.parent
    return workload.name_of(root) if root.is_dir() else None


def importing(workload: Workload, projects: Iterable[Path]) -> Workload:
    roots = dict.fromkeys(filter(None, (import_root(workload, project) for project in projects)))
    return workload.but(variables=(*workload.variables, (_VARIABLE, ":".join(roots)))) if roots else workload
