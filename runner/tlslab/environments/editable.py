"""The tree that installs the user's own projects as editable: metadata, scripts, and a path to the source."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tlslab.base.cache import Cache
from tlslab.base.text import digest
from tlslab.environments import trees
from tlslab.spec.own_project import OwnProject

_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
# The run's working folder. Without the variable, it is where each backend's sandbox has it.
_WORK = (
    "os.environ.get('TLSLAB_FOLDER') or "
    "os.path.join('/lab' if sys.prefix == '/opt/env' else os.path.dirname(sys.prefix), 'work')"
)
_PATH_LINE = (
    "import os, sys; "
    f"sys.path.append(os.path.realpath(os.path.join({_WORK}, getattr(os, 'fsdecode', str)(%r))))\n"
)


def folder_of(cache: Cache, projects: Sequence[OwnProject], site: str) -> Path:
    """Return a folder like a built package's. Nothing of the projects is run or copied for it."""

    def make(folder: Path) -> None:
        (folder / "tree" / site).mkdir(parents=True)
        (folder / "bundles.json").write_text("[]")
        roots = dict.fromkeys(root for project in projects for root in project.roots)
        lines = "".join(_PATH_LINE % os.fsencode(root) for root in roots)
        (folder / "tree" / site / "__editable__.tlslab.pth").write_text(lines)
        for project in projects:
            if project.name:
                _write_metadata(project, folder / "tree" / site)
                _write_scripts(project, folder / "tree", site)

    key = digest([project.model_dump() for project in projects], site, _PATH_LINE)
    return cache.built("packages", f"editable-{key[:16]}", make)


def _write_metadata(project: OwnProject, site: Path) -> None:
    about = site / f"{re.sub(r'[-_.]+', '_', project.name)}-{project.version}.dist-info"
    headers = {"Metadata-Version": "2.1", "Name": project.name, "Version": project.version}
    headers |= {"Summary": project.summary} if project.summary else {}
    groups: dict[str, str] = {}
    for group, name, target in project.entry_points:
        groups[group] = groups.get(group, f"[{group}]\n") + f"{name} = {target}\n"
    files = {
        "METADATA": "".join(f"{header}: {value}\n" for header, value in headers.items()),
        "entry_points.txt": "\n".join(groups.values()),
        "INSTALLER": "tlslab\n",
    }
    files["RECORD"] = "".join(f"{about.name}/{name},,\n" for name in (*files, "RECORD"))
    about.mkdir(exist_ok=True)
    for name, text in files.items():
        (about / name).write_text(text, encoding="utf-8")


def _write_scripts(project: OwnProject, tree: Path, site: str) -> None:
    for group, name, target in project.entry_points:
        module, _, attribute = target.partition("[")[0].replace(" ", "").partition(":")
        if group in _SCRIPT_GROUPS and attribute and re.fullmatch(r"\w[\w.+-]{0,200}", name):
            trees.write_script(tree, site, name, module, attribute)
