"""Finds the folder of a build context from which an image's source was copied."""

import filecmp
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tlslab.spec.file_kinds import is_tools_folder

_DEPTHS = ("*/", "*/*/")


@dataclass(frozen=True)
class Origin:
    folder: Path
    changed: list[Path]
    """Its files that differ from the image's."""


def origin_of(copy: Path, names: Sequence[Path], context: Path) -> Origin | None:
    """Return the folder that has most of the named files of `copy`. Of equals, the likest and highest wins.

    An empty file, such as many an __init__.py, is no evidence.
    """
    names = [name for name in names if (copy / name).stat().st_size]
    below = (folder for depth in _DEPTHS for folder in sorted(context.glob(depth)))
    best, most = None, (0, 0)
    for folder in (context, *(each for each in below if not is_tools_folder(each))):
        shared = [name for name in names if _is_readable(folder / name)]
        changed = [name for name in shared if not filecmp.cmp(folder / name, copy / name, shallow=False)]
        if (score := (len(shared), -len(changed))) > most and 2 * len(shared) > len(names):
            best, most = Origin(folder, [folder / name for name in changed]), score
    return best


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)
