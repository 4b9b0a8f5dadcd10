"""Lets a script or a command import the user's own packages from their source, as an editable install does.

They are not built into the environment, so that the search can edit them and a fix is a diff of them.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from tlslab.spec.cell import Workload
from tlslab.spec.own_project import ProjectFacts
from tlslab.spec.requirements.freeze import is_project
from tlslab.spec.user_script import files_in

_NOT_INSTALLED = ("test", "tests", "docs", "examples", "setup.py", "conftest.py")
_HOLD_COPIES = ("build", "dist", "venv", "env", "node_modules")


def is_provided(workload: Workload, project: Path) -> bool:
    """Tell whether the workload can have the project's modules. The lab's fetch needs none."""
    if workload.command:
        return project.is_dir() and bool(place_of(workload, source_folder(project)))
    return not workload.script or bool(_modules(source_folder(project))) or is_project(project)


def place_of(workload: Workload, folder: Path) -> str | None:
    """Return where a user's folder lies in a command's working folder, if any of it is copied there."""
    if name := workload.name_of(folder):
        return name
    for name, path in workload.files:
        if path.is_relative_to(folder):
            depth = len(path.relative_to(folder).parts)
            if depth <= len(Path(name).parts):
                return str(Path(name).parents[depth - 1])
    return None


def import_roots(project: Path, facts: ProjectFacts, stated: Iterable[str] = ()) -> list[Path]:
    """Return the folders to import the project's modules from: the usual one, and others that have any."""
    top = Path(os.path.abspath(project))
    roots = [Path(os.path.abspath(top / name)) for name in stated] or [source_folder(top)]
    names = {*facts.modules, facts.name.lower().replace("-", "_")}
    names |= {target.partition(":")[0].partition(".")[0].strip() for _, _, target in facts.entry_points}
    folders = [path for path in sorted(top.glob("[!.]*/")) if not (path / "__init__.py").exists()]
    folders = [path for path in folders if path.name not in (*_NOT_INSTALLED, *_HOLD_COPIES)]
    for name in sorted(filter(str.isidentifier, names)):
        holding = (one for one in (*roots, top, *folders) if _holds(one, name, is_usual=one in roots))
        roots += [found] if (found := next(holding, None)) and found not in roots else []
    return roots


def _holds(folder: Path, module: str, is_usual: bool) -> bool:
    is_namespace = is_usual and any((folder / module).glob("*.py"))
    return is_namespace or any(map(Path.is_file, (folder / f"{module}.py", folder / module / "__init__.py")))


def beside_script(workload: Workload, roots: Iterable[Path], names: Iterable[str] = ()) -> Workload:
    """Put the modules in these folders beside the script. `names` has further single files to take."""
    assert workload.script
    taken = {workload.script.name, *(Path(name).parts[0] for name, _ in workload.files)}
    modules = {path.name: path for one in roots for path in _modules(one, names) if path.name not in taken}
    for package in filter(Path.is_dir, modules.values()):
        files_in(package)  # refuses one that is too large to copy
    return workload.but(files=(*workload.files, *modules.items()))


def source_folder(project: Path) -> Path:
    """Return the folder from which the project's modules are usually imported."""
    source = Path(os.path.abspath(project), "src")
    return source if source.is_dir() and not (source / "__init__.py").exists() else source.parent


def _modules(root: Path, names: Iterable[str] = ()) -> list[Path]:
    """Return the top-level packages and modules that installing a project would give from this folder."""
    children = [path for path in sorted(root.glob("*")) if path.name not in _NOT_INSTALLED]
    children = [path for path in children if path.name.removesuffix(".py").isidentifier()]
    if root.name == "src":
        return [path for path in children if path.suffix == ".py" or any(path.rglob("*.py"))]
    files = [f"{name.replace('-', '_')}.py" for name in (root.name, *names)]
    return [path for path in children if (path / "__init__.py").is_file() or path.name in files]
