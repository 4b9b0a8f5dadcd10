"""Lets a script or a command import the user's own packages from their source, as an editable install does.

They are not built into the environment, so that the search can edit them and a fix is a diff of them.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from tlslab.spec.cell import Workload
from tlslab.spec.user_script import files_in

_VARIABLE = "PYTHONPATH"
_NOT_INSTALLED = ("test", "tests", "docs", "examples", "setup.py", "conftest.py")


def is_provided(workload: Workload, project: Path) -> bool:
    """Tell whether `importing` serves the workload's need of the project. The lab's fetch has none."""
    if workload.command:
        return bool(import_root(workload, project))
    return not workload.script or bool(_modules(project))


def import_root(workload: Workload, project: Path) -> str | None:
    """Return where the project's modules lie in the working folder, if a command has them copied there."""
    if not workload.command or _VARIABLE in dict((*workload.settings, *workload.variables)):
        return None
    root = source_folder(project)
    return workload.name_of(root) if root.is_dir() else None


def importing(workload: Workload, projects: Iterable[Path]) -> Workload:
    """Put the projects on a command's path, or their modules beside a script."""
    if workload.script:
        taken = {workload.script.name, *(Path(name).parts[0] for name, _ in workload.files)}
        modules = {path.name: path for one in projects for path in _modules(one) if path.name not in taken}
        for package in filter(Path.is_dir, modules.values()):
            files_in(package)  # refuses one that is too large to copy
        return workload.but(files=(*workload.files, *modules.items()))
    roots = dict.fromkeys(filter(None, (import_root(workload, project) for project in projects)))
    return workload.but(variables=(*workload.variables, (_VARIABLE, ":".join(roots)))) if roots else workload


def additions(before: Workload, after: Workload) -> str:
    """Say what `importing` added."""
    variables = ["=".join(pair) for pair in after.variables[len(before.variables) :]]
    return ", ".join([*variables, *(os.path.relpath(path) for _, path in after.files[len(before.files) :])])


def source_folder(project: Path) -> Path:
    """Return the folder from which the project's modules are imported."""
    source = Path(os.path.abspath(project), "src")
    return source if source.is_dir() and not (source / "__init__.py").exists() else source.parent


def _modules(project: Path) -> list[Path]:
    """Return the top-level packages and modules that installing the project would give."""
    root = source_folder(project)
    children = [path for path in sorted(root.glob("*")) if path.name not in _NOT_INSTALLED]
    children = [path for path in children if path.name.removesuffix(".py").isidentifier()]
    if root.name == "src":
        return [path for path in children if path.suffix == ".py" or any(path.rglob("*.py"))]
    namesake = f"{root.name.replace('-', '_')}.py"
    return [path for path in children if (path / "__init__.py").is_file() or path.name == namesake]
